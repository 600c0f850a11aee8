import * as api from './api.js';
import { byId, element, inView, setText, shortcut } from './dom.js';
import { keyCounts } from './intent.js';
import { attempt, say } from './messages.js';
import { settleTime } from './pointer.js';
import * as words from './words.js';

/** @type {(Decision & {label: string, key: string, done: string})[]} */
export const choices = [
  { action: 'allow', scope: 'session', label: 'Allow for this session', key: 's', done: 'Allowed for this session' },
  { action: 'allow', scope: 'always', label: 'Always allow', key: 'a', done: 'Always allowed' },
  { action: 'deny', scope: 'session', label: 'Deny', key: 'd', done: 'Denied for this session' },
];

/** @type {Record<Caution['kind'], string>} */
const marks = {
  look_alike: 'Look-alike', punycode: 'Punycode', shared_suffix: 'Shared suffix', ai_host: 'AI host', provider_tool: 'Provider’s tool',
  uninspected: 'Uninspected', upload: 'Upload',
};

/** How long a card stays for its decision to be undone. After that, the rule can be removed. */
const undoTime = 30_000;

/** A Card shows a pending entry, and then what became of it. Only reshape changes its height. */
export class Card {
  /** The entry is on the server's list. */
  waiting = true;
  /** @type {{text: string, made?: MadeRule, undone?: boolean, until: number} | undefined} what was done here */
  #result;
  #busy = false;
  #settledAt = 0;
  #changed;

  #mark = element('span', { className: 'mark' });
  #count = element('span');
  #hold = element('span', { className: 'hold' });
  #bar = element('div');
  #cautions = element('ul', { className: 'cautions' });
  #said = element('p', { className: 'result' });
  #corner = element('button', { className: 'quiet corner', onclick: (event) => this.#press(event, this.#canUndo ? this.#undo : this.#dismiss) });

