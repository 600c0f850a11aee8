// Allows what a blocked record asked for.

import * as api from './api.js';
import { choices } from './card.js';
import { ask, attempt, say } from './messages.js';
import * as words from './words.js';

export const allows = choices.filter(({ action }) => action === 'allow');

/** @type {(record: RequestRecord, session: Session, decision: Decision) => RuleSpec} */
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
 * A row has no room for cautions, so this asks first if there are any, or if a deny has to go.
 * @param {Parameters<typeof specFor>} wish
 */
export const allow = (...wish) => attempt(async () => {
  const [record, session] = wish;
  const spec = specFor(...wish);
  const { cautions, reason, decided_by } = await api.explain(session.id, `${record.port === 80 ? 'http' : 'https'}://${words.hostAndPort(record)}/`);
  const deny = reason === 'denied' ? decided_by : undefined;
  if (deny?.source === 'config') throw new Error(`the configuration denies ${deny.rule}: remove it there, and run \`sandstile reload\``);

  const doubts = cautions.map(({ text }) => `${text}.`);
  if (deny) doubts.push(`This removes the rule: ${words.rule(deny)}.`);
  if (doubts.length > 0 && !(await ask(`Allow ${spec.rule}?`, [...doubts, `It makes the rule: ${words.rule(spec)}.`], 'Allow it'))) return;

  const restore = async () => deny && api.addRule(deny);
  if (deny) await api.removeRule(deny.id);
  const made = await api.addRule(spec).catch(async (error) => {
    await restore();
    throw error;
  });
  if (made.existed && !deny) return say(`This rule is in force already: ${words.rule(made)}.`);
  say(`Made the rule: ${words.rule(made)}. The next try goes through.`, async () => {
    await restore();
    if (!made.existed) await api.removeRule(made.id);
  });
});
