// This module rejects clicks and key presses that the user probably did not mean, and tells the user why.

import { showToast } from './messages.js';

/** A click this soon after its button appeared or moved was meant for whatever was there before. */
export const reactionTime = 500;

let lastKeyAt = -Infinity;
let isTyping = false;

addEventListener('keydown', ({ key, timeStamp }) => {
  if (key.length > 1) return; // The key is not a character.
  isTyping = timeStamp - lastKeyAt < reactionTime;
  lastKeyAt = timeStamp;
}, { capture: true });

/**
 * Reports whether a click should take effect.
 * @param {number} movedAt when its button appeared or moved, according to performance.now
 */
export function acceptClick(movedAt) {
  if (performance.now() - movedAt >= reactionTime) return true;
  showToast('The list had just changed, so that click was ignored.');
  return false;
}

/**
 * Reports whether a shortcut key should make a decision. A word that is typed outside a form field
 * must not make one: "pastebin", for example, starts with the keys for Always allow.
 * @param {boolean} targetInView whether the user can see what the key would decide
 */
export function acceptKey(targetInView) {
  if (isTyping) {
    showToast('That key was ignored, since it came right after another.');
    return false;
  }
  if (!targetInView) showToast('That key was ignored, since what it would decide is out of view.');
  return targetInView;
}
