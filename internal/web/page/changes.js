// A sandbox's changes: reading them, and the two steps of applying or pushing them.

import * as api from './api.js';
import { report } from './diff.js';
import { byId, element } from './dom.js';
import { clickCounts } from './intent.js';
import { ask, attempt, say } from './messages.js';
import * as sessions from './sessions.js';
import * as views from './views.js';
import * as words from './words.js';

const [bar, news, reports] = [byId('changes-bar'), byId('changes-news'), byId('reports')];
const form = byId('consent', HTMLFormElement);
const branch = byId('push-branch', HTMLInputElement);
const message = byId('push-message', HTMLTextAreaElement);
const opening = byId('push-opening', HTMLSelectElement);
const [sensitive, unpushed, undone] = ['sensitive', 'unpushed', 'undone'].map((what) => byId(`accept-${what}`, HTMLInputElement));

/** The session whose changes are shown, or ''. */
let shown = '';
/** The proposal that the form is for. */
let waiting = { id: '', since: 0 };
/** Only the latest call may draw its answer. */
let calls = 0;

/**
 * Runs a call with the buttons off. Its result draws the answer.
 * @param {string} doing
 * @param {() => Promise<() => void>} call
 */
async function busy(doing, call) {
  const mine = ++calls;
  form.hidden = true;
  bar.hidden = false;
  bar.inert = true;
  news.replaceChildren(element('p', {}, doing));
  const draw = await call().catch((error) => () => news.append(element('p', { className: 'problem' }, words.problem(error))));
  if (mine !== calls) return;
  bar.inert = false;
  news.replaceChildren();
  draw();
}

/** @param {Action} action */
const propose = (action) => busy('Checking the changes…', async () => {
  const proposal = await api.propose(shown, action, action === 'push' && !branch.hidden ? branch.value.trim() : '');
  return () => {
    const { id, repositories, fixes } = proposal;
    branch.hidden = Boolean(fixes);
    reports.replaceChildren(...repositories.map(report));
    if (repositories.length === 0) reports.append(element('p', { className: 'empty' }, 'There are no changes.'));
    else if (id) askForConsent(id, action, proposal);
  };
});

/** @type {(id: string, action: Action, proposal: Proposal) => void} */
function askForConsent(id, action, { repositories, fixes }) {
  /** @type {(box: HTMLInputElement, label: string, needed: boolean) => void} */
  const offer = (box, label, needed) => {
    box.checked = false;
    box.disabled = byId(label).hidden = !needed;
  };
  offer(sensitive, 'sensitive-label', repositories.some((r) => r.sensitive));
  offer(unpushed, 'unpushed-label', repositories.some((r) => r.unpushed));
  offer(undone, 'undone-label', repositories.some((r) => r.undone));
  message.hidden = action !== 'push';
  opening.hidden = action !== 'push' || Boolean(fixes);
  byId('consent-yes').textContent = action === 'push' ? `Push this${fixes ? ', and end the session' : ''}` : 'Apply this';
  waiting = { id, since: performance.now() };
  [bar.hidden, form.hidden] = [true, false];
  (message.hidden ? reports : message).focus();
}

/** @param {Carried} carried */
function tell({ outcomes = [], failure }) {
  for (const { text, link } of outcomes) {
    const anchor = link?.startsWith('https://') ? element('a', { href: link, target: '_blank', rel: 'noreferrer' }, link) : link ?? '';
    news.append(element('p', {}, `${text} `, anchor));
  }
  if (failure) news.append(element('p', { className: 'problem' }, words.problem(failure)));
}

function follow() {
  const session = sessions.chosen();
  const wanted = views.current() === 'changes' && session?.kept ? session.id : '';
  byId('changes-empty').hidden = wanted !== '';
  if (wanted === shown && wanted !== '') return;
  shown = wanted;
  calls++;
  bar.hidden = form.hidden = true;
  reports.hidden = wanted === '';
  news.replaceChildren();
  reports.replaceChildren();
  branch.value = message.value = '';
  branch.placeholder = `New branch: sandstile/${session?.name}`;
  if (wanted) propose('show');
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (!clickCounts(waiting.since)) return;
  const consent = { accept_sensitive: sensitive.checked, accept_unpushed: unpushed.checked, accept_undone: undone.checked, message: message.value, pull_request: opening.value };
  busy('Working…', () => api.consent(shown, waiting.id, consent).then((carried) => () => tell(carried)));
};
byId('propose-push').onclick = () => propose('push');
byId('propose-apply').onclick = () => propose('apply');
byId('reread-changes').onclick = byId('consent-no').onclick = () => propose('show');
byId('discard').onclick = () => attempt(async () => {
  const session = sessions.chosen();
  if (!session || !(await ask(`Discard the changes of ${session.name}?`, ['Its sandbox ends. Its changes and its conversation are deleted for good. The Network list stays.'], 'Discard them'))) return;
  await api.discard(session.id);
  sessions.show(await api.session(session.id));
  say(`Discarded the changes of ${session.name}.`);
});
views.onChange(follow);
sessions.onChange(follow);
