"""Parsing of label column cells into the labels of each row."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from dunnock.core.errors import DataError
from dunnock.formats.annotations.label_studio import get_choices
from dunnock.formats.examples import SourceLocation
from dunnock.formats.labels import split_labels
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import BOOLEAN_VALUES
from dunnock.formats.tables.list_cells import parse_collection
from dunnock.formats.tables.rows import NUMBER, Cells, to_string

type LabelCell = str | list[str]
"""A list of labels, or a string that a label separator may still split."""

_QUOTED_COLLECTION = re.compile(r"""\s*(\[\s*\]|[\[({]+\s*["'])""")
_BRACKETED = re.compile(r"\[[^\[\]'\"]*\]|\{[^{}'\":]*\}")
_FLAG_WORDS = {*BOOLEAN_VALUES, "yes", "no", "y", "n", "x"}


def read_label_cells(
    records: Sequence[Cells],
    columns: list[str],
    locations: Sequence[SourceLocation],
    options: ReadOptions,
) -> list[list[LabelCell]]:
    """Return the label cells of each record. Columns of 0s and 1s yield one list of their names."""
    if len(columns) > 1 and _are_flag_columns(records, columns):
        rows = zip(records, locations, strict=True)
        return [[_read_flags(cells, columns, location)] for cells, location in rows]
    parsed_columns = [
        _parse_column([cells.get(column) for cells in records], options) for column in columns
    ]
    return [
        [_read_cell(cell, location) for cell in row]
        for location, *row in zip(locations, *parsed_columns, strict=True)
    ]


def merge_label_cells(row: list[LabelCell], separator: str | None) -> list[str] | None:
    """Return the labels in all cells of `row`, or None if the row is unlabelled."""
    labels = [
        label
        for cell in row
        for label in (cell if isinstance(cell, list) else split_labels(cell, separator))
    ]
    return labels if labels or [] in row else None


def decode_multi_hot(
    label_lists: list[list[str] | None], source: str, label_names: Sequence[str], min_length: int
) -> list[list[str] | None]:
    """Replace vectors such as [1, 0, 1] by the indices of their 1s, if all lists are vectors."""
    vectors = [labels for labels in label_lists if labels]
    if not all(value.lower() in BOOLEAN_VALUES for vector in vectors for value in vector):
        return label_lists
    lengths = sorted({len(vector) for vector in vectors})
    is_uniform = len(lengths) == 1 and len(label_names) in (0, lengths[0])
    could_be_indices = all(vector == ["0", "1"] for vector in vectors)
    if is_uniform and lengths[0] >= min_length and not could_be_indices:
        return [
            vector
            and [str(index) for index, value in enumerate(vector) if BOOLEAN_VALUES[value.lower()]]
            for vector in label_lists
        ]
    if lengths and lengths[-1] > 2:  # A list of the indices 0 and 1 has at most two items.
        name_count = f", and --label-names has {len(label_names)} names" if label_names else ""
        raise DataError(
            f"{source}: the labels are multi-hot vectors of length "
            f"{' or '.join(map(str, lengths))}{name_count}. Give each vector one value per label."
        )
    return label_lists


def _parse_column(cells: list[Any], options: ReadOptions) -> list[Any]:
    """Parse serialized lists. Without quotes, as in `[0, 2]`, the whole column must be lists."""
    strings = {cell.strip() for cell in cells if isinstance(cell, str)} - {""}
    parse_string = cache(parse_collection)
    lists = {string: parse_string(string) for string in strings if _QUOTED_COLLECTION.match(string)}
    if options.label_separator != "":
        if not any(isinstance(parse_string(string), str) for string in strings):
            lists = {string: parse_string(string) for string in strings}
        elif all(map(_BRACKETED.fullmatch, strings)) and any("," in string for string in strings):
            lists = {string: split_labels(string[1:-1], ",") for string in strings}  # Spark, SQL
    return [lists.get(cell.strip(), cell) if isinstance(cell, str) else cell for cell in cells]


def _read_cell(cell: Any, location: SourceLocation) -> LabelCell:
    if not isinstance(cell, dict | list | tuple):
        return to_string(cell)
    if (choices := get_choices(cell)) is not None:
        cell = choices
    if isinstance(cell, dict) and all(isinstance(score, int | float) for score in cell.values()):
        return [str(label) for label, score in cell.items() if score >= 0.5]  # spaCy's `cats`
    if isinstance(cell, dict):
        return _read_label(cell, location)
    return [label for item in cell if (label := _read_label(item, location).strip())]


def _read_label(item: Any, location: SourceLocation) -> str:
    if isinstance(item, dict) and "start" not in item:
        item = item.get("label", item)  # as in the records of `predict`
    if isinstance(item, dict | list | tuple):
        raise DataError(
            f"{location}: {item!r:.60} is not a label. Give a string or a list of strings; spans "
            "are for the task `tag`."
        )
    return to_string(item)


def _are_flag_columns(records: Sequence[Cells], columns: list[str]) -> bool:
    """Whether `columns` are named after labels, as opposed to holding label names."""
    value_sets = [
        {to_string(cells.get(column)).strip().lower() for cells in records} - {""}
        for column in columns
    ]
    if len({re.sub(r"[\W\d_]+$", "", column) for column in columns}) == 1:  # Labels, Labels_2
        return set().union(*value_sets) <= _FLAG_WORDS
    return any(
        2 * sum(value in _FLAG_WORDS or bool(NUMBER.fullmatch(value)) for value in values)
        > len(values)
        for values in value_sets
    )


def _read_flags(cells: Cells, columns: list[str], location: SourceLocation) -> LabelCell:
    flags = {name: flag for name in columns if (flag := to_string(cells.get(name)).strip().lower())}
    if invalid := [name for name in flags if flags[name] not in BOOLEAN_VALUES]:
        raise DataError(
            f"{location}: {invalid[0]!r} holds {cells[invalid[0]]!r:.60}, but several label "
            "columns must all hold 0 or 1, or all hold label names. Set label_column "
            "(--label-column) to such columns."
        )
    return [name for name in flags if BOOLEAN_VALUES[flags[name]]] if flags else ""
