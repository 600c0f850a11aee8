// This module draws the list of requests, newest first. The list is virtualised: only the rows in view exist
// as elements. It freezes while the user is working in it, so that new records do not move the rows.

import { allowChoices, allowRecord } from './allow.js';
import * as detail from './detail.js';
import { byId, isInView, oncePerFrame, setText, shortcutKey } from './dom.js';
import * as format from './format.js';
import { acceptKey } from './misclick.js';
import { PointerTracker } from './pointer.js';
import { binarySearch } from './records.js';
import { Row } from './row.js';

/** @import { RecordList } from './records.js' */

/** This many extra rows are drawn beyond each edge, because scrolling can run ahead of drawing. */
const overscan = 10;

const grid = byId('grid');
const header = byId('grid-head');
const body = byId('rows');
const showNewButton = byId('resume');
export const redraw = oncePerFrame(draw);
const pointer = new PointerTracker(grid, redraw);

/** @type {{list: RecordList, session: Session} | undefined} */
let source;
/**
 * While the list is frozen, it shows this snapshot.
 * @type {{records: RequestRecord[], pagesLoaded: number} | undefined}
 */
let frozen;
/** @type {Row[]} */
const rows = [];
let lastScrollTop = 0;
/**
 * The keyboard acts on the selected record, and the detail panel shows it.
 * @type {RequestRecord | undefined}
 */
let selected;

/** Returns the records in the list, oldest first. */
const listedRecords = () => frozen?.records ?? source?.list.selection.records ?? [];
const rowHeight = () => parseFloat(getComputedStyle(body).getPropertyValue('--row-height'));

/**
 * @param {RecordList} list
 * @param {Session} session
 */
export function show(list, session) {
  if (list !== source?.list) {
    if (session.id !== source?.session.id) selected = undefined;
    frozen = undefined;
    grid.scrollTop = 0;
  }
  source = { list, session };
  if (!selected) detail.close();
  redraw();
}

/** Unfreezes the list and scrolls to the newest record. */
export function showNewest() {
  frozen = undefined;
  grid.scrollTop = 0;
  if (!detail.isOpen()) selected = undefined;
  redraw();
}

function isInUse() {
  const buttonColumn = body.querySelector('.why')?.getBoundingClientRect();
  const { position } = pointer;
  const isOverButtons = buttonColumn && position && position.x >= buttonColumn.left && position.x <= buttonColumn.right;
  const hasActiveSelection = selected !== undefined && (detail.isOpen() || grid.matches(':focus-visible'));
  return grid.scrollTop > 0 || pointer.isMoving || isOverButtons || hasActiveSelection;
}

/**
 * Freezes or unfreezes the list. A frozen list still takes in older records as they are loaded, because they move no row.
 * @param {RecordList} list
 */
function updateFreeze(list) {
  const { records } = list.selection;
  if (!isInUse() || records.length === 0) {
    frozen = undefined;
  } else if (frozen?.pagesLoaded !== list.pagesLoaded) {
    const newestId = frozen?.records.at(-1)?.id ?? Infinity;
    frozen = { records: records.slice(0, binarySearch(records, newestId + 1)), pagesLoaded: list.pagesLoaded };
  }
  const newerCount = frozen ? records.length - binarySearch(records, (frozen.records.at(-1)?.id ?? 0) + 1) : 0;
  showNewButton.hidden = newerCount === 0 || grid.offsetParent === null;
  setText(showNewButton, `Show ${format.plural(newerCount, 'new request')}`);
}

/** @param {number} count */
function setRowCount(count) {
  while (rows.length > count) rows.pop()?.element.remove();
  while (rows.length < count) {
    const row = new Row(openDetail, allow);
    rows.push(row);
    body.append(row.element);
  }
}

function draw() {
  if (!source) return;
  const { list, session } = source;
  const height = rowHeight();
  const { scrollTop, clientHeight } = grid;
  updateFreeze(list);
  const records = listedRecords();
  const first = Math.max(0, Math.floor(scrollTop / height) - overscan);
  setRowCount(Math.max(0, Math.min(records.length - first, Math.ceil(clientHeight / height) + 2 * overscan)));

  // If the list has been reloaded, it holds another object for the selected record.
  if (selected) selected = list.find(selected.id) ?? selected;
  rows.forEach((row, i) => {
    const record = records[records.length - 1 - first - i];
    row.draw(record, session, scrollTop !== lastScrollTop);
    row.element.ariaRowIndex = String(first + i + 2); // The header is row 1.
    row.element.ariaSelected = String(record === selected);
  });
  lastScrollTop = scrollTop;
  body.style.height = `${records.length * height}px`;
  body.style.paddingTop = `${first * height}px`;
  grid.ariaRowCount = String(records.length + 1);
  const selectedRow = rows.find((row) => row.record === selected);
  if (selectedRow) grid.setAttribute('aria-activedescendant', selectedRow.element.id);
  else grid.removeAttribute('aria-activedescendant');
  if (selected && detail.isOpen()) detail.show(selected, session);
}

/** @param {RequestRecord} record */
function openDetail(record) {
  if (!source) return;
  selected = record;
  detail.show(record, source.session);
  scrollIntoView(record);
}

/** @param {RequestRecord} record */
function scrollIntoView(record) {
  const records = listedRecords();
  const height = rowHeight();
  const rowTop = (records.length - 1 - binarySearch(records, record.id)) * height;
  const minScrollTop = rowTop + height + header.offsetHeight - grid.clientHeight;
  grid.scrollTop = Math.min(rowTop, Math.max(grid.scrollTop, minScrollTop));
  redraw();
}

/** @type {(record: RequestRecord, decision: Decision) => void} */
function allow(record, decision) {
  if (source) allowRecord(record, source.session, decision);
}

/** @param {number} rowsDown */
function moveSelection(rowsDown) {
  const records = listedRecords();
  const from = selected ? binarySearch(records, selected.id) : records.length;
  selected = records[Math.max(0, Math.min(records.length - 1, from - rowsDown))];
  if (selected) scrollIntoView(selected);
}

const isSelectionVisible = () =>
  detail.isOpen() || rows.some((row) => row.record === selected && isInView(row.element, grid, header.offsetHeight));

grid.addEventListener('keydown', (event) => {
  const key = shortcutKey(event);
  const page = Math.max(1, Math.floor(grid.clientHeight / rowHeight()) - 1);
  const rowsDown = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[key];
  const choice = allowChoices.find((choice) => choice.key === key);
  if (rowsDown) {
    moveSelection(rowsDown);
  } else if (key === 'Enter' && selected) {
    openDetail(selected);
  } else if (key === 'Escape' && !detail.isOpen()) {
    showNewest();
  } else if (choice && selected?.outcome === 'blocked' && !event.repeat) {
    if (acceptKey(isSelectionVisible())) allow(selected, choice);
  } else {
    return;
  }
  event.preventDefault();
});
grid.addEventListener('scroll', redraw, { passive: true });
new ResizeObserver(redraw).observe(grid);
showNewButton.onclick = showNewest;
