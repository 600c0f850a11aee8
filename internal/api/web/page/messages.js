// This module shows toasts and confirmation dialogs.

import { byId, element, isRepeatClick } from './dom.js';
import * as format from './format.js';

const toastDuration = 12_000;

const toast = byId('toast');
let hideTimer = 0;

function hideToastUnlessInUse() {
  if (toast.matches(':hover, :focus-within')) hideTimer = setTimeout(hideToastUnlessInUse, 1000);
  else toast.replaceChildren();
}

/**
 * Shows a message for a few seconds, in place of any earlier one.
 * @param {string} text
 * @param {() => Promise<string | undefined>} [undo] runs when the user clicks Undo, and may return a warning
 */
export function showToast(text, undo) {
  clearTimeout(hideTimer);
  hideTimer = setTimeout(hideToastUnlessInUse, toastDuration);
  toast.className = '';
  toast.replaceChildren(element('span', {}, text));
  if (undo) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (!isRepeatClick(event)) reportErrors(async () => showToast(format.withWarning('That is undone.', await undo())));
    };
    toast.append(element('button', { id: 'undo', onclick }, 'Undo'));
  }
  toast.append(element('button', { onclick: () => toast.replaceChildren() }, 'Close'));
}

/**
 * Shows an error in a toast that stays until it is closed or replaced.
 * @param {unknown} error
 */
export function showError(error) {
  showToast(format.errorSentence(error));
  clearTimeout(hideTimer);
  toast.className = 'problem';
}

/**
 * Runs an action that the user asked for, and shows the error if it throws.
 * @param {() => Promise<unknown>} action
 */
export async function reportErrors(action) {
  try {
    await action();
  } catch (error) {
    showError(error);
  }
}

/**
 * Asks the user to confirm an action in a modal dialog.
 * @param {string} title
 * @param {(string | Node[])[]} content strings for paragraphs, and arrays for bulleted lists
 * @param {string} confirmLabel
 * @returns {Promise<boolean>} whether the user confirmed; false if another dialog is already open
 */
export function confirmAction(title, content, confirmLabel) {
  const dialog = byId('question', HTMLDialogElement);
  if (dialog.open) return Promise.resolve(false);
  const blocks = content.map((block) => (typeof block === 'string'
    ? element('p', {}, block)
    : element('ul', { tabIndex: 0 }, ...block.map((item) => element('li', {}, item)))));
  byId('question-title').textContent = title;
  byId('question-text').replaceChildren(...blocks);
  byId('question-no').onclick = () => dialog.close();
  byId('question-yes').textContent = confirmLabel;
  byId('question-yes').onclick = (event) => {
    // A double click on the button that opened the dialog must not also confirm it.
    if (!isRepeatClick(event)) dialog.close('yes');
  };
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'yes');
  });
}
