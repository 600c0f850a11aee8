// The list added up by host.

import { arrange, byId, element, setText } from './dom.js';
import * as words from './words.js';

/** @import { HostSum } from './records.js' */

/** A sandbox can make up any number of hosts. The filter finds the others. */
export const mostHosts = 300;

const body = byId('host-rows');
/** @type {Map<string, HTMLTableRowElement>} in the order shown */
let rows = new Map();

/**
 * @param {Map<string, HostSum>} hosts
 * @param {(host: string) => void} open
 */
export function draw(hosts, open) {
  const inUse = body.matches(':hover, :focus-within');
  const kept = inUse ? [...rows.keys()].flatMap((host) => hosts.get(host) ?? []) : [];
  const sums = [...new Set([...kept, ...[...hosts.values()].sort((a, b) => b.requests - a.requests)])].slice(0, mostHosts);

  rows = new Map(sums.map((sum) => {
    const texts = [
      words.number(sum.requests), ...words.outcomes.map((outcome) => (sum[outcome] ? words.number(sum[outcome]) : '')),
      words.size(sum.sent), words.size(sum.received), words.recent(sum.last),
    ];
    const row = rows.get(sum.host) ?? newRow(sum.host, texts.length, open);
    texts.forEach((text, i) => setText(row.cells[i + 1], text));
    return [sum.host, row];
  }));
  arrange(body, [...rows.values()]);
}

/** @type {(host: string, cells: number, open: (host: string) => void) => HTMLTableRowElement} */
function newRow(host, cells, open) {
  const name = host ? element('button', { className: 'link', title: 'Show its requests', onclick: () => open(host) }, host) : 'No valid host';
  const row = element('tr', {}, element('th', { scope: 'row' }, name), ...Array.from({ length: cells }, () => element('td')));
  words.outcomes.forEach((outcome, i) => (row.cells[i + 2].dataset.outcome = outcome));
  return row;
}
