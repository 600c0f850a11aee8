// A sandbox's changes: reading them, keeping that reading fresh, and the two steps of applying or pushing them.

import * as api from './api.js';
import * as consent from './consent.js';
import * as diff from './diff.js';
import { discard } from './discard.js';
import { byId, element, setText } from './dom.js';
import { visible } from './filediff.js';
import { leaveOutTick, list } from './findings.js';
import { attempt, say } from './messages.js';
import { placeOf, Reading } from './reading.js';
import * as sessions from './sessions.js';
import * as views from './views.js';
import * as words from './words.js';

/** A running sandbox is read again after this long, or after twenty times as long as a reading takes. */
const shortestPause = 15_000;

const [bar, news, stamp] = [byId('changes-bar'), byId('changes-news'), byId('changes-time')];
const branch = byId('push-branch', HTMLInputElement);
const source = byId('changes-from', HTMLSelectElement);

/** What the view knows of one session. It lasts while other views are in front. */
class State {
  /** The branch or stash entry that the work comes from, or '' for the work tree. */
  from = '';
  /** @type {Set<string>} the places of the files that the user leaves out */
  excluded = new Set();
  /** @type {ProposalAction} */
  action = 'show';
  /** @type {Proposal | undefined} */
  proposal;
  /** @type {Map<string, Reading>} what the user has looked at, by where it came from */
  looked = new Map();
  /** The session's `life` when the proposal was asked for, and whether its sandbox was running. */
  read = { life: '', running: false };
  /** The session's `life` at the last try, and when the next is due. */
  tried = { life: '', next: 0 };
  /** Why the last try that nobody asked for has failed. */
  failure = '';
  /** Whether a call that the user has asked for is under way, and one that they have not. */
  working = false;
  refreshing = false;
  /** Only the latest call may draw its answer. */
  calls = 0;

  /** @param {string} id the session's, or '' */
  constructor(id) {
    this.id = id;
  }
}

let state = new State('');

/** It changes whenever a sandbox starts or ends. */
const life = () => `${sessions.chosen()?.state} ${sessions.chosen()?.ended}`;

/** @param {State} s */
const inFront = (s) => s === state && views.current() === 'changes';

/**
 * Runs a call with the buttons off. A failure is reported wherever the user is by then.
 * @param {string} doing
 * @param {(s: State, report: (doing: string) => void) => Promise<void>} call It reports its later steps, and '' while it waits for the user.
 */
async function busy(doing, call) {
  const [s, name, focused] = [state, sessions.chosen()?.name, document.activeElement];
  if (s.working) return;
  s.calls++;
  if (s.refreshing) s.tried.life = ''; // that reading is dropped, so it is still due
  s.working = true;
  consent.close();
  const waiting = element('p', {}, doing);
  news.replaceChildren(waiting);
  drawControls();
  try {
    await call(s, (text) => Object.assign(waiting, { textContent: text, hidden: text === '' }));
  } catch (error) {
    if (s.proposal) s.tried.life = ''; // which may be out of date, or for a question that is closed by now
    if (s === state) news.append(element('p', { className: 'problem' }, visible(words.problem(error))));
    if (!inFront(s)) attempt(() => Promise.reject(new Error(`the changes of ${name}: ${error instanceof Error ? error.message : error}`)));
  }
  s.working = false;
  waiting.remove();
  drawControls();
  if (document.activeElement === document.body && focused instanceof HTMLElement) focused.focus({ preventScroll: true }); // which the inert bar had lost
}

/**
 * Reads the changes and draws them, unless a later call has come meanwhile.
 * @param {State} s
 * @param {ProposalAction} action
 * @param {boolean} looks whether the user has asked for the diff, which then counts as seen
 */
async function read(s, action, looks) {
  const [mine, started, before] = [++s.calls, performance.now(), { life: life(), running: sessions.chosen()?.state === 'open' }];
  const request = { action, from: s.from, exclude: [...s.excluded], branch: action === 'push' && !branch.hidden ? branch.value.trim() : '' };
  s.tried = { life: before.life, next: Infinity };
  const proposal = await api.propose(s.id, request).finally(() => {
    if (mine === s.calls) s.tried.next = performance.now() + Math.max(shortestPause, 20 * (performance.now() - started));
  });
  if (mine !== s.calls || s !== state) return;

  /** @param {Proposal} [p] */
  const content = (p) => JSON.stringify([p?.repositories, p?.others, p?.left_out]);
  const same = !looks && action === 'show' && s.action === 'show' && content(s.proposal) === content(proposal);
  if (!s.proposal && !s.working) news.replaceChildren(); // which has why the first reading failed
  Object.assign(s, { action, proposal, read: before, failure: '' });
  if (action === 'show' && !s.looked.has(s.from)) s.looked.set(s.from, new Reading(proposal));
  if (!same) draw(proposal);
  if (looks) s.looked.set(s.from, new Reading(proposal));
}

