// This module is the page's client of the admin API. Its URLs are relative, so the page also
// works behind a reverse proxy that adds a path prefix.

const tokenKey = 'sandstile-token';
const signInPath = 'v1/page/tokens';

/** An ApiError is an error response from the server. Its status is 0 if there was no response. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const signOut = new AbortController();

/** This signal aborts when the server stops accepting the tab's token. */
export const signedOut = signOut.signal;

let clockOffset = 0;

/** Returns the server's time in milliseconds. The browser may be on a device whose clock differs. */
export const serverTime = () => Date.now() + clockOffset;

/**
 * Estimates the server's clock from a response. The Date header has only whole seconds, so a small offset is ignored.
 * @param {Response} response
 */
function updateClockOffset(response) {
  const offset = Date.parse(response.headers.get('Date') ?? '') + 500 - Date.now();
  clockOffset = Math.abs(offset) > 2000 ? offset : 0;
}

/**
 * Sends a request and returns the response. It throws an ApiError unless the status is a success.
 * @param {'GET' | 'POST' | 'DELETE'} method
 * @param {string} path
 * @param {{body?: object, headers?: Record<string, string>, signal?: AbortSignal}} [options]
 */
async function send(method, path, { body, headers, signal } = {}) {
  const response = await fetch(path, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${sessionStorage.getItem(tokenKey)}`, 'Content-Type': 'application/json', ...headers },
  }).catch(() => {
    throw new ApiError('Sandstile does not answer: see whether it is still serving', 0);
  });
  updateClockOffset(response);
  if (response.ok) return response;

  if (response.status === 401 && path !== signInPath) {
    sessionStorage.removeItem(tokenKey);
    signOut.abort();
  }
  /** @type {{detail?: string}} */
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(problem.detail ?? `the server answered ${response.status}`, response.status);
}

/** @param {string} path */
const get = async (path) => (await send('GET', path)).json();

/**
 * @param {string} path
 * @param {object} body
 */
const post = async (path, body) => (await send('POST', path, { body })).json();

/**
 * Fetches a list that the server never splits into pages.
 * @param {string} path
 */
const list = async (path) => (await get(path)).items;

/**
 * @param {string} path
 * @returns {Promise<string>} a warning if the server could not store the change yet, or else ''
 */
async function deleteWithWarning(path) {
  const response = await send('DELETE', path);
  return response.status === 202 ? (await response.json()).warning : '';
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/**
 * Exchanges a single-use code for a token, which only this tab stores.
 * @param {string} code
 */
export async function signIn(code) {
  const { token } = await post(signInPath, { code });
  sessionStorage.setItem(tokenKey, token);
}

/** @type {() => Promise<Session[]>} */
export const listSessions = () => list('v1/sessions');

/** @type {(sessionId: string) => Promise<Session>} */
export const getSession = (sessionId) => get(`v1/sessions/${sessionId}`);

/** @param {string} sessionId */
export const endSession = (sessionId) => deleteWithWarning(`v1/sessions/${sessionId}`);

/** @type {(sessionId: string) => Promise<Inventory>} */
export const getInventory = (sessionId) => get(`v1/sessions/${sessionId}/sandbox/inventory`);

/** @type {(sessionId: string, tag: string) => Promise<Response>} */
export const discard = (sessionId, tag) => send('DELETE', `v1/sessions/${sessionId}/sandbox?${new URLSearchParams({ tag })}`);

/** @type {(sessionId: string, request: ProposalRequest) => Promise<Proposal>} */
export const propose = (sessionId, request) => post(`v1/sessions/${sessionId}/sandbox/proposals`, request);

/** @type {(sessionId: string, diffId: string, repository: string, fileIndex: number, offset: number) => Promise<DiffPage>} */
export function getDiffPage(sessionId, diffId, repository, fileIndex, offset) {
  const query = new URLSearchParams({ repository, file: String(fileIndex), offset: String(offset) });
  return get(`v1/sessions/${sessionId}/sandbox/proposals/${diffId}/diff?${query}`);
}

/** @type {(sessionId: string, proposalId: string, consent: Consent) => Promise<ConsentResult>} */
export const sendConsent = (sessionId, proposalId, consent) => post(`v1/sessions/${sessionId}/sandbox/proposals/${proposalId}/consent`, consent);

/** @type {() => Promise<Pending[]>} */
export const listPending = () => list('v1/pending');

/** @type {(id: string, decision: Decision) => Promise<MadeRule>} */
export const decide = (id, { action, scope }) => post(`v1/pending/${id}/decision`, { action, scope });

/** @type {(id: string) => Promise<Response>} */
export const dismiss = (id) => send('DELETE', `v1/pending/${id}`);

/** @type {() => Promise<Rule[]>} */
export const listRules = () => list('v1/rules');

/** @type {(spec: RuleSpec) => Promise<MadeRule>} */
export const addRule = ({ rule, action, scope, session }) =>
  post('v1/rules', { rule, action, scope, session: scope === 'session' ? session : undefined });

/** @param {string} id */
export const removeRule = (id) => deleteWithWarning(`v1/rules/${id}`);

/** @type {(sessionId: string, url: string, method: string) => Promise<Explanation>} */
export const explain = (sessionId, url, method) => get(`v1/sessions/${sessionId}/explanation?${new URLSearchParams({ url, method })}`);

/** @type {(sessionId: string, order: 'newest' | 'oldest', cursor: string) => Promise<Page<RequestRecord>>} */
export const listRecords = (sessionId, order, cursor) =>
  get(`v1/sessions/${sessionId}/requests?${new URLSearchParams({ order, cursor, limit: '1000' })}`);

/**
 * Returns the OpenAPI document's schemas by name.
 * @type {() => Promise<Record<string, {required: string[]}>>}
 */
export const getSchemas = async () => (await get('openapi.json')).components.schemas;

/** @type {(lastId: string, signal: AbortSignal) => Promise<Response>} */
export const openEventStream = (lastId, signal) => send('GET', 'v1/events', { signal, headers: lastId ? { 'Last-Event-ID': lastId } : {} });
