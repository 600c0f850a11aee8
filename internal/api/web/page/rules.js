// This module is the Rules view, which lists, adds and removes rules. There may be very many
// rules, so they are fetched only while the view is showing.

import * as api from './api.js';
import { byId, element, isRepeatClick, setChildren, setText } from './dom.js';
import * as format from './format.js';
import { reportErrors, showToast } from './messages.js';
import { acceptClick } from './misclick.js';
import * as sessions from './sessions.js';
import * as views from './views.js';

const maxRows = 300;

const ruleInput = byId('rule-text', HTMLInputElement);
const actionPicker = byId('rule-action', HTMLSelectElement);
const scopePicker = byId('rule-scope', HTMLSelectElement);
const searchInput = byId('rule-filter', HTMLInputElement);
const errorText = byId('rule-problem');

/** @type {Rule[]} newest first */
let rules = [];
/** @type {Map<string, HTMLElement>} */
let rowsById = new Map();
let rowsMovedAt = -Infinity;
let isStale = true;
let isLoading = false;

/** Marks the list as out of date. It is fetched again as soon as the view is showing. */
export function invalidate() {
  isStale = true;
  loadIfStale();
}

async function loadIfStale() {
  if (isLoading) return;
  isLoading = true;
  await reportErrors(async () => {
    while (isStale && views.current() === 'rules') {
      isStale = false;
      rules = (await api.listRules()).reverse();
      draw();
    }
  });
  isLoading = false;
}

function draw() {
  const terms = searchInput.value.toLowerCase().split(/\s+/);
  const matching = rules.filter((rule) => {
    const text = `${rule.action} ${rule.rule} ${rule.session_name ?? 'always'}`.toLowerCase();
    return terms.every((term) => text.includes(term));
  });
  const previousIds = [...rowsById.keys()];
  rowsById = new Map(matching.slice(0, maxRows).map((rule) => [rule.id, rowsById.get(rule.id) ?? createRow(rule)]));
  if ([...rowsById.keys()].some((id, i) => id !== previousIds[i])) rowsMovedAt = performance.now();
  setChildren(byId('rule-rows'), [...rowsById.values()]);
  byId('rules-empty').hidden = rules.length > 0;
  const shownOf = rowsById.size < rules.length ? `${format.number(rowsById.size)} of ` : '';
  setText(byId('rule-totals'), `${shownOf}${format.plural(rules.length, 'rule')}. A deny beats any allow.`);
}

/** @param {Rule} rule */
function createRow(rule) {
  const isConfigured = rule.source === 'config';
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    if (!isRepeatClick(event) && acceptClick(rowsMovedAt)) reportErrors(() => removeRule(rule));
  };
  const actionCell = element('td', {}, element('span', { className: 'outcome' }, rule.action));
  actionCell.dataset.outcome = rule.action === 'allow' ? 'allowed' : 'blocked';
  const origin = rule.source === 'decision' ? ', by a decision' : '';
  return element('tr', {},
    actionCell,
    element('th', { scope: 'row' }, element('code', {}, rule.rule)),
    element('td', {}, rule.session_name ? `in ${rule.session_name}` : 'always'),
    element('td', { className: 'wide-only' }, isConfigured ? '' : `${format.shortTime(rule.created)}${origin}`),
    element('td', {}, isConfigured
      ? element('span', { title: 'Remove it there, and run sandstile reload' }, 'in the configuration')
      : element('button', { className: 'quiet', ariaLabel: `Remove: ${format.rule(rule)}`, onclick }, 'Remove')));
}

/** @param {Rule} rule */
async function removeRule(rule) {
  const warning = await api.removeRule(rule.id);
  const undo = async () => (await api.addRule(rule)).warning;
  showToast(format.withWarning(`Removed the rule: ${format.rule(rule)}.`, warning), undo);
  byId('rule-rows').closest('div')?.focus();
}

byId('add-rule').onsubmit = async (event) => {
  event.preventDefault();
  try {
    const added = await api.addRule({
      rule: ruleInput.value,
      action: /** @type {Decision['action']} */ (actionPicker.value),
      scope: scopePicker.value === 'always' ? 'always' : 'session',
      session: sessions.selected()?.id,
    });
    ruleInput.value = '';
    errorText.textContent = '';
    if (added.existed) showToast(format.withWarning(`This rule is in force already: ${format.rule(added)}.`, added.warning));
    else showToast(format.withWarning(`Made the rule: ${format.rule(added)}.`, added.warning), () => api.removeRule(added.id));
  } catch (error) {
    errorText.textContent = format.errorSentence(error);
  }
};
searchInput.oninput = draw;
views.onChange(loadIfStale);
sessions.onChange(() => setText(byId('rule-scope-session'), `in the session ${sessions.selected()?.name ?? ''}`));
