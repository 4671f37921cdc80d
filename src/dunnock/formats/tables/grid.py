"""Header detection, and conversion of CSV or worksheet cells to named rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median
from typing import Any

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.formats.io.input_file import HEAD_LINES, InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import LABEL_NAMES, TEXT_NAMES, split_name_words
from dunnock.formats.tables.rows import NUMBER, Row, make_names_unique, to_string

GridRow = tuple[int, Sequence[Any] | DataError]
Sample = list[list[str]]
MAX_TITLE_ROWS = 20
MAX_COLUMNS = 100_000
_QUALTRICS_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(,?[ T]\d{1,2}[:.]\d\d.{0,30})?")
_SURVEYMONKEY_TYPES = {"Response", "Open-Ended Response"}


def name_cells(file: InputFile, grid: Iterable[GridRow], options: ReadOptions) -> Iterator[Row]:
    """Yield rows keyed by the header's names, or by column number if there is no header."""
    grid = iter(grid)
    head = [_check_column_limit(file, *row) for row in islice(grid, HEAD_LINES)]
    rows = [[] if isinstance(row, DataError) else row for _, row in head]
    sample = list(map(_to_trimmed_strings, rows))
    header_rows = range(0) if options.header is False else _find_header_rows(sample, options)
    if not header_rows:
        widths = Counter(len(row) for row in rows if _to_trimmed_strings(row))
        header: Sequence[Any] = [""] * max(widths, key=widths.__getitem__, default=1)
        file.notes.append("no header")
    else:
        first_line, last_line = head[header_rows[0]][0], head[header_rows[-1]][0]
        if len(header_rows) > 1:
            file.notes.append(f"header on lines {first_line} to {last_line}")
        elif header_rows.start:
            file.notes.append(f"header on line {first_line}")
        header, head = rows[header_rows.start], head[header_rows.stop :]
    names = make_names_unique(to_string(cell).strip() for cell in header)
    if header_rows and not options.header and _is_default_header(sample[header_rows.start]):
        names = make_names_unique([""] * len(header))  # `1` must mean the first column.
        file.notes.append("pandas' default header skipped")
    width = len(names)
    for line, row in chain(head, grid):
        if isinstance(row, DataError):
            yield line, row
        elif len(row) > width and _to_trimmed_strings(row[width:]):
            cell_count = len(row) if len(row) <= MAX_COLUMNS else f"over {MAX_COLUMNS:,}"
            column_count = format_count(width, "column")
            problem = f"this row has {cell_count} cells, but the table has {column_count}"
            fix = "Put quotes around a text with separators, or set delimiter (--delimiter)."
            yield line, file.error(line, f"{problem}. {fix}")
        # Skip empty rows, and headers repeated by concatenating files.
        elif width == 1 or (row != header and (str(row[0]).strip() or _to_trimmed_strings(row))):
            yield line, dict(zip(names, row, strict=False))


def _check_column_limit(file: InputFile, line: int, row: Sequence[Any] | DataError) -> GridRow:
    if isinstance(row, DataError) or len(row) <= MAX_COLUMNS:
        return line, row
    raise file.error(
        line,
        f"this row is over the limit of {MAX_COLUMNS:,} columns. Check that the file has line "
        "ends, and quotes around its texts.",
    )


