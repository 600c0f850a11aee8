// This module remembers which changes the user has looked at, so that the page can point out what the sandbox has changed since.

import * as format from './format.js';

/**
 * Returns a file's path inside the sandbox, which identifies the file across repositories.
 * @type {(repository: string, path: string) => string}
 */
export const sandboxPath = (repository, path) => `/repos/${repository}/${path}`;

/** SeenFiles is a snapshot of the changed files as the user saw them. */
export class SeenFiles {
  /** @type {Map<string, ChangedFile>} keyed by sandboxPath */
  #files = new Map();
  #time = '';

  /** @param {Proposal} [proposal] what the user has seen; without it, the user has seen nothing */
  constructor(proposal) {
    this.#time = proposal?.time ?? '';
    for (const report of proposal?.repositories ?? []) {
      for (const file of report.files ?? []) this.#files.set(sandboxPath(report.name, file.path), file);
    }
  }

  /**
   * Returns a snapshot that also includes a later proposal, which may hold only some of the files.
   * @param {Proposal} proposal
   */
  mergedWith(proposal) {
    const merged = new SeenFiles(proposal);
    merged.#files = new Map([...this.#files, ...merged.#files]);
    return merged;
  }

  /**
   * Returns the version of a file that the user saw, if any.
   * @param {string} repository
   * @param {string} path
   */
  get(repository, path) {
    return this.#files.get(sandboxPath(repository, path));
  }

  /**
   * Reports whether the user has not seen this version of a file.
   * @param {string} repository
   * @param {ChangedFile} file
   */
  isNew(repository, file) {
    return this.get(repository, file.path)?.version !== file.version;
  }

  /** @param {RepositoryReport} report */
  newFiles({ name, files = [] }) {
    return files.filter((file) => this.isNew(name, file));
  }

  get sincePhrase() {
    return this.#time ? `since you looked at ${format.shortTime(this.#time)}` : 'since you have not looked yet';
  }

  /**
   * Returns the paths of the files that the user saw but that a proposal does not mention, not even as excluded or refused.
   * @param {Proposal} proposal
   */
  missingFrom({ repositories }) {
    /** @type {Set<string>} */
    const mentioned = new Set();
    for (const { name, files = [], excluded = [], refused = [] } of repositories) {
      const paths = [...files.flatMap((file) => [file.path, file.was ?? file.path]), ...excluded, ...refused.map((finding) => finding.path)];
      for (const path of paths) mentioned.add(sandboxPath(name, path));
    }
    // The diff of a merge omits the changes that the merge brings in, so those files are not missing.
    const mergeRoots = repositories.filter((report) => report.merged).map((report) => sandboxPath(report.name, ''));
    return [...this.#files]
      .filter(([path]) => !mentioned.has(path) && !mergeRoots.some((root) => path.startsWith(root)))
      .map(([, file]) => file.path);
  }
}
