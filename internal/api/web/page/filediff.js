// This module draws the diff of one file. A long diff is fetched and shown one page at a time, so
// that the user can read all of it without the tab holding all of it.

import { element } from './dom.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';

/**
 * A line's kind is also its CSS class.
 * @typedef {'plus' | 'minus' | 'context' | 'meta'} LineKind
 */

/**
 * A PageStart holds the state that is needed to continue a diff at the start of a page.
 * @typedef {object} PageStart
 * @property {number} offset the position in the diff, in bytes
 * @property {number} oldLine the next line number in the old file
 * @property {number} newLine the next line number in the new file
 * @property {LineKind} [continuedKind] the kind of the line in the middle of which the previous page ended
 */

/** @type {PageStart} */
const firstPageStart = { offset: 0, oldLine: 0, newLine: 0 };

/** @type {Record<string, LineKind | undefined>} */
const kindsByPrefix = { '+': 'plus', '-': 'minus', ' ': 'context' };

/**
 * Returns the element for one page of a diff, and the state at the end of the page.
 * @param {string} diff
 * @param {PageStart} start
 * @param {Set<string>} [seenLines] the lines that the user has already seen; other changed lines are highlighted
 */
function renderLines(diff, { oldLine, newLine, continuedKind }, seenLines) {
  const container = element('div', { className: 'diff' });
  const lines = diff.split('\n');
  const endsMidLine = lines.at(-1) !== '';
  if (!endsMidLine) lines.pop();
  /** @type {LineKind | undefined} */
  let kind;
  for (const line of lines) {
    kind = continuedKind ?? kindsByPrefix[line[0]] ?? 'meta';
    const row = element('div', { className: kind }, element('span', {}, markInvisible(line)));
    // changes.css shows these two attributes as the old and the new line number.
    if (continuedKind) {
      row.dataset.was = '';
      row.dataset.now = '…';
      continuedKind = undefined;
    } else {
      const hunkHeader = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
      if (hunkHeader) {
        oldLine = Number(hunkHeader[1]);
        newLine = Number(hunkHeader[2]);
      }
      row.dataset.was = kind === 'minus' || kind === 'context' ? String(oldLine++) : '';
      row.dataset.now = kind === 'plus' || kind === 'context' ? String(newLine++) : '';
    }
    if (seenLines && (kind === 'plus' || kind === 'minus') && !seenLines.has(line)) row.classList.add('unread');
    container.append(row);
  }
  return { container, end: { oldLine, newLine, continuedKind: endsMidLine ? kind : undefined } };
}

/**
 * @param {ChangedFile} file
 * @param {(offset: number) => Promise<DiffPage>} fetchPage
 * @param {ChangedFile} [seenVersion] the version of the file that the user has seen, if it has changed since
 */
export function renderFileDiff(file, fetchPage, seenVersion) {
  const root = element('div');
  /** This list grows as the user pages forward. */
  const pageStarts = [firstPageStart];

  /** @type {(label: string, index: number) => HTMLElement} */
  const pageButton = (label, index) => element('button', { type: 'button', onclick: () => goToPage(index) }, label);

  /** @type {(index: number, page: DiffPage) => HTMLElement | ''} */
  function renderPager(index, { next, size }) {
    if (!next && index === 0) return '';
    const range = `${format.size(pageStarts[index].offset)} to ${format.size(next || size)} of ${format.size(size)}`;
    return element('p', { className: 'pager' },
      element('span', {}, `Part ${index + 1}${next ? '' : ', the last'}: ${range}.`),
      index > 0 ? pageButton('Previous part', index - 1) : '',
      next ? pageButton('Next part', index + 1) : '');
  }

  /** @param {number} index */
  async function loadPage(index) {
    root.inert = true;
    try {
      const page = await fetchPage(pageStarts[index].offset);
      const { container, end } = renderLines(page.diff, pageStarts[index]);
      pageStarts[index + 1] = { ...end, offset: page.next };
      root.replaceChildren(renderPager(index, page), container, renderPager(index, page));
    } catch (error) {
      const message = element('span', {}, `This is not shown. ${format.errorSentence(error)}`);
      root.replaceChildren(element('p', { className: 'pager problem' }, message, pageButton('Try again', index)));
    }
    root.inert = false;
  }

  /** @param {number} index */
  async function goToPage(index) {
    await loadPage(index);
    root.parentElement?.scrollIntoView({ block: 'start' });
    /** @type {HTMLElement | null} */ (root.querySelector('button:last-child'))?.focus({ preventScroll: true });
  }

  if (file.cut) { // The proposal holds only the beginning of this diff.
    root.append(element('p', { className: 'pager' }, 'Reading…'));
    loadPage(0);
    return root;
  }
  const seenLines = seenVersion && !seenVersion.cut ? new Set(seenVersion.diff.split('\n')) : undefined;
  root.append(renderLines(file.diff, firstPageStart, seenLines).container);
  if (file.binary) root.append(element('p', { className: 'pager' }, element('span', {}, 'This file is binary.'), pageButton('Show it as text', 0)));
  return root;
}
