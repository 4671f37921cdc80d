"""Gazetteer reader: one name per line, with an optional entity type in a second column."""

from collections.abc import Iterator
from unicodedata import normalize

from dunnock.core.errors import DataError
from dunnock.formats.io.input_file import InputFile, open_input
from dunnock.formats.readers import Table
from dunnock.formats.tables.columns import LABEL_NAMES
from dunnock.formats.tables.delimited import split_rows, unquote_cell
from dunnock.formats.tables.dialect import detect_layout
from dunnock.formats.tables.grid import MAX_TITLE_ROWS

_NAME_COLUMNS = {"name", "names", "entity", "term", "pattern", "text"}
_TYPE_COLUMNS = {"kind", "type", *LABEL_NAMES}


def read_gazetteer(path: str) -> list[tuple[str, str]]:
    with open_input(path) as file:
        rows = [
            [*cells, ""] for row in _read_rows(file) if any(cells := [cell.strip() for cell in row])
        ]
    start, name_column, type_column = _find_columns(rows)
    if start:
        file.notes.append(f"from below {' '.join(rows[start - 1]).strip()[:40]!r}")
    entries = [
        (row[name_column], normalize("NFC", "".join(row[type_column : type_column + 1]).casefold()))
        for row in rows[start:]
        if any(row[name_column : name_column + 1])
    ]
    if not entries:
        raise DataError(f"{path} has no names. Write one a line, as NAME or NAME<tab>KIND.")
    Table(file.name, "names", (), file).report(len(entries))
    return entries


def _read_rows(file: InputFile) -> Iterator[list[str]]:
    """Yield rows. A comma is a delimiter only if nearly all rows have the same width.

    Otherwise it is part of a name, as in `Byron, Ada`.
    """
    layout = detect_layout(file.head, "," if file.extension == "csv" else "\t")
    if layout.separator == "\t" or not layout.is_consistent:
        for _, line in file.lines():
            yield [unquote_cell(cell, always=True) for cell in line.split("\t", 10)]
        return
    for _, row in split_rows(file, layout):
        if isinstance(row, DataError):
            raise row
        yield list(row)


def _find_columns(rows: list[list[str]]) -> tuple[int, int, int]:
    """Return the indices of the first data row, the name column and the type column."""
    for row_index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        name_columns, type_columns = (
            [index for index, cell in enumerate(row) if cell.lower() in headers]
            for headers in (_NAME_COLUMNS, _TYPE_COLUMNS)
        )
        if name_columns and type_columns:
            return row_index + 1, name_columns[0], type_columns[0]
    has_type = [bool(row[1]) for row in rows]
    first = has_type.index(True) if any(has_type) else 0
    is_title = first <= 2 < len(rows) - first and all(has_type[first:])
    return first * is_title, 0, 1
