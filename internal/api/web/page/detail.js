// All about one record.

import { allow, allows, describe } from './allow.js';
import { byId, element } from './dom.js';
import * as words from './words.js';

const panel = byId('detail');
let drawn = '';

/** @type {Record<RequestRecord['kind'], string>} */
const kinds = {
  http: 'A request in cleartext',
  tunnel: 'A tunnel, so what it carried cannot be seen',
  intercepted: 'A request that Sandstile read, and sent on over its own TLS',
};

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
  if (drawn === (drawn = JSON.stringify([record, session.state]))) return;
  panel.dataset.outcome = record.outcome;
  byId('detail-title').replaceChildren(
    element('span', { className: 'outcome' }, record.outcome), ` ${record.method} ${words.hostAndPort(record)}${record.path}`);
  byId('detail-why').textContent = words.whyInFull(record);
  byId('detail-actions').replaceChildren(...(record.outcome === 'blocked' ? allows : []).map((choice) => {
    const button = element('button', { onclick: (event) => event.detail < 2 && allow(record, session, choice) }, choice.label);
    describe(button, record, session, choice);
    return button;
  }));

  const over = !record.open;
  byId('detail-fields').replaceChildren(...Object.entries({
    'In full': record.detail,
    Time: words.moment(record.time),
    Kind: kinds[record.kind],
    Port: record.port,
    Address: record.address,
    Reason: record.reason,
    Rule: record.rule,
    'Rule offered': record.needed_rule,
    Credential: record.credential,
    Model: record.model,
    Tokens: record.usage && words.tokensInFull(record.usage),
    Status: record.status,
    Sent: over && words.size(record.bytes_sent),
    Received: over && words.size(record.bytes_received),
    Duration: over ? words.duration(record.duration_ms) : 'Still open',
    Record: record.id,
  }).filter(([, value]) => value).map(([name, value]) =>
    element('div', { className: String(value).length > 60 ? 'long' : '' }, element('dt', {}, name), element('dd', {}, String(value)))));
}

byId('detail-close').onclick = close;
byId('network').addEventListener('keydown', (event) => event.key === 'Escape' && close());
