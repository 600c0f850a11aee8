// The rules in force. There may be very many, so they are read only while they are in view.

import * as api from './api.js';
import { arrange, byId, element, setText } from './dom.js';
import { clickCounts } from './intent.js';
import { attempt, say } from './messages.js';
import * as sessions from './sessions.js';
import * as views from './views.js';
import * as words from './words.js';

const mostRules = 300;

const text = byId('rule-text', HTMLInputElement);
const scope = byId('rule-scope', HTMLSelectElement);
const search = byId('rule-filter', HTMLInputElement);
const problem = byId('rule-problem');

/** @type {Rule[]} newest first */
let rules = [];
/** @type {Map<string, HTMLElement>} by id */
let rows = new Map();
let movedAt = -Infinity;
let [stale, reading] = [true, false];

export function changed() {
  stale = true;
  read();
}

async function read() {
  if (reading) return;
  reading = true;
  await attempt(async () => {
    while (stale && views.current() === 'rules') {
      stale = false;
      rules = (await api.rules()).reverse();
      draw();
    }
  });
  reading = false;
}

function draw() {
  const wanted = search.value.toLowerCase().split(/\s+/);
  const found = rules.filter((rule) => wanted.every((word) => `${rule.action} ${rule.rule} ${rule.session_name ?? 'always'}`.toLowerCase().includes(word)));
  const before = [...rows.keys()];
  rows = new Map(found.slice(0, mostRules).map((rule) => [rule.id, rows.get(rule.id) ?? newRow(rule)]));
  if ([...rows.keys()].some((id, i) => id !== before[i])) movedAt = performance.now();
  arrange(byId('rule-rows'), [...rows.values()]);
  byId('rules-empty').hidden = rules.length > 0;
  setText(byId('rule-totals'), `${rows.size < rules.length ? `${words.number(rows.size)} of ` : ''}${words.counted(rules.length, 'rule')}. A deny beats any allow.`);
}

/** @param {Rule} rule */
function newRow(rule) {
  const configured = rule.source === 'config';
  /** @param {MouseEvent} event */
  const remove = (event) => event.detail < 2 && clickCounts(movedAt) && attempt(async () => {
    const warning = await api.removeRule(rule.id);
    say(words.withWarning(`Removed the rule: ${words.rule(rule)}.`, warning), async () => (await api.addRule(rule)).warning);
    byId('rule-rows').closest('div')?.focus();
  });
  const action = element('td', {}, element('span', { className: 'outcome' }, rule.action));
  action.dataset.outcome = rule.action === 'allow' ? 'allowed' : 'blocked';
  return element('tr', {},
    action,
    element('th', { scope: 'row' }, element('code', {}, rule.rule)),
    element('td', {}, rule.session_name ? `in ${rule.session_name}` : 'always'),
    element('td', { className: 'wide' }, configured ? '' : `${words.recent(rule.created)}${rule.source === 'decision' ? ', by a decision' : ''}`),
    element('td', {}, configured
      ? element('span', { title: 'Remove it there, and run sandstile reload' }, 'in the configuration')
      : element('button', { className: 'quiet', ariaLabel: `Remove: ${words.rule(rule)}`, onclick: remove }, 'Remove')));
}

byId('add-rule').onsubmit = async (event) => {
  event.preventDefault();
  try {
    const action = /** @type {Decision['action']} */ (byId('rule-action', HTMLSelectElement).value);
    const made = await api.addRule({ rule: text.value, action, scope: scope.value === 'always' ? 'always' : 'session', session: sessions.chosen()?.id });
    text.value = problem.textContent = '';
    if (made.existed) say(words.withWarning(`This rule is in force already: ${words.rule(made)}.`, made.warning));
    else say(words.withWarning(`Made the rule: ${words.rule(made)}.`, made.warning), () => api.removeRule(made.id));
  } catch (error) {
    problem.textContent = words.problem(error);
  }
};
search.oninput = draw;
views.onChange(read);
sessions.onChange(() => setText(byId('rule-scope-session'), `in the session ${sessions.chosen()?.name ?? ''}`));
