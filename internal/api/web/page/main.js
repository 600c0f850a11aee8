// This is the page's entry point. It signs the tab in, follows the server's events, and passes
// each event to the module that shows it. The modules attach their own handlers when they are imported.

import * as api from './api.js';
import './changes.js';
import { byId, setText, shortcutKey } from './dom.js';
import { followEvents } from './events.js';
import * as format from './format.js';
import * as network from './network.js';
import * as notifications from './notifications.js';
import * as pending from './pending.js';
import './pushes.js';
import * as rules from './rules.js';
import * as sessions from './sessions.js';
import './theme.js';
import * as views from './views.js';

/** @import { ConnectionState } from './events.js' */

const codeInLink = () => new URLSearchParams(location.hash.slice(1)).get('code');

/** @param {string} reason */
function showSignedOut(reason) {
  byId('app').hidden = true;
  byId('gate').hidden = false;
  byId('gate-reason').textContent = reason;
  notifications.setTitleCount(0);
}

/**
 * Exchanges the code in the link for a token, if the link has a code.
 * @returns {Promise<string>} why the tab is not signed in, or '' if it is
 */
async function signIn() {
  const code = codeInLink();
  if (code === null) return api.hasToken() ? '' : 'It takes a link that Sandstile has made for you.';
  history.replaceState(null, '', location.pathname);
  try {
    await api.signIn(code);
    return '';
  } catch (error) {
    if (api.hasToken()) return '';
    if (error instanceof api.ApiError && error.status === 401) return 'This link has been used already, or is more than 10 minutes old.';
    return format.errorSentence(error);
  }
}

/** Fetches every list again. It runs at the start, and whenever events have been missed. */
async function reloadLists() {
  const [allSessions, entries] = await Promise.all([api.listSessions(), api.listPending()]);
  network.showSession(undefined); // The loaded records may have a gap, so they are dropped.
  sessions.replaceAll(allSessions);
  pending.replaceAll(entries);
  rules.invalidate();
}

/** @param {ServerEvent} event */
function onEvent({ type, data }) {
  switch (type) {
    case 'request':
      if (data.usage && !data.open) sessions.refreshUsage(data.session);
      network.updateRecord(data);
      break;
    case 'pending':
      pending.update(data);
      break;
    case 'session':
      sessions.update(data);
      rules.invalidate();
      break;
    case 'rule':
      pending.refreshCautions();
      rules.invalidate();
      break;
  }
}

/** @param {ConnectionState} state */
function onConnectionChange(state) {
  byId('app').dataset.connection = state;
  setText(byId('connection'), state === 'live' ? 'Live' : 'Reconnecting…');
  notifications.setTitleCount(state === 'live' ? pending.waitingCards().length : 0);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  switch (shortcutKey(event)) {
    case 'p':
      views.open('pending');
      pending.focusFirst();
      break;
    case 'n':
      views.open('network');
      byId('grid').focus();
      break;
    case '/':
      event.preventDefault();
      if (views.current() === 'pending' || views.current() === 'changes') views.open('network');
      byId(views.current() === 'rules' ? 'rule-filter' : 'filter').focus();
      break;
    case 'u':
      document.getElementById('undo')?.click();
      break;
  }
}

// Opening a new link in this tab changes only the fragment, which does not reload the page by itself.
addEventListener('hashchange', () => {
  if (codeInLink() !== null) location.reload();
});
api.signedOut.addEventListener('abort', () => showSignedOut('Its token has run out, or the admin token has changed.'));

const signInFailure = await signIn();
if (signInFailure) {
  showSignedOut(signInFailure);
} else {
  byId('app').hidden = false;
  addEventListener('keydown', onKey);
  sessions.onChange(() => network.showSession(sessions.selected()));
  followEvents({ reloadLists, onEvent, onConnectionChange });
}