/** @type {(action: ProposalAction, looks?: boolean) => Promise<void>} */
const propose = (action, looks = false) => busy('Checking the changes…', (s) => read(s, action, looks));

/** @type {import('./findings.js').FileActions} */
const actions = {
  goTo: diff.goTo,
  leaveOut: (repository, path) => reshape(() => state.excluded.add(placeOf(repository, path))),
};

/**
 * Changes which files count, and checks those for the same action.
 * @param {() => unknown} change
 */
function reshape(change) {
  if (state.working) return;
  change();
  drawExcluded();
  propose(state.action);
}

/** @param {Proposal} proposal */
function draw(proposal) {
  const s = state;
  const { id, repositories, fixes } = proposal;
  const context = { action: s.action, looked: s.looked.get(s.from) ?? new Reading(), actions, read: readDiff, asking: Boolean(id) && repositories.length > 0 };
  branch.hidden = Boolean(fixes);
  drawRest(proposal);
  diff.draw(repositories, context);
  if (context.asking) consent.open(proposal, context, s.from, (given) => carry(id ?? '', given));
  else if (s.action !== 'show') document.querySelector('#repositories .refused')?.scrollIntoView({ block: 'start' });
}

/** @type {(repository: string, path: string, offset: number) => Promise<DiffPage>} */
function readDiff(repository, path, offset) {
  const file = state.proposal?.repositories.find((r) => r.name === repository)?.files?.findIndex((f) => f.path === path);
  return api.diff(state.id, state.proposal?.diff_id ?? '', repository, file ?? -1, offset);
}

/**
 * Draws the other places that hold work, and offers those that it can be taken from.
 * @param {Proposal} proposal
 */
function drawRest({ repositories, others = [], left_out: leftOut = [] }) {
  const several = new Set([...others.map((o) => o.repository), ...repositories.map((r) => r.name)]).size > 1;
  const choices = new Map(others.flatMap((o) => (o.from ? [[o.from, several ? o.from : o.text]] : [])));
  if (state.from && !choices.has(state.from)) choices.set(state.from, state.from);
  source.replaceChildren(element('option', { value: '' }, 'From the work tree'), ...[...choices].map(([value, text]) => element('option', { value }, 'From ', visible(text))));
  source.value = state.from;
  source.hidden = choices.size === 0;

  /** @param {OtherWork} other */
  const place = ({ repository, text, from }) => [
    element('span', {}, visible(`${several ? `${repository}: ${text}` : words.capitalised(text)}${from ? '' : ', which only sandstile resume brings back'}`)),
    from ? element('button', { className: 'link', ariaLabel: `Show ${text}`, onclick: () => takeFrom(from) }, 'Show') : '',
  ];
  byId('changes-rest').replaceChildren(
    ...list('', 'There is work that is not in this diff', others.filter(({ from }) => !from || from !== state.from).map(place)),
    ...list('refused', 'These could not be stored', leftOut.map(({ text }) => [element('span', {}, visible(text))])));
}

/** These are drawn apart from any proposal, so that a tick which makes the check fail can be taken back. */
function drawExcluded() {
  byId('changes-excluded').replaceChildren(...list('', 'You leave these out. They stay kept', [...state.excluded].map((place) => {
    const name = place.replace('/repos/', '');
    return [element('code', {}, visible(name)), leaveOutTick(true, name, () => reshape(() => state.excluded.delete(place)))];
  })));
}

/** @param {string} from */
function takeFrom(from) {
  if (state.working) return;
  Object.assign(state, { from, proposal: undefined });
  source.value = from;
  state.excluded.clear();
  drawExcluded();
  diff.clear();
  propose('show', true);
}

