// Programmatic edits of a textarea that keep its undo history. Offsets are UTF-16 code units.

/** Maps `getSelectionKey` of each replaced range to the caret offset before the replacement. */
const caretsBeforeEdit = new Map();

const getSelectionKey = (textarea) => [textarea.selectionStart, textarea.selectionEnd, textarea.value.length].join();

/** Apply `edits`, a sorted list of `{start, end, replacement}`, as one undo step. */
export function applyEdits(textarea, edits) {
  const { value, selectionEnd: oldCaret, scrollTop } = textarea;
  const [start, end] = [edits[0].start, edits.at(-1).end];
  let [newText, offset, newCaret] = ["", start, oldCaret];
  for (const edit of edits) {
    newText += value.slice(offset, edit.start) + edit.replacement;
    offset = edit.end;
    if (oldCaret > edit.start) newCaret = start + newText.length + Math.max(oldCaret - offset, 0);
  }
  textarea.focus({ preventScroll: true });
  textarea.setSelectionRange(start, end);
  caretsBeforeEdit.set(getSelectionKey(textarea), oldCaret);
  textarea.addEventListener("input", restoreCaretAfterUndo); // Adding it again has no effect.
  // `execCommand` is deprecated, but it is the only API that keeps the undo history.
  document.execCommand("insertText", false, newText);
  textarea.setSelectionRange(newCaret, newCaret);
  textarea.scrollTop = scrollTop;
}

/** Undo selects the whole replaced range, which the next keystroke would then overwrite. */
function restoreCaretAfterUndo({ target: textarea, inputType }) {
  if (inputType !== "historyUndo") return;
  const caret = caretsBeforeEdit.get(getSelectionKey(textarea));
  if (caret !== undefined) textarea.setSelectionRange(caret, caret);
}