def _to_trimmed_strings(row: Sequence[Any]) -> list[str]:
    """Return the cells as stripped strings, without trailing empty cells."""
    cells = [to_string(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header_rows(sample: Sample, options: ReadOptions) -> range:
    """Return the indices of the header, and of the rows that a survey tool writes below it."""
    indices = [index for index, row in enumerate(sample[:MAX_TITLE_ROWS]) if row]
    for first, second, third in zip(indices, indices[1:], [*indices[2:], None], strict=False):
        if third and any(map(_QUALTRICS_IMPORT_ID.match, sample[third])):
            return range(first, third + 1)
        names, details = sample[first], sample[second]
        is_qualtrics = "StartDate" in names and "Start Date" in details  # as a workbook
        if is_qualtrics or ("Respondent ID" in names and _SURVEYMONKEY_TYPES.intersection(details)):
            return range(first, second + 1)
    header_index = _find_header(sample, options)
    return range(0) if header_index is None else range(header_index, header_index + 1)


def _find_header(sample: Sample, options: ReadOptions) -> int | None:
    """Return the header's index, or None if it is uncertain, so that no data row is lost."""
    filled_counts = [sum(map(bool, row)) for row in sample[:MAX_TITLE_ROWS]]
    starts = [  # A title is narrower than its table, or has an empty row below it.
        index
        for index, count in enumerate(filled_counts)
        if count > max(filled_counts[:index], default=0)
        or (count > 1 and not filled_counts[index - 1])
    ]
    headers = [
        index
        for index in starts
        if options.header or _is_header(sample[index], sample[index + 1 :], options)
    ]
    headers = [
        index
        for index in headers
        if not any(
            _is_record_of(sample, previous_index, index)
            for previous_index in headers
            if previous_index < index
        )
    ]
    if options.header:  # Prefer a known name, then the widest row near the top.
        headers.sort(key=lambda index: filled_counts[index] < median(filled_counts))
    return max(headers, key=lambda index: _count_known_names(sample[index], options), default=None)


def _is_record_of(sample: Sample, header_index: int, index: int) -> bool:
    """Whether row `index` is data that only fills a column which its header leaves unnamed."""
    header, row = sample[header_index], sample[index]
    name_count = sum(map(bool, header))
    return (
        all(sample[header_index:index])
        and len(header) >= len(row)
        and (2 * name_count > len(row) or (name_count == 1 and len(row) == 2))
        and not all(map(is_plausible_name, row))
    )


def _count_known_names(row: list[str], options: ReadOptions, *, has_prose: bool = False) -> int:
    requested = (*options.text_columns, *options.label_column, options.group_column)
    names = [
        *LABEL_NAMES,
        "text",
        "id",
        *(name for name in requested if name and not name.isdecimal()),
    ]
    # A label can equal one of `TEXT_NAMES`, so they count only in a row without prose.
    if not has_prose and all(map(is_plausible_name, row)):
        names += TEXT_NAMES
    known_words = list(map(split_name_words, names))
    return sum(split_name_words(cell) in known_words for cell in row if len(cell) < 200)


def _is_header(row: list[str], following_rows: Sample, options: ReadOptions) -> bool:
    following_rows = [other for other in following_rows if other != row]
    columns = [
        (name, [other[index] for other in following_rows if index < len(other) and other[index]])
        for index, name in enumerate(row)
    ]
    if _is_default_header(row):
        return any(not all(map(NUMBER.fullmatch, values)) for _, values in columns)
    known_count = _count_known_names(row, options)
    # In a row with prose, a name that recurs below is a value.
    if not all(map(is_plausible_name, row)):
        known_count = _count_known_names(
            [name for name, values in columns if name not in values], options, has_prose=True
        )
    if known_count > 1 or any(name in values for name, values in columns):
        return known_count > 1
    if len(row) > 1 and any(_is_date_column_name(*column) for column in columns):
        return True
    if known_count or not all(map(is_plausible_name, row)):
        return bool(known_count)
    if any(values and all(map(NUMBER.fullmatch, values)) for name, values in columns if name):
        return True
    if not row[0] and columns[0][1][:2] == ["0", "1"]:  # the unnamed index of a data frame
        return True
    # Last heuristic: a short name above long texts, and a name that is absent from a label column.
    return any(_are_labels(values) for _, values in columns) and any(
        values and 2 * len(name) < median(map(len, values)) for name, values in columns
    )


def _is_default_header(row: list[str]) -> bool:
    """Whether `row` is pandas' `0,1,...`, optionally after the empty name of the index."""
    names = row if row[0] else row[1:]
    return len(names) > 1 and all(name == str(index) for index, name in enumerate(names))


def _is_date_column_name(name: str, values: list[str]) -> bool:
    is_missing_value = name.casefold() in ("", "-", "n/a", "na", "nat", "null", "none", "unknown")
    is_name = is_plausible_name(name) and not is_missing_value and not re.search(r"\d", name)
    return is_name and len(values) > 1 and all(map(_DATE.fullmatch, values))


def is_plausible_name(cell: str) -> bool:
    is_short = len(cell) <= 40 and len(cell.split()) <= 3
    return is_short and not NUMBER.fullmatch(cell) and not cell.endswith((".", "!", "?"))


def _are_labels(values: list[str]) -> bool:
    """Whether `values` repeat so often that an unseen value is improbable."""
    singleton_count = sum(count == 1 for count in Counter(values).values())
    return len(values) >= 20 and singleton_count <= len(values) / 50
