// A corrector's card: the list of its suggestions.

import { fetchJson } from "./api.js";
import { createButton, createElement } from "./dom.js";
import { Suggestions } from "./suggestions.js";
import { mountUnderlines } from "./underlines.js";

const MAX_LIST_LENGTH = 100;

/** Return `fetchResult(text)` and `render(response, text)` for a card whose content is `container`. */
export function createCorrectionView(model, container, { textarea, hasUnderlines, signal }) {
  const suggestions = new Suggestions(textarea, signal);
  const highlightSuggestion = hasUnderlines ? mountUnderlines(suggestions, createDetails, signal) : () => {};
  let isClean, rendered;

  function createDetails(suggestion) {
    const { title, original, replacement } = suggestion;
    const change = [createElement("del", original), createElement("span.note", " → "), createElement("ins", replacement)];
    return [
      createElement("p.kind", title),
      createElement("p.change", { dir: "auto" }, ...change),
      createElement(
        "div.choices",
        createButton(".accept", "Accept", () => suggestions.accept([suggestion])),
        createButton(".ignore", "Ignore", () => suggestions.ignore(suggestion)),
      ),
    ];
  }

  function createListItem(suggestion) {
    const item = createElement("li", { "data-category": suggestion.category }, ...createDetails(suggestion));
    item.onpointerenter = () => highlightSuggestion(suggestion);
    item.onpointerleave = () => highlightSuggestion();
    return item;
  }

  function renderList() {
    const { visible, ignoredCount, isCurrent } = suggestions;
    // `isClean` persists until the next response, so that the status does not flicker at each key.
    isClean = !visible.length && textarea.value.trim() && (isCurrent || isClean);
    if (!textarea.value.trim()) return container.replaceChildren(createElement("p.note", "Suggestions appear here as you type."));
    const oldList = container.querySelector("ul");
    if (oldList && rendered.visible === visible && rendered.ignoredCount === ignoredCount) return;
    rendered = { visible, ignoredCount };
    const scrollTop = oldList?.scrollTop ?? 0;
    const countText = `${visible.length} suggestion${visible.length === 1 ? "" : "s"}`;
    const status = isClean ? createElement("b.clean", "✓ Nothing to suggest") : createElement("b", visible.length ? countText : "Checking…");
    const summary = createElement("div.summary", status);
    if (ignoredCount) summary.append(createButton("", `Show ${ignoredCount} ignored`, () => suggestions.restoreIgnored()));
    container.replaceChildren(summary);
    if (!visible.length) return;
    summary.append(createButton(".all", "Accept all", () => suggestions.accept(visible)));
    const list = createElement("ul.suggestions", ...visible.slice(0, MAX_LIST_LENGTH).map(createListItem));
    container.append(list);
    list.scrollTop = scrollTop;
    if (visible.length > MAX_LIST_LENGTH) container.append(createElement("p.note", `and ${visible.length - MAX_LIST_LENGTH} more`));
    else if (hasUnderlines) container.append(createElement("p.note", "Click an underline, or press ", createElement("kbd", "Alt"), " ", createElement("kbd", "Enter")));
  }

  suggestions.addEventListener("change", renderList);
  return {
    // This route categorizes each change, and its offsets are UTF-16 like a textarea's.
    fetchResult: (text) => fetchJson("v2/check", new URLSearchParams({ text, language: "auto", model: model.name })),
    render: (response, text) => suggestions.setMatches(response?.matches ?? [], text),
  };
}
