// The leaderboard and the training curves, polled while the view is visible.

import { fetchJson, poll } from "./api.js";
import { createChart } from "./chart.js";
import { createElement, createWrappableText } from "./dom.js";
import { formatMetricName, formatNumber, formatScore, scaleScore } from "./format.js";

/** Fill `section` until `signal` aborts. */
export function mountRuns(section, signal) {
  const [standingList, curveList] = ["#standings", "#curves"].map((selector) => section.querySelector(selector));
  let renderedJson;

  function render(leaderboards, curveCards) {
    standingList.replaceChildren(...leaderboards);
    curveList.replaceChildren(...curveCards);
  }

  async function update() {
    if (section.hidden) return;
    const result = await fetchJson("v1/runs").catch((error) => error);
    const json = JSON.stringify(result);
    if (signal.aborted || json === renderedJson) return;
    renderedJson = json;
    if (result instanceof Error) return render([createElement("p.problem", "The runs could not be loaded. Retrying.")], []);
    if (!result.curves.length) return render([createElement("p.note", "No runs yet. They appear here as they start.")], []);
    const groups = Map.groupBy(result.standings, ({ task, data }) => `${task} ${data}`);
    render([...groups.values()].map(createLeaderboard), result.curves.map(createCurveCard));
  }

  addEventListener("hashchange", update, { signal });
  signal.addEventListener("abort", () => render([], []));
  poll(update, signal);
}

function createLeaderboard(standings) {
  const { task, data, metric } = standings[0];
  const headings = ["Recipe", formatMetricName(metric), "Spread", "Seeds", "MB", "Texts a second"];
  function createRow(standing) {
    const values = [
      createWrappableText(standing.recipe),
      createElement("b", formatScore(metric, standing.score, 2)),
      standing.spread === null ? "–" : `± ${scaleScore(metric, standing.spread).toFixed(2)}`,
      `${standing.seeds}`,
      standing.megabytes.toFixed(1),
      formatNumber(Math.round(standing.texts_per_second)),
    ];
    const cells = values.map((value, index) => createElement("td", { "data-heading": headings[index] }, value));
    return createElement("tr", { title: standing.best_run }, ...cells);
  }
  const head = createElement("thead", createElement("tr", ...headings.map((heading) => createElement("th", heading))));
  const table = createElement("table", head, createElement("tbody", ...standings.map(createRow)));
  return createElement("article.card", createElement("h2", createWrappableText(data), createElement("span.note", task)), table);
}

function createCurveCard(curve) {
  const { name, task, preset, seed, state, error, data, history } = curve;
  const explanation = error ?? (state === "killed" ? "The process ended early. The same command resumes it." : "");
  const progress = history.length ? `step ${formatNumber(history.at(-1).step)}` : "no metrics recorded";
  return createElement(
    "article.card.curve",
    { "data-state": state },
    createElement("h2", { title: name }, `${task} ${preset}`, createElement("span.chip.state", state)),
    createElement("p.note", createWrappableText(`${data} · seed ${seed} · ${progress}`)),
    createDevFigure(curve),
    createLossFigure(curve),
    explanation && createElement(error ? "p.note.problem" : "p.note", explanation),
  );
}

function createDevFigure({ history, metric, best_step: bestStep }) {
  // `dev` is higher-is-better, so a perplexity is stored as its reciprocal.
  const scores = history
    .filter(({ dev }) => Number.isFinite(dev))
    .map(({ step, dev }) => ({ step, score: metric === "perplexity" ? 1 / dev : dev }))
    .filter(({ score }) => Number.isFinite(score));
  const best = scores.find(({ step }) => step === bestStep);
  if (!best) return "";
  const label = `dev ${metric ? formatMetricName(metric) : "score"}`;
  const points = scores.map(({ step, score }) => ({ step, value: scaleScore(metric, score) }));
  const summary = `best ${formatScore(metric, best.score)} at step ${formatNumber(bestStep)}`;
  return createFigure(points, summary, { series: "dev", label, maxStep: history.at(-1).step, markedStep: bestStep });
}

function createLossFigure({ history }) {
  const losses = history.filter((entry) => "loss" in entry).map(({ step, loss }) => ({ step, value: loss }));
  const points = losses.filter(({ value }) => value !== null);
  if (!points.length) return "";
  const options = { series: "loss", label: "training loss", maxStep: history.at(-1).step, markedStep: points.at(-1).step };
  return createFigure(points, `last ${losses.at(-1).value?.toPrecision(3) ?? formatNumber(null)}`, options);
}

function createFigure(points, summary, options) {
  const caption = createElement("figcaption", options.label, createElement(`b.${options.series}`, summary));
  return createElement("figure", caption, createChart(points, options));
}
