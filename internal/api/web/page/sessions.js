// Choosing a session, and ending them.

import * as api from './api.js';
import { byId, element } from './dom.js';
import { ask, attempt, say } from './messages.js';
import * as words from './words.js';

const chosenKey = 'sandstile-session';
const picker = byId('session', HTMLSelectElement);
const consequence = 'Open connections are cut, and the password and stand-ins stop working for good. A sandbox from sandstile run is removed. Its changes and the Network list stay.';
/** @type {Record<Ending, string>} */
const endings = {
  exited: 'its command exited', failed: 'failed', user: 'by you', idle: 'idle', turn: 'a turn was too long',
  disk: 'over its disk limit', disk_full: 'the disk was nearly full',
  abandoned: 'its command has gone', serve_stopped: 'serve stopped', serve_restarted: 'serve restarted',
};

/** @type {Map<string, Session>} */
let sessions = new Map();
/** @type {(() => void)[]} */
const listeners = [];
let chosenId = sessionStorage.getItem(chosenKey) ?? '';

export const chosen = () => sessions.get(chosenId);

export const all = () => [...sessions.values()];

/** @param {() => void} listener */
export const onChange = (listener) => listeners.push(listener);

/** @param {Session[]} listed */
export function showOnly(listed) {
  sessions = new Map(listed.map((session) => [session.id, session]));
  draw();
}

/** @param {Session} session */
export function show(session) {
  if (session.state === 'open' && !sessions.has(session.id) && ![...sessions.values()].some(isOpen)) chosenId = session.id;
  sessions.set(session.id, session);
  draw();
}

/** @param {Session} session */
const isOpen = (session) => session.state === 'open';

function draw() {
  const newestFirst = [...sessions.values()].sort((a, b) => Date.parse(b.created) - Date.parse(a.created));
  const [open, ended] = [newestFirst.filter(isOpen), newestFirst.filter((session) => !isOpen(session))];
  if (!chosen()) chosenId = (open[0] ?? ended[0])?.id ?? '';
  sessionStorage.setItem(chosenKey, chosenId);

  /** @param {Session} session */
  const option = ({ id, name, ended, ending }) => element('option', { value: id }, ended ? `${name} (ended ${words.recent(ended)}${ending ? `: ${endings[ending]}` : ''})` : name);
  picker.replaceChildren(...open.map(option), ...(ended.length > 0 ? [element('optgroup', { label: 'Ended' }, ...ended.map(option))] : []));
  picker.value = chosenId;
  byId('end-session', HTMLButtonElement).disabled = chosen()?.state !== 'open';
  byId('stop-all', HTMLButtonElement).disabled = open.length === 0;
  drawSpending();
  for (const listener of listeners) listener();
}

function drawSpending() {
  const session = chosen();
  const [label, budget] = [byId('spent'), session?.token_budget ?? null];
  const total = session ? words.totalTokens(session.usage) : 0;
  label.textContent = session && (total > 0 || budget !== null) ? `${words.tokens(session.usage)}${budget === null ? '' : ` of ${words.number(budget)}`} tokens` : '';
  label.title = session ? words.tokensInFull(session.usage) : '';
  label.classList.toggle('all', budget !== null && total >= budget);
}

/** @type {Set<string>} */
const spenders = new Set();

/**
 * Reads a session's totals again soon. To add its records up would miss those that have expired.
 * @param {string} id
 */
export function spent(id) {
  if (spenders.has(id)) return;
  spenders.add(id);
  setTimeout(async () => {
    spenders.delete(id);
    const [fresh, known] = [await api.session(id).catch(() => undefined), sessions.get(id)];
    if (fresh && known) known.usage = fresh.usage;
    drawSpending();
  }, 500);
}

/** Ends what is open now, which may be more than when the question was asked. One failure spares no other. */
async function stopAll() {
  const open = (await api.sessions()).filter(isOpen);
  const results = await Promise.allSettled(open.map(({ id }) => api.endSession(id)));
  const failures = results.filter((result) => result.status === 'rejected');
  const warning = results.filter((result) => result.status === 'fulfilled').find(({ value }) => value)?.value;
  const left = failures.length > 0 ? (await api.sessions()).filter(isOpen) : [];
  if (left.length > 0) throw new Error(`still open: ${left.map(({ name }) => name).join(', ')} (${failures[0].reason.message})`);
  say(words.withWarning(`Ended ${words.counted(open.length, 'session')}.`, warning));
}

picker.onchange = () => {
  chosenId = picker.value;
  draw();
};
byId('end-session').onclick = () => attempt(async () => {
  const session = chosen();
  if (!session || !(await ask(`End the session ${session.name}?`, [consequence], 'End it'))) return;
  const warning = await api.endSession(session.id);
  say(words.withWarning(`Ended the session ${session.name}.`, warning));
});
byId('stop-all').onclick = () => attempt(async () => (await ask('End every open session?', [consequence], 'End them all')) && stopAll());
