// This module holds one session's records in memory, filters them, and keeps the totals of those that match.

import * as api from './api.js';
import { sleep } from './dom.js';
import { hostAndPort } from './format.js';

/** A tab holds this many records. An export is not limited, because it fetches them from the server. */
const capacity = 200_000;
/** The list may exceed its capacity by this many records, so that the oldest are dropped in batches. */
const slack = 5000;
const retryDelay = 1000;

/** @typedef {Record<Outcome, number>} OutcomeCounts */
/** @typedef {OutcomeCounts & {host: string, requests: number, bytesSent: number, bytesReceived: number, lastSeen: number}} HostTotals */

/** @type {Outcome[]} */
export const outcomes = ['pending', 'allowed', 'blocked', 'refused', 'failed'];

/** @returns {OutcomeCounts} */
export const zeroCounts = () => ({ pending: 0, allowed: 0, blocked: 0, refused: 0, failed: 0 });

/** @type {(host: string) => HostTotals} */
const zeroTotals = (host) => ({ ...zeroCounts(), host, requests: 0, bytesSent: 0, bytesReceived: 0, lastSeen: 0 });

/** @type {<Key, Value>(map: Map<Key, Value>, key: Key, create: (key: Key) => Value) => Value} */
function getOrInsert(map, key, create) {
  let value = map.get(key);
  if (value === undefined) {
    value = create(key);
    map.set(key, value);
  }
  return value;
}

