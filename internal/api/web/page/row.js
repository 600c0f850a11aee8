import { allows, describe } from './allow.js';
import { element, setText } from './dom.js';
import { clickCounts } from './intent.js';
import * as words from './words.js';

/** @type {(className: string, ...children: Node[]) => HTMLElement} */
const cell = (className, ...children) => element('span', { className, role: 'gridcell' }, ...children);

/** A Row of the grid shows one record after another, as the list moves. */
export class Row {
  /** @type {RequestRecord | undefined} */
  record;
  #changedAt = -Infinity;

  #time = cell('time');
  #outcome = cell('outcome');
  #method = cell('method');
  #host = element('bdi');
  #path = element('span', { className: 'path' });
  #key = element('span', { className: 'key', role: 'img', ariaLabel: 'with a credential', title: 'A credential was put on' });
  #note = element('span', { className: 'note' });
  #status = cell('status');
  #size = cell('size');
  #took = cell('took');
  #why = element('span');
  #buttons;

  /**
   * @param {(record: RequestRecord) => void} select
   * @param {(record: RequestRecord, decision: Decision) => void} decide
   */
  constructor(select, decide) {
    this.#buttons = allows.map((choice) =>
      element('button', { tabIndex: -1, onclick: (event) => this.record && event.detail < 2 && clickCounts(this.#changedAt) && decide(this.record, choice) }, choice.label));
    this.element = element('div', { className: 'row', role: 'row', onclick: (event) => event.target instanceof HTMLButtonElement || (this.record && select(this.record)) },
      this.#time, this.#outcome, this.#method,
      cell('place', element('span', { className: 'host' }, this.#host), this.#path, this.#key, this.#note),
      this.#status, this.#size, this.#took,
      cell('why', this.#why, ...this.#buttons));
  }

  /**
   * @param {RequestRecord} record
   * @param {Session} session
   * @param {boolean} scrolled by the user, who then expects another record here
   */
  draw(record, session, scrolled) {
    if (record === this.record ? this.element.dataset.outcome !== record.outcome : !scrolled) this.#changedAt = performance.now();
    if (record !== this.record) {
      this.element.id = `record-${record.id}`;
      this.#time.title = words.moment(record.time);
      setText(this.#time, words.clock(record.time));
    }
    this.record = record;
    if (this.element.dataset.outcome !== record.outcome) this.element.dataset.outcome = record.outcome;
    setText(this.#outcome, record.outcome);
    setText(this.#method, record.method);
    setText(this.#host, words.hostAndPort(record));
    setText(this.#path, record.path);
    setText(this.#note, record.fetched_by ? 'by the provider' : record.model && record.needed_rule && `needs ${record.needed_rule}`);
    this.#key.hidden = !record.credential;
    setText(this.#status, record.status ? String(record.status) : '');
    setText(this.#size, record.open ? '' : words.size(record.bytes_sent + record.bytes_received));
    setText(this.#took, record.open ? 'open' : words.duration(record.duration_ms));

    const blocked = record.outcome === 'blocked';
    setText(this.#why, blocked ? '' : words.whyInBrief(record));
    this.#buttons.forEach((button, i) => {
      button.hidden = !blocked;
      if (blocked) describe(button, record, session, allows[i]);
    });
  }
}
