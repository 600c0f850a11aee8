// This module downloads the records that match the filter, in the formats of `sandstile log --csv` and `--json`.

import * as api from './api.js';
import { element } from './dom.js';
import { plural } from './format.js';
import { showToast } from './messages.js';

/** @import { Filter } from './records.js' */

/**
 * @typedef {object} Encoder
 * @property {string} mediaType
 * @property {string} extension
 * @property {string} header
 * @property {(record: RequestRecord) => string} encode
 */

/** @typedef {Exclude<keyof RequestRecord, 'usage'> | keyof Usage} Column */

/** @type {Encoder} */
const jsonEncoder = { mediaType: 'application/jsonl', extension: 'jsonl', header: '', encode: (record) => `${JSON.stringify(record)}\n` };

/**
 * Returns the CSV encoder. It takes its columns from the OpenAPI document, so a new field of a record is
 * exported without a change here. A schema lists its required fields in the order of the JSON.
 * @returns {Promise<Encoder>}
 */
async function loadCSVEncoder() {
  const schemas = await api.getSchemas();
  // The field `usage` is optional, so the schema does not list it. It follows `model`.
  const names = schemas.Record.required.flatMap((name) => (name === 'model' ? [name, ...schemas.Usage.required] : [name]));
  const columns = /** @type {Column[]} */ (names);
  return {
    mediaType: 'text/csv',
    extension: 'csv',
    header: `${columns.join(',')}\n`,
    encode(record) {
      const fields = { ...record, ...record.usage };
      return `${columns.map((column) => csvCell(fields[column] ?? '')).join(',')}\n`;
    },
  };
}

/**
 * Quotes a value for CSV, and puts an apostrophe before anything that a spreadsheet could run as a formula. A formula can
 * start at the beginning of a cell, and also after a semicolon, which separates cells in many locales.
 * @param {string | number | boolean} value
 */
function csvCell(value) {
  const text = String(value).replace(/(^|;)([ "]*[-+=@])/g, "$1'$2");
  return /^\s|[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * @param {Session} session
 * @param {Filter} filter
 * @param {'csv' | 'json'} fileFormat
 */
export async function exportRecords(session, filter, fileFormat) {
  const { mediaType, extension, header, encode } = fileFormat === 'csv' ? await loadCSVEncoder() : jsonEncoder;
  const parts = [new Blob([header])];
  let cursor = '';
  let count = 0;
  do {
    const page = await api.listRecords(session.id, 'oldest', cursor);
    const matching = page.items.filter((record) => filter.matchesSearch(record) && filter.matchesOutcome(record));
    parts.push(new Blob([matching.map(encode).join('')]));
    count += matching.length;
    cursor = page.next;
  } while (cursor);

  const href = URL.createObjectURL(new Blob(parts, { type: mediaType }));
  const link = element('a', { href, download: `sandstile-${session.name}.${extension}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  showToast(`Exported ${plural(count, 'request')} as ${link.download}.`);
}
