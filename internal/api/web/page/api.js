// The calls of the admin API. Paths are relative, so the page works under any prefix.

const tokenKey = 'sandstile-token';

/** A Problem is an error that the server answered with, or status 0 for no answer. */
export class Problem extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Aborts when the server no longer takes this tab's token. */
const signOut = new AbortController();
export const signedOut = signOut.signal;

let clockOffset = 0;

/** The server's time in milliseconds, since a phone's clock may differ. */
export const now = () => Date.now() + clockOffset;

/**
 * @param {'GET' | 'POST' | 'DELETE'} method
 * @param {string} path
 * @param {{body?: object, headers?: Record<string, string>, signal?: AbortSignal}} [options]
 */
async function send(method, path, { body, headers, signal } = {}) {
  const response = await fetch(`v1/${path}`, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${sessionStorage.getItem(tokenKey)}`, 'Content-Type': 'application/json', ...headers },
  }).catch(() => {
    throw new Problem('Sandstile does not answer: see whether it is still serving', 0);
  });
  const offset = Date.parse(response.headers.get('Date') ?? '') + 500 - Date.now();
  clockOffset = Math.abs(offset) > 2000 ? offset : 0; // the header has whole seconds
  if (response.ok) return response;

  if (response.status === 401 && path !== 'page/tokens') {
    sessionStorage.removeItem(tokenKey);
    signOut.abort();
  }
  /** @type {{detail?: string}} */
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `the server answered ${response.status}`, response.status);
}

/** @param {Parameters<typeof send>} request */
const read = async (...request) => (await send(...request)).json();

/** @param {string} path */
const list = async (path) => (await read('GET', path)).items;

/**
 * Returns a warning if what was removed is not stored yet, or else ''.
 * @param {string} path
 * @returns {Promise<string>}
 */
async function remove(path) {
  const response = await send('DELETE', path);
  return response.status === 202 ? (await response.json()).warning : '';
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/** @param {string} code */
export async function signIn(code) {
  sessionStorage.setItem(tokenKey, (await read('POST', 'page/tokens', { body: { code } })).token);
}

/** @type {() => Promise<Session[]>} */
export const sessions = () => list('sessions');

/** @type {(id: string) => Promise<Session>} */
export const session = (id) => read('GET', `sessions/${id}`);

/** @type {(id: string) => Promise<string>} */
export const endSession = (id) => remove(`sessions/${id}`);

/** @type {(id: string) => Promise<Inventory>} */
export const inventory = (id) => read('GET', `sessions/${id}/sandbox/inventory`);

/** @type {(id: string, tag: string) => Promise<Response>} */
export const discard = (id, tag) => send('DELETE', `sessions/${id}/sandbox?${new URLSearchParams({ tag })}`);

/** @type {(session: string, request: ProposalRequest) => Promise<Proposal>} */
export const propose = (session, body) => read('POST', `sessions/${session}/sandbox/proposals`, { body });

/** @type {(session: string, proposal: string, repository: string, file: number, offset: number) => Promise<DiffPage>} */
export const diff = (session, proposal, repository, file, offset) =>
  read('GET', `sessions/${session}/sandbox/proposals/${proposal}/diff?${new URLSearchParams({ repository, file: String(file), offset: String(offset) })}`);

/** @type {(session: string, proposal: string, consent: Consent) => Promise<ConsentResult>} */
export const consent = (session, proposal, body) => read('POST', `sessions/${session}/sandbox/proposals/${proposal}/consent`, { body });

/** @type {() => Promise<Pending[]>} */
export const pending = () => list('pending');

/** @type {(id: string, decision: Decision) => Promise<MadeRule>} */
export const decide = (id, { action, scope }) => read('POST', `pending/${id}/decision`, { body: { action, scope } });

/** @type {(id: string) => Promise<Response>} */
export const dismiss = (id) => send('DELETE', `pending/${id}`);

/** @type {() => Promise<Rule[]>} */
export const rules = () => list('rules');

/** @type {(spec: RuleSpec) => Promise<MadeRule>} */
export const addRule = ({ rule, action, scope, session }) =>
  read('POST', 'rules', { body: { rule, action, scope, session: scope === 'session' ? session : undefined } });

/** @type {(id: string) => Promise<string>} */
export const removeRule = (id) => remove(`rules/${id}`);

/** @type {(session: string, url: string, method: string) => Promise<Explanation>} */
export const explain = (session, url, method) => read('GET', `sessions/${session}/explanation?${new URLSearchParams({ url, method })}`);

/** @type {(session: string, order: 'newest' | 'oldest', cursor: string) => Promise<Page<RequestRecord>>} */
export const records = (session, order, cursor) =>
  read('GET', `sessions/${session}/requests?${new URLSearchParams({ order, cursor, limit: '1000' })}`);

/** @type {(lastId: string, signal: AbortSignal) => Promise<Response>} */
export const events = (lastId, signal) => send('GET', 'events', { signal, headers: lastId ? { 'Last-Event-ID': lastId } : {} });
