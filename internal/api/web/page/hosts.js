// This module draws the Hosts view, a table with the totals of the filtered records for each host.

import { byId, element, setChildren, setText } from './dom.js';
import * as format from './format.js';
import { outcomes } from './records.js';

/** @import { HostTotals } from './records.js' */

/** A sandbox can invent any number of hosts, so the table is limited. The user can filter for the rest. */
export const maxRows = 300;

const body = byId('host-rows');
/**
 * The map's order is the table's order.
 * @type {Map<string, HTMLTableRowElement>}
 */
let rowsByHost = new Map();

/**
 * Draws the busiest hosts first. While the user is in the table, the existing rows keep their order.
 * @param {Map<string, HostTotals>} hosts
 * @param {(host: string) => void} onSelect
 */
export function draw(hosts, onSelect) {
  const isInUse = body.matches(':hover, :focus-within');
  const pinned = isInUse ? [...rowsByHost.keys()].flatMap((host) => hosts.get(host) ?? []) : [];
  const busiestFirst = [...hosts.values()].sort((a, b) => b.requests - a.requests);
  const shown = [...new Set([...pinned, ...busiestFirst])].slice(0, maxRows);

  rowsByHost = new Map(shown.map((totals) => {
    const texts = [
      format.number(totals.requests),
      ...outcomes.map((outcome) => (totals[outcome] ? format.number(totals[outcome]) : '')),
      format.size(totals.bytesSent),
      format.size(totals.bytesReceived),
      format.shortTime(totals.lastSeen),
    ];
    const row = rowsByHost.get(totals.host) ?? createRow(totals.host, texts.length, onSelect);
    texts.forEach((text, i) => setText(row.cells[i + 1], text));
    return [totals.host, row];
  }));
  setChildren(body, [...rowsByHost.values()]);
}

/** @type {(host: string, cellCount: number, onSelect: (host: string) => void) => HTMLTableRowElement} */
function createRow(host, cellCount, onSelect) {
  const name = host ? element('button', { className: 'link', title: 'Show its requests', onclick: () => onSelect(host) }, host) : 'No valid host';
  const row = element('tr', {}, element('th', { scope: 'row' }, name), ...Array.from({ length: cellCount }, () => element('td')));
  outcomes.forEach((outcome, i) => {
    row.cells[i + 2].dataset.outcome = outcome; // The outcomes follow the host and its total.
  });
  return row;
}
