// Allows what a blocked record asked for.

import * as api from './api.js';
import { choices } from './card.js';
import { ask, attempt, say } from './messages.js';
import * as words from './words.js';

export const allows = choices.filter(({ action }) => action === 'allow');

/** @type {(record: RequestRecord, session: Session, decision: Decision) => NamedRuleSpec} */
const specFor = (record, session, { action, scope }) =>
  ({ rule: record.needed_rule || words.hostAndPort(record), action, scope, session: session.id, session_name: session.name });

/**
 * Has a button say what it would do.
 * @param {HTMLButtonElement} button
 * @param {Parameters<typeof specFor>} wish
 */
export function describe(button, ...wish) {
  const [, session, { scope }] = wish;
  button.disabled = scope === 'session' && session.state === 'ended';
  button.title = button.disabled ? 'The session has ended' : `Makes the rule: ${words.rule(specFor(...wish))}`;
}

/**
 * A model request may need the rule for a tool, or for another host than its own.
 * @param {RequestRecord} record
 */
function subjectOf(record) {
  const needed = record.needed_rule.replace(/^\S+ |\/.*/g, '') || words.hostAndPort(record);
  return /^tool:\D/.test(needed) ? needed : `${record.port === 80 ? 'http' : 'https'}://${needed}/`;
}

/** @type {(record: RequestRecord, session: Session) => Promise<{doubts: string[], deny?: Rule}>} */
async function check(record, session) {
  if (session.state === 'ended') return { doubts: ['The session has ended, so the host was not checked for cautions, such as a look-alike name.'] };
  const { cautions, reason, decided_by, needed_rule } = await api.explain(session.id, subjectOf(record), record.needed_rule.startsWith('READ ') ? 'GET' : 'PUT');
  const doubts = cautions.map(({ text }) => `${text}.`);
  if (needed_rule.includes('/') && !record.needed_rule.includes('/')) doubts.push('So far only some paths of this host are allowed.');
  return { doubts, deny: reason === 'denied' ? decided_by : undefined };
}

/**
 * A row has no room for cautions, so this asks first if there are any, or if a deny has to go.
 * @param {Parameters<typeof specFor>} wish
 */
export const allow = (...wish) => attempt(async () => {
  const [record, session] = wish;
  const spec = specFor(...wish);
  const { doubts, deny } = await check(record, session);
  if (deny?.source === 'config') throw new Error(`the configuration denies ${deny.rule}: remove it there, and run \`sandstile reload\``);

  if (deny) doubts.push(`This removes the rule: ${words.rule(deny)}.`);
  if (doubts.length > 0 && !(await ask(`Allow ${spec.rule}?`, [...doubts, `It makes the rule: ${words.rule(spec)}.`], 'Allow it'))) return;

  const restore = async () => deny && api.addRule(deny);
  if (deny) await api.removeRule(deny.id);
  const made = await api.addRule(spec).catch(async (error) => {
    await restore();
    throw error;
  });
  if (made.existed && !deny) return say(`This rule is in force already: ${words.rule(made)}.`);
  say(`Made the rule: ${words.rule(made)}. ${made.warning ? words.problem(made.warning) : 'The next try goes through.'}`, async () => {
    const restored = await restore();
    return made.existed ? restored?.warning : api.removeRule(made.id);
  });
});
