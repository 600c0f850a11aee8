// The question before a push or an apply. All that the answer depends on is beside its button.

import { byId, element } from './dom.js';
import { visible } from './filediff.js';
import { findings, list } from './findings.js';
import { clickCounts } from './intent.js';
import * as words from './words.js';

const form = byId('consent', HTMLFormElement);
const message = byId('push-message', HTMLTextAreaElement);
const opening = byId('push-opening', HTMLSelectElement);

/** @type {(found: Finding[]) => string} */
const files = (found) => words.counted(new Set(found.map(({ path }) => path)).size, 'file');

/** What each tick says. It must be true on its own, since the list above it may be scrolled away. */
const ticks = /** @type {const} */ ([
  ['sensitive', (/** @type {Finding[]} */ found) => `I accept ${words.counted(found.length, 'sensitive change')}`],
  ['secrets', (/** @type {Finding[]} */ found) => `I accept what looks like a secret in ${files(found)}`],
  ['undone', (/** @type {Finding[]} */ found) => `Delete my uncommitted work in ${files(found)}, as the sandbox has`],
  ['unpushed', (/** @type {Commit[]} */ found) => `Push ${words.counted(found.length, 'commit')} of my own too`],
]);

/** @param {string} what */
const tick = (what) => byId(`accept-${what}`, HTMLInputElement);

export const isOpen = () => !form.hidden;

export function close() {
  form.hidden = true;
}

export function forgetMessage() {
  message.value = '';
}

/**
 * @param {Proposal} proposal
 * @param {Pick<import('./diff.js').Context, 'action' | 'looked' | 'actions'>} context
 * @param {string} from the branch or stash entry, or '' for the work tree
 * @param {(consent: Consent) => void} yes
 */
export function open(proposal, { action, looked, actions }, from, yes) {
  const { repositories, fixes } = proposal;
  for (const [what, label] of ticks) {
    const found = /** @type {Finding[] & Commit[]} */ (repositories.flatMap((r) => /** @type {unknown[]} */ (r[what] ?? [])));
    tick(what).checked = false;
    tick(what).disabled = byId(`${what}-label`).hidden = found.length === 0;
    byId(`${what}-text`).textContent = label(found);
  }
  const gone = looked.gone(proposal);
  byId('consent-findings').replaceChildren(
    ...repositories.flatMap((r) => {
      const found = [...findings(r, action, actions), ...looked.news(r, actions), ...(r.notes ?? []).map((text) => element('p', {}, visible(text)))];
      return found.length > 0 && repositories.length > 1 ? [element('h2', {}, r.name), ...found] : found;
    }),
    ...list('', 'You saw changes to these, which are not in it', gone.map((path) => [element('code', {}, visible(path))])));

  const fresh = looked.countNew(proposal);
  /** @param {RepositoryReport} r */
  const size = (r) => `${words.counted(r.files?.length ?? 0, 'file')}${r.excluded ? `, and ${words.number(r.excluded.length)} left out` : ''}`;
  byId('consent-summary').replaceChildren(
    ...repositories.map((r) => element('p', {}, element('strong', {}, visible(`${r.name}: ${r.summary}`)), visible(` It has ${size(r)}${from ? `, from ${from}` : ''}.`))),
    fresh > 0 ? element('p', { className: 'fresh' }, `${words.counted(fresh, 'file')} ${fresh === 1 ? 'is' : 'are'} new or changed ${looked.since}.`)
      : element('p', {}, `Nothing is new ${looked.since}.`));
  message.hidden = action !== 'push';
  opening.hidden = action !== 'push' || Boolean(fixes);
  byId('consent-yes').textContent = action === 'push' ? `Push this${fixes ? ', and end the session' : ''}` : 'Apply this';

  const since = performance.now();
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!clickCounts(since)) return;
    yes({
      accept_sensitive: tick('sensitive').checked, accept_secrets: tick('secrets').checked, accept_undone: tick('undone').checked,
      accept_unpushed: tick('unpushed').checked, message: message.value, pull_request: opening.value,
    });
  };
  form.hidden = false;
  (message.hidden ? byId('reports') : message).focus();
}
