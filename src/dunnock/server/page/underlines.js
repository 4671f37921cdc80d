// Underlines for a plain textarea, drawn on a transparent copy of its text behind it, and the popup
// that opens on an underline. Opening the popup leaves the focus in the textarea, so typing continues.

import { createElement } from "./dom.js";

const POPUP_GAP_PX = 8;
const MODIFIER_KEYS = new Set(["Alt", "AltGraph", "Control", "Meta", "Shift"]);

/**
 * Show underlines until `signal` aborts. `createDetails(suggestion)` returns the popup's children.
 * Returns a function that highlights a suggestion.
 */
export function mountUnderlines(suggestions, createDetails, signal) {
  const { textarea } = suggestions;
  const editor = textarea.parentElement;
  const mirror = createElement("div.mirror", { dir: "auto", "aria-hidden": "true" });
  const popup = createElement("div.popup", { role: "alertdialog", "aria-label": "Suggestion", "aria-live": "assertive", hidden: "" });
  const resizeObserver = new ResizeObserver(updatePositions);
  let marks = new Map();
  let activeSuggestion, rendered;

  function render() {
    const [text, fragment] = [textarea.value, document.createDocumentFragment()];
    if (rendered?.text === text && rendered.visible === suggestions.visible) return;
    rendered = { text, visible: suggestions.visible };
    let offset = 0;
    marks = new Map();
    for (const suggestion of suggestions.visible) {
      marks.set(suggestion, createElement("mark", { "data-category": suggestion.category }, suggestion.original));
      fragment.append(text.slice(offset, suggestion.start), marks.get(suggestion));
      offset = suggestion.end;
    }
    fragment.append(`${text.slice(offset)}\n`); // Without the newline, an empty last line has no height.
    mirror.replaceChildren(fragment);
    const isActive = (suggestion) => ["start", "end", "replacement"].every((key) => suggestion[key] === activeSuggestion?.[key]);
    activeSuggestion = suggestions.visible.find(isActive);
    if (activeSuggestion) highlightSuggestion();
    else closePopup();
    updatePositions();
  }

  function updatePositions() {
    mirror.scrollTop = textarea.scrollTop;
    if (!activeSuggestion) return;
    const editorRect = textarea.getBoundingClientRect();
    const lineRect = [...marks.get(activeSuggestion).getClientRects()].at(-1);
    if (!lineRect || lineRect.bottom < editorRect.top || lineRect.top > editorRect.bottom) return closePopup();
    const left = Math.min(lineRect.left - editorRect.left - 2 * POPUP_GAP_PX, editorRect.width - popup.offsetWidth);
    popup.style.left = `${Math.max(left, 0)}px`;
    popup.style.top = `${lineRect.bottom - editorRect.top + POPUP_GAP_PX}px`;
  }

  function highlightSuggestion(target = activeSuggestion) {
    for (const [suggestion, mark] of marks) mark.classList.toggle("highlighted", suggestion === target);
  }

  function openPopup(suggestion) {
    textarea.focus({ preventScroll: true });
    activeSuggestion = suggestion;
    popup.dataset.category = suggestion.category;
    popup.replaceChildren(...createDetails(suggestion));
    popup.hidden = false;
    highlightSuggestion();
    updatePositions();
  }

  function closePopup() {
    if (popup.contains(document.activeElement)) textarea.focus({ preventScroll: true });
    activeSuggestion = undefined;
    popup.hidden = true;
    highlightSuggestion();
  }

  function openNextSuggestion() {
    const isNext = ({ end }) => (activeSuggestion ? end > activeSuggestion.end : end >= textarea.selectionStart);
    const suggestion = suggestions.visible.find(isNext) ?? suggestions.visible[0];
    if (!suggestion) return;
    marks.get(suggestion).scrollIntoView({ block: "nearest" });
    textarea.scrollTop = mirror.scrollTop;
    openPopup(suggestion);
  }

  function handleClick({ clientX: x, clientY: y }) {
    const containsPointer = (rect) => rect.left <= x && x <= rect.right && rect.top <= y && y <= rect.bottom + POPUP_GAP_PX / 2;
    const suggestion = suggestions.visible.find((candidate) => [...marks.get(candidate).getClientRects()].some(containsPointer));
    if (suggestion && textarea.selectionStart === textarea.selectionEnd) openPopup(suggestion);
    else closePopup();
  }

  function handleKeyDown(event) {
    const { key, target } = event;
    if (event.isComposing || MODIFIER_KEYS.has(key)) return;
    if (key === "Enter" && event.altKey) {
      event.preventDefault();
      return openNextSuggestion();
    }
    if (!activeSuggestion) return;
    const isUnmodified = !(event.shiftKey || event.ctrlKey || event.metaKey || event.altKey);
    if (target === textarea && isUnmodified && key === "Enter") {
      event.preventDefault();
      suggestions.accept([activeSuggestion]);
    } else if (target === textarea && isUnmodified && key === "Tab") {
      event.preventDefault();
      popup.querySelector(".ignore").focus();
    } else if (target === textarea || !["Enter", "Tab"].includes(key)) {
      closePopup(); // This focuses the textarea, which then receives the key's character.
    }
  }

  textarea.before(mirror);
  textarea.after(popup);
  textarea.setAttribute("aria-keyshortcuts", "Alt+Enter");
  textarea.addEventListener("click", handleClick, { signal });
  textarea.addEventListener("input", closePopup, { signal });
  textarea.addEventListener("scroll", updatePositions, { signal });
  editor.addEventListener("keydown", handleKeyDown, { signal });
  popup.addEventListener("mousedown", (event) => event.preventDefault()); // Keeps the focus.
  for (const type of ["pointerdown", "focusin"]) {
    document.addEventListener(type, ({ target }) => editor.contains(target) || closePopup(), { signal });
  }
  resizeObserver.observe(textarea);
  suggestions.addEventListener("change", render);
  signal.addEventListener("abort", () => {
    closePopup();
    resizeObserver.disconnect();
    textarea.removeAttribute("aria-keyshortcuts");
    mirror.remove();
    popup.remove();
  });
  return highlightSuggestion;
}
