// What became of the sessions' pushes, wherever they were made. The latest of each is shown in every view until it is closed.

import * as api from './api.js';
import { byId, element } from './dom.js';
import { visible } from './filediff.js';
import * as sessions from './sessions.js';
import * as views from './views.js';
import * as words from './words.js';

const closedKey = 'sandstile-closed-pushes';
/** After this long, a push is shown only with its own session. */
const newsTime = 86_400_000;

const [banner, history] = [byId('push-news'), byId('push-history')];

/** @type {() => string[]} */
const closed = () => localStorage.getItem(closedKey)?.split(' ') ?? [];

/** @param {Push} push */
const keyOf = ({ id, state }) => `${id}:${state}`;

/** @param {string} [link] */
const anchor = (link = '') => (/^https?:\/\//.test(link) ? element('a', { href: link, target: '_blank', rel: 'noreferrer' }, link) : link);

/** @type {(session: Session, push: Push) => HTMLElement} */
function describe({ name }, { state, time, failure, repositories = [] }) {
  const failed = repositories.some((r) => r.text) ? 'was done only in part' : 'failed';
  const heading = `The push of ${name} ${{ started: 'started', done: 'was done', failed }[state]} at ${words.recent(time)}.`;
  return element('div', { className: `push ${state}` },
    element('p', {}, element('strong', {}, heading), ' ',
      state === 'started' ? 'It has not reported its end yet. If it was interrupted, pushing again finishes it.' : visible(failure ? words.problem(failure) : '')),
    ...repositories.map((r) => element('p', {}, visible(`${r.name}: ${r.text ?? ''} `), anchor(r.link), ' ', visible(r.failure ? `${r.text ? 'But ' : ''}${r.failure}.` : ''))));
}

/**
 * Draws only what differs, so that a screen reader does not repeat it and a link keeps its focus.
 * @type {(target: HTMLElement, key: string, children: () => (Node | string)[]) => void}
 */
function redraw(target, key, children) {
  if (target.dataset.key === key) return;
  target.dataset.key = key;
  target.replaceChildren(...children());
}

/** @param {Push} push */
function close(push) {
  const current = new Set(sessions.all().flatMap((session) => session.pushes?.map(keyOf) ?? []));
  localStorage.setItem(closedKey, [...closed().filter((key) => current.has(key)), keyOf(push)].join(' '));
  draw();
}

function draw() {
  const [chosen, seen] = [sessions.chosen(), new Set(closed())];
  const news = sessions.all().flatMap((session) => {
    const push = session.pushes?.at(-1);
    if (!push || seen.has(keyOf(push))) return [];
    return (session === chosen ? views.current() !== 'changes' : api.now() - Date.parse(push.time) < newsTime) ? [{ session, push }] : [];
  }).sort((a, b) => Date.parse(b.push.time) - Date.parse(a.push.time));
  redraw(banner, news.map(({ push }) => keyOf(push)).join(), () => news.map(({ session, push }) =>
    element('div', {}, describe(session, push), element('button', { onclick: () => close(push), ariaLabel: `Close the news of the push of ${session.name}` }, 'Close'))));

  const pushes = chosen?.pushes?.toReversed() ?? [];
  redraw(history, pushes.map(keyOf).join(), () => {
    const [latest, ...earlier] = chosen ? pushes.map((push) => describe(chosen, push)) : [];
    return [latest ?? '', earlier.length > 0 ? element('details', {}, element('summary', {}, `Earlier pushes: ${earlier.length}`), ...earlier) : ''];
  });
}

sessions.onChange(draw);
views.onChange(draw);
addEventListener('storage', draw);
