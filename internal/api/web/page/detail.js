// This module draws the panel with the details of one record.

import { allowChoices, allowRecord, updateAllowButton } from './allow.js';
import { byId, element, isRepeatClick } from './dom.js';
import * as format from './format.js';
import { longExplanation } from './reasons.js';

/** A value with more characters than this gets a whole line of the panel. */
const maxShortValue = 60;

/** @type {Record<RequestRecord['kind'], string>} */
const kindDescriptions = {
  http: 'A request in cleartext',
  tunnel: 'A tunnel, so what it carried cannot be seen',
  intercepted: 'A request that Sandstile read, and sent on over its own TLS',
};

const panel = byId('detail');
/** The panel is redrawn only when this key changes, which preserves the user's focus and text selection. */
let drawnKey = '';

/**
 * Returns the panel's fields by label. A field whose value is empty, zero or false is not shown.
 * @param {RequestRecord} record
 */
const fieldsOf = (record) => ({
  'In full': record.detail,
  Time: format.dateTime(record.time),
  Kind: kindDescriptions[record.kind],
  Port: record.port,
  Backend: record.backend,
  Address: record.address,
  Reason: record.reason,
  Rule: record.rule,
  'Rule offered': record.needed_rule,
  Credential: record.credential,
  Model: record.model,
  Tokens: record.usage && format.tokenBreakdown(record.usage),
  Status: record.status,
  Sent: !record.open && format.size(record.bytes_sent),
  Received: !record.open && format.size(record.bytes_received),
  Duration: record.open ? 'Still open' : format.duration(record.duration_ms),
  Record: record.id,
});

export const isOpen = () => !panel.hidden;

export function close() {
  if (panel.contains(document.activeElement)) byId('grid').focus();
  panel.hidden = true;
}

/**
 * @param {RequestRecord} record
 * @param {Session} session
 */
export function show(record, session) {
  panel.hidden = false;
  const key = JSON.stringify([record, session.state]);
  if (key === drawnKey) return;
  drawnKey = key;

  panel.dataset.outcome = record.outcome;
  byId('detail-title').replaceChildren(
    element('span', { className: 'outcome' }, record.outcome), ` ${record.method} ${format.hostAndPort(record)}${record.path}`);
  byId('detail-why').textContent = longExplanation(record);
  const choices = record.outcome === 'blocked' ? allowChoices : [];
  byId('detail-actions').replaceChildren(...choices.map((choice) => {
    const button = element('button', {}, choice.label);
    button.onclick = (event) => {
      if (!isRepeatClick(event)) allowRecord(record, session, choice);
    };
    updateAllowButton(button, record, session, choice);
    return button;
  }));
  const fields = Object.entries(fieldsOf(record)).filter(([, value]) => value);
  byId('detail-fields').replaceChildren(...fields.map(([label, value]) => createField(label, String(value))));
}

/** @type {(label: string, value: string) => HTMLElement} */
const createField = (label, value) =>
  element('div', { className: value.length > maxShortValue ? 'long' : '' }, element('dt', {}, label), element('dd', {}, value));

byId('detail-close').onclick = close;
byId('network').addEventListener('keydown', (event) => {
  if (event.key === 'Escape') close();
});
