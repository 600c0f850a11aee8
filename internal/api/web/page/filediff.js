// One file's diff. A long one is read a part at a time, so that all of it can be seen and the tab stays small.

import { element } from './dom.js';
import * as words from './words.js';

/** Runs of a character that would hide or reorder text. */
const unseen = /((?!\t)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])\1{0,9999}/gu;

/** @param {string} text */
export function visible(text) {
  /** @type {(Node | string)[]} */
  const pieces = [];
  let done = 0;
  for (const { 0: run, 1: letter, index } of text.matchAll(unseen)) {
    const name = letter === '\r' ? 'CR' : `U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
    pieces.push(text.slice(done, index), element('mark', {}, run === letter ? name : `${name} ×${words.number(run.length / letter.length)}`));
    done = index + run.length;
  }
  const all = document.createDocumentFragment();
  for (const piece of [...pieces, text.slice(done)]) all.append(piece); // there may be more than a call takes
  return all;
}

/**
 * Where a part of a diff starts. `amid` is the kind of the line that the part before has left unfinished.
 * @typedef {{offset: number, was: number, now: number, amid: string}} Place
 */

/** @type {Place} */
const start = { offset: 0, was: 0, now: 0, amid: '' };

/**
 * Returns the lines of a part, and the place after them.
 * @param {string} diff
 * @param {Place} place
 * @param {Set<string>} [earlier] the lines that the user has seen; the others are marked
 */
function lines(diff, { offset, was, now, amid }, earlier) {
  const box = element('div', { className: 'diff' });
  const texts = diff.split('\n');
  const unfinished = texts.at(-1) !== '';
  if (!unfinished) texts.pop();
  let kind = '';
  for (const text of texts) {
    kind = amid || ({ '+': 'plus', '-': 'minus', ' ': 'same' }[text[0]] ?? 'about');
    const hunk = amid ? null : /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [was, now] = [Number(hunk[1]), Number(hunk[2])];
    const row = element('div', { className: kind }, element('span', {}, visible(text)));
    row.dataset.was = !amid && (kind === 'minus' || kind === 'same') ? String(was++) : '';
    row.dataset.now = amid ? '…' : kind === 'plus' || kind === 'same' ? String(now++) : '';
    if (earlier && (kind === 'plus' || kind === 'minus') && !earlier.has(text)) row.classList.add('unread');
    box.append(row);
    amid = '';
  }
  return { box, after: { offset, was, now, amid: unfinished ? kind : '' } };
}

/**
 * @param {ChangedFile} file
 * @param {(offset: number) => Promise<DiffPage>} read
 * @param {ChangedFile} [earlier] as the user has seen it, if it has changed since
 */
export function fileDiff(file, read, earlier) {
  const holder = element('div');
  /** Where each part starts, as far as they have been read. */
  const places = [start];

  /** @type {(label: string, part: number) => HTMLElement} */
  const button = (label, part) => element('button', { type: 'button', onclick: () => show(part, true) }, label);

  /** @type {(part: number, asked: boolean) => Promise<void>} */
  async function show(part, asked) {
    holder.inert = true;
    try {
      const { diff, next, size } = await read(places[part].offset);
      const { box, after } = lines(diff, places[part]);
      places[part + 1] = { ...after, offset: next };
      const where = `Part ${part + 1}${next ? '' : ', the last'}: ${words.size(places[part].offset)} to ${words.size(next || size)} of ${words.size(size)}.`;
      const pager = () => (next || part > 0
        ? element('p', { className: 'pager' }, element('span', {}, where), part > 0 ? button('Previous part', part - 1) : '', next ? button('Next part', part + 1) : '')
        : '');
      holder.replaceChildren(pager(), box, pager());
    } catch (error) {
      holder.replaceChildren(element('p', { className: 'pager problem' }, element('span', {}, `This is not shown. ${words.problem(error)}`), button('Try again', part)));
    }
    holder.inert = false;
    if (!asked) return;
    holder.parentElement?.scrollIntoView({ block: 'start' });
    /** @type {HTMLElement | null} */ (holder.querySelector('button:last-child'))?.focus({ preventScroll: true });
  }

  if (file.cut) {
    holder.append(element('p', { className: 'pager' }, 'Reading…'));
    show(0, false);
  } else {
    holder.append(lines(file.diff, start, earlier && !earlier.cut ? new Set(earlier.diff.split('\n')) : undefined).box);
    if (file.binary) holder.append(element('p', { className: 'pager' }, element('span', {}, 'This file is binary.'), button('Show it as text', 0)));
  }
  return holder;
}
