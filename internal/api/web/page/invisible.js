// This module exposes invisible characters in text from a sandbox, which could otherwise hide or reorder what the user reviews.

import { element } from './dom.js';
import * as format from './format.js';

/** This pattern matches a run of one control, formatting or otherwise invisible character, except for the tab. */
const invisibleRun = /((?!\t)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])\1{0,9999}/gu;

/**
 * Returns text as nodes, with each run of an invisible character replaced by a highlighted name such as U+202E.
 * @param {string} text
 */
export function markInvisible(text) {
  const fragment = document.createDocumentFragment();
  let position = 0;
  for (const match of text.matchAll(invisibleRun)) {
    const [run, character] = match;
    const name = character === '\r' ? 'CR' : `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
    const label = run === character ? name : `${name} ×${format.number(run.length / character.length)}`;
    fragment.append(text.slice(position, match.index), element('mark', {}, label));
    position = match.index + run.length;
  }
  fragment.append(text.slice(position));
  return fragment;
}
