// A corrector's suggestions, kept aligned with the textarea's value. Offsets are UTF-16 code units.

import { applyEdits } from "./editing.js";

const ignoredKeys = new Set(JSON.parse(sessionStorage.getItem("ignored") ?? "[]"));
const ignoredKeyEvents = new EventTarget();
const getIgnoreKey = ({ original, replacement }) => JSON.stringify([original, replacement]);

/** Dispatches "change" when the text, the suggestions or the ignored changes are updated. */
export class Suggestions extends EventTarget {
  #all = [];
  #text = "";
  /** The suggestions that are not ignored, in text order. */
  visible = [];
  /** Whether the last response was for the current text. */
  isCurrent = false;

  constructor(textarea, signal) {
    super();
    this.textarea = textarea;
    textarea.addEventListener("input", () => this.#synchronize(false), { signal });
    ignoredKeyEvents.addEventListener("change", () => this.#synchronize(this.isCurrent), { signal });
  }

  get ignoredCount() {
    return this.#all.length - this.visible.length;
  }

  /** Set the LanguageTool `matches` for `text`, which may differ from the current value. */
  setMatches(matches, text) {
    this.#text = text;
    this.#all = matches.map(({ offset, length, replacements, shortMessage, rule }) => ({
      start: offset,
      end: offset + length,
      original: text.slice(offset, offset + length),
      replacement: replacements[0].value,
      title: shortMessage,
      category: rule.category.id,
    }));
    this.#synchronize(text === this.textarea.value);
  }

  accept(suggestions) {
    applyEdits(this.textarea, suggestions);
  }

  ignore(suggestion) {
    ignoredKeys.add(getIgnoreKey(suggestion));
    this.#saveIgnoredKeys();
  }

  restoreIgnored() {
    for (const suggestion of this.#all) ignoredKeys.delete(getIgnoreKey(suggestion));
    this.#saveIgnoredKeys();
  }

  #saveIgnoredKeys() {
    sessionStorage.setItem("ignored", JSON.stringify([...ignoredKeys]));
    ignoredKeyEvents.dispatchEvent(new Event("change"));
    this.textarea.focus({ preventScroll: true });
  }

  #synchronize(isCurrent) {
    this.#all = remapOffsets(this.#all, this.#text, this.textarea.value);
    this.#text = this.textarea.value;
    const visible = this.#all.filter((suggestion) => !ignoredKeys.has(getIgnoreKey(suggestion)));
    // An equal list keeps its identity, so that no button is re-rendered during a click.
    if (JSON.stringify(visible) !== JSON.stringify(this.visible)) this.visible = visible;
    this.isCurrent = isCurrent;
    this.dispatchEvent(new Event("change"));
  }
}

/** Drop the suggestions that touch the range in which the texts differ, and shift those after it. */
function remapOffsets(suggestions, oldText, newText) {
  if (oldText === newText) return suggestions;
  const maxLength = Math.min(oldText.length, newText.length);
  let [prefixLength, suffixLength] = [0, 0];
  while (prefixLength < maxLength && oldText[prefixLength] === newText[prefixLength]) prefixLength++;
  while (suffixLength < maxLength - prefixLength && oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength)) suffixLength++;
  const shift = newText.length - oldText.length;
  return suggestions.flatMap((suggestion) => {
    if (suggestion.end < prefixLength) return [suggestion];
    if (suggestion.start <= oldText.length - suffixLength) return [];
    return [{ ...suggestion, start: suggestion.start + shift, end: suggestion.end + shift }];
  });
}
