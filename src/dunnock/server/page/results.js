// The card content of every task except correction.

import { fetchJson } from "./api.js";
import { createElement, createWrappableText } from "./dom.js";
import { formatNumber, formatPercent } from "./format.js";

const BAR_COUNT = 5;
const COLOR_COUNT = 8;

/** Return `fetchResult(text)` and `render(response)` for a card whose content is `container`. */
export function createResultView(model, container) {
  const path = `v1/models/${encodeURIComponent(model.name)}/predict`;
  const options = {
    classify: { top_k: BAR_COUNT, explain: model.explains },
    parse: { drawing: true },
    translate: { n_best: 3 },
    lm: { complete: true, max_length: 20 },
    vectors: { top_k: 12 },
  }[model.task];
  return {
    fetchResult: (text) => fetchJson(path, { texts: [text], ...options }),
    render(response) {
      if (response) (RENDERERS[model.task] ?? renderRecord)(container, response.results[0], model);
      else container.replaceChildren(createPlaceholder(model));
    },
  };
}

function createPlaceholder({ task, labels }) {
  const note = {
    parse: "Words, parts of speech and the tree appear here.",
    translate: "The translation appears here.",
    lm: "The continuation appears here.",
    vectors: "The nearest words appear here.",
  }[task];
  if (note) return createElement("p.note", note);
  const overflowNote = labels.length > 12 ? createElement("span.note", `and ${labels.length - 12} more`) : "";
  return createElement("p.labels", ...labels.slice(0, 12).map((label) => createElement("bdi.chip", createWrappableText(label))), overflowNote);
}

function renderLabels(container, record) {
  if (!container.querySelector(".bars")) {
    const createBar = () => createElement("div.bar", createElement("bdi"), createElement("div.track", createElement("i")), createElement("span"));
    container.replaceChildren(createElement("div.bars", ...record.top.map(createBar)), createElement("p.marked", { dir: "auto" }));
  }
  const predictedLabels = record.labels?.map(({ label }) => label) ?? [record.label];
  record.top.forEach(({ label, score }, rank) => {
    const bar = container.firstChild.children[rank];
    bar.classList.toggle("predicted", predictedLabels.includes(label));
    bar.title = label;
    bar.firstChild.replaceChildren(createWrappableText(label));
    bar.querySelector("i").style.width = formatPercent(score);
    bar.lastChild.textContent = formatPercent(score);
  });
  const words = (record.explanation ?? []).filter(({ label }) => label === predictedLabels[0]);
  const maxWeight = Math.max(...words.map(({ weight }) => weight));
  const createEvidence = ({ text, weight }) => {
    const mark = createElement("mark.evidence", { title: `adds ${weight} to the log-odds` }, text);
    mark.style.setProperty("--strength", formatPercent(0.08 + (0.42 * weight) / maxWeight));
    return mark;
  };
  container.lastChild.replaceChildren(...(words.length ? markSpans(record.text, words, createEvidence) : []));
}

function renderSpans(container, { text, spans }, model) {
  const createEntity = ({ text, label, score }) => {
    const colorClass = `c${model.labels.indexOf(label) % COLOR_COUNT}`;
    return createElement(`mark.entity.${colorClass}`, { title: formatPercent(score) }, text, createElement("small", label));
  };
  container.replaceChildren(createElement("p.marked", { dir: "auto" }, ...markSpans(text, spans, createEntity)));
}

/** Offsets count code points, where a JavaScript string counts UTF-16 units. */
function markSpans(text, spans, createMark) {
  const [codePoints, parts] = [Array.from(text), []];
  let offset = 0;
  for (const span of spans.toSorted((left, right) => left.start - right.start)) {
    parts.push(codePoints.slice(offset, span.start).join(""), createMark(span));
    offset = span.end;
  }
  return [...parts, codePoints.slice(offset).join("")];
}

function renderTree(container, { svg }) {
  if (!svg) return container.replaceChildren(createElement("p.note", "This text is too long to draw."));
  const drawing = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  container.replaceChildren(createElement("div.tree", drawing));
}

function renderTranslation(container, { translation, truncated, alternatives = [] }) {
  const alternativeNotes = alternatives.slice(1).map((alternative) => createElement("p.note", { dir: "auto" }, alternative.translation));
  const warnings = truncated ? [createElement("p.problem", "The translation was truncated at the maximum length.")] : [];
  container.replaceChildren(createElement("p.marked", { dir: "auto" }, translation), ...warnings, ...alternativeNotes);
}

function renderCompletion(container, { text, completion, truncated, perplexity }) {
  const continuation = createElement("span.completion", completion, truncated ? "…" : "");
  const note = createElement("p.note", `perplexity ${formatNumber(perplexity)}`);
  container.replaceChildren(createElement("p.marked", { dir: "auto" }, text, continuation), note);
}

function renderNeighbours(container, { neighbours }) {
  const chips = neighbours.map(({ word, similarity }) => createElement("bdi.chip", { title: formatNumber(similarity) }, word));
  container.replaceChildren(chips.length ? createElement("p.labels", ...chips) : createElement("p.note", "No word is known."));
}

function renderRecord(container, record) {
  container.replaceChildren(createElement("pre", JSON.stringify(record, null, 2)));
}

const RENDERERS = {
  classify: renderLabels,
  tag: renderSpans,
  parse: renderTree,
  translate: renderTranslation,
  lm: renderCompletion,
  vectors: renderNeighbours,
};
