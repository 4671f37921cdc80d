// One card for each model, updated as the text changes.

import { POLL_INTERVAL_MS } from "./api.js";
import { createCorrectionView } from "./correct.js";
import { createElement, createWrappableText, suppressRepeatedButtonClicks } from "./dom.js";
import { formatMetricName, formatScore } from "./format.js";
import { createResultView } from "./results.js";

/** Show `models` until `signal` aborts. The first corrector's card is beside the textarea. */
export function mountModels(section, models, signal) {
  const [textarea, workspace, correctorSlot, cardList] = ["textarea", ".workspace", "#corrector", "#models"].map(
    (selector) => section.querySelector(selector),
  );
  const { correctors = [], others = [] } = Object.groupBy(models, ({ task }) => (task === "correct" ? "correctors" : "others"));
  for (const model of [...correctors, ...others]) {
    const hasUnderlines = model === correctors[0];
    (hasUnderlines ? correctorSlot : cardList).append(createCard(model, { textarea, hasUnderlines, signal }));
  }
  workspace.classList.toggle("has-corrector", correctors.length > 0);
  suppressRepeatedButtonClicks(signal);
  signal.addEventListener("abort", () => {
    correctorSlot.replaceChildren();
    cardList.replaceChildren();
  });
  textarea.focus({ preventScroll: true });
}

function createCard(model, options) {
  const { textarea, signal } = options;
  const [container, latency] = [createElement("div.result"), createElement("span.time")];
  const score = model.metric ? ` · ${formatMetricName(model.metric)} ${formatScore(model.metric, model.score)}` : "";
  const heading = createElement("h2", createWrappableText(model.name), createElement("span.note", `${model.task}${score}`), latency);
  const view = (model.task === "correct" ? createCorrectionView : createResultView)(model, container, options);
  let isPending = false;
  let retryTimer;

  // At most one request is pending, so a slow model skips to the latest text.
  async function update() {
    if (isPending || signal.aborted) return;
    const [text, startTime] = [textarea.value, performance.now()];
    clearTimeout(retryTimer);
    isPending = true;
    try {
      const response = text.trim() ? await view.fetchResult(text) : null;
      latency.textContent = response ? `${(performance.now() - startTime).toFixed(0)} ms` : "";
      if (!signal.aborted) view.render(response, text);
    } catch (error) {
      container.replaceChildren(createElement("p.problem", error.status ? error.message : "The request failed. Retrying."));
      if (!error.status || error.status === 503) retryTimer = setTimeout(update, POLL_INTERVAL_MS);
    }
    isPending = false;
    if (textarea.value !== text) update();
  }

  textarea.addEventListener("input", update, { signal });
  update();
  return createElement("article.card", { "data-task": model.task }, heading, container);
}
