// What the page says and asks.

import { byId, element } from './dom.js';
import { problem, withWarning } from './words.js';

const toast = byId('toast');
const toastTime = 12_000;
let timer = 0;

function fade() {
  if (toast.matches(':hover, :focus-within')) timer = setTimeout(fade, 1000);
  else toast.replaceChildren();
}

/**
 * @param {string} text
 * @param {() => Promise<string | undefined>} [undo] It may return a warning.
 */
export function say(text, undo) {
  clearTimeout(timer);
  timer = setTimeout(fade, toastTime);
  toast.className = '';
  toast.replaceChildren(element('span', {}, text));
  if (undo) {
    const run = async () => say(withWarning('That is undone.', await undo()));
    toast.append(element('button', { id: 'undo', onclick: (event) => event.detail < 2 && attempt(run) }, 'Undo'));
  }
  toast.append(element('button', { onclick: () => toast.replaceChildren() }, 'Close'));
}

/**
 * Runs what the user asked for, and tells them if it fails.
 * @param {() => Promise<unknown>} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    say(problem(error));
    clearTimeout(timer);
    toast.className = 'problem';
  }
}

/**
 * @param {string} title
 * @param {(string | Node[])[]} paragraphs An array among them is a list.
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function ask(title, paragraphs, yes) {
  const dialog = byId('question', HTMLDialogElement);
  if (dialog.open) return Promise.resolve(false);
  byId('question-title').textContent = title;
  byId('question-text').replaceChildren(...paragraphs.map((text) =>
    (typeof text === 'string' ? element('p', {}, text) : element('ul', { tabIndex: 0 }, ...text.map((item) => element('li', {}, item))))));
  byId('question-no').onclick = () => dialog.close();
  Object.assign(byId('question-yes'), {
    textContent: yes,
    onclick: (/** @type {MouseEvent} */ event) => event.detail < 2 && dialog.close('yes'), // not the rest of a double click
  });
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === 'yes')));
}
