// One repository's changes, with what the check has found. All of it is the sandbox's text.

import { element } from './dom.js';
import * as words from './words.js';

/** Files start folded once this many lines are shown. */
const mostOpenLines = 3000;

/** Characters that would hide or reorder text. */
const unseen = /((?![\t])[\p{C}\p{Zl}\p{Zp}])/u;

/** @param {string} text */
const visible = (text) => text.split(unseen).map((piece, i) =>
  (i % 2 === 0 ? piece : element('mark', {}, piece === '\r' ? 'CR' : `U+${piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`)));

/** @param {RepositoryReport} r */
export function report(r) {
  /** @param {Finding} finding */
  const found = ({ path, why }) => (path ? [element('code', {}, ...visible(path)), `: ${why}`] : visible(words.capitalised(why)));
  /** @param {Commit} commit */
  const commit = ({ id, subject }) => [element('code', {}, id.slice(0, 12)), ' ', ...visible(subject)];
  const sensitive = new Set(r.sensitive?.map(({ path }) => path));
  let lines = 0;
  return element('article', {},
    element('h2', { title: r.folder }, r.name),
    ...[r.refused ? '' : r.summary, ...(r.notes ?? [])].flatMap((text) => (text ? element('p', {}, ...visible(text)) : [])),
    ...list('refused', 'Refused, so nothing can be applied or pushed', r.refused?.map(found)),
    ...list('caution', 'These are sensitive', r.sensitive?.map(found)),
    ...list('caution', 'These undo work of yours', r.undone?.map(found)),
    ...list('caution', 'These commits of yours are not on the remote, and would go along', r.unpushed?.map(commit)),
    ...list('', 'It is a merge with', r.merged?.map(commit)),
    ...(r.files ?? []).map((f) => file(f, sensitive.has(f.path) || (lines += f.added + f.removed + 10) < mostOpenLines)));
}

/** @type {(kind: string, heading: string, items?: (Node | string)[][]) => HTMLElement[]} */
const list = (kind, heading, items) => (items
  ? [element('div', { className: `findings ${kind}` }, element('h3', {}, heading), element('ul', {}, ...items.map((item) => element('li', {}, ...item))))]
  : []);

/** @type {(f: ChangedFile, open: boolean) => HTMLElement} */
function file(f, open) {
  const size = f.binary ? ['binary'] : [element('span', { className: 'plus' }, `+${words.number(f.added)}`), ' ', element('span', { className: 'minus' }, `−${words.number(f.removed)}`)];
  const details = element('details', { open }, element('summary', {},
    element('code', {}, ...(f.was ? [...visible(f.was), ' → '] : []), ...visible(f.path)),
    element('span', { className: 'about' }, `${f.status}, `, ...size)));
  const fill = () => details.open && details.childElementCount === 1 && details.append(lines(f));
  details.ontoggle = fill;
  fill();
  return details;
}

/** @param {ChangedFile} f */
function lines({ diff, cut }) {
  const box = element('div', { className: 'diff' });
  let [was, now] = [0, 0];
  for (const text of diff.split('\n').slice(0, -1)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [was, now] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { '+': 'plus', '-': 'minus', ' ': 'same' }[text[0]] ?? 'about';
    const row = element('div', { className: kind }, element('span', {}, ...visible(text)));
    row.dataset.was = kind === 'minus' || kind === 'same' ? String(was++) : '';
    row.dataset.now = kind === 'plus' || kind === 'same' ? String(now++) : '';
    box.append(row);
  }
  if (cut) box.append(element('p', { className: 'findings caution' }, 'The rest is too long to show here. In a terminal, sandstile diff has all of it.'));
  return box;
}
