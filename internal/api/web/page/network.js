// The chosen session's Network list: its filter, and the parts that show it.

import * as api from './api.js';
import * as chart from './chart.js';
import { byId, element, nextFrame, setText } from './dom.js';
import { save } from './export.js';
import * as grid from './grid.js';
import * as hosts from './hosts.js';
import { attempt, say } from './messages.js';
import { Filter, RecordList } from './records.js';
import * as views from './views.js';
import * as words from './words.js';

/** How often the chart and the hosts are drawn, since their cost grows with the list. */
const summaryInterval = 500;

const search = byId('filter', HTMLInputElement);
const chips = words.outcomes.map((outcome) => {
  const count = element('span');
  const button = element('button', { className: 'chip', ariaPressed: 'false', onclick: () => toggle(button) }, outcome, ' ', count);
  button.dataset.outcome = outcome;
  byId('outcomes').append(button);
  return { outcome, button, count };
});

/** @type {{list: RecordList, session: Session} | undefined} */
let shown;
let summedAt = -Infinity;
const redraw = nextFrame(draw);

const filter = () => new Filter(search.value, new Set(chips.filter(({ button }) => button.ariaPressed === 'true').map(({ outcome }) => outcome)));

/** @param {Session | undefined} session */
export function show(session) {
  let list = shown?.list;
  if (list?.session !== session?.id) {
    list?.close();
    list = session && new RecordList(session.id, filter());
    list?.load(changed);
    summedAt = -Infinity;
  }
  shown = list && session && { list, session };
  if (shown) grid.show(shown.list, shown.session);
  redraw();
}

/** @param {RequestRecord} record */
export function put(record) {
  if (record.session !== shown?.session.id) return;
  shown.list.put(record);
  changed();
}

function changed() {
  grid.redraw();
  redraw();
}

function redrawAll() {
  summedAt = -Infinity;
  changed();
}

const refilter = nextFrame(() => {
  shown?.list.select(filter());
  grid.rewind();
  redrawAll();
});

/** @param {HTMLElement} chip */
function toggle(chip) {
  chip.ariaPressed = String(chip.ariaPressed !== 'true');
  refilter();
}

/** @param {string} host */
function openHost(host) {
  search.value = `host:${host}`;
  refilter();
  views.open('network');
  byId('grid').focus();
}

function emptiness() {
  if (!shown) return 'no-session';
  if (shown.list.selection.records.length > 0 || shown.list.extent === 'loading') return '';
  if (shown.list.all.length > 0) return 'no-match';
  return shown.session.state === 'open' ? 'no-request' : 'ended';
}

/** @param {RecordList} list */
function totals({ all, extent, selection }) {
  const some = selection.records.length < all.length ? `${words.number(selection.records.length)} of ` : '';
  const sums = [
    `${some}${extent === 'newest' ? 'the newest ' : ''}${words.counted(all.length, 'request')}`,
    `${words.counted(selection.hosts.size, 'host')}${views.current() === 'hosts' && selection.hosts.size > hosts.mostHosts ? `, ${hosts.mostHosts} shown` : ''}`,
    `${words.size(selection.sent)} sent`,
    `${words.size(selection.received)} received`,
  ];
  return words.capitalised([...sums, ...(extent === 'loading' ? ['loading…'] : [])].join(' · '));
}

function draw() {
  byId('network').dataset.empty = emptiness();
  if (!shown) return;
  const { list, session } = shown;
  setText(byId('empty-session'), session.name);
  setText(byId('totals'), totals(list));
  for (const { outcome, count } of chips) setText(count, words.number(list.selection.outcomes[outcome]));

  if (performance.now() - summedAt < summaryInterval) return;
  summedAt = performance.now();
  chart.draw(list.selection.seconds, session.ended ? Date.parse(session.ended) : api.now());
  if (views.current() === 'hosts') hosts.draw(list.selection.hosts, openHost);
}

search.oninput = refilter;
chart.spanPicker.onchange = redrawAll;
views.onChange(redrawAll);
byId('clear-filter').onclick = () => {
  search.value = '';
  for (const { button } of chips) button.ariaPressed = 'false';
  refilter();
  search.focus();
};
for (const button of byId('exports').querySelectorAll('button')) {
  button.onclick = () => attempt(async () => {
    if (!shown) return;
    say('Reading the requests…');
    await save(shown.session, filter(), button.dataset.format === 'csv' ? 'csv' : 'json');
  });
}
setInterval(() => shown && changed(), summaryInterval / 2); // time moves the chart, and lets the list go
