// This module discards a sandbox's changes. The server deletes only the work that the confirmation
// dialog listed: if the work has changed in the meantime, the user is asked again.

import * as api from './api.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';
import { confirmAction, showToast } from './messages.js';
import * as sessions from './sessions.js';

/** @type {(session: Session, inventory: Inventory, isRetry: boolean) => Promise<boolean>} */
function confirmDiscard({ name, state }, { files, items }, isRetry) {
  const hasWork = items.length > 0;
  const title = files > 0 ? `Discard the changes to ${format.plural(files, 'file')} of ${name}?` : `Discard the work of ${name}?`;
  /** @type {(string | Node[])[]} */
  const content = [];
  if (isRetry) content.push('Nothing was deleted, since the work changed after the last question. The sandbox has ended.');
  if (hasWork) content.push('This is deleted for good:', items.map(markInvisible));
  else content.push('It has changed no file.');
  const isRunning = state === 'open' && !isRetry;
  content.push(`${isRunning ? 'Its sandbox ends, and its' : 'Its'} conversation is deleted${hasWork ? ' too' : ''}. The Network list stays.`);
  return confirmAction(title, content, hasWork ? 'Discard all of it' : 'Discard it');
}

/**
 * @param {Session} session
 * @param {(text: string) => void} setProgress is called with the current step, and with '' while the dialog is open
 */
export async function discard(session, setProgress) {
  let inventory = await api.getInventory(session.id);
  setProgress('');
  for (let isRetry = false; await confirmDiscard(session, inventory, isRetry); isRetry = true) {
    setProgress('Discarding…');
    try {
      await api.discard(session.id, inventory.tag);
    } catch (error) {
      const confirmedTag = inventory.tag;
      if (error instanceof api.ApiError && error.status === 409) inventory = await api.getInventory(session.id);
      if (inventory.tag === confirmedTag) throw error;
      setProgress('');
      continue;
    }
    sessions.update(await api.getSession(session.id));
    showToast(`Discarded the changes of ${session.name}.`);
    return;
  }
}
