// This module is the Network view of the selected session. It owns the list of records and the
// filter, and tells the grid, the chart and the table of hosts when to redraw.

import * as api from './api.js';
import * as chart from './chart.js';
import { byId, element, oncePerFrame, setText } from './dom.js';
import { exportRecords } from './export.js';
import * as format from './format.js';
import * as grid from './grid.js';
import * as hosts from './hosts.js';
import { reportErrors, showToast } from './messages.js';
import { Filter, outcomes, RecordList } from './records.js';
import * as views from './views.js';

/** The chart and the table of hosts are drawn at most this often, because their cost grows with the list. */
const summaryInterval = 500;

const searchInput = byId('filter', HTMLInputElement);
const outcomeChips = outcomes.map((outcome) => {
  const count = element('span');
  const button = element('button', { className: 'chip', ariaPressed: 'false', onclick: () => toggleChip(button) }, outcome, ' ', count);
  button.dataset.outcome = outcome;
  byId('outcomes').append(button);
  return { outcome, button, count };
});

/** @type {{list: RecordList, session: Session} | undefined} */
let shown;
let summariesDrawnAt = -Infinity;
const redraw = oncePerFrame(draw);

function currentFilter() {
  const pressed = outcomeChips.filter(({ button }) => button.ariaPressed === 'true');
  return new Filter(searchInput.value, new Set(pressed.map(({ outcome }) => outcome)));
}

/**
 * Shows a session's records, and starts loading them if another session was showing.
 * @param {Session | undefined} session
 */
export function showSession(session) {
  let list = shown?.list;
  if (list?.sessionId !== session?.id) {
    list?.stopLoading();
    list = session && new RecordList(session.id, currentFilter());
    list?.load(redrawWithGrid);
    summariesDrawnAt = -Infinity;
  }
  shown = list && session && { list, session };
  if (shown) grid.show(shown.list, shown.session);
  redraw();
}

/**
 * Adds or updates a record from an event.
 * @param {RequestRecord} record
 */
export function updateRecord(record) {
  if (record.session !== shown?.session.id) return;
  shown.list.upsert(record);
  redrawWithGrid();
}

function redrawWithGrid() {
  grid.redraw();
  redraw();
}

/** Redraws everything, without waiting for the summaries' interval. */
function redrawAll() {
  summariesDrawnAt = -Infinity;
  redrawWithGrid();
}

const applyFilter = oncePerFrame(() => {
  shown?.list.setFilter(currentFilter());
  grid.showNewest();
  redrawAll();
});

/** @param {HTMLElement} chip */
function toggleChip(chip) {
  chip.ariaPressed = String(chip.ariaPressed !== 'true');
  applyFilter();
}

/** @param {string} host */
function filterByHost(host) {
  searchInput.value = `host:${host}`;
  applyFilter();
  views.open('network');
  byId('grid').focus();
}

/**
 * Returns why there is nothing to show, which selects a placeholder in index.html.
 * @returns {'' | 'no-session' | 'no-match' | 'no-request' | 'ended'}
 */
function emptyReason() {
  if (!shown) return 'no-session';
  if (shown.list.selection.records.length > 0 || shown.list.status === 'loading') return '';
  if (shown.list.all.length > 0) return 'no-match';
  return shown.session.state === 'open' ? 'no-request' : 'ended';
}

/** @param {RecordList} list */
function formatTotals({ all, status, selection }) {
  const matchingOf = selection.records.length < all.length ? `${format.number(selection.records.length)} of ` : '';
  const hidesHosts = views.current() === 'hosts' && selection.hosts.size > hosts.maxRows;
  const parts = [
    `${matchingOf}${status === 'truncated' ? 'the newest ' : ''}${format.plural(all.length, 'request')}`,
    `${format.plural(selection.hosts.size, 'host')}${hidesHosts ? `, ${hosts.maxRows} shown` : ''}`,
    `${format.size(selection.bytesSent)} sent`,
    `${format.size(selection.bytesReceived)} received`,
  ];
  if (status === 'loading') parts.push('loading…');
  return format.capitalise(parts.join(' · '));
}

function draw() {
  byId('network').dataset.empty = emptyReason();
  if (!shown) return;
  const { list, session } = shown;
  setText(byId('empty-session'), session.name);
  setText(byId('totals'), formatTotals(list));
  for (const { outcome, count } of outcomeChips) setText(count, format.number(list.selection.outcomeCounts[outcome]));

  if (performance.now() - summariesDrawnAt < summaryInterval) return;
  summariesDrawnAt = performance.now();
  chart.draw(list.selection.countsBySecond, session.ended ? Date.parse(session.ended) : api.serverTime());
  if (views.current() === 'hosts') hosts.draw(list.selection.hosts, filterByHost);
}

searchInput.oninput = applyFilter;
chart.spanPicker.onchange = redrawAll;
views.onChange(redrawAll);
byId('clear-filter').onclick = () => {
  searchInput.value = '';
  for (const { button } of outcomeChips) button.ariaPressed = 'false';
  applyFilter();
  searchInput.focus();
};
for (const button of byId('exports').querySelectorAll('button')) {
  button.onclick = () => reportErrors(async () => {
    if (!shown) return;
    showToast('Reading the requests…');
    await exportRecords(shown.session, currentFilter(), button.dataset.format === 'csv' ? 'csv' : 'json');
  });
}
// Even without events, the chart moves with the clock, and the grid unfreezes when the pointer comes to rest.
setInterval(() => {
  if (shown) redrawWithGrid();
}, summaryInterval / 2);
