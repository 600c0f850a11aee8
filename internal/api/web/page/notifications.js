// This module tells a user who is looking elsewhere about pending entries, through the tab's
// title, screen readers and desktop notifications.

import { byId, setText } from './dom.js';
import { showToast } from './messages.js';

const enabledKey = 'sandstile-notify';
/** A sandbox can create any number of entries, so notifications are at least this far apart. */
const minInterval = 5000;

const button = byId('notify');
/** @type {{entry: Pending, notification: Notification} | undefined} */
let latest;
/** @type {Pending[]} */
let queued = [];
let throttled = false;

const isEnabled = () => 'Notification' in window && Notification.permission === 'granted' && localStorage.getItem(enabledKey) !== null;

/** @param {number} count the number of entries that wait for a decision */
export function setTitleCount(count) {
  document.title = count > 0 ? `(${count}) Sandstile` : 'Sandstile';
}

/**
 * Announces a new pending entry.
 * @param {Pending} entry
 */
export function announce(entry) {
  setText(byId('pending-news'), `${entry.session_name} asks for ${entry.rule}`);
  if (!isEnabled() || document.hasFocus()) return;
  queued.push(entry);
  if (!throttled) flushQueue();
}

/**
 * Cancels the notification for an entry that has stopped waiting.
 * @param {Pending} entry
 */
export function withdraw(entry) {
  queued = queued.filter(({ id }) => id !== entry.id);
  if (latest?.entry.id === entry.id) latest.notification.close();
}

/** Shows one notification for all the queued entries. */
function flushQueue() {
  const [entry, ...others] = queued;
  queued = [];
  throttled = entry !== undefined;
  if (!throttled) return;
  setTimeout(flushQueue, minInterval);

  latest?.notification.close();
  const lines = [entry.rule, ...entry.cautions.map(({ text }) => text)];
  if (others.length > 0) lines.push(`and ${others.length} more`);
  try {
    const notification = new Notification(`${entry.session_name} is waiting for you`, { body: lines.join('\n'), tag: entry.id });
    notification.onclick = () => window.focus();
    latest = { entry, notification };
  } catch {
    // Mobile browsers have the Notification class, but its constructor throws.
    localStorage.removeItem(enabledKey);
    drawButton();
    showToast('This browser shows no notifications from a page. The setting notify.command can send you a message.');
  }
}

function drawButton() {
  button.ariaPressed = String(isEnabled());
}

button.onclick = async () => {
  if (isEnabled()) localStorage.removeItem(enabledKey);
  else if (!isSecureContext) showToast('A browser shows notifications only for a page on localhost or HTTPS.');
  else if ('Notification' in window && (await Notification.requestPermission()) === 'granted') localStorage.setItem(enabledKey, 'yes');
  else showToast('The browser does not let this page show notifications. You can change that in its settings for this site.');
  drawButton();
};
addEventListener('storage', drawButton);
drawButton();
