// This module formats numbers, times, rules and errors as text.

const numberFormat = new Intl.NumberFormat('en');

/** @param {number} n */
export const number = (n) => numberFormat.format(n);

/**
 * Returns a count with its noun, such as "1 file" or "2 files".
 * @type {(n: number, noun: string) => string}
 */
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {string} text */
export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} error an Error or a message */
export const errorMessage = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Turns a message in the server's style, which has no capital letter or full stop, into a sentence.
 * @param {unknown} error an Error or a message
 */
export const errorSentence = (error) => `${capitalise(errorMessage(error))}.`;

/** @type {(text: string, warning?: string) => string} */
export const withWarning = (text, warning) => (warning ? `${text} ${errorSentence(warning)}` : text);

const sizeUnits = ['B', 'kB', 'MB', 'GB', 'TB'];

/** @param {number} bytes */
export function size(bytes) {
  let value = bytes;
  let unit = 0;
  while (value >= 999.5 && unit < sizeUnits.length - 1) {
    value /= 1000;
    unit++;
  }
  const decimals = unit > 0 && value < 9.95 ? 1 : 0;
  return `${value.toFixed(decimals)} ${sizeUnits[unit]}`;
}

/** @type {[milliseconds: number, name: string][]} */
const durationUnits = [[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'min'], [1000, 's']];

/** @param {number} milliseconds */
export function duration(milliseconds) {
  for (const [length, name] of durationUnits) {
    if (milliseconds >= length) return `${Number((milliseconds / length).toFixed(1))} ${name}`;
  }
  return `${milliseconds} ms`;
}

/** @param {number[]} parts */
const zeroPad = (...parts) => parts.map((n) => String(n).padStart(2, '0'));

/** @param {number | string} time */
export function timeOfDay(time) {
  const at = new Date(time);
  return zeroPad(at.getHours(), at.getMinutes(), at.getSeconds()).join(':');
}

/** @param {number | string} time */
function date(time) {
  const at = new Date(time);
  return zeroPad(at.getFullYear(), at.getMonth() + 1, at.getDate()).join('-');
}

/** @param {number | string} time */
export const dateTime = (time) => `${date(time)} ${timeOfDay(time)}`;

/**
 * Returns the time of day, with the date unless that is today.
 * @param {number | string} time
 */
export const shortTime = (time) => (date(time) === date(Date.now()) ? timeOfDay(time) : dateTime(time));

/**
 * Returns the host, with its port unless that is 80 or 443. The result is also the rule that covers the whole host.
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
export const tokenBreakdown = (usage) =>
  `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out, ${number(usage.cache_read_tokens)} read from the cache, ` +
  `${number(usage.cache_write_tokens)} written to it${usage.estimated ? ' (partly estimated)' : ''}`;

/** @param {NamedRuleSpec} spec */
export const rule = ({ action, rule, scope, session_name }) =>
  `${action} ${rule} ${scope === 'always' ? 'in every session' : `in the session ${session_name}`}`;