  /**
   * @param {Pending} entry
   * @param {() => void} changed
   */
  constructor(entry, changed) {
    this.entry = entry;
    this.#changed = changed;
    const buttons = choices.map((choice, i) =>
      element('button', {
        className: i === 0 ? 'primary' : '',
        title: `Makes the rule: ${words.rule(this.#spec(choice))}`,
        ariaKeyShortcuts: choice.key,
        onclick: (event) => this.#press(event, () => this.#decide(choice)),
      }, choice.label));
    const [allow, , deny] = choices.map((choice) => this.#spec(choice).rule);
    /** @type {(label: string, rule: string) => HTMLElement} */
    const makes = (label, rule) => element('p', { className: 'makes' }, element('span', {}, label), element('code', {}, rule));
    const asked = makes('Asked', `${entry.method} ${entry.path}`.trim());
    asked.classList.add('asked');
    asked.title = `The first request: ${entry.method} ${entry.path}`;

    this.element = element('li', { className: 'card', tabIndex: -1, onkeydown: (event) => this.#key(event) },
      element('h3', {}, entry.kind === 'tool' ? entry.rule : words.hostAndPort(entry)),
      this.#corner,
      element('p', { className: 'facts' }, element('b', { title: `Session ${entry.session_name}` }, entry.session_name), this.#count, this.#mark, this.#hold),
      element('div', { className: 'bar' }, this.#bar),
      this.#cautions,
      ...(entry.path ? [asked] : []),
      ...(allow === deny ? [makes('Rule', allow)] : [makes('Allow', allow), makes('Deny', deny)]),
      element('div', { className: 'choices' }, ...buttons, this.#said));
    this.unsettle();
    this.reshape();
  }

  /** @param {Pending} entry its new state */
  show(entry) {
    if (JSON.stringify(entry.cautions) !== JSON.stringify(this.entry.cautions)) this.unsettle();
    this.entry = entry;
    this.waiting = entry.state === 'waiting';
  }

  /**
   * Lets a new entry take over the question of an undone one.
   * @param {Pending} entry
   */
  giveWayTo({ session, rule }) {
    if (this.#result?.undone && session === this.entry.session && rule === this.entry.rule) this.#result = { text: 'Asked again', until: 0 };
  }

  /** Has the buttons do nothing for a moment. */
  unsettle() {
    this.#settledAt = performance.now() + settleTime;
  }

  /** There is nothing more to see or do on it. */
  get spent() {
    return !this.waiting && !this.#busy && !this.#hasKeyboard && performance.now() > (this.#result?.until ?? 0);
  }

  get #hasKeyboard() {
    return this.element.matches(':focus-visible, :has(:focus-visible)');
  }

  get #open() {
    return this.#result ? Boolean(this.#result.undone) : this.waiting;
  }

  get #canUndo() {
    return Boolean(this.#result?.made);
  }

  reshape() {
    const texts = this.entry.cautions.map(({ text }) => text);
    if (texts.join('') !== this.#cautions.textContent) this.#cautions.replaceChildren(...texts.map((text) => element('li', {}, text)));
    this.element.classList.toggle('small', !this.#open);
  }

  draw() {
    const { count, cautions, first_seen, held_until, state } = this.entry;
    const left = this.waiting ? Math.max(0, Date.parse(held_until) - api.now()) : 0;
    const seconds = Math.ceil(left / 1000);
    setText(this.#count, words.counted(count, 'request'));
    setText(this.#hold, left ? `${seconds < 100 ? `${seconds} s` : words.duration(left)} left` : 'not held');
    this.#hold.title = left ? 'Its requests wait this long' : 'Its requests have been refused. After an allow, the next one goes through';
    this.#bar.style.scale = `${left && left / (Date.parse(held_until) - Date.parse(first_seen))} 1`;
    setText(this.#mark, cautions.length > 0 ? (marks[cautions[0].kind] ?? 'Take care') : '');
    setText(this.#said, this.#open ? '' : (this.#result?.text ?? (state === 'dismissed' ? 'Dismissed' : 'No longer pending')));
    setText(this.#corner, this.#canUndo ? 'Undo' : 'Dismiss');
    this.#corner.hidden = !this.#open && !this.#canUndo;
    this.element.dataset.state = !this.#open ? 'done' : this.#busy || performance.now() < this.#settledAt ? 'settling' : 'ready';
    this.element.classList.toggle('careful', cautions.length > 0);
  }

  /**
   * A deny is for the whole host.
   * @param {Decision} decision
   * @returns {NamedRuleSpec}
   */
  #spec({ action, scope }) {
    const { rule, kind, session, session_name } = this.entry;
    return { rule: action === 'deny' && kind !== 'tool' ? words.hostAndPort(this.entry) : rule, action, scope, session, session_name };
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const key = shortcut(event);
    const choice = choices.find((choice) => choice.key === key);
    if (event.repeat) return;
    if (key === 'u' && this.#canUndo) {
      this.#press(event, this.#undo);
    } else if ((choice || key === 'x') && this.#open && keyCounts(inView(this.element, byId('pending-scroller')))) {
      this.#press(event, choice ? () => this.#decide(choice) : this.#dismiss);
    }
  }

  /**
   * @param {UIEvent} event
   * @param {(this: Card) => Promise<void>} action
   */
  async #press(event, action) {
    event.stopPropagation();
    if (this.#busy || event.detail > 1 || (this.#open && performance.now() < this.#settledAt)) return;
    this.element.focus({ preventScroll: true }); // since the button is about to go
    this.#busy = true;
    this.#changed();
    await attempt(() => action.call(this));
    this.#busy = false;
    this.#changed();
  }

  /** @param {typeof choices[number]} choice */
  async #decide(choice) {
    const spec = this.#spec(choice);
    const made = await (this.waiting && (spec.action === 'allow' || this.entry.kind !== 'path') ? api.decide(this.entry.id, spec) : api.addRule(spec));
    this.#result = { text: choice.done, made: made.existed ? undefined : made, until: performance.now() + undoTime };
    if (made.warning) say(words.problem(made.warning));
  }

  async #dismiss() {
    if (this.waiting) await api.dismiss(this.entry.id);
    this.#result = { text: 'Dismissed', until: 0 };
  }

  async #undo() {
    const made = this.#result?.made;
    if (!made) return;
    const warning = await api.removeRule(made.id);
    this.#result = { text: '', undone: true, until: performance.now() + undoTime };
    this.unsettle();
    this.reshape(); // it grows away from the button
    say(words.withWarning(`Removed the rule: ${words.rule(made)}. The next request asks again.`, warning));
  }
}
