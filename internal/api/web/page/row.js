// This module draws one row of the list of requests.

import { allowChoices, updateAllowButton } from './allow.js';
import { element, isRepeatClick, setText } from './dom.js';
import * as format from './format.js';
import { acceptClick } from './misclick.js';
import { shortExplanation } from './reasons.js';

/** @type {(className: string, ...children: Node[]) => HTMLElement} */
const cell = (className, ...children) => element('span', { className, role: 'gridcell' }, ...children);

/** @param {RequestRecord} record */
function modelRequestNote(record) {
  if (record.fetched_by) return 'by the provider';
  return record.model && record.needed_rule ? `needs ${record.needed_rule}` : '';
}

/** A Row is reused for one record after another as the list scrolls or grows. */
export class Row {
  /** @type {RequestRecord | undefined} */
  record;
  /** This is when the row last changed in a way that the user did not cause. */
  #changedAt = -Infinity;

  #time = cell('time');
  #outcome = cell('outcome');
  #method = cell('method');
  #host = element('bdi');
  #path = element('span', { className: 'path' });
  #credentialIcon = element('span', { className: 'key', role: 'img', ariaLabel: 'with a credential', title: 'A credential was put on' });
  #note = element('span', { className: 'note' });
  #status = cell('status');
  #size = cell('size');
  #duration = cell('duration');
  #explanation = element('span');
  #allowButtons;

  /**
   * @param {(record: RequestRecord) => void} onSelect
   * @param {(record: RequestRecord, decision: Decision) => void} onAllow
   */
  constructor(onSelect, onAllow) {
    this.#allowButtons = allowChoices.map((choice) => element('button', {
      tabIndex: -1,
      onclick: (event) => {
        if (this.record && !isRepeatClick(event) && acceptClick(this.#changedAt)) onAllow(this.record, choice);
      },
    }, choice.label));
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (this.record && !(event.target instanceof HTMLButtonElement)) onSelect(this.record);
    };
    this.element = element('div', { className: 'row', role: 'row', onclick },
      this.#time, this.#outcome, this.#method,
      cell('place', element('span', { className: 'host' }, this.#host), this.#path, this.#credentialIcon, this.#note),
      this.#status, this.#size, this.#duration,
      cell('why', this.#explanation, ...this.#allowButtons));
  }

  /**
   * @param {RequestRecord} record
   * @param {Session} session
   * @param {boolean} scrolled whether the user has scrolled, and so expects another record in this row
   */
  draw(record, session, scrolled) {
    const isSameRecord = record === this.record;
    const outcomeChanged = this.element.dataset.outcome !== record.outcome;
    if (isSameRecord ? outcomeChanged : !scrolled) this.#changedAt = performance.now();
    if (!isSameRecord) {
      this.record = record;
      this.element.id = `record-${record.id}`;
      this.#time.title = format.dateTime(record.time);
      setText(this.#time, format.timeOfDay(record.time));
    }
    if (outcomeChanged) this.element.dataset.outcome = record.outcome;
    setText(this.#outcome, record.outcome);
    setText(this.#method, record.method);
    setText(this.#host, format.hostAndPort(record));
    setText(this.#path, record.path);
    setText(this.#note, modelRequestNote(record));
    this.#credentialIcon.hidden = !record.credential;
    setText(this.#status, record.status ? String(record.status) : '');
    setText(this.#size, record.open ? '' : format.size(record.bytes_sent + record.bytes_received));
    setText(this.#duration, record.open ? 'open' : format.duration(record.duration_ms));

    const isBlocked = record.outcome === 'blocked';
    setText(this.#explanation, isBlocked ? '' : shortExplanation(record));
    this.#allowButtons.forEach((button, i) => {
      button.hidden = !isBlocked;
      if (isBlocked) updateAllowButton(button, record, session, allowChoices[i]);
    });
  }
}
