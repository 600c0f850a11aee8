// One session's records in memory, with the sums over those that the filter lets through.

import * as api from './api.js';
import { sleep } from './dom.js';
import { hostAndPort } from './words.js';

/** How many records a tab holds. An export reads them all from the server. */
const capacity = 200_000;
const slack = 5000;

/** @typedef {Record<Outcome, number>} Counts */
/** @typedef {Counts & {host: string, requests: number, sent: number, received: number, last: number}} HostSum */

/** @returns {Counts} */
export const noCounts = () => ({ pending: 0, allowed: 0, blocked: 0, refused: 0, failed: 0 });

/** @type {(host: string) => HostSum} */
const noRequests = (host) => ({ ...noCounts(), host, requests: 0, sent: 0, received: 0, last: 0 });

/** @type {<Key, Value>(map: Map<Key, Value>, key: Key, make: (key: Key) => Value) => Value} */
function kept(map, key, make) {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make(key)));
  return value;
}

/** A Filter wants each word in some field, no -word in any, and the whole of a host:NAME. */
export class Filter {
  #terms;

  /**
   * @param {string} text
   * @param {Set<Outcome>} outcomes none means all
   */
  constructor(text = '', outcomes = new Set()) {
    this.outcomes = outcomes;
    this.#terms = text.split(/\s+/).filter((word) => word && word !== '-').map((word) => {
      const [, minus, host, rest] = /^(-?)(host:|https?:\/\/)?(.*)$/i.exec(word) ?? [];
      const literal = rest.replace(/[^\w]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
      const whole = host?.toLowerCase() === 'host:' && rest !== '';
      return { wanted: !minus, whole, pattern: new RegExp(whole ? `^${literal}$` : literal, 'i') };
    });
  }

  /** @param {RequestRecord} r */
  findsText(r) {
    return this.#terms.every(({ wanted, whole, pattern }) => wanted === (whole
      ? pattern.test(r.host)
      : pattern.test(`${r.method} ${hostAndPort(r)}${r.path} ${r.status || ''} ${r.outcome} ${r.reason} ${r.credential}`)));
  }

  /** @param {RequestRecord} record */
  findsOutcome(record) {
    return this.outcomes.size === 0 || this.outcomes.has(record.outcome);
  }
}

/**
 * Returns where the record with that id is, or would be.
 * @param {RequestRecord[]} records in the order of their ids
 * @param {number} id
 */
export function position(records, id) {
  let [low, high] = [0, records.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (records[middle].id < id) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @type {(records: RequestRecord[], older: RequestRecord[]) => RequestRecord[]} */
function merged(records, older) {
  const end = position(records, older.at(-1)?.id ?? 0);
  return older.concat(records.slice(0, end)).sort((a, b) => a.id - b.id).concat(records.slice(end));
}

/** A Selection is the records that a filter finds. A change to one of them costs no pass over the rest. */
class Selection {
  /** @type {RequestRecord[]} oldest first */
  records = [];
  /** Of the records with the filter's text, whatever their outcome. */
  outcomes = noCounts();
  /** @type {Map<string, HostSum>} */
  hosts = new Map();
  /** @type {Map<number, Counts>} by seconds since 1970 */
  seconds = new Map();
  sent = 0;
  received = 0;

  /** @param {Filter} filter */
  constructor(filter) {
    this.filter = filter;
  }

  /**
   * Adds a record to the sums, or takes it out, and reports whether it is selected.
   * @param {RequestRecord} record
   * @param {1 | -1} sign
   */
  count(record, sign) {
    if (!this.filter.findsText(record)) return false;
    this.outcomes[record.outcome] += sign;
    if (!this.filter.findsOutcome(record)) return false;

    const time = Date.parse(record.time);
    const second = Math.floor(time / 1000);
    const counts = kept(this.seconds, second, noCounts);
    counts[record.outcome] += sign;
    if (sign < 0 && !Object.values(counts).some(Boolean)) this.seconds.delete(second);

    const host = kept(this.hosts, record.host, noRequests);
    host[record.outcome] += sign;
    host.requests += sign;
    host.sent += sign * record.bytes_sent;
    host.received += sign * record.bytes_received;
    host.last = Math.max(host.last, time);
    if (host.requests === 0) this.hosts.delete(record.host);

    this.sent += sign * record.bytes_sent;
    this.received += sign * record.bytes_received;
    return true;
  }
}

export class RecordList {
  /** @type {RequestRecord[]} oldest first */
  all = [];
  /** @type {'loading' | 'whole' | 'newest'} */
  extent = 'loading';
  /** Counts the pages of earlier records that have come. */
  pages = 0;
  #closed = false;

  /**
   * @param {string} session its id
   * @param {Filter} filter
   */
  constructor(session, filter) {
    this.session = session;
    this.selection = new Selection(filter);
  }

  /** @param {Filter} filter */
  select(filter) {
    const selection = (this.selection = new Selection(filter));
    selection.records = this.all.filter((record) => selection.count(record, 1));
  }

  /** @param {number} id */
  find(id) {
    const record = this.all[position(this.all, id)];
    return record?.id === id ? record : undefined;
  }

  /**
   * Takes an event's record. It changes the one that is there, so that whoever shows that sees it.
   * @param {RequestRecord} news
   */
  put(news) {
    const { all, selection } = this;
    if (this.extent === 'newest' && news.id < all[0].id) return;
    const known = this.find(news.id);
    if (!known) all.splice(position(all, news.id), 0, news);
    const was = known !== undefined && selection.count(known, -1);
    const record = known ? Object.assign(known, news) : news;
    const is = selection.count(record, 1);
    if (is !== was) selection.records.splice(position(selection.records, record.id), Number(was), ...(is ? [record] : []));
    if (all.length > capacity + slack) this.#forgetOldest();
  }

  #forgetOldest() {
    const forgotten = this.all.splice(0, this.all.length - capacity);
    this.selection.records.splice(0, forgotten.filter((record) => this.selection.count(record, -1)).length);
    this.extent = 'newest';
  }

  /**
   * Reads the records from before the events. One that an event has brought is at least as new, or soon will be.
   * @param {() => void} progress
   */
  async load(progress) {
    for (let cursor = ''; this.extent === 'loading' && !this.#closed && !api.signedOut.aborted; ) {
      const page = await api.records(this.session, 'newest', cursor).catch(() => sleep(1000).then(() => undefined));
      if (!page || this.extent !== 'loading') continue;
      const { selection } = this;
      const older = page.items.filter(({ id }) => !this.find(id)).reverse();
      this.all = merged(this.all, older);
      selection.records = merged(selection.records, older.filter((record) => selection.count(record, 1)));
      this.pages++;
      cursor = page.next;
      if (!cursor) this.extent = 'whole';
      else if (this.all.length > capacity) this.#forgetOldest();
      progress();
    }
  }

  close() {
    this.#closed = true;
  }
}
