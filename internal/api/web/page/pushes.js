// This module shows the results of pushes, whether the page or a command made them. The Changes view lists the selected
// session's pushes. A banner in every view shows each session's latest push until the user closes it.

import * as api from './api.js';
import { byId, element } from './dom.js';
import * as format from './format.js';
import { markInvisible } from './invisible.js';
import * as sessions from './sessions.js';
import * as views from './views.js';

const closedKey = 'sandstile-closed-pushes';
/** A push that is older than this appears in the banner only while its session is selected. */
const maxBannerAge = 86_400_000;

const banner = byId('push-news');
const history = byId('push-history');

/**
 * Returns the keys of the pushes that the user has closed in the banner, in any tab.
 * @type {() => string[]}
 */
const closedPushes = () => localStorage.getItem(closedKey)?.split(' ') ?? [];

/**
 * The key includes the state, so a push that was closed while it ran appears again when it ends.
 * @param {Push} push
 */
const pushKey = ({ id, state }) => `${id}:${state}`;

/** @param {string} [url] */
const renderLink = (url = '') => (/^https?:\/\//.test(url) ? element('a', { href: url, target: '_blank', rel: 'noreferrer' }, url) : url);

/** @param {PushResult} result */
function renderResult({ name, text = '', link, failure }) {
  const failureText = failure ? `${text ? 'But ' : ''}${failure}.` : '';
  return element('p', {}, markInvisible(`${name}: ${text} `), renderLink(link), ' ', markInvisible(failureText));
}

/** @type {(session: Session, push: Push) => HTMLElement} */
function renderPush({ name }, { state, time, failure, repositories = [] }) {
  const failed = repositories.some((result) => result.text) ? 'was done only in part' : 'failed';
  const verb = { started: 'started', done: 'was done', failed }[state];
  const heading = element('strong', {}, `The push of ${name} ${verb} at ${format.shortTime(time)}.`);
  const explanation = state === 'started'
    ? 'It has not reported its end yet. If it was interrupted, pushing again finishes it.'
    : markInvisible(failure ? format.errorSentence(failure) : '');
  return element('div', { className: `push ${state}` }, element('p', {}, heading, ' ', explanation), ...repositories.map(renderResult));
}

/**
 * Replaces target's children only if key has changed, so that a screen reader does not repeat them and a link keeps its focus.
 * @type {(target: HTMLElement, key: string, render: () => (Node | string)[]) => void}
 */
function drawIfChanged(target, key, render) {
  if (target.dataset.key === key) return;
  target.dataset.key = key;
  target.replaceChildren(...render());
}

/** @param {Push} push */
function closeInBanner(push) {
  // The keys of pushes that have ceased to exist are dropped, so that the stored list stays short.
  const existing = new Set(sessions.all().flatMap((session) => session.pushes?.map(pushKey) ?? []));
  localStorage.setItem(closedKey, [...closedPushes().filter((key) => existing.has(key)), pushKey(push)].join(' '));
  draw();
}

function drawBanner() {
  const closed = new Set(closedPushes());
  const latest = sessions.all().flatMap((session) => {
    const push = session.pushes?.at(-1);
    if (!push || closed.has(pushKey(push))) return [];
    const isShown = session === sessions.selected()
      ? views.current() !== 'changes' // That view already has the push in its history.
      : api.serverTime() - Date.parse(push.time) < maxBannerAge;
    return isShown ? [{ session, push }] : [];
  });
  latest.sort((a, b) => Date.parse(b.push.time) - Date.parse(a.push.time));
  drawIfChanged(banner, latest.map(({ push }) => pushKey(push)).join(), () => latest.map(({ session, push }) =>
    element('div', {},
      renderPush(session, push),
      element('button', { onclick: () => closeInBanner(push), ariaLabel: `Close the news of the push of ${session.name}` }, 'Close'))));
}

function drawHistory() {
  const session = sessions.selected();
  const pushes = session?.pushes?.toReversed() ?? [];
  drawIfChanged(history, pushes.map(pushKey).join(), () => {
    const [latest, ...earlier] = session ? pushes.map((push) => renderPush(session, push)) : [];
    return [latest ?? '', earlier.length > 0 ? element('details', {}, element('summary', {}, `Earlier pushes: ${earlier.length}`), ...earlier) : ''];
  });
}

function draw() {
  drawBanner();
  drawHistory();
}

sessions.onChange(draw);
views.onChange(draw);
addEventListener('storage', draw);
