// The diff that the user has looked at, and what is new since.

import { element } from './dom.js';
import { fileName, list } from './findings.js';
import * as words from './words.js';

/** @type {(repository: string, path: string) => string} */
export const placeOf = (repository, path) => `/repos/${repository}/${path}`;

export class Reading {
  /** @type {Map<string, ChangedFile>} */
  #files = new Map();
  #time = '';

  /** @param {Proposal} [proposal] Without one, the user has seen nothing. */
  constructor(proposal) {
    this.#time = proposal?.time ?? '';
    for (const r of proposal?.repositories ?? []) for (const file of r.files ?? []) this.#files.set(placeOf(r.name, file.path), file);
  }

  /**
   * Returns this reading together with a later proposal's, which may have only some of the files.
   * @param {Proposal} proposal
   */
  with(proposal) {
    const both = new Reading(proposal);
    both.#files = new Map([...this.#files, ...both.#files]);
    return both;
  }

  /** @type {(repository: string, path: string) => ChangedFile | undefined} */
  earlier = (repository, path) => this.#files.get(placeOf(repository, path));

  /** @type {(repository: string, file: ChangedFile) => boolean} */
  isNew = (repository, file) => this.earlier(repository, file.path)?.version !== file.version;

  get since() {
    return this.#time ? `since you looked at ${words.recent(this.#time)}` : 'since you have not looked yet';
  }

  /** @param {Proposal} proposal */
  countNew = ({ repositories }) => repositories.flatMap((r) => r.files?.filter((file) => this.isNew(r.name, file)) ?? []).length;

  /**
   * Lists a repository's files that are new, or have changed again.
   * @param {RepositoryReport} r
   * @param {import('./findings.js').FileActions} actions
   */
  news(r, actions) {
    const files = r.files?.filter((file) => this.isNew(r.name, file));
    return list('fresh', `New ${this.since}`, files?.map(({ path, status }) =>
      [element('span', {}, fileName(r, path, actions), this.earlier(r.name, path) ? ': changed again' : `: ${status}`)]));
  }

  /**
   * Returns the files that the user has seen and that a proposal no longer has, other than those that it leaves out or refuses.
   * @param {Proposal} proposal
   */
  gone({ repositories }) {
    const merges = repositories.filter((r) => r.merged).map((r) => placeOf(r.name, '')); // whose diffs leave out what the merge brings
    const named = new Set(repositories.flatMap((r) =>
      [...(r.files ?? []).flatMap((f) => [f.path, f.was ?? f.path]), ...(r.excluded ?? []), ...(r.refused ?? []).map((f) => f.path)].map((path) => placeOf(r.name, path))));
    return [...this.#files].filter(([place]) => !named.has(place) && !merges.some((top) => place.startsWith(top))).map(([, file]) => file.path);
  }
}
