// This module draws the chart of requests over time, as bars that are stacked by outcome.

import { byId, setText } from './dom.js';
import * as format from './format.js';
import { outcomes, zeroCounts } from './records.js';

/** @import { OutcomeCounts } from './records.js' */

const barCount = 120;
const chartHeight = 100;
/** A segment is at least this tall, so that one refusal is visible among thousands of requests. */
const minSegmentHeight = 4;
const secondsPerDay = 86_400;
/** A bar covers one of these numbers of seconds, or else a whole number of days. */
const barDurations = [1, 2, 3, 5, 10, 15, 30, 60, 120, 300, 720, 1800, 3600, 7200, 21_600, 43_200, secondsPerDay];
/** @type {Outcome[]} bottom first */
const stackOrder = ['allowed', 'failed', 'refused', 'blocked', 'pending'];

const svg = byId('chart-bars', SVGSVGElement);
export const spanPicker = byId('chart-span', HTMLSelectElement);
/** One path holds all the segments of one outcome. */
const paths = stackOrder.map((outcome) => {
  const path = document.createElementNS('http://www.w3.org/2000/svg', 'path');
  path.dataset.outcome = outcome;
  return svg.appendChild(path);
});
svg.setAttribute('viewBox', `0 0 ${barCount} ${chartHeight}`);

/** @type {(counts: OutcomeCounts) => number} */
const total = (counts) => outcomes.reduce((sum, outcome) => sum + counts[outcome], 0);

/**
 * Returns the start of the first bar and the duration of each bar, for the span that the user picked. All times are in seconds.
 * @param {Iterable<number>} times the Unix times at which there were requests
 * @param {number} end
 */
function timeAxis(times, end) {
  let first = end;
  let last = end;
  for (const time of times) {
    first = Math.min(first, time);
    last = Math.max(last, time);
  }
  const span = Number(spanPicker.value); // It is Infinity for "All time".
  const minDuration = Number.isFinite(span) ? span / barCount : (last - first + 1) / (barCount - 1);
  const barDuration = barDurations.find((duration) => duration >= minDuration) ?? Math.ceil(minDuration / secondsPerDay) * secondsPerDay;
  return { start: (Math.floor(last / barDuration) - barCount + 1) * barDuration, barDuration };
}

/**
 * @param {Map<number, OutcomeCounts>} countsBySecond
 * @param {number} end the time at the right edge, in milliseconds
 */
export function draw(countsBySecond, end) {
  const { start, barDuration } = timeAxis(countsBySecond.keys(), Math.floor(end / 1000));
  const bars = Array.from({ length: barCount }, zeroCounts);
  for (const [second, counts] of countsBySecond) {
    const bar = bars[Math.floor((second - start) / barDuration)];
    if (!bar) continue;
    for (const outcome of stackOrder) bar[outcome] += counts[outcome];
  }
  const peak = Math.max(...bars.map(total));

  const outlines = stackOrder.map(() => '');
  bars.forEach((bar, x) => {
    const heights = stackOrder.map((outcome) => (bar[outcome] ? Math.max(minSegmentHeight, (chartHeight * bar[outcome]) / peak) : 0));
    // The minimum heights can make a bar taller than the chart.
    const shrink = Math.min(1, chartHeight / heights.reduce((a, b) => a + b));
    let bottom = chartHeight;
    heights.forEach((height, i) => {
      if (!height) return;
      const top = bottom - height * shrink;
      outlines[i] += `M${x} ${bottom}h.8V${top}h-.8z`;
      bottom = top;
    });
  });
  paths.forEach((path, i) => path.setAttribute('d', outlines[i]));

  const scale = peak > 0 ? `One bar is ${format.duration(barDuration * 1000)}; the tallest has ${format.number(peak)}` : 'No requests in this time';
  setText(byId('chart-start'), format.shortTime(start * 1000));
  setText(byId('chart-scale'), scale);
  svg.ariaLabel = `Requests over time by outcome: ${scale}`;
}
