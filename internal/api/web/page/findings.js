// What the check has found, for the diff and for the question beside the button. Most of it is the sandbox's text.

import { element } from './dom.js';
import { visible } from './filediff.js';
import * as words from './words.js';

/** @typedef {(Node | string)[]} Item */

/**
 * What the user can do about a file that a list names.
 * @typedef {object} FileActions
 * @property {(repository: string, path: string) => void} goTo
 * @property {(repository: string, path: string) => void} leaveOut
 */

/** @type {Record<ProposalAction, string>} */
const refusals = { show: 'The check refuses these', apply: 'Refused, so this cannot be applied', push: 'Refused, so this cannot be pushed' };

/** @type {(kind: string, heading: string, items?: Item[]) => HTMLElement[]} */
export function list(kind, heading, items = []) {
  const rows = element('ul');
  for (const item of items) rows.append(element('li', {}, ...item));
  return items.length > 0 ? [element('div', { className: `findings ${kind}` }, element('h3', {}, heading), rows)] : [];
}

/**
 * A file's name, which leads to its diff if it has one.
 * @type {(r: RepositoryReport, path: string, actions: FileActions, line?: number) => HTMLElement}
 */
export function fileName(r, path, actions, line) {
  const name = element('code', {}, visible(line ? `${path}:${line}` : path));
  const listed = r.files?.some((f) => f.path === path || f.was === path);
  if (!listed) return name;
  return element('button', { type: 'button', className: 'link', title: 'Go to its diff', onclick: () => actions.goTo(r.name, path) }, name);
}

/** @type {(checked: boolean, path: string, onchange: () => void) => HTMLElement} */
export function leaveOutTick(checked, path, onchange) {
  const box = document.createElement('input'); // whose type is too complex for the checker to pass through element
  Object.assign(box, { type: 'checkbox', checked, onchange, ariaLabel: `Leave out ${path}` });
  return element('label', { className: 'leave' }, box, 'Leave out');
}

/** @type {(r: RepositoryReport, action: ProposalAction, actions: FileActions) => HTMLElement[]} */
export function findings(r, action, actions) {
  /** @type {(finding: Finding) => Item} */
  const found = ({ path, why, line, masked }) => {
    if (!path) return [element('span', {}, visible(words.capitalised(why)))];
    const text = element('span', {}, fileName(r, path, actions, line), visible(`: ${why}${masked ? ` (${masked})` : ''}`));
    return [text, leaveOutTick(false, path, () => actions.leaveOut(r.name, path))];
  };
  /** @type {(commit: Commit) => Item} */
  const commit = ({ id, subject }) => [element('span', {}, element('code', {}, id.slice(0, 12)), ' ', visible(subject))];
  return [
    ...list('refused', refusals[action], r.refused?.map(found)),
    ...list('caution', 'These are sensitive', r.sensitive?.map(found)),
    ...list('caution', 'These look like secrets', r.secrets?.map(found)),
    ...list('caution', 'These delete uncommitted work of yours', r.undone?.map(found)),
    ...list('caution', 'These commits of yours are not on the remote, and would go along', r.unpushed?.map(commit)),
    ...list('', 'It is a merge with', r.merged?.map(commit)),
  ];
}
