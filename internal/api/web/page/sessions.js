// This module holds the list of sessions, and runs the session picker and the buttons that end sessions.

import * as api from './api.js';
import { byId, element } from './dom.js';
import * as format from './format.js';
import { confirmAction, reportErrors, showToast } from './messages.js';

const selectedKey = 'sandstile-session';
const usageRefreshDelay = 500;
const endWarning = 'Open connections are cut, and the password and stand-ins stop working for good. A sandbox from sandstile run is removed. Its changes and the Network list stay.';
/** @type {Record<Ending, string>} */
const endingLabels = {
  exited: 'its command exited',
  failed: 'failed',
  user: 'by you',
  idle: 'idle',
  turn: 'a turn was too long',
  disk: 'over its disk limit',
  disk_full: 'the disk was nearly full',
  abandoned: 'its command has gone',
  serve_stopped: 'serve stopped',
  serve_restarted: 'serve restarted',
};

const picker = byId('session', HTMLSelectElement);

/** @type {Map<string, Session>} */
let sessionsById = new Map();
/** @type {Set<string>} */
const idsAwaitingUsage = new Set();
/** @type {(() => void)[]} */
const listeners = [];
let selectedId = sessionStorage.getItem(selectedKey) ?? '';

/** Returns the session that the picker shows. */
export const selected = () => sessionsById.get(selectedId);

export const all = () => [...sessionsById.values()];

/**
 * Calls listener whenever a session changes or another one is selected.
 * @param {() => void} listener
 */
export const onChange = (listener) => listeners.push(listener);

/** @param {Session} session */
const isOpen = (session) => session.state === 'open';

/** @param {Session[]} sessions */
export function replaceAll(sessions) {
  sessionsById = new Map(sessions.map((session) => [session.id, session]));
  draw();
}

/**
 * Adds or replaces a session. A new session is selected if it is the only open one.
 * @param {Session} session
 */
export function update(session) {
  if (isOpen(session) && !sessionsById.has(session.id) && !all().some(isOpen)) selectedId = session.id;
  sessionsById.set(session.id, session);
  draw();
}

/** @param {Session} session */
function createOption({ id, name, ended, ending }) {
  if (!ended) return element('option', { value: id }, name);
  const reason = ending ? `: ${endingLabels[ending]}` : '';
  return element('option', { value: id }, `${name} (ended ${format.shortTime(ended)}${reason})`);
}

function draw() {
  const newestFirst = all().sort((a, b) => Date.parse(b.created) - Date.parse(a.created));
  const open = newestFirst.filter(isOpen);
  const ended = newestFirst.filter((session) => !isOpen(session));
  if (!selected()) selectedId = (open[0] ?? ended[0])?.id ?? '';
  sessionStorage.setItem(selectedKey, selectedId);

  picker.replaceChildren(...open.map(createOption));
  if (ended.length > 0) picker.append(element('optgroup', { label: 'Ended' }, ...ended.map(createOption)));
  picker.value = selectedId;
  byId('end-session', HTMLButtonElement).disabled = selected()?.state !== 'open';
  byId('stop-all', HTMLButtonElement).disabled = open.length === 0;
  drawUsage();
  for (const listener of listeners) listener();
}

/** @param {ModelUsage} row */
function describeModelUsage(row) {
  return `${row.model || 'Other'}: ${format.tokens(row.usage)} tokens`;
}

function drawUsage() {
  const session = selected();
  const budget = session?.token_budget ?? null;
  const total = session ? format.totalTokens(session.usage) : 0;
  const ofBudget = budget === null ? '' : ` of ${format.number(budget)}`;
  const label = byId('spent');
  label.textContent = session && (total > 0 || budget !== null) ? `${format.tokens(session.usage)}${ofBudget} tokens` : '';
  label.title = session ? [format.tokenBreakdown(session.usage), ...session.usage_by_model.map(describeModelUsage)].join('\n') : '';
  label.classList.toggle('exhausted', budget !== null && total >= budget);
}

/**
 * Fetches a session's token usage again after a short delay. Adding up its records instead would miss those that have expired.
 * @param {string} id
 */
export function refreshUsage(id) {
  if (idsAwaitingUsage.has(id)) return;
  idsAwaitingUsage.add(id);
  setTimeout(async () => {
    idsAwaitingUsage.delete(id);
    const fetched = await api.getSession(id).catch(() => undefined);
    const known = sessionsById.get(id);
    if (fetched && known) Object.assign(known, { usage: fetched.usage, usage_by_model: fetched.usage_by_model });
    drawUsage();
  }, usageRefreshDelay);
}

async function endSelectedSession() {
  const session = selected();
  if (!session || !(await confirmAction(`End the session ${session.name}?`, [endWarning], 'End it'))) return;
  const warning = await api.endSession(session.id);
  showToast(format.withWarning(`Ended the session ${session.name}.`, warning));
}

/** Ends every open session, even one that was opened while the dialog was showing. If one cannot be ended, the others still are. */
async function endAllSessions() {
  if (!(await confirmAction('End every open session?', [endWarning], 'End them all'))) return;
  const open = (await api.listSessions()).filter(isOpen);
  const results = await Promise.allSettled(open.map(({ id }) => api.endSession(id)));
  const failures = results.filter((result) => result.status === 'rejected');
  const warning = results.filter((result) => result.status === 'fulfilled').find(({ value }) => value)?.value;
  const stillOpen = failures.length > 0 ? (await api.listSessions()).filter(isOpen) : [];
  if (stillOpen.length > 0) throw new Error(`still open: ${stillOpen.map(({ name }) => name).join(', ')} (${failures[0].reason.message})`);
  showToast(format.withWarning(`Ended ${format.plural(open.length, 'session')}.`, warning));
}

picker.onchange = () => {
  selectedId = picker.value;
  draw();
};
byId('end-session').onclick = () => reportErrors(endSelectedSession);
byId('stop-all').onclick = () => reportErrors(endAllSessions);
