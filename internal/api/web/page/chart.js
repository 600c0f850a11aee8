// Requests over time, as bars stacked by outcome.

import { byId, setText } from './dom.js';
import { noCounts } from './records.js';
import * as words from './words.js';

/** @import { Counts } from './records.js' */

const bars = 120;
const height = 100;
/** So that one refusal still shows among thousands. */
const thinnest = 4;
/** The seconds that a bar may stand for. */
const steps = [1, 2, 3, 5, 10, 15, 30, 60, 120, 300, 720, 1800, 3600, 7200, 21_600, 43_200, 86_400];

const svg = byId('chart-bars', SVGSVGElement);
export const spanPicker = byId('chart-span', HTMLSelectElement);
/** @type {Outcome[]} from the bottom */
const stacking = ['allowed', 'failed', 'refused', 'blocked', 'pending'];
const paths = stacking.map((outcome) => {
  const path = document.createElementNS('http://www.w3.org/2000/svg', 'path');
  path.dataset.outcome = outcome;
  return svg.appendChild(path);
});
svg.setAttribute('viewBox', `0 0 ${bars} ${height}`);

/** @type {(counts: Counts) => number} */
const total = (counts) => words.outcomes.reduce((sum, outcome) => sum + counts[outcome], 0);

/**
 * @param {Map<number, Counts>} seconds
 * @param {number} end in milliseconds
 */
export function draw(seconds, end) {
  let [first, last] = [Math.floor(end / 1000), Math.floor(end / 1000)];
  for (const second of seconds.keys()) [first, last] = [Math.min(first, second), Math.max(last, second)];
  const chosen = Number(spanPicker.value);
  const span = Number.isFinite(chosen) ? chosen / bars : (last - first + 1) / (bars - 1);
  const step = steps.find((step) => step >= span) ?? Math.ceil(span / 86_400) * 86_400;
  const start = (Math.floor(last / step) - bars + 1) * step;

  const sums = Array.from({ length: bars }, noCounts);
  for (const [second, counts] of seconds) {
    const sum = sums[Math.floor((second - start) / step)];
    if (sum) for (const outcome of stacking) sum[outcome] += counts[outcome];
  }
  const peak = Math.max(...sums.map(total));

  const outlines = stacking.map(() => '');
  sums.forEach((sum, x) => {
    const parts = stacking.map((outcome) => sum[outcome] && Math.max(thinnest, (height * sum[outcome]) / peak));
    const fit = Math.min(1, height / parts.reduce((a, b) => a + b));
    let base = height;
    parts.forEach((part, i) => {
      if (part) outlines[i] += `M${x} ${base}h.8V${(base -= part * fit)}h-.8z`;
    });
  });
  paths.forEach((path, i) => path.setAttribute('d', outlines[i]));

  const scale = peak > 0 ? `One bar is ${words.duration(step * 1000)}; the tallest has ${words.number(peak)}` : 'No requests in this time';
  setText(byId('chart-start'), words.recent(start * 1000));
  setText(byId('chart-scale'), scale);
  svg.ariaLabel = `Requests over time by outcome: ${scale}`;
}
