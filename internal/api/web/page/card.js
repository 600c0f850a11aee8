// This module draws the card for one pending entry, and sends the user's decision.

import * as api from './api.js';
import { byId, element, isInView, isRepeatClick, setText, shortcutKey } from './dom.js';
import * as format from './format.js';
import { reportErrors, showToast } from './messages.js';
import { acceptKey, reactionTime } from './misclick.js';

/**
 * A Choice is a decision together with its button's label, its shortcut key and the text that confirms it.
 * @typedef {Decision & {label: string, key: string, confirmation: string}} Choice
 */

/**
 * A CardResult records what the user did on a card.
 * @typedef {object} CardResult
 * @property {string} text
 * @property {number} visibleUntil when the card may be removed, according to performance.now
 * @property {MadeRule} [addedRule] the rule that Undo would remove
 * @property {boolean} [undone]
 */

/** @type {Choice[]} */
export const choices = [
  { action: 'allow', scope: 'session', label: 'Allow for this session', key: 's', confirmation: 'Allowed for this session' },
  { action: 'allow', scope: 'always', label: 'Always allow', key: 'a', confirmation: 'Always allowed' },
  { action: 'deny', scope: 'session', label: 'Deny', key: 'd', confirmation: 'Denied for this session' },
];

/** @type {Record<Caution['kind'], string>} */
const cautionLabels = {
  look_alike: 'Look-alike',
  punycode: 'Punycode',
  shared_suffix: 'Shared suffix',
  ai_host: 'AI host',
  no_credential: 'No credential',
  provider_tool: 'Provider’s tool',
  uninspected: 'Uninspected',
  upload: 'Upload',
};

/** A decided card stays this long, so that the user can undo the decision. Later the rule can be removed in the Rules view. */
const undoWindow = 30_000;

/** @type {(label: string, code: string) => HTMLElement} */
const labelledCode = (label, code) => element('p', { className: 'labelled-code' }, element('span', {}, label), element('code', {}, code));

/** A Card shows a pending entry, and afterwards how it was decided. Only its resize method changes its height. */
export class Card {
  /** This is true while the server lists the entry as waiting. */
  isWaiting = true;
  /** @type {CardResult | undefined} */
  #result;
  #busy = false;
  #disabledUntil = 0;
  #onChange;

