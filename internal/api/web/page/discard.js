// Discarding a sandbox's changes. It deletes only the work that its question has named.

import * as api from './api.js';
import { visible } from './filediff.js';
import { ask, say } from './messages.js';
import * as sessions from './sessions.js';
import * as words from './words.js';

/** @type {(session: Session, inventory: Inventory, again: boolean) => Promise<boolean>} */
function agree({ name, state }, { files, items }, again) {
  return ask(files > 0 ? `Discard the changes to ${words.counted(files, 'file')} of ${name}?` : `Discard the work of ${name}?`, [
    ...(again ? ['Nothing was deleted, since the work changed after the last question. The sandbox has ended.'] : []),
    ...(items.length > 0 ? ['This is deleted for good:', items.map(visible)] : ['It has changed no file.']),
    `${state === 'open' && !again ? 'Its sandbox ends, and its' : 'Its'} conversation is deleted${items.length > 0 ? ' too' : ''}. The Network list stays.`,
  ], items.length > 0 ? 'Discard all of it' : 'Discard it');
}

/**
 * @param {Session} session
 * @param {(doing: string) => void} report is told what is under way, and '' while the question is open
 */
export async function discard(session, report) {
  let inventory = await api.inventory(session.id);
  report('');
  for (let again = false; await agree(session, inventory, again); again = true) {
    report('Discarding…');
    try {
      await api.discard(session.id, inventory.tag);
    } catch (error) {
      const told = inventory.tag;
      if (error instanceof api.Problem && error.status === 409) inventory = await api.inventory(session.id);
      if (inventory.tag === told) throw error;
      report('');
      continue;
    }
    sessions.show(await api.session(session.id));
    return say(`Discarded the changes of ${session.name}.`);
  }
}
