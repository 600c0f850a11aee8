// Tells a click or key that was meant from one that was not, and says why that one is ignored.

import { say } from './messages.js';
import { settleTime } from './pointer.js';

let typedAt = -Infinity;
let amidText = false;

addEventListener('keydown', ({ key, timeStamp }) => {
  if (key.length > 1) return;
  amidText = timeStamp - typedAt < settleTime;
  typedAt = timeStamp;
}, { capture: true });

/** @param {string} text */
function ignore(text) {
  say(text);
  return false;
}

/** @param {number} movedAt when its button came or moved */
export const clickCounts = (movedAt) => performance.now() - movedAt >= settleTime || ignore('The list had just changed, so that click was ignored.');

/**
 * A word typed outside a field must not decide: "pastebin" starts with the keys for Always allow.
 * @param {boolean} inView whether what it would decide can be seen
 */
export function keyCounts(inView) {
  if (amidText) return ignore('That key was ignored, since it came right after another.');
  return inView || ignore('That key was ignored, since what it would decide is out of view.');
}