  #cautionBadge = element('span', { className: 'mark' });
  #requestCount = element('span');
  #timeLeft = element('span', { className: 'hold' });
  #timeBar = element('div');
  #cautionList = element('ul', { className: 'cautions' });
  #resultText = element('p', { className: 'result' });
  #cornerButton = element('button', {
    className: 'quiet corner',
    onclick: (event) => this.#runAction(event, () => (this.#canUndo ? this.#undo() : this.#dismiss())),
  });

  /**
   * @param {Pending} entry
   * @param {() => void} onChange is called when the card needs to be redrawn
   */
  constructor(entry, onChange) {
    this.entry = entry;
    this.#onChange = onChange;
    const buttons = choices.map((choice, i) =>
      element('button', {
        className: i === 0 ? 'primary' : '',
        title: `Makes the rule: ${format.rule(this.#ruleFor(choice))}`,
        ariaKeyShortcuts: choice.key,
        onclick: (event) => this.#runAction(event, () => this.#decide(choice)),
      }, choice.label));
    const [allowRule, , denyRule] = choices.map((choice) => this.#ruleFor(choice).rule);
    const ruleLines = allowRule === denyRule
      ? [labelledCode('Rule', allowRule)]
      : [labelledCode('Allow', allowRule), labelledCode('Deny', denyRule)];
    const firstRequest = labelledCode('Asked', `${entry.method} ${entry.path}`.trim());
    firstRequest.classList.add('asked');
    firstRequest.title = `The first request: ${entry.method} ${entry.path}`;
    const sessionName = element('b', { title: `Session ${entry.session_name}` }, entry.session_name);

    this.element = element('li', { className: 'card', tabIndex: -1, onkeydown: (event) => this.#onKey(event) },
      element('h3', {}, entry.kind === 'tool' ? entry.rule : format.hostAndPort(entry)),
      this.#cornerButton,
      element('p', { className: 'facts' }, sessionName, this.#requestCount, this.#cautionBadge, this.#timeLeft),
      element('div', { className: 'bar' }, this.#timeBar),
      this.#cautionList,
      ...(entry.path ? [firstRequest] : []),
      ...ruleLines,
      element('div', { className: 'choices' }, ...buttons, this.#resultText));
    this.disableBriefly();
    this.resize();
  }

  /** @param {Pending} entry the entry's new state */
  update(entry) {
    if (JSON.stringify(entry.cautions) !== JSON.stringify(this.entry.cautions)) this.disableBriefly();
    this.entry = entry;
    this.isWaiting = entry.state === 'waiting';
  }

  /**
   * Closes this card if its decision was undone and a new entry asks for the same rule.
   * @param {Pending} newEntry
   */
  retireIfReplacedBy({ session, rule }) {
    if (this.#result?.undone && session === this.entry.session && rule === this.entry.rule) {
      this.#result = { text: 'Asked again', visibleUntil: 0 };
    }
  }

  /** Makes the buttons ignore clicks until the user has had time to notice a change. */
  disableBriefly() {
    this.#disabledUntil = performance.now() + reactionTime;
  }

  /** This is true when the card has nothing more to show or offer, and can be removed. */
  get isFinished() {
    return !this.isWaiting && !this.#busy && !this.#hasKeyboardFocus && performance.now() > (this.#result?.visibleUntil ?? 0);
  }

  get #hasKeyboardFocus() {
    return this.element.matches(':focus-visible, :has(:focus-visible)');
  }

  /** A card offers its choices until it is decided, and again after an undo. */
  get #canDecide() {
    return this.#result ? Boolean(this.#result.undone) : this.isWaiting;
  }

  get #canUndo() {
    return Boolean(this.#result?.addedRule);
  }

  /** Applies the changes that affect the card's height. */
  resize() {
    const texts = this.entry.cautions.map(({ text }) => text);
    if (texts.join('') !== this.#cautionList.textContent) this.#cautionList.replaceChildren(...texts.map((text) => element('li', {}, text)));
    this.element.classList.toggle('small', !this.#canDecide);
  }

  /** Applies the changes that do not affect the card's height. */
  draw() {
    const { count, cautions, state } = this.entry;
    setText(this.#requestCount, format.plural(count, 'request'));
    this.#drawCountdown();
    setText(this.#cautionBadge, cautions.length > 0 ? (cautionLabels[cautions[0].kind] ?? 'Take care') : '');
    const result = this.#result?.text ?? (state === 'dismissed' ? 'Dismissed' : 'No longer pending');
    setText(this.#resultText, this.#canDecide ? '' : result);
    setText(this.#cornerButton, this.#canUndo ? 'Undo' : 'Dismiss');
    this.#cornerButton.hidden = !this.#canDecide && !this.#canUndo;
    this.element.dataset.state = this.#buttonState();
    this.element.classList.toggle('has-cautions', cautions.length > 0);
  }

  #drawCountdown() {
    const holdStart = Date.parse(this.entry.first_seen);
    const holdEnd = Date.parse(this.entry.held_until);
    const left = this.isWaiting ? Math.max(0, holdEnd - api.serverTime()) : 0;
    const seconds = Math.ceil(left / 1000);
    const leftText = seconds < 100 ? `${seconds} s` : format.duration(left);
    setText(this.#timeLeft, left ? `${leftText} left` : 'not held');
    this.#timeLeft.title = left ? 'Its requests wait this long' : 'Its requests have been refused. After an allow, the next one goes through';
    this.#timeBar.style.scale = `${left ? left / (holdEnd - holdStart) : 0} 1`;
  }

  /** @returns {'ready' | 'disabled' | 'done'} */
  #buttonState() {
    if (!this.#canDecide) return 'done';
    return this.#busy || performance.now() < this.#disabledUntil ? 'disabled' : 'ready';
  }

  /**
   * Returns the rule that a decision adds. An allow uses the entry's rule, but a deny covers the whole host.
   * @param {Decision} decision
   * @returns {NamedRuleSpec}
   */
  #ruleFor({ action, scope }) {
    const { rule, kind, session, session_name } = this.entry;
    return { rule: action === 'deny' && kind !== 'tool' ? format.hostAndPort(this.entry) : rule, action, scope, session, session_name };
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.repeat) return;
    const key = shortcutKey(event);
    const choice = choices.find((choice) => choice.key === key);
    if (key === 'u' && this.#canUndo) {
      this.#runAction(event, () => this.#undo());
    } else if ((choice || key === 'x') && this.#canDecide && acceptKey(isInView(this.element, byId('pending-scroller')))) {
      this.#runAction(event, () => (choice ? this.#decide(choice) : this.#dismiss()));
    }
  }

  /**
   * Runs the action for a click or a key, unless the card is busy or briefly disabled.
   * @param {UIEvent} event
   * @param {() => Promise<void>} action
   */
  async #runAction(event, action) {
    event.stopPropagation();
    if (this.#busy || isRepeatClick(event) || this.#buttonState() === 'disabled') return;
    this.element.focus({ preventScroll: true }); // The focused button is about to disappear.
    this.#busy = true;
    this.#onChange();
    await reportErrors(action);
    this.#busy = false;
    this.#onChange();
  }

  /** @param {Choice} choice */
  async #decide(choice) {
    const spec = this.#ruleFor(choice);
    // The rule is added directly if the entry is gone, as after an undo, or if the user denies a path entry's whole host.
    const decidesEntry = this.isWaiting && (spec.action === 'allow' || this.entry.kind !== 'path');
    const rule = await (decidesEntry ? api.decide(this.entry.id, spec) : api.addRule(spec));
    this.#result = { text: choice.confirmation, addedRule: rule.existed ? undefined : rule, visibleUntil: performance.now() + undoWindow };
    if (rule.warning) showToast(format.errorSentence(rule.warning));
  }

  async #dismiss() {
    if (this.isWaiting) await api.dismiss(this.entry.id);
    this.#result = { text: 'Dismissed', visibleUntil: 0 };
  }

  async #undo() {
    const rule = this.#result?.addedRule;
    if (!rule) return;
    const warning = await api.removeRule(rule.id);
    this.#result = { text: '', undone: true, visibleUntil: performance.now() + undoWindow };
    this.disableBriefly();
    this.resize(); // This is safe under the pointer, because the card grows downwards, away from the Undo button.
    showToast(format.withWarning(`Removed the rule: ${format.rule(rule)}. The next request asks again.`, warning));
  }
}
