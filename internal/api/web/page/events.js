// This module follows the server-sent events. It parses the stream itself, because EventSource cannot send a token.

import * as api from './api.js';
import { sleep } from './dom.js';

/** The server sends a keep-alive every 20 seconds, so a stream that is silent for this long is broken. */
const idleTimeout = 45_000;
const minRetryDelay = 250;
const maxRetryDelay = 2000;

const eventPattern = /^id: (\d+)\nevent: (\w+)\ndata: (.*)$/s;

/**
 * A connection is paused while the tab is hidden and another hidden tab holds the stream; see StreamPermit.
 * @typedef {'live' | 'lost' | 'paused'} ConnectionState
 */

/**
 * @typedef {object} EventHandlers
 * @property {() => Promise<void>} reloadLists fetches the lists that the following events keep up to date
 * @property {(event: ServerEvent) => void} onEvent
 * @property {(state: ConnectionState) => void} onConnectionChange
 */

/**
 * Follows the events until the tab is signed out, and reconnects whenever the stream ends.
 * @param {EventHandlers} handlers
 */
export async function followEvents(handlers) {
  let lastId = '';
  let retryDelay = minRetryDelay;

  /**
   * Reads from one connection until it ends.
   * @param {AbortSignal} paused
   */
  async function readStream(paused) {
    const stop = new AbortController();
    let watchdog = setTimeout(() => stop.abort(), idleTimeout);
    try {
      const response = await api.openEventStream(lastId, AbortSignal.any([stop.signal, paused]));
      // The lists are fetched after the stream is open, so that no change falls between the two.
      if (!lastId) await handlers.reloadLists();
      handlers.onConnectionChange('live');
      if (!response.body) return;

      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let incomplete = '';
      for (;;) {
        const { value, done } = await reader.read();
        if (done) return;
        clearTimeout(watchdog);
        watchdog = setTimeout(() => stop.abort(), idleTimeout);
        const blocks = (incomplete + value).split('\n\n');
        incomplete = blocks.pop() ?? '';
        for (const block of blocks) {
          const match = eventPattern.exec(block);
          if (!match) continue; // The block is a keep-alive.
          const [, id, type, data] = match;
          if (type === 'reset') {
            lastId = ''; // The next connection reloads the lists.
            return;
          }
          handlers.onEvent(/** @type {ServerEvent} */ ({ type, data: JSON.parse(data) }));
          lastId = id;
        }
        retryDelay = minRetryDelay;
      }
    } finally {
      clearTimeout(watchdog);
      stop.abort();
    }
  }

  const permit = new StreamPermit();
  while (!api.signedOut.aborted) {
    if (permit.signal.aborted) handlers.onConnectionChange('paused');
    const paused = await permit.acquire();
    await readStream(paused).catch((error) => {
      const isExpected = error instanceof api.ApiError || error instanceof DOMException;
      if (!isExpected) console.warn(error);
    });
    if (paused.aborted) continue;
    handlers.onConnectionChange('lost');
    await sleep(retryDelay);
    retryDelay = Math.min(2 * retryDelay, maxRetryDelay);
  }
}

/**
 * A StreamPermit decides whether this tab may keep a stream open. A browser opens only six connections to a
 * server across all its tabs, so streams in forgotten tabs could leave none for sending a decision. A visible
 * tab always has the permit. Hidden tabs share one Web Lock, which the most recently hidden tab takes.
 */
class StreamPermit {
  #permit = new AbortController();
  /** This controller aborts when the tab stops competing for the lock. */
  #lockRequest = new AbortController();
  #onGranted = () => {};

  constructor() {
    if (!navigator.locks) return; // Browsers offer no locks over plain HTTP, except on loopback.
    document.addEventListener('visibilitychange', () => this.#update());
    api.signedOut.addEventListener('abort', () => this.#update());
    this.#update();
  }

  /** This signal aborts when the tab loses the permit. */
  get signal() {
    return this.#permit.signal;
  }

  /** Waits until the tab has the permit, and returns the permit's signal. */
  async acquire() {
    while (this.signal.aborted) {
      await new Promise((resolve) => {
        this.#onGranted = () => resolve(null);
      });
    }
    return this.signal;
  }

  #grant() {
    if (this.signal.aborted) this.#permit = new AbortController();
    this.#onGranted();
  }

  async #update() {
    this.#lockRequest.abort();
    this.#grant();
    if (!document.hidden || api.signedOut.aborted) return;

    this.#lockRequest = new AbortController();
    const { signal } = this.#lockRequest;
    const released = new Promise((resolve) => signal.addEventListener('abort', resolve));
    // The first request steals the lock. If another tab steals it in turn, this tab queues for it.
    for (let steal = true; !signal.aborted; steal = false) {
      await navigator.locks
        .request('sandstile-background', steal ? { steal } : { signal }, () => {
          this.#grant();
          return released;
        })
        .catch(() => {
          if (!signal.aborted) this.#permit.abort();
        });
    }
  }
}
