// This module is the Changes view. It fetches the selected session's changes as a proposal, and refreshes
// that in the background. Applying or pushing takes two steps: the page first fetches a proposal for that
// action and shows it with the consent form, and then sends the user's consent to exactly that proposal.

import * as api from './api.js';
import * as consent from './consent.js';
import * as diff from './diff.js';
import { discard } from './discard.js';
import { byId, element, setText } from './dom.js';
import { renderExcludeCheckbox, renderList } from './findings.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';
import { showError, showToast } from './messages.js';
import { sandboxPath, SeenFiles } from './seen.js';
import * as sessions from './sessions.js';
import * as views from './views.js';

/** @import { DiffContext } from './diff.js' */
/** @import { FileActions } from './findings.js' */

/** The changes of a running sandbox are fetched again after this delay, or after a multiple of the last fetch's duration if that is longer. */
const minRefreshDelay = 15_000;
const refreshDelayFactor = 20;

const toolbar = byId('changes-bar');
const messageArea = byId('changes-news');
const statusLine = byId('changes-time');
const branchInput = byId('push-branch', HTMLInputElement);
const sourcePicker = byId('changes-from', HTMLSelectElement);

/** A ViewState holds what the view knows about one session. It survives switching to another view, but not to another session. */
class ViewState {
  /** The changes come from this branch or stash entry, or from the work tree if it is ''. */
  from = '';
  /** @type {Set<string>} the sandbox paths of the files that the user leaves out */
  excluded = new Set();
  /** @type {ProposalAction} the action of the current proposal */
  action = 'show';
  /** @type {Proposal | undefined} */
  proposal;
  /** @type {Map<string, SeenFiles>} what the user has looked at, for each value of `from` */
  seenBySource = new Map();
  /** This is the sandbox's condition at the time when the current proposal was requested. */
  proposalSandbox = { phase: '', running: false };
  /** This is the sandbox's phase at the last attempt to fetch. Setting it to '' forces a refresh. */
  attemptedPhase = '';
  nextRefreshAt = 0;
  /** This says why the last background refresh failed. */
  refreshError = '';
  /** This is true while an action that the user asked for is running. */
  isBusy = false;
  /** This is true while a background refresh is running. */
  isRefreshing = false;
  /** Each fetch or action takes the next number, and only the latest one may draw its result. */
  sequence = 0;

  /** @param {string} sessionId the session's id, or '' if no session with kept changes is selected */
  constructor(sessionId) {
    this.sessionId = sessionId;
  }
}

/** An async function takes its own reference to the state, because the user may select another session while it waits. */
let current = new ViewState('');

/** Returns a value that changes whenever the selected session's sandbox starts or ends. */
const sandboxPhase = () => `${sessions.selected()?.state} ${sessions.selected()?.ended}`;

const isSandboxRunning = () => sessions.selected()?.state === 'open';

/** @param {ViewState} state */
const isShowing = (state) => state === current && views.current() === 'changes';

/**
 * Runs an action that the user asked for, with the toolbar disabled. A failure is reported even if the user has left the view.
 * @param {string} progressText
 * @param {(state: ViewState, setProgress: (text: string) => void) => Promise<void>} action
 */
