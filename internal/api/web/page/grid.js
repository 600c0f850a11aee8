// The list of requests, newest first. Only the rows in view exist, and the list holds still while it is being used.

import { allow, allows } from './allow.js';
import * as detail from './detail.js';
import { byId, inView, nextFrame, setText, shortcut } from './dom.js';
import { keyCounts } from './intent.js';
import { Pointer } from './pointer.js';
import { position } from './records.js';
import { Row } from './row.js';
import * as words from './words.js';

/** @import { RecordList } from './records.js' */

/** Rows drawn beyond each edge, for scrolling that runs ahead of a frame. */
const margin = 10;

const grid = byId('grid');
const head = byId('grid-head');
const body = byId('rows');
const resume = byId('resume');
export const redraw = nextFrame(draw);
const pointer = new Pointer(grid, redraw);

/** @type {{list: RecordList, session: Session} | undefined} */
let source;
/** @type {{records: RequestRecord[], pages: number} | undefined} what is shown while the list holds still */
let still;
/** @type {Row[]} */
const rows = [];
let drawnAt = 0;
/** @type {RequestRecord | undefined} the keyboard's, and the detail view's if that is open */
let current;

const shown = () => still?.records ?? source?.list.selection.records ?? [];
const rowHeight = () => parseFloat(getComputedStyle(body).getPropertyValue('--row-height'));

/**
 * @param {RecordList} list
 * @param {Session} session
 */
export function show(list, session) {
  if (list !== source?.list) {
    current = session.id === source?.session.id ? current : undefined;
    still = undefined;
    grid.scrollTop = 0;
  }
  source = { list, session };
  if (!current) detail.close();
  redraw();
}

/** Goes back to the newest record, and lets new ones in. */
export function rewind() {
  still = undefined;
  grid.scrollTop = 0;
  if (!detail.isOpen()) current = undefined;
  redraw();
}

function inUse() {
  const buttons = body.querySelector('.why')?.getBoundingClientRect();
  const overButtons = buttons && pointer.at && pointer.at.x >= buttons.left && pointer.at.x <= buttons.right;
  return grid.scrollTop > 0 || pointer.moving || overButtons || (current !== undefined && (detail.isOpen() || grid.matches(':focus-visible')));
}

/** @param {RecordList} list */
function holdStill(list) {
  const { records } = list.selection;
  if (!inUse() || records.length === 0) still = undefined;
  else if (still?.pages !== list.pages) {
    still = { records: records.slice(0, position(records, (still?.records.at(-1)?.id ?? Infinity) + 1)), pages: list.pages };
  }
  const newer = still ? records.length - position(records, (still.records.at(-1)?.id ?? 0) + 1) : 0;
  resume.hidden = newer === 0 || grid.offsetParent === null;
  setText(resume, `Show ${words.counted(newer, 'new request')}`);
}

function draw() {
  if (!source) return;
  const { list, session } = source;
  const [height, top, viewHeight] = [rowHeight(), grid.scrollTop, grid.clientHeight];
  holdStill(list);
  const records = shown();
  const first = Math.max(0, Math.floor(top / height) - margin);
  const count = Math.max(0, Math.min(records.length - first, Math.ceil(viewHeight / height) + 2 * margin));
  while (rows.length > count) rows.pop()?.element.remove();
  while (rows.length < count) body.append(rows[rows.push(new Row(select, decide)) - 1].element);

  current &&= list.find(current.id) ?? current;
  rows.forEach((row, i) => {
    const record = records[records.length - 1 - first - i];
    row.draw(record, session, top !== drawnAt);
    row.element.ariaRowIndex = String(first + i + 2);
    row.element.ariaSelected = String(record === current);
  });
  drawnAt = top;
  body.style.height = `${records.length * height}px`;
  body.style.paddingTop = `${first * height}px`;
  grid.ariaRowCount = String(records.length + 1);
  const active = rows.find((row) => row.record === current);
  if (active) grid.setAttribute('aria-activedescendant', active.element.id);
  else grid.removeAttribute('aria-activedescendant');
  if (current && detail.isOpen()) detail.show(current, session);
}

/** @param {RequestRecord} record */
function select(record) {
  if (!source) return;
  current = record;
  detail.show(record, source.session);
  reveal(record);
}

/** @param {RequestRecord} record */
function reveal(record) {
  const height = rowHeight();
  const top = (shown().length - 1 - position(shown(), record.id)) * height;
  grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, top + height + head.offsetHeight - grid.clientHeight));
  redraw();
}

/** @type {(record: RequestRecord, decision: Decision) => void} */
const decide = (record, decision) => source && allow(record, source.session, decision);

grid.addEventListener('keydown', (event) => {
  const key = shortcut(event);
  const records = shown();
  const page = Math.max(1, Math.floor(grid.clientHeight / rowHeight()) - 1);
  const older = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[key];
  const choice = allows.find((choice) => choice.key === key);
  if (older) {
    const from = current ? position(records, current.id) : records.length;
    current = records[Math.max(0, Math.min(records.length - 1, from - older))];
    if (current) reveal(current);
  } else if (key === 'Enter' && current) {
    select(current);
  } else if (key === 'Escape' && !detail.isOpen()) {
    rewind();
  } else if (choice && current?.outcome === 'blocked' && !event.repeat) {
    if (keyCounts(detail.isOpen() || rows.some((row) => row.record === current && inView(row.element, grid, head.offsetHeight)))) decide(current, choice);
  } else {
    return;
  }
  event.preventDefault();
});
grid.addEventListener('scroll', redraw, { passive: true });
new ResizeObserver(redraw).observe(grid);
resume.onclick = rewind;
