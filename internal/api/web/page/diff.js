// This module draws a proposal's repositories, each with its findings and its changed files. All of that text comes from the sandbox.

import { byId, element, isInView } from './dom.js';
import { renderFileDiff } from './filediff.js';
import { renderFindings, renderNewFiles, renderNotes } from './findings.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';
import { sandboxPath } from './seen.js';

/** @import { FileActions } from './findings.js' */
/** @import { SeenFiles } from './seen.js' */

/**
 * @typedef {object} DiffContext
 * @property {ProposalAction} action
 * @property {SeenFiles} seen
 * @property {FileActions} actions
 * @property {(repository: string, path: string, offset: number) => Promise<DiffPage>} fetchPage
 * @property {boolean} asksConsent whether the consent form shows the findings, so that the diff need not repeat them
 */

/**
 * A DrawnFile's element is reused for as long as its key stays the same.
 * @typedef {{details: HTMLDetailsElement, key: string}} DrawnFile
 */

/**
 * Files start collapsed once this many lines are expanded. Files that need consent, new files and the rest
 * each have this allowance, so that one group cannot crowd out another.
 */
const maxExpandedLines = 3000;

const scroller = byId('reports');
const repositoryList = byId('repositories');

/** @type {Map<string, DrawnFile>} keyed by sandboxPath */
let drawnFiles = new Map();

export function clear() {
  drawnFiles = new Map();
  repositoryList.replaceChildren();
}

/**
 * Draws the repositories. A file that has not changed stays expanded or collapsed, and keeps its position on the screen.
 * @type {(repositories: RepositoryReport[], context: DiffContext) => void}
 */
export function draw(repositories, context) {
  const previous = drawnFiles;
  const anchor = scroller.scrollTop > 0 ? [...previous].find(([, { details }]) => isInView(details, scroller)) : undefined;
  const anchorTopBefore = anchor?.[1].details.getBoundingClientRect().top ?? 0;
  const focused = document.activeElement;

  drawnFiles = new Map();
  repositoryList.replaceChildren(...repositories.map((report) => renderRepository(report, context, previous)));

  const anchorTopAfter = anchor && drawnFiles.get(anchor[0])?.details.getBoundingClientRect().top;
  if (anchorTopAfter !== undefined) scroller.scrollTop += anchorTopAfter - anchorTopBefore;
  if (focused instanceof HTMLElement && scroller.contains(focused)) focused.focus({ preventScroll: true });
}

/** @type {(repository: string, path: string) => void} */
export function scrollToFile(repository, path) {
  const details = drawnFiles.get(sandboxPath(repository, path))?.details;
  if (!details) return;
  details.open = true;
  details.scrollIntoView({ block: 'start' });
  details.querySelector('summary')?.focus({ preventScroll: true });
}

/** @type {(report: RepositoryReport, context: DiffContext, previous: Map<string, DrawnFile>) => HTMLElement} */
function renderRepository(report, context, previous) {
  const { action, actions, seen, asksConsent } = context;
  const article = element('article', {}, element('h2', { title: report.folder }, report.name));
  if (!asksConsent) article.append(...renderNotes(report), ...renderFindings(report, action, actions), ...renderNewFiles(report, seen, actions));

  /** @param {ChangedFile} file */
  const groupOf = (file) => {
    if (file.needs_consent) return 'consent';
    return seen.isNew(report.name, file) ? 'new' : 'seen';
  };
  const expandedLines = { consent: 0, new: 0, seen: 0 };
  const consentFirst = (report.files ?? []).toSorted((a, b) => Number(!a.needs_consent) - Number(!b.needs_consent));
  for (const file of consentFirst) {
    const group = groupOf(file);
    const estimatedLines = file.added + file.removed + (file.cut ? 500 : 10);
    // A file that needs consent is expanded however long it is, as long as its group has any allowance left.
    const expand = file.needs_consent
      ? expandedLines[group] < maxExpandedLines
      : !file.cut && expandedLines[group] + estimatedLines < maxExpandedLines;
    if (expand) expandedLines[group] += estimatedLines;

    const path = sandboxPath(report.name, file.path);
    const key = JSON.stringify([action, file, group]);
    let drawn = previous.get(path);
    if (drawn?.key !== key) drawn = { details: renderFile(report.name, file, expand || Boolean(drawn?.details.open), context), key };
    drawnFiles.set(path, drawn);
    // A finding may refer to a renamed file by its old name.
    if (file.was && !drawnFiles.has(sandboxPath(report.name, file.was))) drawnFiles.set(sandboxPath(report.name, file.was), drawn);
    article.append(drawn.details);
  }
  return article;
}

/** @type {(repository: string, file: ChangedFile, open: boolean, context: DiffContext) => HTMLDetailsElement} */
function renderFile(repository, file, open, { seen, fetchPage }) {
  const lineCounts = file.binary ? ['binary'] : [
    element('span', { className: 'plus' }, `+${format.number(file.added)}`),
    ' ',
    element('span', { className: 'minus' }, `−${format.number(file.removed)}`),
  ];
  const isNew = seen.isNew(repository, file);
  const details = element('details', { open }, element('summary', {},
    element('code', {}, ...(file.was ? [markInvisible(file.was), ' → '] : []), markInvisible(file.path)),
    element('span', { className: 'meta' }, `${file.status}, `, ...lineCounts),
    file.needs_consent ? element('span', { className: 'tag caution' }, 'Needs your consent') : '',
    isNew ? element('span', { className: 'tag new' }, 'New since you looked') : ''));

  // The diff is rendered when the file is first expanded.
  const renderIfOpen = () => {
    if (!details.open || details.childElementCount > 1) return;
    const seenVersion = isNew ? seen.get(repository, file.path) : undefined;
    details.append(renderFileDiff(file, (offset) => fetchPage(repository, file.path, offset), seenVersion));
  };
  details.ontoggle = renderIfOpen;
  renderIfOpen();
  return details;
}