async function runAction(progressText, action) {
  const state = current;
  if (state.isBusy) return;
  const sessionName = sessions.selected()?.name;
  const focused = document.activeElement;
  state.sequence++;
  if (state.isRefreshing) state.attemptedPhase = ''; // The running refresh will be discarded, so another one is due.
  state.isBusy = true;
  consent.close();
  const progress = element('p', {}, progressText);
  messageArea.replaceChildren(progress);
  drawControls();
  try {
    await action(state, (text) => {
      progress.textContent = text;
      progress.hidden = text === '';
    });
  } catch (error) {
    // The proposal on screen may be out of date, or may belong to the consent form that was closed above.
    if (state.proposal) state.attemptedPhase = '';
    if (state === current) messageArea.append(element('p', { className: 'problem' }, markInvisible(format.errorSentence(error))));
    if (!isShowing(state)) showError(`the changes of ${sessionName}: ${format.errorMessage(error)}`);
  }
  state.isBusy = false;
  progress.remove();
  drawControls();
  // The toolbar lost the focus when it became inert.
  if (document.activeElement === document.body && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/** @param {Proposal} [proposal] */
const contentKey = (proposal) => JSON.stringify([proposal?.repositories, proposal?.others, proposal?.left_out]);

/**
 * Fetches a proposal and draws it, unless a later fetch or action has started in the meantime.
 * @param {ViewState} state
 * @param {ProposalAction} action
 * @param {{markSeen?: boolean}} [options] markSeen means that the user asked for the diff, which then counts as seen
 */
async function loadProposal(state, action, { markSeen = false } = {}) {
  const sequence = ++state.sequence;
  const startedAt = performance.now();
  const sandbox = { phase: sandboxPhase(), running: isSandboxRunning() };
  const branch = action === 'push' && !branchInput.hidden ? branchInput.value.trim() : '';
  state.attemptedPhase = sandbox.phase;
  state.nextRefreshAt = Infinity;
  const proposal = await api.propose(state.sessionId, { action, from: state.from, exclude: [...state.excluded], branch }).finally(() => {
    if (sequence !== state.sequence) return;
    const elapsed = performance.now() - startedAt;
    state.nextRefreshAt = performance.now() + Math.max(minRefreshDelay, refreshDelayFactor * elapsed);
  });
  if (sequence !== state.sequence || state !== current) return;

  const isUnchanged = !markSeen && action === 'show' && state.action === 'show' && contentKey(state.proposal) === contentKey(proposal);
  if (!state.proposal && !state.isBusy) messageArea.replaceChildren(); // This removes the error of a failed first fetch.
  state.action = action;
  state.proposal = proposal;
  state.proposalSandbox = sandbox;
  state.refreshError = '';
  // Nothing is highlighted as new in the first diff. A later diff counts as seen only after it is drawn with its highlights.
  if (action === 'show' && !state.seenBySource.has(state.from)) state.seenBySource.set(state.from, new SeenFiles(proposal));
  if (!isUnchanged) drawProposal(proposal);
  if (markSeen) state.seenBySource.set(state.from, new SeenFiles(proposal));
}

/** @type {(action: ProposalAction, options?: {markSeen?: boolean}) => Promise<void>} */
const propose = (action, options) => runAction('Checking the changes…', (state) => loadProposal(state, action, options));

/** @type {FileActions} */
const fileActions = {
  scrollTo: diff.scrollToFile,
  exclude: (repository, path) => setExcluded(sandboxPath(repository, path), true),
};

/**
 * Leaves a file out or takes it back in, and fetches a new proposal for the same action.
 * @param {string} path the file's sandbox path
 * @param {boolean} excluded
 */
function setExcluded(path, excluded) {
  if (current.isBusy) return;
  if (excluded) current.excluded.add(path);
  else current.excluded.delete(path);
  drawExcluded();
  propose(current.action);
}

/** @param {string} from a branch or stash entry, or '' for the work tree */
function selectSource(from) {
  if (current.isBusy) return;
  current.from = from;
  current.proposal = undefined;
  current.excluded.clear();
  sourcePicker.value = from;
  drawExcluded();
  diff.clear();
  propose('show', { markSeen: true });
}

/** @type {DiffContext['fetchPage']} */
function fetchDiffPage(repository, path, offset) {
  const { sessionId, proposal } = current;
  const files = proposal?.repositories.find((report) => report.name === repository)?.files ?? [];
  return api.getDiffPage(sessionId, proposal?.diff_id ?? '', repository, files.findIndex((file) => file.path === path), offset);
}

/** @param {Proposal} proposal */
function drawProposal(proposal) {
  const { id = '', repositories, fixes } = proposal;
  /** @type {DiffContext} */
  const context = {
    action: current.action,
    seen: current.seenBySource.get(current.from) ?? new SeenFiles(),
    actions: fileActions,
    fetchPage: fetchDiffPage,
    asksConsent: id !== '' && repositories.length > 0,
  };
  branchInput.hidden = Boolean(fixes);
  drawOtherWork(proposal);
  diff.draw(repositories, context);
  if (context.asksConsent) consent.open(proposal, context, current.from, (given) => submitConsent(id, given));
  else if (current.action !== 'show') document.querySelector('#repositories .refused')?.scrollIntoView({ block: 'start' });
}

/**
 * Lists the work that is not in the diff, such as other branches, and offers those sources that can be shown instead.
 * @param {Proposal} proposal
 */
function drawOtherWork({ repositories, others = [], left_out: leftOut = [] }) {
  const repositoryNames = new Set([...others.map((other) => other.repository), ...repositories.map((report) => report.name)]);
  const hasSeveralRepositories = repositoryNames.size > 1;

  /** @type {Map<string, string>} */
  const labelsBySource = new Map();
  for (const { from, text } of others) {
    if (from) labelsBySource.set(from, hasSeveralRepositories ? from : text);
  }
  if (current.from && !labelsBySource.has(current.from)) labelsBySource.set(current.from, current.from);
  sourcePicker.replaceChildren(
    element('option', { value: '' }, 'From the work tree'),
    ...[...labelsBySource].map(([value, label]) => element('option', { value }, 'From ', markInvisible(label))));
  sourcePicker.value = current.from;
  sourcePicker.hidden = labelsBySource.size === 0;

  /** @param {OtherWork} other */
  const otherItem = ({ repository, text, from }) => {
    const label = hasSeveralRepositories ? `${repository}: ${text}` : format.capitalise(text);
    if (!from) return [element('span', {}, markInvisible(`${label}, which only sandstile resume brings back`))];
    return [
      element('span', {}, markInvisible(label)),
      element('button', { className: 'link', ariaLabel: `Show ${text}`, onclick: () => selectSource(from) }, 'Show'),
    ];
  };
  const notInDiff = others.filter(({ from }) => !from || from !== current.from);
  byId('changes-rest').replaceChildren(
    ...renderList('', 'There is work that is not in this diff', notInDiff.map(otherItem)),
    ...renderList('refused', 'These could not be stored', leftOut.map(({ text }) => [element('span', {}, markInvisible(text))])));
}

/** Lists the excluded files. The list does not depend on a proposal, so the user can undo an exclusion that makes the check fail. */
function drawExcluded() {
  const items = [...current.excluded].map((path) => {
    const name = path.replace('/repos/', '');
    return [element('code', {}, markInvisible(name)), renderExcludeCheckbox(true, name, () => setExcluded(path, false))];
  });
  byId('changes-excluded').replaceChildren(...renderList('', 'You leave these out. They stay kept', items));
}

/** Draws everything around the diff: the toolbar, the status line and the placeholders. */
function drawControls() {
  const { sessionId, proposal, proposalSandbox, refreshError, isBusy } = current;
  const hasSession = sessionId !== '';
  const isOutdated = proposalSandbox.phase !== sandboxPhase();
  byId('changes-empty').hidden = hasSession;
  byId('reports').hidden = !hasSession;
  byId('reports').ariaBusy = String(isBusy);
  toolbar.hidden = !hasSession || consent.isOpen();
  toolbar.inert = isBusy;

  statusLine.hidden = !hasSession;
  setText(statusLine, statusText(current, isOutdated));
  statusLine.classList.toggle('caution', Boolean((proposal && isOutdated) || refreshError));

  const isKnownToBeEmpty = proposal?.repositories.length === 0 && !isOutdated && !refreshError;
  byId('changes-none').hidden = !isKnownToBeEmpty;
  setText(byId('changes-none'), noChangesText(current));
}

/** @type {(state: ViewState, isOutdated: boolean) => string} */
function statusText({ proposal, proposalSandbox, refreshError }, isOutdated) {
  let text = '';
  if (proposal) {
    text += `Read at ${format.shortTime(proposal.time)}, ${proposalSandbox.running ? 'while the sandbox was running' : 'after the sandbox had ended'}.`;
    if (isOutdated) text += ` The sandbox has ${isSandboxRunning() ? 'started again' : 'ended'} since, and may have changed more.`;
  }
  if (refreshError) text += ` The changes cannot be read${proposal ? ' again' : ''}. ${refreshError}`;
  return text;
}

/** @param {ViewState} state */
function noChangesText({ from, proposal, proposalSandbox }) {
  const hasWorkElsewhere = from !== '' || proposal?.others || proposal?.left_out;
  if (hasWorkElsewhere) return `${from || 'The work tree'} has no changes of its own.`;
  return proposalSandbox.running ? 'The sandbox has changed nothing so far.' : 'There are no changes.';
}

/**
 * Applies or pushes a proposal, and reports the result.
 * @param {string} proposalId
 * @param {Consent} given
 */
async function submitConsent(proposalId, given) {
  const isPush = current.action === 'push';
  const sessionName = sessions.selected()?.name;
  const previousPushId = sessions.selected()?.pushes?.at(-1)?.id;
  await runAction(isPush ? 'Pushing…' : 'Applying…', async (state) => {
    /** @type {ConsentResult} */
    const result = await api.sendConsent(state.sessionId, proposalId, given).catch((error) => ({ failure: error.message }));
    state.attemptedPhase = ''; // A proposal can be used only once, so a new one is needed.
    if (!result.failure && state.proposal) {
      const seen = state.seenBySource.get(state.from) ?? new SeenFiles();
      state.seenBySource.set(state.from, seen.mergedWith(state.proposal));
    }

    // pushes.js shows a push that the server has recorded with the session. Any other result is shown here.
    const session = isPush ? await api.getSession(state.sessionId).catch(() => undefined) : undefined;
    if (session) sessions.update(session);
    const push = session?.pushes?.at(-1);
    const isRecorded = push && push.id !== previousPushId && push.state !== 'started';
    const outcomes = isRecorded ? [] : (result.outcomes ?? []).map(({ text, link }) => (link ? `${text} ${link}` : text));
    const problems = [isRecorded && push.state === 'failed' ? '' : result.failure, result.warning].filter(Boolean);

    if (state === current) messageArea.append(...outcomes.map((text) => element('p', {}, markInvisible(text))));
    const unseenOutcomes = isShowing(state) ? [] : outcomes;
    if (problems.length > 0) throw new Error([...unseenOutcomes, ...problems].join('; '));
    if (unseenOutcomes.length > 0) showToast(`The changes of ${sessionName}: ${unseenOutcomes.join(' ')}`);
  });
  await refreshIfDue();
}

/** Fetches the changes again in the background if they may be out of date, unless the user is in the middle of something. */
async function refreshIfDue() {
  const state = current;
  if (state.sessionId === '' || !isShowing(state) || document.hidden || state.isBusy || state.isRefreshing || consent.isOpen()) return;
  const needsPolling = state.refreshError !== '' || !state.proposal || (state.action === 'show' && isSandboxRunning());
  const isDue = state.attemptedPhase !== sandboxPhase() || (needsPolling && performance.now() >= state.nextRefreshAt);
  if (!isDue) return;

  state.isRefreshing = true;
  const sequence = state.sequence + 1; // This is the number that loadProposal will take.
  await loadProposal(state, 'show').catch((error) => {
    if (sequence === state.sequence) state.refreshError = format.errorSentence(error);
  });
  state.isRefreshing = false;
  drawControls();
}

/** Resets the view if another session has been selected, and loads or refreshes the changes. */
function showSelectedSession() {
  const session = sessions.selected();
  const sessionId = session?.kept ? session.id : '';
  if (sessionId !== current.sessionId) {
    current = new ViewState(sessionId);
    consent.close();
    consent.clearMessage();
    diff.clear();
    for (const part of [messageArea, byId('changes-rest'), byId('changes-excluded')]) part.replaceChildren();
    branchInput.value = '';
    branchInput.placeholder = `New branch: sandstile/${session?.name}`;
    sourcePicker.hidden = true;
  }
  drawControls();
  const isFirstVisit = isShowing(current) && sessionId !== '' && current.sequence === 0;
  if (isFirstVisit) propose('show', { markSeen: true });
  else refreshIfDue();
}

/** A user who returns to the view or the tab gets a refresh without the usual delay. */
function onVisibilityChange() {
  current.nextRefreshAt = 0;
  showSelectedSession();
}

sourcePicker.onchange = () => selectSource(sourcePicker.value);
byId('propose-push').onclick = () => propose('push');
byId('propose-apply').onclick = () => propose('apply');
byId('reread-changes').onclick = () => propose('show', { markSeen: true });
byId('consent-no').onclick = () => propose('show');
byId('discard').onclick = () => {
  const session = sessions.selected();
  if (session) runAction('Counting the work, to discard it after your yes…', (_, setProgress) => discard(session, setProgress));
};
views.onChange(onVisibilityChange);
document.addEventListener('visibilitychange', onVisibilityChange);
sessions.onChange(showSelectedSession);
setInterval(refreshIfDue, 1000);
