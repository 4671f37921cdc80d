// Element construction. A string argument always becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "g", "path", "polyline", "circle", "text"]);

/** `createElement("p.note", {title: "…"}, "text", child)`. The attributes are optional. */
export function createElement(selector, ...parts) {
  const [tag, ...classNames] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classNames);
  for (const part of parts) {
    if (part?.constructor !== Object) element.append(part ?? "");
    else for (const [key, value] of Object.entries(part)) element.setAttribute(key, value);
  }
  return element;
}

/** Return an element whose lines may break after the separators in a file name or identifier. */
export function createWrappableText(text) {
  return createElement("span", ...text.split(/(?<=[_/=])/).flatMap((part) => [part, createElement("wbr")]));
}

export function createButton(selector, label, onclick) {
  return Object.assign(createElement(`button${selector}`, { type: "button" }, label), { onclick });
}

/**
 * Discard the later clicks of a multi-click that starts on a button. The first click removes the
 * button, so the second would activate the next suggestion or select a word in the textarea.
 */
export function suppressRepeatedButtonClicks(signal) {
  let startedOnButton = false;
  function handleMouseEvent(event) {
    if (event.type === "mousedown" && event.detail === 1) startedOnButton = Boolean(event.target.closest("button"));
    if (event.detail < 2 || !startedOnButton) return;
    event.preventDefault();
    event.stopPropagation();
  }
  for (const type of ["mousedown", "click"]) addEventListener(type, handleMouseEvent, { capture: true, signal });
}
