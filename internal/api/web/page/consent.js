// This module runs the form that asks for consent before a push or an apply. The form shows
// everything that the answer depends on next to its button.

import { byId, element } from './dom.js';
import { renderFindings, renderList, renderNewFiles, renderNotes } from './findings.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';
import { acceptClick } from './misclick.js';

/** @import { DiffContext } from './diff.js' */

/**
 * Each of these kinds of finding must be accepted with a checkbox of its own.
 * @typedef {'sensitive' | 'secrets' | 'undone' | 'unpushed'} FindingKind
 */

const form = byId('consent', HTMLFormElement);
const messageInput = byId('push-message', HTMLTextAreaElement);
const pullRequestPicker = byId('push-opening', HTMLSelectElement);

/** @param {FindingKind} kind */
const checkbox = (kind) => byId(`accept-${kind}`, HTMLInputElement);

export const isOpen = () => !form.hidden;

export function close() {
  form.hidden = true;
}

export function clearMessage() {
  messageInput.value = '';
}

/**
 * Opens the form for a proposal.
 * @param {Proposal} proposal
 * @param {DiffContext} context
 * @param {string} from the branch or stash entry that holds the changes, or '' for the work tree
 * @param {(consent: Consent) => void} onConsent
 */
export function open(proposal, context, from, onConsent) {
  drawCheckboxes(proposal.repositories);
  drawFindings(proposal, context);
  drawSummary(proposal.repositories, context, from);
  const isPush = context.action === 'push';
  messageInput.hidden = !isPush;
  pullRequestPicker.hidden = !isPush || Boolean(proposal.fixes);
  byId('consent-yes').textContent = isPush ? `Push this${proposal.fixes ? ', and end the session' : ''}` : 'Apply this';

  const openedAt = performance.now();
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!acceptClick(openedAt)) return;
    onConsent({
      accept_sensitive: checkbox('sensitive').checked,
      accept_secrets: checkbox('secrets').checked,
      accept_undone: checkbox('undone').checked,
      accept_unpushed: checkbox('unpushed').checked,
      message: messageInput.value,
      pull_request: pullRequestPicker.value,
    });
  };
  form.hidden = false;
  (isPush ? messageInput : byId('reports')).focus();
}

/**
 * Each label must make sense on its own, because the list of findings above it may be scrolled out of view.
 * @param {RepositoryReport[]} reports
 */
function drawCheckboxes(reports) {
  const sensitive = reports.flatMap((report) => report.sensitive ?? []);
  const secrets = reports.flatMap((report) => report.secrets ?? []);
  const undone = reports.flatMap((report) => report.undone ?? []);
  const unpushed = reports.flatMap((report) => report.unpushed ?? []);
  /** @param {Finding[]} findings */
  const fileCount = (findings) => format.plural(new Set(findings.map(({ path }) => path)).size, 'file');

  drawCheckbox('sensitive', sensitive.length, `I accept ${format.plural(sensitive.length, 'sensitive change')}`);
  drawCheckbox('secrets', secrets.length, `I accept what looks like a secret in ${fileCount(secrets)}`);
  drawCheckbox('undone', undone.length, `Delete my uncommitted work in ${fileCount(undone)}, as the sandbox has`);
  drawCheckbox('unpushed', unpushed.length, `Push ${format.plural(unpushed.length, 'commit')} of my own too`);
}

/** @type {(kind: FindingKind, count: number, label: string) => void} */
function drawCheckbox(kind, count, label) {
  checkbox(kind).checked = false;
  checkbox(kind).disabled = count === 0; // The checkbox is required, so a hidden one must also be disabled.
  byId(`${kind}-label`).hidden = count === 0;
  byId(`${kind}-text`).textContent = label;
}

/** @type {(proposal: Proposal, context: DiffContext) => void} */
function drawFindings(proposal, { action, seen, actions }) {
  const sections = proposal.repositories.flatMap((report) => {
    const lists = [...renderFindings(report, action, actions), ...renderNewFiles(report, seen, actions), ...renderNotes(report)];
    const needsHeading = lists.length > 0 && proposal.repositories.length > 1;
    return needsHeading ? [element('h2', {}, report.name), ...lists] : lists;
  });
  const missing = seen.missingFrom(proposal).map((path) => [element('code', {}, markInvisible(path))]);
  byId('consent-findings').replaceChildren(...sections, ...renderList('', 'You saw changes to these, which are not in it', missing));
}

/** @type {(reports: RepositoryReport[], context: DiffContext, from: string) => void} */
function drawSummary(reports, { seen }, from) {
  const summaries = reports.map(({ name, summary, files = [], excluded }) => {
    const size = `${format.plural(files.length, 'file')}${excluded ? `, and ${format.number(excluded.length)} left out` : ''}`;
    return element('p', {},
      element('strong', {}, markInvisible(`${name}: ${summary}`)),
      markInvisible(` It has ${size}${from ? `, from ${from}` : ''}.`));
  });
  const newCount = reports.flatMap((report) => seen.newFiles(report)).length;
  const newNotice = newCount > 0
    ? element('p', { className: 'new' }, `${format.plural(newCount, 'file')} ${newCount === 1 ? 'is' : 'are'} new or changed ${seen.sincePhrase}.`)
    : element('p', {}, `Nothing is new ${seen.sincePhrase}.`);
  byId('consent-summary').replaceChildren(...summaries, newNotice);
}