/** Draws what depends on the calls and on the session, and not on the diff. */
function drawControls() {
  const { id, proposal, read: { running, life: then }, from, failure, working } = state;
  const outdated = then !== life();
  byId('changes-empty').hidden = id !== '';
  byId('reports').hidden = stamp.hidden = id === '';
  bar.hidden = id === '' || consent.isOpen();
  bar.inert = working;
  byId('reports').ariaBusy = String(working);

  const since = outdated ? ` The sandbox has ${sessions.chosen()?.state === 'open' ? 'started again' : 'ended'} since, and may have changed more.` : '';
  const when = proposal ? `Read at ${words.recent(proposal.time)}, ${running ? 'while the sandbox was running' : 'after the sandbox had ended'}.${since}` : '';
  setText(stamp, `${when}${failure && ` The changes cannot be read${proposal ? ' again' : ''}. ${failure}`}`);
  stamp.classList.toggle('caution', Boolean(proposal && outdated || failure));

  const isEmpty = proposal?.repositories.length === 0 && !outdated && !failure;
  const elsewhere = from !== '' || proposal?.others || proposal?.left_out;
  byId('changes-none').hidden = !isEmpty;
  setText(byId('changes-none'), elsewhere ? `${from || 'The work tree'} has no changes of its own.` : running ? 'The sandbox has changed nothing so far.' : 'There are no changes.');
}

/** @type {(proposal: string, given: Consent) => Promise<void>} */
function carry(proposal, given) {
  const [isPush, name, pushes] = [state.action === 'push', sessions.chosen()?.name, sessions.chosen()?.pushes?.at(-1)?.id];
  return busy(isPush ? 'Pushing…' : 'Applying…', async (s) => {
    const answer = await api.consent(s.id, proposal, given).catch((error) => /** @type {ConsentResult} */ ({ failure: error.message }));
    s.tried.life = ''; // the proposal is used up, so the diff is read again
    if (!answer.failure && s.proposal) s.looked.set(s.from, (s.looked.get(s.from) ?? new Reading()).with(s.proposal));

    // A push that the session has kept is shown in every view. Anything else is said here.
    const session = isPush ? await api.session(s.id).catch(() => undefined) : undefined;
    const kept = session?.pushes?.at(-1);
    if (session) sessions.show(session);
    const isShown = kept && kept.id !== pushes && kept.state !== 'started';
    const texts = isShown ? [] : answer.outcomes?.map(({ text, link }) => (link ? `${text} ${link}` : text)) ?? [];
    const problems = [isShown && kept.state === 'failed' ? '' : answer.failure, answer.warning].filter(Boolean);
    if (s === state) news.append(...texts.map((text) => element('p', {}, visible(text))));
    if (problems.length > 0) throw new Error([...(inFront(s) ? [] : texts), ...problems].join('; '));
    if (!inFront(s) && texts.length > 0) say(`The changes of ${name}: ${texts.join(' ')}`);
  }).then(refresh);
}

/** Reads the changes again if they may be out of date, unless the user is in the middle of something. */
async function refresh() {
  const s = state;
  if (s.id === '' || !inFront(s) || document.hidden || s.working || s.refreshing || consent.isOpen()) return;
  const mayMove = s.failure !== '' || !s.proposal || s.action === 'show' && sessions.chosen()?.state === 'open';
  if (s.tried.life === life() && !(mayMove && performance.now() >= s.tried.next)) return;
  s.refreshing = true;
  const mine = s.calls + 1;
  await read(s, 'show', false).catch((error) => mine === s.calls && (s.failure = words.problem(error)));
  s.refreshing = false;
  drawControls();
}

function follow() {
  const session = sessions.chosen();
  const wanted = session?.kept ? session.id : '';
  if (wanted !== state.id) {
    state = new State(wanted);
    consent.close();
    consent.forgetMessage();
    diff.clear();
    for (const part of [news, byId('changes-rest'), byId('changes-excluded')]) part.replaceChildren();
    branch.value = '';
    branch.placeholder = `New branch: sandstile/${session?.name}`;
    source.hidden = true;
  }
  drawControls();
  if (inFront(state) && wanted !== '' && state.calls === 0) propose('show', true);
  else refresh();
}

function comeBack() {
  state.tried.next = 0;
  follow();
}

source.onchange = () => takeFrom(source.value);
byId('propose-push').onclick = () => propose('push');
byId('propose-apply').onclick = () => propose('apply');
byId('reread-changes').onclick = () => propose('show', true);
byId('consent-no').onclick = () => propose('show');
byId('discard').onclick = () => {
  const session = sessions.chosen();
  if (session) busy('Counting the work, to discard it after your yes…', (_, report) => discard(session, report));
};
views.onChange(comeBack);
document.addEventListener('visibilitychange', comeBack);
sessions.onChange(follow);
setInterval(refresh, 1000);
