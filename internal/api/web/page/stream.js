// Follows the server's events. EventSource cannot send a token, so this reads them itself.

import * as api from './api.js';
import { sleep } from './dom.js';

/** The server says something every 20 seconds. */
const longestSilence = 45_000;
const shortestRetry = 250;
const longestRetry = 2000;

/**
 * @typedef {object} Follower
 * @property {() => Promise<void>} catchUp reads the lists, which the changes that follow bring up to date
 * @property {(change: ServerEvent) => void} apply
 * @property {(state: 'live' | 'lost' | 'asleep') => void} connection
 */

/**
 * Follows until the tab is signed out.
 * @param {Follower} follower
 */
export async function follow(follower) {
  let lastId = '';
  let retry = shortestRetry;

  /** @param {AbortSignal} turn */
  async function readStream(turn) {
    const stop = new AbortController();
    let watchdog = setTimeout(() => stop.abort(), longestSilence);
    try {
      const response = await api.events(lastId, AbortSignal.any([stop.signal, turn]));
      if (!lastId) await follower.catchUp(); // after the stream is open, so that nothing falls between
      follower.connection('live');
      let rest = '';
      for (const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader(); reader; ) {
        const { value, done } = await reader.read();
        if (done) return;
        clearTimeout(watchdog);
        watchdog = setTimeout(() => stop.abort(), longestSilence);
        const blocks = (rest + value).split('\n\n');
        rest = blocks.pop() ?? '';
        for (const [, id, type, data] of blocks.map((block) => /^id: (\d+)\nevent: (\w+)\ndata: (.*)$/s.exec(block) ?? [])) {
          if (type === 'reset') {
            lastId = '';
            return;
          }
          if (type) follower.apply(/** @type {ServerEvent} */ ({ type, data: JSON.parse(data) }));
          lastId = id ?? lastId;
        }
        retry = shortestRetry;
      }
    } finally {
      clearTimeout(watchdog);
      stop.abort();
    }
  }

  for (const turns = new Turns(); !api.signedOut.aborted; ) {
    if (turns.current.aborted) follower.connection('asleep');
    const turn = await turns.next();
    await readStream(turn).catch((error) => error instanceof api.Problem || error instanceof DOMException || console.warn(error));
    if (turn.aborted) continue;
    follower.connection('lost');
    await sleep(retry);
    retry = Math.min(2 * retry, longestRetry);
  }
}

/**
 * A browser makes only six connections to a server, over all its tabs, and streams in forgotten
 * tabs would leave none for a decision. So of the hidden tabs, only the last to be seen follows.
 */
class Turns {
  #turn = new AbortController();
  #hidden = new AbortController();
  #wake = () => {};

  constructor() {
    if (!navigator.locks) return; // on a plain-HTTP address other than loopback
    document.addEventListener('visibilitychange', () => this.#look());
    api.signedOut.addEventListener('abort', () => this.#look());
    this.#look();
  }

  /** Aborts when this tab must stop following. */
  get current() {
    return this.#turn.signal;
  }

  async next() {
    while (this.current.aborted) await new Promise((resolve) => (this.#wake = () => resolve(null)));
    return this.current;
  }

  #begin() {
    if (this.current.aborted) this.#turn = new AbortController();
    this.#wake();
  }

  async #look() {
    this.#hidden.abort();
    this.#begin();
    if (!document.hidden || api.signedOut.aborted) return;
    const { signal } = (this.#hidden = new AbortController());
    const seen = new Promise((resolve) => signal.addEventListener('abort', resolve));
    for (let steal = true; !signal.aborted; steal = false) {
      await navigator.locks
        .request('sandstile-background', steal ? { steal } : { signal }, () => {
          this.#begin();
          return seen;
        })
        .catch(() => signal.aborted || this.#turn.abort());
    }
  }
}
