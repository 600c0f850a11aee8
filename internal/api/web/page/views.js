// Which part of the page is in front. On a wide screen the pending entries always are too.

import { byId } from './dom.js';

/** @typedef {'pending' | 'network' | 'hosts' | 'rules' | 'changes'} View */

const viewKey = 'sandstile-view';
const narrow = matchMedia('(width < 48rem)'); // as in layout.css
const tabs = [...byId('tabs').querySelectorAll('button')];
/** @type {(() => void)[]} */
const listeners = [];
let wanted = /** @type {View} */ (sessionStorage.getItem(viewKey) ?? 'pending');

export const current = () => (wanted === 'pending' && !narrow.matches ? 'network' : wanted);

/** @param {() => void} listener */
export const onChange = (listener) => listeners.push(listener);

/** @param {View} view */
export function open(view) {
  if (view === 'pending' && !narrow.matches) return;
  sessionStorage.setItem(viewKey, (wanted = view));
  draw();
}

function draw() {
  byId('app').dataset.view = current();
  for (const tab of tabs) tab.ariaCurrent = String(tab.dataset.view === current());
  for (const listener of listeners) listener();
}

for (const tab of tabs) tab.onclick = () => open(/** @type {View} */ (tab.dataset.view));
narrow.onchange = draw;
draw();
