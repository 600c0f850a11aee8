// The changes of each repository, with what the check has found. All of it is the sandbox's text.

import { byId, element, inView } from './dom.js';
import { fileDiff, visible } from './filediff.js';
import { findings } from './findings.js';
import { placeOf } from './reading.js';
import * as words from './words.js';

/** Files start folded once this many lines are shown. Those that need consent or are new have that room again. */
const mostOpenLines = 3000;

const [reports, repositoryList] = [byId('reports'), byId('repositories')];

/** @type {Map<string, {details: HTMLDetailsElement, content: string}>} the files that are drawn, by their places */
let drawn = new Map();

/**
 * @typedef {object} Context
 * @property {ProposalAction} action
 * @property {import('./reading.js').Reading} looked
 * @property {import('./findings.js').FileActions} actions
 * @property {(repository: string, path: string, offset: number) => Promise<DiffPage>} read
 * @property {boolean} asking whether the findings are beside the button, and so are not repeated here
 */

export function clear() {
  drawn = new Map();
  repositoryList.replaceChildren();
}

/**
 * Draws the repositories. A file that is as it was stays open or folded, and in its place on the screen.
 * @type {(repositories: RepositoryReport[], context: Context) => void}
 */
export function draw(repositories, context) {
  const before = drawn;
  const anchor = reports.scrollTop > 0 ? [...before].find(([, { details }]) => inView(details, reports)) : undefined;
  const [top, focused] = [anchor?.[1].details.getBoundingClientRect().top ?? 0, document.activeElement];
  drawn = new Map();
  repositoryList.replaceChildren(...repositories.map((r) => report(r, context, before)));
  const moved = anchor && drawn.get(anchor[0])?.details.getBoundingClientRect().top;
  if (moved !== undefined) reports.scrollTop += moved - top;
  if (focused instanceof HTMLElement && reports.contains(focused)) focused.focus({ preventScroll: true });
}

/** @type {(repository: string, path: string) => void} */
export function goTo(repository, path) {
  const details = drawn.get(placeOf(repository, path))?.details;
  if (!details) return;
  details.open = true;
  details.scrollIntoView({ block: 'start' });
  details.querySelector('summary')?.focus({ preventScroll: true });
}

/** @type {(r: RepositoryReport, context: Context, before: typeof drawn) => HTMLElement} */
function report(r, context, before) {
  const { action, actions, looked, asking } = context;
  const article = element('article', {},
    element('h2', { title: r.folder }, r.name),
    ...(asking ? [] : [...(r.notes ?? []).map((text) => element('p', {}, visible(text))), ...findings(r, action, actions), ...looked.news(r, actions)]));
  /** @param {ChangedFile} f */
  const rank = (f) => (f.needs_consent ? 0 : looked.isNew(r.name, f) ? 1 : 2);
  const shown = [0, 0, 0];
  for (const f of (r.files ?? []).toSorted((a, b) => Number(!a.needs_consent) - Number(!b.needs_consent))) {
    const lines = f.added + f.removed + (f.cut ? 500 : 10);
    const open = (f.needs_consent || !f.cut) && shown[rank(f)] + (f.needs_consent ? 0 : lines) < mostOpenLines;
    if (open) shown[rank(f)] += lines;
    const [place, content] = [placeOf(r.name, f.path), JSON.stringify([action, f, rank(f)])];
    const known = before.get(place);
    const entry = known?.content === content ? known : { details: file(r.name, f, open || Boolean(known?.details.open), context), content };
    drawn.set(place, entry);
    if (f.was && !drawn.has(placeOf(r.name, f.was))) drawn.set(placeOf(r.name, f.was), entry);
    article.append(entry.details);
  }
  return article;
}

/** @type {(repository: string, f: ChangedFile, open: boolean, context: Context) => HTMLDetailsElement} */
function file(repository, f, open, { looked, read }) {
  const size = f.binary ? ['binary'] : [element('span', { className: 'plus' }, `+${words.number(f.added)}`), ' ', element('span', { className: 'minus' }, `−${words.number(f.removed)}`)];
  const isNew = looked.isNew(repository, f);
  const details = element('details', { open }, element('summary', {},
    element('code', {}, ...(f.was ? [visible(f.was), ' → '] : []), visible(f.path)),
    element('span', { className: 'about' }, `${f.status}, `, ...size),
    f.needs_consent ? element('span', { className: 'tag caution' }, 'Needs your consent') : '',
    isNew ? element('span', { className: 'tag fresh' }, 'New since you looked') : ''));
  const fill = () => details.open && details.childElementCount === 1
    && details.append(fileDiff(f, (offset) => read(repository, f.path, offset), isNew ? looked.earlier(repository, f.path) : undefined));
  details.ontoggle = fill;
  fill();
  return details;
}
