// This module draws the column of pending entries, with one card for each. A button must never move under the pointer,
// because the user could then allow the wrong host. So new cards go last, and no card at or above the pointer changes its height.

import * as api from './api.js';
import { Card } from './card.js';
import { byId, oncePerFrame, setText, shortcutKey } from './dom.js';
import * as notifications from './notifications.js';
import { PointerTracker } from './pointer.js';

/** The cards are redrawn this often, to advance their countdowns. */
const redrawInterval = 100;

/**
 * The map's order is the column's order.
 * @type {Map<string, Card>}
 */
const cardsById = new Map();
/**
 * This map holds the offset of each card's bottom edge, where its buttons are, as of the last draw.
 * @type {WeakMap<Card, number>}
 */
const cardBottoms = new WeakMap();

const list = byId('cards');
const scroller = byId('pending-scroller');
const moreBelowButton = byId('pending-below');
const redraw = oncePerFrame(draw);
const pointer = new PointerTracker(byId('pending'), redraw);

const allCards = () => [...cardsById.values()];

export const waitingCards = () => allCards().filter((card) => card.isWaiting);

/**
 * Shows a new entry, or an entry's new state.
 * @param {Pending} entry
 */
export function update(entry) {
  const isNew = entry.state === 'waiting' && !cardsById.has(entry.id);
  if (isNew) {
    for (const card of cardsById.values()) card.retireIfReplacedBy(entry);
    const card = new Card(entry, redraw);
    cardsById.set(entry.id, card);
    list.append(card.element);
    notifications.announce(entry);
  }
  cardsById.get(entry.id)?.update(entry);
  // A higher count of requests can wait for the timer, so that a flood does not redraw every card in every frame.
  if (entry.state === 'waiting' && !isNew) return;
  if (entry.state !== 'waiting') notifications.withdraw(entry);
  updateCounts();
  redraw();
}

/** @param {Pending[]} entries every entry that is waiting */
export function replaceAll(entries) {
  const listed = new Set(entries.map((entry) => entry.id));
  for (const { entry } of waitingCards()) {
    if (!listed.has(entry.id)) update({ ...entry, state: 'settled' });
  }
  entries.forEach(update);
  updateCounts();
}

let cautionRefreshes = Promise.resolve();
let refreshIsQueued = false;

/**
 * Fetches the entries' cautions again, because the look-alike caution depends on the rules. The
 * response's other fields are ignored, since they may be older than the latest events.
 */
export function refreshCautions() {
  if (refreshIsQueued) return;
  refreshIsQueued = true;
  cautionRefreshes = cautionRefreshes.then(async () => {
    refreshIsQueued = false;
    for (const entry of await api.listPending().catch(() => [])) {
      const card = cardsById.get(entry.id);
      if (card?.isWaiting) card.update({ ...card.entry, cautions: entry.cautions });
    }
    redraw();
  });
}

/** Updates the number of waiting entries at once, because a hidden tab gets no animation frames. */
function updateCounts() {
  const count = waitingCards().length;
  notifications.setTitleCount(count);
  for (const id of ['pending-count', 'tab-count']) setText(byId(id), count > 0 ? String(count) : '');
  if (document.hidden) resizeOrRemove(allCards());
}

/** Returns the cards that can change their height without moving anything under the pointer. */
function resizableCards() {
  const { position, isMoving } = pointer;
  if (isMoving) return [];
  const cards = allCards();
  if (!position) return cards;
  const underPointer = cards.findIndex((card) => card.element.getBoundingClientRect().bottom > position.y);
  return cards.slice(underPointer + 1);
}

/** @param {Card[]} cards */
function resizeOrRemove(cards) {
  for (const card of cards) {
    if (card.isFinished) {
      cardsById.delete(card.entry.id);
      card.element.remove();
    } else {
      card.resize();
    }
  }
}

function draw() {
  // A scrolled list that got shorter would scroll by itself, so it keeps its height while the pointer is near.
  const keepHeight = (pointer.position || pointer.isMoving) && scroller.scrollTop > 0;
  list.style.minHeight = keepHeight ? `${scroller.scrollTop + scroller.clientHeight}px` : '';
  resizeOrRemove(resizableCards());
  for (const card of cardsById.values()) {
    const bottom = card.element.offsetTop + card.element.offsetHeight;
    if (cardBottoms.get(card) !== bottom) card.disableBriefly();
    cardBottoms.set(card, bottom);
  }
  const countBelow = cardsBelowView().length;
  for (const card of cardsById.values()) card.draw();
  moreBelowButton.hidden = countBelow === 0;
  setText(moreBelowButton, `${countBelow} more below`);
  byId('pending-empty').hidden = cardsById.size > 0;
}

function cardsBelowView() {
  const viewBottom = scroller.scrollTop + scroller.clientHeight;
  return waitingCards().filter((card) => (cardBottoms.get(card) ?? 0) > viewBottom);
}

export function focusFirst() {
  (waitingCards()[0] ?? allCards()[0])?.element.focus();
}

list.addEventListener('keydown', (event) => {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[shortcutKey(event)];
  if (!step) return;
  event.preventDefault();
  const cards = allCards();
  const focused = cards.findIndex((card) => card.element.contains(document.activeElement));
  cards[focused + step]?.element.focus();
});
moreBelowButton.onclick = () => cardsBelowView()[0]?.element.focus();
setInterval(() => {
  if (cardsById.size > 0) redraw();
}, redrawInterval);
