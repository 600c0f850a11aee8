// Saves the records that a filter finds, in the formats of `sandstile log`.

import * as api from './api.js';
import { element } from './dom.js';
import { say } from './messages.js';
import { counted } from './words.js';

/** @import { Filter } from './records.js' */

/** @type {(Exclude<keyof RequestRecord, 'usage'> | keyof Usage)[]} */
const columns = ['id', 'session', 'time', 'kind', 'method', 'host', 'port', 'path', 'address', 'outcome', 'reason', 'detail', 'rule',
  'needed_rule', 'credential', 'status', 'open', 'bytes_sent', 'bytes_received', 'duration_ms', 'fetched_by', 'model',
  'input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_write_tokens', 'estimated'];

/**
 * A spreadsheet starts a formula at the start of a cell, and after a semicolon, at which it splits cells in many countries.
 * @param {string | number | boolean} value
 */
function cell(value) {
  const text = String(value).replace(/(^|;)([ "]*[-+=@])/g, "$1'$2");
  return /^\s|[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {RequestRecord & Partial<Usage>} fields */
const row = (fields) => `${columns.map((name) => cell(fields[name] ?? ''))}\n`;

/** @type {Record<'csv' | 'json', {type: string, ending: string, head: string, line: (record: RequestRecord) => string}>} */
const formats = {
  csv: { type: 'text/csv', ending: 'csv', head: `${columns}\n`, line: (record) => row({ ...record, ...record.usage }) },
  json: { type: 'application/jsonl', ending: 'jsonl', head: '', line: (record) => `${JSON.stringify(record)}\n` },
};

/**
 * @param {Session} session
 * @param {Filter} filter
 * @param {keyof typeof formats} format
 */
export async function save(session, filter, format) {
  const { type, ending, head, line } = formats[format];
  const parts = [new Blob([head])];
  let [cursor, count] = ['', 0];
  do {
    const page = await api.records(session.id, 'oldest', cursor);
    const found = page.items.filter((record) => filter.findsText(record) && filter.findsOutcome(record));
    parts.push(new Blob([found.map(line).join('')]));
    count += found.length;
    cursor = page.next;
  } while (cursor);

  const link = element('a', { href: URL.createObjectURL(new Blob(parts, { type })), download: `sandstile-${session.name}.${ending}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  say(`Exported ${counted(count, 'request')} as ${link.download}.`);
}
