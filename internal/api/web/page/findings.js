// This module renders the lists of what the server's check found in a sandbox's changes. The diff and the
// consent form both show them. Most of their text comes from the sandbox, so it goes through markInvisible.

import { element } from './dom.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';

/** @import { SeenFiles } from './seen.js' */

/** @typedef {(Node | string)[]} ListItem */

/**
 * FileActions are what the user can do with a file that a list names.
 * @typedef {object} FileActions
 * @property {(repository: string, path: string) => void} scrollTo
 * @property {(repository: string, path: string) => void} exclude
 */

/** @type {Record<ProposalAction, string>} */
const refusalHeadings = { show: 'The check refuses these', apply: 'Refused, so this cannot be applied', push: 'Refused, so this cannot be pushed' };

/**
 * Returns an array with one element for the list, or an empty array if there are no items.
 * @param {'' | 'refused' | 'caution' | 'new'} className
 * @param {string} heading
 * @param {ListItem[]} [items]
 * @returns {HTMLElement[]}
 */
export function renderList(className, heading, items = []) {
  if (items.length === 0) return [];
  const list = element('ul');
  for (const item of items) list.append(element('li', {}, ...item));
  return [element('div', { className: `findings ${className}` }, element('h3', {}, heading), list)];
}

/**
 * Returns a file's name, as a link to its diff if the report has one.
 * @type {(report: RepositoryReport, path: string, actions: FileActions, line?: number) => HTMLElement}
 */
function renderFileName(report, path, actions, line) {
  const name = element('code', {}, markInvisible(line ? `${path}:${line}` : path));
  const hasDiff = report.files?.some((file) => file.path === path || file.was === path);
  if (!hasDiff) return name;
  return element('button', { type: 'button', className: 'link', title: 'Go to its diff', onclick: () => actions.scrollTo(report.name, path) }, name);
}

/** @type {(checked: boolean, path: string, onchange: () => void) => HTMLElement} */
export function renderExcludeCheckbox(checked, path, onchange) {
  // The type of an input is too complex for TypeScript to check through element().
  const checkbox = document.createElement('input');
  Object.assign(checkbox, { type: 'checkbox', checked, onchange, ariaLabel: `Leave out ${path}` });
  return element('label', { className: 'exclude' }, checkbox, 'Leave out');
}

/** @type {(report: RepositoryReport, action: ProposalAction, actions: FileActions) => HTMLElement[]} */
export function renderFindings(report, action, actions) {
  /** @type {(finding: Finding) => ListItem} */
  const findingItem = ({ path, why, line, masked }) => {
    if (!path) return [element('span', {}, markInvisible(format.capitalise(why)))];
    const text = element('span', {}, renderFileName(report, path, actions, line), markInvisible(`: ${why}${masked ? ` (${masked})` : ''}`));
    return [text, renderExcludeCheckbox(false, path, () => actions.exclude(report.name, path))];
  };
  /** @type {(commit: Commit) => ListItem} */
  const commitItem = ({ id, subject }) => [element('span', {}, element('code', {}, id.slice(0, 12)), ' ', markInvisible(subject))];
  return [
    ...renderList('refused', refusalHeadings[action], report.refused?.map(findingItem)),
    ...renderList('caution', 'These are sensitive', report.sensitive?.map(findingItem)),
    ...renderList('caution', 'These look like secrets', report.secrets?.map(findingItem)),
    ...renderList('caution', 'These delete uncommitted work of yours', report.undone?.map(findingItem)),
    ...renderList('caution', 'These commits of yours are not on the remote, and would go along', report.unpushed?.map(commitItem)),
    ...renderList('', 'It is a merge with', report.merged?.map(commitItem)),
  ];
}

/**
 * Lists the files that are new or have changed again since the user looked.
 * @type {(report: RepositoryReport, seen: SeenFiles, actions: FileActions) => HTMLElement[]}
 */
export function renderNewFiles(report, seen, actions) {
  const items = seen.newFiles(report).map(({ path, status }) =>
    [element('span', {}, renderFileName(report, path, actions), seen.get(report.name, path) ? ': changed again' : `: ${status}`)]);
  return renderList('new', `New ${seen.sincePhrase}`, items);
}

/** @param {RepositoryReport} report */
export const renderNotes = ({ notes = [] }) => notes.map((text) => element('p', {}, markInvisible(text)));
