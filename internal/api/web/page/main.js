// Signs the tab in, and hands each of the server's events to the part that shows it.

import * as alerts from './alerts.js';
import * as api from './api.js';
import './changes.js';
import { byId, setText, shortcut } from './dom.js';
import * as network from './network.js';
import * as pending from './pending.js';
import './pushes.js';
import * as rules from './rules.js';
import * as sessions from './sessions.js';
import { follow } from './stream.js';
import './theme.js';
import * as views from './views.js';
import * as words from './words.js';

const codeInLink = () => new URLSearchParams(location.hash.slice(1)).get('code');

/** @param {string} reason */
function shutOut(reason) {
  byId('app').hidden = true;
  byId('gate').hidden = false;
  byId('gate-reason').textContent = reason;
  alerts.count(0);
}

/** Returns why the tab cannot be let in, or ''. */
async function signIn() {
  const code = codeInLink();
  if (code === null) return api.hasToken() ? '' : 'It takes a link that Sandstile has made for you.';
  history.replaceState(null, '', location.pathname);
  try {
    await api.signIn(code);
    return '';
  } catch (error) {
    if (api.hasToken()) return '';
    return error instanceof api.Problem && error.status === 401 ? 'This link has been used already, or is more than 10 minutes old.' : words.problem(error);
  }
}

async function catchUp() {
  const [allSessions, entries] = await Promise.all([api.sessions(), api.pending()]);
  network.show(undefined); // its records may have a gap
  sessions.showOnly(allSessions);
  pending.showOnly(entries);
  rules.changed();
}

/** @param {ServerEvent} change */
function apply({ type, data }) {
  switch (type) {
    case 'request':
      if (data.usage && !data.open) sessions.spent(data.session);
      return network.put(data);
    case 'pending':
      return pending.show(data);
    case 'session':
      sessions.show(data);
      return rules.changed();
    case 'rule':
      pending.rereadCautions();
      return rules.changed();
  }
}

/** @param {'live' | 'lost' | 'asleep'} state */
function connection(state) {
  byId('app').dataset.connection = state;
  setText(byId('connection'), state === 'live' ? 'Live' : 'Reconnecting…');
  alerts.count(state === 'live' ? pending.waiting().length : 0);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  switch (shortcut(event)) {
    case 'p':
      views.open('pending');
      return pending.focusFirst();
    case 'n':
      views.open('network');
      return byId('grid').focus();
    case '/':
      event.preventDefault();
      if (views.current() === 'pending' || views.current() === 'changes') views.open('network');
      return byId(views.current() === 'rules' ? 'rule-filter' : 'filter').focus();
    case 'u':
      return document.getElementById('undo')?.click();
  }
}

addEventListener('hashchange', () => codeInLink() !== null && location.reload());
api.signedOut.addEventListener('abort', () => shutOut('Its token has run out, or the admin token has changed.'));
const refusal = await signIn();
if (refusal) {
  shutOut(refusal);
} else {
  byId('app').hidden = false;
  addEventListener('keydown', onKey);
  sessions.onChange(() => network.show(sessions.chosen()));
  follow({ catchUp, apply, connection });
}