/** @param {string} text */
const escapeRegExp = (text) => text.replace(/[^\w]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

/**
 * Parses one word of the search field. A URL's scheme is ignored, so that a pasted URL finds its records.
 * @param {string} word
 */
function parseTerm(word) {
  const [, minus, prefix, text] = /^(-?)(host:|https?:\/\/)?(.*)$/i.exec(word) ?? [];
  const isHost = prefix?.toLowerCase() === 'host:' && text !== '';
  const literal = escapeRegExp(text);
  return { negated: Boolean(minus), isHost, pattern: new RegExp(isHost ? `^${literal}$` : literal, 'i') };
}

/** @param {RequestRecord} r */
const searchableText = (r) => `${r.method} ${hostAndPort(r)}${r.path} ${r.status || ''} ${r.outcome} ${r.reason} ${r.credential}`;

/**
 * A Filter selects records by search terms and by outcome. Every term must match: a word must occur in one
 * of the record's fields, -word must occur in none, and host:NAME must equal the whole host.
 */
export class Filter {
  #terms;
  #outcomes;

  /**
   * @param {string} search
   * @param {Set<Outcome>} outcomes the outcomes to select; an empty set selects all
   */
  constructor(search, outcomes) {
    this.#terms = search.split(/\s+/).filter((word) => word && word !== '-').map(parseTerm);
    this.#outcomes = outcomes;
  }

  /** @param {RequestRecord} record */
  matchesSearch(record) {
    return this.#terms.every(({ negated, isHost, pattern }) => pattern.test(isHost ? record.host : searchableText(record)) !== negated);
  }

  /** @param {RequestRecord} record */
  matchesOutcome(record) {
    return this.#outcomes.size === 0 || this.#outcomes.has(record.outcome);
  }
}

/**
 * Returns the index at which the record with the given id is, or would be inserted.
 * @param {RequestRecord[]} records sorted by id
 * @param {number} id
 */
export function binarySearch(records, id) {
  let low = 0;
  let high = records.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (records[middle].id < id) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Merges two lists that are sorted by id. Only the part where they overlap is sorted again.
 * @param {RequestRecord[]} records
 * @param {RequestRecord[]} older
 */
function mergeOlder(records, older) {
  const overlapEnd = binarySearch(records, older.at(-1)?.id ?? 0);
  const start = older.concat(records.slice(0, overlapEnd)).sort((a, b) => a.id - b.id);
  return start.concat(records.slice(overlapEnd));
}

/** A Selection holds the records that match a filter. Its totals are updated incrementally, so an event costs no pass over the list. */
class Selection {
  /** @type {RequestRecord[]} oldest first */
  records = [];
  /** These counts ignore the filter's outcomes, so that each chip shows how many records it would select. */
  outcomeCounts = zeroCounts();
  /** @type {Map<string, HostTotals>} */
  hosts = new Map();
  /** @type {Map<number, OutcomeCounts>} keyed by Unix time */
  countsBySecond = new Map();
  bytesSent = 0;
  bytesReceived = 0;

  /** @param {Filter} filter */
  constructor(filter) {
    this.filter = filter;
  }

  /**
   * Adds a record to the totals, or subtracts it from them. The caller updates the list of records.
   * @param {RequestRecord} record
   * @param {1 | -1} sign
   * @returns {boolean} whether the record matches the filter
   */
  updateTotals(record, sign) {
    if (!this.filter.matchesSearch(record)) return false;
    this.outcomeCounts[record.outcome] += sign;
    if (!this.filter.matchesOutcome(record)) return false;

    const time = Date.parse(record.time);
    const second = Math.floor(time / 1000);
    const counts = getOrInsert(this.countsBySecond, second, zeroCounts);
    counts[record.outcome] += sign;
    if (sign < 0 && !Object.values(counts).some(Boolean)) this.countsBySecond.delete(second);

    const host = getOrInsert(this.hosts, record.host, zeroTotals);
    host[record.outcome] += sign;
    host.requests += sign;
    host.bytesSent += sign * record.bytes_sent;
    host.bytesReceived += sign * record.bytes_received;
    host.lastSeen = Math.max(host.lastSeen, time);
    if (host.requests === 0) this.hosts.delete(record.host);

    this.bytesSent += sign * record.bytes_sent;
    this.bytesReceived += sign * record.bytes_received;
    return true;
  }
}

/** A RecordList holds a session's records. Events add the new ones while the older ones are still being loaded. */
export class RecordList {
  /** @type {RequestRecord[]} oldest first */
  all = [];
  /**
   * A truncated list has dropped its oldest records.
   * @type {'loading' | 'complete' | 'truncated'}
   */
  status = 'loading';
  pagesLoaded = 0;
  #stopped = false;

  /**
   * @param {string} sessionId
   * @param {Filter} filter
   */
  constructor(sessionId, filter) {
    this.sessionId = sessionId;
    this.selection = new Selection(filter);
  }

  /** @param {Filter} filter */
  setFilter(filter) {
    const selection = new Selection(filter);
    selection.records = this.all.filter((record) => selection.updateTotals(record, 1));
    this.selection = selection;
  }

  /** @param {number} id */
  find(id) {
    const record = this.all[binarySearch(this.all, id)];
    return record?.id === id ? record : undefined;
  }

  /**
   * Adds a record from an event. A known record is updated in place, so that a row that holds it sees the change.
   * @param {RequestRecord} incoming
   */
  upsert(incoming) {
    const { all, selection } = this;
    if (this.status === 'truncated' && incoming.id < all[0].id) return;
    const known = this.find(incoming.id);
    if (!known) all.splice(binarySearch(all, incoming.id), 0, incoming);
    const wasSelected = known !== undefined && selection.updateTotals(known, -1);
    const record = known ? Object.assign(known, incoming) : incoming;
    const isSelected = selection.updateTotals(record, 1);
    if (isSelected !== wasSelected) {
      const index = binarySearch(selection.records, record.id);
      if (isSelected) selection.records.splice(index, 0, record);
      else selection.records.splice(index, 1);
    }
    if (all.length > capacity + slack) this.#dropOldest();
  }

  #dropOldest() {
    const dropped = this.all.splice(0, this.all.length - capacity);
    const droppedFromSelection = dropped.filter((record) => this.selection.updateTotals(record, -1));
    this.selection.records.splice(0, droppedFromSelection.length);
    this.status = 'truncated';
  }

  /**
   * Loads the existing records, newest first, and retries after an error. It skips a record that an event
   * has already delivered, because the events keep that copy up to date.
   * @param {() => void} onProgress
   */
  async load(onProgress) {
    let cursor = '';
    while (this.status === 'loading' && !this.#stopped && !api.signedOut.aborted) {
      const page = await api.listRecords(this.sessionId, 'newest', cursor).catch(() => undefined);
      if (!page) {
        await sleep(retryDelay);
        continue;
      }
      if (this.status !== 'loading') return; // Events have filled the list in the meantime.
      const { selection } = this;
      const older = page.items.filter(({ id }) => !this.find(id)).reverse();
      this.all = mergeOlder(this.all, older);
      selection.records = mergeOlder(selection.records, older.filter((record) => selection.updateTotals(record, 1)));
      this.pagesLoaded++;
      cursor = page.next;
      if (!cursor) this.status = 'complete';
      else if (this.all.length > capacity) this.#dropOldest();
      onProgress();
    }
  }

  stopLoading() {
    this.#stopped = true;
  }
}
