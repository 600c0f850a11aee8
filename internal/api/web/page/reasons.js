// This module explains a record's outcome to the user.

import * as format from './format.js';

/** The filter answers requests to this host itself, with the session's status. */
const statusHost = 'sandstile.invalid';

/** @type {Record<Reason, [short: string, long: string]>} */
const reasons = {
  not_allowed: ['No rule allowed it', 'No rule allowed it, so it was not sent. If you allow it now, the next try goes through.'],
  denied: ['A rule denies it', 'A deny rule covered it, so it was not sent. To allow it, that rule has to go.'],
  reserved_address: ['Reserved address', 'It leads to a private, local or otherwise reserved address, or to a port that its backend does not serve. Those are always refused, and no rule opens them.'],
  name_mismatch: ['Named another host inside', 'The connection was opened for one host, and then did not name that host inside. No rule allows that.'],
  foreign_credential: ['Not this session’s stand-in', 'This host takes only the session’s own stand-in, and the request had another key, or none. No rule allows that.'],
  route_not_listed: ['Not a route of the credential', 'The session has a credential for this host, so only that credential’s routes pass. No allow rule adds one.'],
  read_only: ['Not in a review', 'A review reaches only its model, and may offer it only the tools that read the repository. No rule allows more.'],
  model_not_allowed: ['Not an allowed model', 'The session or its credential allows only some models, and the request could have used another. No allow rule changes that.'],
  malformed: ['Malformed request', 'The request was invalid, or could be read in two ways, so it was not sent.'],
  limit: ['Over a limit', 'One of Sandstile’s limits was reached, so it was not sent.'],
  dns_error: ['The name did not resolve', 'The host is allowed, but its name did not resolve.'],
  connect_error: ['No connection', 'The host is allowed, but no connection to it could be made.'],
  tls_error: ['TLS failed', 'The host is allowed, but a TLS handshake failed.'],
  credential_error: ['Credential problem', 'The credential for this host could not be used safely.'],
  cut: ['Cut before the end', 'It was allowed, and then cut off before its reply was complete.'],
};

/**
 * Returns a few words for a row of the list.
 * @param {RequestRecord} record
 */
export function shortExplanation(record) {
  if (record.reason) return reasons[record.reason]?.[0] ?? record.reason;
  if (record.outcome === 'pending') return 'Waits for you';
  if (record.host === statusHost) return 'Answered by Sandstile';
  if (record.usage && !record.open) return `${format.tokens(record.usage)} tokens${record.model && `, ${record.model}`}`;
  if (record.credential) return `Credential ${record.credential}`;
  return record.rule ? `Rule ${record.rule}` : '';
}

/**
 * Returns whole sentences for the detail panel.
 * @param {RequestRecord} record
 */
export function longExplanation(record) {
  const outcome = explainOutcome(record);
  if (record.fetched_by) return `This URL was in a model request, for ${record.fetched_by} to fetch. ${outcome}`;
  if (record.model && record.needed_rule) return `This model request needed the rule ${record.needed_rule}. ${outcome}`;
  return outcome;
}

/** @param {RequestRecord} record */
function explainOutcome(record) {
  if (record.reason) return reasons[record.reason]?.[1] ?? record.detail;
  if (record.outcome === 'pending') return 'No rule covers it, so it is held until you decide or its time runs out. Nothing has left yet.';
  if (record.credential) return `It was allowed as a route of the credential ${record.credential}, which was put on in place of the stand-in.`;
  if (record.rule) return `It was allowed by the rule ${record.rule}${record.needed_rule ? ', after it had waited for a decision' : ''}.`;
  return record.host === statusHost ? 'The session asked Sandstile for its own status. Nothing left.' : 'It was allowed.';
}
