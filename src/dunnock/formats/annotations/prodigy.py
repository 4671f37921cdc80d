"""Prodigy's records. Its binary recipes write one for each question about a text."""

from collections.abc import Callable, Iterable, Iterator
from unicodedata import normalize

from dunnock.formats.tables.rows import Cells

NEGATIVE_PREFIX = "NOT_"


def is_rejected(cells: Cells) -> bool:
    return cells.get("answer") in ("reject", "ignore")


def merge_label_decisions(rows: Iterable[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
    """Merge the binary decisions on each text into one record. The last on a label counts.

    With one label in the file, a rejection is the negative class. With several, a text with no
    accepted label stays rejected, unless every label was rejected for it.
    """
    first_rows: dict[str, tuple[int, Cells]] = {}
    decisions: dict[str, dict[str, bool]] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows:
        if "answer" in cells and "_input_hash" in cells:
            # The score is that of the model's suggestion, which the annotator has since judged.
            cells = {name: cell for name, cell in cells.items() if name != "score"}
        match cells:
            case {"answer": "accept" | "reject", "text": str(text), "label": str(label)} if (
                label.strip() and "accept" not in cells
            ):
                label = spellings.setdefault(normalize("NFC", label.strip().lower()), label.strip())
                first_rows.setdefault(text, (line, cells))
                decisions.setdefault(text, {})[label] = cells["answer"] == "accept"
            case _:
                yield line, cells
    all_labels = set(spellings.values())
    for text, (line, cells) in first_rows.items():
        labels = [label for label, is_accepted in decisions[text].items() if is_accepted]
        if labels or decisions[text].keys() == all_labels:
            if len(all_labels) == 1:
                labels = labels or [NEGATIVE_PREFIX + label for label in all_labels]
            cells = cells | {"answer": "accept", "label": labels}
        yield line, cells


def merge_span_decisions(
    rows: Iterable[tuple[int, Cells]], warn: Callable[[int, str], None]
) -> Iterator[tuple[int, Cells]]:
    """Merge the spans that binary recipes accepted in each text into one record."""
    merged_rows: dict[str, tuple[int, Cells]] = {}
    for line, cells in rows:
        if cells.get("answer") == "accept":
            cells = {"spans": []} | cells  # Prodigy omits the key if nothing was marked.
            if isinstance(cells["spans"], list):
                spans = cells["spans"]
                cells["spans"] = [x for x in spans if not (isinstance(x, dict) and is_rejected(x))]
            if _is_span_decision(cells):
                _, merged = merged_rows.setdefault(cells["text"], (line, cells | {"spans": []}))
                merged["spans"] += cells["spans"]
                continue
        yield line, cells
    for line, cells in merged_rows.values():
        warn(line, "{} had binary decisions: any token outside the accepted spans is a negative")
        yield line, cells


def _is_span_decision(cells: Cells) -> bool:
    if not (isinstance(cells.get("text"), str) and isinstance(spans := cells["spans"], list)):
        return False
    if "_view_id" in cells:
        return cells["_view_id"] in ("ner", "spans")
    return len(spans) == 1 and isinstance(spans[0], dict) and "score" in spans[0]
