// The column of pending entries. New cards come last, and nothing at or above the pointer changes its height.

import * as alerts from './alerts.js';
import * as api from './api.js';
import { Card } from './card.js';
import { byId, nextFrame, setText, shortcut } from './dom.js';
import { Pointer } from './pointer.js';

/** @type {Map<string, Card>} by id, in the order of the column */
const cards = new Map();
/** @type {WeakMap<Card, number>} where each card's buttons were last drawn */
const places = new WeakMap();

const list = byId('cards');
const scroller = byId('pending-scroller');
const below = byId('pending-below');
const redraw = nextFrame(draw);
const pointer = new Pointer(byId('pending'), redraw);

export const waiting = () => [...cards.values()].filter((card) => card.waiting);

/** @param {Pending} entry */
export function show(entry) {
  const isNew = entry.state === 'waiting' && !cards.has(entry.id);
  if (isNew) {
    for (const card of cards.values()) card.giveWayTo(entry);
    const card = new Card(entry, redraw);
    cards.set(entry.id, card);
    list.append(card.element);
    alerts.announce(entry);
  }
  cards.get(entry.id)?.show(entry);
  if (entry.state !== 'waiting') alerts.withdraw(entry);
  else if (!isNew) return; // a count can wait for the clock, so a flood does not redraw every card in every frame
  counted();
  redraw();
}

/** @param {Pending[]} entries all that there are */
export function showOnly(entries) {
  const listed = new Set(entries.map((entry) => entry.id));
  for (const { entry } of waiting()) if (!listed.has(entry.id)) show({ ...entry, state: 'settled' });
  entries.forEach(show);
  counted();
}

let rereading = Promise.resolve();
let rereadIsDue = false;

/** A look-alike depends on the rules. All else in this list may be older than the events. */
export function rereadCautions() {
  if (rereadIsDue) return;
  rereadIsDue = true;
  rereading = rereading.then(async () => {
    rereadIsDue = false;
    for (const entry of await api.pending().catch(() => [])) {
      const card = cards.get(entry.id);
      if (card?.waiting) card.show({ ...card.entry, cautions: entry.cautions });
    }
    redraw();
  });
}

/** Does not wait for a frame, since a hidden tab gets none. */
function counted() {
  const count = waiting().length;
  alerts.count(count);
  for (const id of ['pending-count', 'tab-count']) setText(byId(id), count > 0 ? String(count) : '');
  if (document.hidden) tidy([...cards.values()]);
}

/** Returns the cards that can change their height with nothing moving under the pointer. */
function outOfReach() {
  const all = [...cards.values()];
  const { at, moving } = pointer;
  if (moving) return [];
  return at ? all.slice(all.findIndex((card) => card.element.getBoundingClientRect().bottom > at.y) + 1) : all;
}

/** @param {Card[]} free */
function tidy(free) {
  for (const card of free) {
    if (card.spent) {
      cards.delete(card.entry.id);
      card.element.remove();
    } else {
      card.reshape();
    }
  }
}

function draw() {
  // A list that got shorter would scroll by itself.
  list.style.minHeight = (pointer.at || pointer.moving) && scroller.scrollTop > 0 ? `${scroller.scrollTop + scroller.clientHeight}px` : '';
  tidy(outOfReach());
  for (const card of cards.values()) {
    const place = card.element.offsetTop + card.element.offsetHeight;
    if (places.get(card) !== place) card.unsettle();
    places.set(card, place);
  }
  const unseen = beyondView().length;
  for (const card of cards.values()) card.draw();
  below.hidden = unseen === 0;
  setText(below, `${unseen} more below`);
  byId('pending-empty').hidden = cards.size > 0;
}

function beyondView() {
  const end = scroller.scrollTop + scroller.clientHeight;
  return waiting().filter((card) => (places.get(card) ?? 0) > end);
}

export function focusFirst() {
  (waiting()[0] ?? cards.values().next().value)?.element.focus();
}

list.addEventListener('keydown', (event) => {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[shortcut(event)];
  if (!step) return;
  event.preventDefault();
  const all = [...cards.values()];
  all[all.findIndex((card) => card.element.contains(document.activeElement)) + step]?.element.focus();
});
below.onclick = () => beyondView()[0]?.element.focus();
setInterval(() => cards.size > 0 && redraw(), 100);
