"""doccano's exports, in which an unfinished record looks like one with no labels or spans."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dunnock.formats.tables.rows import Cells

LABEL_SEPARATOR = "#"
LABEL_BOUNDARY = re.compile(r"(?<=\S)#(?=[^#\s])")
"""The separator in CSV exports. It does not match in `C#` or `Issue #1`."""
MAX_CHANCE_PROBABILITY = 1e-4
UNFINISHED_WARNING = (
    "skipped {} left unfinished in doccano; empty_lists='keep' (--empty-lists keep) makes "
    "them negatives"
)


def is_export(cells: Cells) -> bool:
    """Whether `cells` has the keys that doccano has written since version 1.8."""
    return "id" in cells and "Comments" in cells


def has_joined_labels(first_record: Cells, label_cells: Iterable[str]) -> bool:
    """Whether `#` separates labels. Other data has it in names, such as `FOOD#QUALITY`."""
    values = {cell.strip() for cell in label_cells}
    joined = [parts for value in values if len(parts := LABEL_BOUNDARY.split(value)) > 1]
    proven_count = sum(map(values.issuperset, joined))
    return bool(joined) and (is_export(first_record) or 2 * proven_count > len(joined))


def find_unfinished_labels(
    records: Sequence[Cells], label_lists: Sequence[list[str] | None]
) -> set[int]:
    """Return the indices of the records whose empty list means that nobody labelled them."""
    indices = [index for index, labels in enumerate(label_lists) if labels == []]
    if not indices or len({label for labels in label_lists for label in labels or ()}) < 2:
        return set()  # With one label, the empty lists are the only negatives.
    is_single_label = all(len(labels or ()) < 2 for labels in label_lists)
    return {
        index
        for index in indices
        if is_export(records[index]) or (is_single_label and _has_basic_keys(records[index]))
    }


def find_unfinished_spans(
    records: Sequence[Cells], span_lists: Sequence[list[Any] | None]
) -> set[int]:
    """Return the indices of a final run of empty lists that is too long to be chance."""
    start = len(records)
    while start and span_lists[start - 1] == []:
        start -= 1
    if start == len(records) or not (is_export(records[-1]) or _has_basic_keys(records[-1])):
        return set()
    # The probability of the run under a uniform prior on the rate of texts with no span.
    empty_count, probability = span_lists[:start].count([]), 1.0
    for run_length in range(len(records) - start):
        probability *= (empty_count + run_length + 1) / (start + run_length + 2)
    return set(range(start, len(records))) if probability < MAX_CHANCE_PROBABILITY else set()


def has_span_layout(cells: Cells, spans: list[Any]) -> bool:
    """Whether the record has its `spans` as doccano writes them."""
    match spans:
        case [[_, _, _], *_]:
            return "label" in cells or "labels" in cells
        case [{"start_offset": _}, *_]:
            return True
    return False


def _has_basic_keys(cells: Cells) -> bool:
    return cells.keys() in ({"id", "text", "label"}, {"id", "data", "label"})
