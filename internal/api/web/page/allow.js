// This module runs the Allow buttons of a blocked record, in the list and in the detail panel.

import * as api from './api.js';
import { choices } from './card.js';
import * as format from './format.js';
import { confirmAction, reportErrors, showToast } from './messages.js';

export const allowChoices = choices.filter(({ action }) => action === 'allow');

/** @type {(record: RequestRecord, session: Session, decision: Decision) => NamedRuleSpec} */
const ruleFor = (record, session, { action, scope }) =>
  ({ rule: record.needed_rule || format.hostAndPort(record), action, scope, session: session.id, session_name: session.name });

/**
 * Sets an Allow button's tooltip to the rule that it would add, or disables the button if the rule would have no effect.
 * @param {HTMLButtonElement} button
 * @param {RequestRecord} record
 * @param {Session} session
 * @param {Decision} decision
 */
export function updateAllowButton(button, record, session, decision) {
  button.disabled = decision.scope === 'session' && session.state === 'ended';
  button.title = button.disabled ? 'The session has ended' : `Makes the rule: ${format.rule(ruleFor(record, session, decision))}`;
}

/**
 * Returns the URL or tool that the record's rule would allow. For a model request, that may be a
 * provider's tool or a host other than the request's own.
 * @param {RequestRecord} record
 */
function targetOf(record) {
  const withoutMethodAndPath = record.needed_rule.replace(/^\S+ |\/.*/g, '');
  const target = withoutMethodAndPath || format.hostAndPort(record);
  const isTool = /^tool:\D/.test(target); // With digits, it would be the port of a host called "tool".
  return isTool ? target : `${record.port === 80 ? 'http' : 'https'}://${target}/`;
}

/**
 * Asks the server what the user should know before allowing a record's target, and which rule denies it, if any.
 * @param {RequestRecord} record
 * @param {Session} session
 * @returns {Promise<{warnings: string[], denyRule?: Rule}>}
 */
async function checkTarget(record, session) {
  if (session.state === 'ended') return { warnings: ['The session has ended, so the host was not checked for cautions, such as a look-alike name.'] };
  const method = record.needed_rule.startsWith('READ ') ? 'GET' : 'PUT';
  const { cautions, reason, decided_by, needed_rule } = await api.explain(session.id, targetOf(record), method);
  const warnings = cautions.map(({ text }) => `${text}.`);
  if (needed_rule.includes('/') && !record.needed_rule.includes('/')) warnings.push('So far only some paths of this host are allowed.');
  return { warnings, denyRule: reason === 'denied' ? decided_by : undefined };
}

/**
 * Adds the rule that a blocked record needed. A row has no room for cautions, so the user is asked
 * first if there are any, or if a deny rule has to be removed.
 * @param {RequestRecord} record
 * @param {Session} session
 * @param {Decision} decision
 */
export const allowRecord = (record, session, decision) => reportErrors(async () => {
  const spec = ruleFor(record, session, decision);
  const { warnings, denyRule } = await checkTarget(record, session);
  if (denyRule?.source === 'config') throw new Error(`the configuration denies ${denyRule.rule}: remove it there, and run \`sandstile reload\``);

  if (denyRule) warnings.push(`This removes the rule: ${format.rule(denyRule)}.`);
  if (warnings.length > 0) {
    const confirmed = await confirmAction(`Allow ${spec.rule}?`, [...warnings, `It makes the rule: ${format.rule(spec)}.`], 'Allow it');
    if (!confirmed) return;
  }

  const restoreDenyRule = async () => denyRule && api.addRule(denyRule);
  if (denyRule) await api.removeRule(denyRule.id);
  const added = await api.addRule(spec).catch(async (error) => {
    await restoreDenyRule();
    throw error;
  });
  if (added.existed && !denyRule) {
    showToast(`This rule is in force already: ${format.rule(added)}.`);
    return;
  }
  const undo = async () => {
    const restored = await restoreDenyRule();
    return added.existed ? restored?.warning : api.removeRule(added.id);
  };
  showToast(`Made the rule: ${format.rule(added)}. ${added.warning ? format.errorSentence(added.warning) : 'The next try goes through.'}`, undo);
});
