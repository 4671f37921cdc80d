// A line chart of one value against the training step, with labelled axes.

import { createElement } from "./dom.js";

const [WIDTH, HEIGHT] = [280, 136];
const [LEFT, RIGHT, TOP, BOTTOM] = [44, WIDTH - 18, 8, HEIGHT - 34];
const TICK_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

const formatTick = (value) => (Math.abs(value) >= 1e15 ? value.toExponential(0) : TICK_FORMAT.format(value));

/** Return about four evenly spaced round values that enclose `min` and `max`. */
function computeTicks(min, max, minInterval) {
  const rawInterval = Math.max((max - min || Math.abs(max) || 1) / 3, minInterval);
  const magnitude = 10 ** Math.floor(Math.log10(rawInterval));
  const interval = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= rawInterval);
  const firstIndex = Math.floor(min / interval);
  const intervalCount = Math.max(Math.ceil(max / interval) - firstIndex, 1);
  return Array.from({ length: intervalCount + 1 }, (_, index) => (firstIndex + index) * interval);
}

const createScale = (ticks, start, end) => (value) =>
  start + ((end - start) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);

/** Draw `points`, a non-empty list of finite `{step, value}`, with a marker at `markedStep`. */
export function createChart(points, { series, label, maxStep, markedStep }) {
  const values = points.map(({ value }) => value);
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const xTicks = computeTicks(0, maxStep, 1);
  const yTicks = computeTicks(min, max, Math.abs(max) / 500); // Labels have four significant digits.
  const [scaleX, scaleY] = [createScale(xTicks, LEFT, RIGHT), createScale(yTicks, BOTTOM, TOP)];
  const coordinates = points.map(({ step, value }) => [scaleX(step), scaleY(value)]);
  const [cx, cy] = coordinates.at(points.findIndex(({ step }) => step === markedStep));
  return createElement(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${label} by step` },
    createElement("path.grid", { d: yTicks.map((tick) => `M${LEFT} ${scaleY(tick)}H${RIGHT}`).join("") }),
    createElement("path.axis", { d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    createElement("g.y-ticks", ...yTicks.map((tick) => createElement("text", { x: LEFT - 6, y: scaleY(tick) + 4 }, formatTick(tick)))),
    createElement("g.x-ticks", ...xTicks.map((tick) => createElement("text", { x: scaleX(tick), y: BOTTOM + 16 }, formatTick(tick)))),
    createElement("text.axis-title", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 3 }, "step"),
    createElement(`polyline.${series}`, { points: coordinates.join(" ") }),
    createElement(`circle.${series}`, { cx, cy, r: 4 }),
  );
}
