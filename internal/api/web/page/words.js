// How the page puts things.

/** @type {Outcome[]} */
export const outcomes = ['pending', 'allowed', 'blocked', 'refused', 'failed'];

const digits = new Intl.NumberFormat('en');

/** @param {number} n */
export const number = (n) => digits.format(n);

/** @type {(n: number, noun: string) => string} */
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} error */
export const problem = (error) => `${capitalised(error instanceof Error ? error.message : String(error))}.`;

/** @type {(text: string, warning?: string) => string} */
export const withWarning = (text, warning) => (warning ? `${text} ${problem(warning)}` : text);

/** @param {number} bytes */
export function size(bytes) {
  let unit = 0;
  for (; bytes >= 999.5 && unit < 4; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit > 0 && bytes < 9.95 ? 1 : 0)} ${['B', 'kB', 'MB', 'GB', 'TB'][unit]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  const [length, unit] = /** @type {const} */ ([[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'min']])
    .find(([length]) => milliseconds >= length) ?? [1000, 's'];
  return `${Number((milliseconds / length).toFixed(1))} ${unit}`;
}

/** @param {number[]} parts */
const padded = (...parts) => parts.map((n) => String(n).padStart(2, '0'));

/** @param {number | string} time */
export function clock(time) {
  const at = new Date(time);
  return padded(at.getHours(), at.getMinutes(), at.getSeconds()).join(':');
}

/** @param {number | string} time */
export function day(time) {
  const at = new Date(time);
  return padded(at.getFullYear(), at.getMonth() + 1, at.getDate()).join('-');
}

/** @param {number | string} time */
export const moment = (time) => `${day(time)} ${clock(time)}`;

/** @param {number | string} time */
export const recent = (time) => (day(time) === day(Date.now()) ? clock(time) : moment(time));

/**
 * The host, with a port other than the web's. That is also the rule for all of it.
 * @param {{host: string, port: number}} target
 */
export function hostAndPort({ host, port }) {
  const name = host.includes(':') && !host.startsWith('[') ? `[${host}]` : host;
  return port === 80 || port === 443 || port === 0 ? name : `${name}:${port}`;
}

/** @param {Usage} usage */
export const totalTokens = (usage) => usage.input_tokens + usage.output_tokens + usage.cache_read_tokens + usage.cache_write_tokens;

/** @param {Usage} usage */
export const tokens = (usage) => `${usage.estimated ? '~' : ''}${number(totalTokens(usage))}`;

/** @param {Usage} usage */
export const tokensInFull = (usage) =>
  `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out, ${number(usage.cache_read_tokens)} read from the cache, ` +
  `${number(usage.cache_write_tokens)} written to it${usage.estimated ? ' (partly estimated)' : ''}`;

/** @param {NamedRuleSpec} spec */
export const rule = ({ action, rule, scope, session_name }) =>
  `${action} ${rule} ${scope === 'always' ? 'in every session' : `in the session ${session_name}`}`;

/** @type {Record<Reason, [inBrief: string, inFull: string]>} */
const reasons = {
  not_allowed: ['No rule allowed it', 'No rule allowed it, so it was not sent. If you allow it now, the next try goes through.'],
  denied: ['A rule denies it', 'A deny rule covered it, so it was not sent. To allow it, that rule has to go.'],
  reserved_address: ['Reserved address', 'It leads to a private, local or otherwise reserved address. Those are always refused, and no rule opens them.'],
  name_mismatch: ['Named another host inside', 'The connection was opened for one host, and then did not name that host inside. No rule allows that.'],
  foreign_credential: ['Not this session’s stand-in', 'This host takes only the session’s own stand-in, and the request had another key, or none. No rule allows that.'],
  route_not_listed: ['Not a route of the credential', 'The session has a credential for this host, so only that credential’s routes pass. No allow rule adds one.'],
  read_only: ['Not in a review', 'A review reaches only its model, and may offer it only the tools that read the repository. No rule allows more.'],
  malformed: ['Malformed request', 'The request was invalid, or could be read in two ways, so it was not sent.'],
  limit: ['Over a limit', 'One of Sandstile’s limits was reached, so it was not sent.'],
  dns_error: ['The name did not resolve', 'The host is allowed, but its name did not resolve.'],
  connect_error: ['No connection', 'The host is allowed, but no connection to it could be made.'],
  tls_error: ['TLS failed', 'The host is allowed, but a TLS handshake failed.'],
  credential_error: ['Credential problem', 'The credential for this host could not be used safely.'],
  cut: ['Cut before the end', 'It was allowed, and then cut off before its reply was complete.'],
};

/** @param {RequestRecord} record */
export function whyInBrief(record) {
  if (record.reason) return reasons[record.reason]?.[0] ?? record.reason;
  if (record.outcome === 'pending') return 'Waits for you';
  if (record.host === 'sandstile.invalid') return 'Answered by Sandstile';
  if (record.usage && !record.open) return `${tokens(record.usage)} tokens${record.model && `, ${record.model}`}`;
  return record.credential ? `Credential ${record.credential}` : record.rule && `Rule ${record.rule}`;
}

/** @param {RequestRecord} record */
export function whyInFull(record) {
  if (record.fetched_by) return `This URL was in a model request, for ${record.fetched_by} to fetch. ${fate(record)}`;
  return record.model && record.needed_rule ? `This model request needed the rule ${record.needed_rule}. ${fate(record)}` : fate(record);
}

/** @param {RequestRecord} record */
function fate(record) {
  if (record.reason) return reasons[record.reason]?.[1] ?? record.detail;
  if (record.outcome === 'pending') return 'No rule covers it, so it is held until you decide or its time runs out. Nothing has left yet.';
  if (record.credential) return `It was allowed as a route of the credential ${record.credential}, which was put on in place of the stand-in.`;
  if (record.rule) return `It was allowed by the rule ${record.rule}${record.needed_rule ? ', after it had waited for a decision' : ''}.`;
  return record.host === 'sandstile.invalid' ? 'The session asked Sandstile for its own status. Nothing left.' : 'It was allowed.';
}
