// This module switches between the page's views. On a wide screen the pending entries are always
// visible beside the current view; on a narrow screen they are a view of their own.

import { byId } from './dom.js';

/** @typedef {'pending' | 'network' | 'hosts' | 'rules' | 'changes'} View */

const viewKey = 'sandstile-view';
const narrowScreen = matchMedia('(width < 48rem)'); // This must match the breakpoint in layout.css.
const tabs = [...byId('tabs').querySelectorAll('button')];
/** @type {(() => void)[]} */
const listeners = [];
let selected = /** @type {View} */ (sessionStorage.getItem(viewKey) ?? 'pending');

/** Returns the view that is showing. */
export const current = () => (selected === 'pending' && !narrowScreen.matches ? 'network' : selected);

/** @param {() => void} listener */
export const onChange = (listener) => listeners.push(listener);

/** @param {View} view */
export function open(view) {
  if (view === 'pending' && !narrowScreen.matches) return;
  selected = view;
  sessionStorage.setItem(viewKey, view);
  draw();
}

function draw() {
  byId('app').dataset.view = current();
  for (const tab of tabs) tab.ariaCurrent = String(tab.dataset.view === current());
  for (const listener of listeners) listener();
}

for (const tab of tabs) tab.onclick = () => open(/** @type {View} */ (tab.dataset.view));
narrowScreen.onchange = draw;
draw();
