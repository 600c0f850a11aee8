// Gets the attention of someone who is looking elsewhere.

import { byId, setText } from './dom.js';
import { say } from './messages.js';

const wishKey = 'sandstile-notify';
/** A sandbox chooses how many entries there are, so it must not choose how often the desktop rings. */
const quietTime = 5000;

const button = byId('notify');
/** @type {{entry: Pending, notification: Notification} | undefined} */
let shown;
/** @type {Pending[]} */
let untold = [];
let quiet = false;

const wanted = () => 'Notification' in window && Notification.permission === 'granted' && localStorage.getItem(wishKey) !== null;

/** @param {number} waiting */
export function count(waiting) {
  document.title = waiting > 0 ? `(${waiting}) Sandstile` : 'Sandstile';
}

/** @param {Pending} entry */
export function announce(entry) {
  setText(byId('pending-news'), `${entry.session_name} asks for ${entry.rule}`);
  if (!wanted() || document.hasFocus()) return;
  untold.push(entry);
  if (!quiet) notify();
}

/** @param {Pending} entry */
export function withdraw(entry) {
  untold = untold.filter(({ id }) => id !== entry.id);
  if (shown?.entry.id === entry.id) shown.notification.close();
}

function notify() {
  const [entry, ...others] = untold;
  untold = [];
  quiet = entry !== undefined;
  if (!quiet) return;
  setTimeout(notify, quietTime);
  shown?.notification.close();
  const lines = [entry.rule, ...entry.cautions.map(({ text }) => text), ...(others.length > 0 ? [`and ${others.length} more`] : [])];
  try {
    shown = { entry, notification: new Notification(`${entry.session_name} is waiting for you`, { body: lines.join('\n'), tag: entry.id }) };
    shown.notification.onclick = () => window.focus();
  } catch {
    localStorage.removeItem(wishKey); // a phone's browser has the class, but takes none from a page
    drawButton();
    say('This browser shows no notifications from a page. The setting notify.command can send you a message.');
  }
}

function drawButton() {
  button.ariaPressed = String(wanted());
}

button.onclick = async () => {
  if (wanted()) localStorage.removeItem(wishKey);
  else if (!isSecureContext) say('A browser shows notifications only for a page on localhost or HTTPS.');
  else if ('Notification' in window && (await Notification.requestPermission()) === 'granted') localStorage.setItem(wishKey, 'yes');
  else say('The browser does not let this page show notifications. You can change that in its settings for this site.');
  drawButton();
};
addEventListener('storage', drawButton);
drawButton();
