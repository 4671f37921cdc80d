"""CSV and TSV readers with delimiter detection."""

import csv
from collections.abc import Iterator, Sequence

from dunnock.formats.io.input_file import MAX_CHARACTERS, InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import find_column
from dunnock.formats.tables.dialect import SEPARATORS, TableLayout, detect_layout, measure_layout
from dunnock.formats.tables.grid import MAX_COLUMNS, GridRow, is_plausible_name, name_cells
from dunnock.formats.tables.rows import Row

_QUOTED_PUNCTUATION = ('""""', '","', '";"')
csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))


def read_csv(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    return _read_delimited(file, options, ",")


def read_tsv(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    return _read_delimited(file, options, "\t")


def detect_format_by_header(line: str, columns: Sequence[str]) -> str | None:
    """Return "csv" or "tsv" if `line` is a header with one of `columns`, rather than prose."""
    for separator in SEPARATORS:
        cells = line.split(separator)
        are_names = len(cells) > 1 and all(
            is_plausible_name(cell) and cell[:1] != " " for cell in cells
        )
        if are_names and any(find_column(name, cells) for name in columns if not name.isdecimal()):
            return "tsv" if separator == "\t" else "csv"
    return None


def unquote_cell(cell: str, *, always: bool = False) -> str:
    """Remove spreadsheet quoting in a format that has no quoting and whose tokens may be quotes."""
    if cell in _QUOTED_PUNCTUATION or (always and len(cell) > 1 and cell[0] == cell[-1] == '"'):
        return cell[1:-1].replace('""', '"')
    return cell


def _read_delimited(file: InputFile, options: ReadOptions, expected: str) -> Iterator[Row]:
    if options.delimiter is None:
        layout = detect_layout(file.head, expected)
    else:
        layout = measure_layout(file.head, options.delimiter)
    if layout.separator != expected:
        file.notes.append(f"separated by {layout.separator!r}")
    return name_cells(file, split_rows(file, layout), options)


def split_rows(file: InputFile, layout: TableLayout) -> Iterator[GridRow]:
    separator, padded = layout.separator, layout.is_padded
    lines = file.lines(keep_ends=True)
    pushback: list[tuple[int, str]] = []  # lines consumed by an unclosed quote

    def consume_lines(consumed: list[tuple[int, str]]) -> Iterator[str]:
        yield consumed[0][1]
        # A quote opened here would also stay unclosed, so skip the rescan.
        if pushback:
            return
        for next_line in lines:
            consumed.append(next_line)
            yield next_line[1]

    while first := pushback.pop() if pushback else next(lines, None):
        line_number, line = first[0], first[1].rstrip("\r\n")
        if line_number == 1 and line == f"sep={separator}":
            continue
        if '"' not in line:
            parts = line.split(separator, MAX_COLUMNS)
            yield line_number, [part.lstrip(" ") for part in parts] if padded else parts
            continue
        consumed = [first]
        if (
            cells := _parse_quoted_row(consume_lines(consumed), layout)
        ) and not _spans_complete_rows(consumed, layout):
            yield line_number, cells
            continue
        pushback += reversed(consumed[1:])
        if separator == "\t" or line.count('"') % 2 == 0:  # The quotes are part of the text.
            yield line_number, line.split(separator, MAX_COLUMNS)
        else:
            problem = 'a quote opens here and is not closed. Close it; inside quotes, write "".'
            yield line_number, file.error(line_number, problem)


def _parse_quoted_row(lines: Iterator[str], layout: TableLayout) -> list[str] | None:
    rows = csv.reader(
        lines, delimiter=layout.separator, skipinitialspace=layout.is_padded, strict=True
    )
    try:
        return next(rows) or [""]
    except csv.Error:
        return None


def _spans_complete_rows(consumed: list[tuple[int, str]], layout: TableLayout) -> bool:
    """Whether each line inside a multi-line quoted TSV cell is itself a complete row."""
    if len(consumed) == 1 or layout.separator != "\t" or layout.is_quoted:
        return False
    lines = [line for _, line in consumed if line.strip("\r\n")]
    if lines[-1].endswith("\r\n") and not lines[0].endswith("\r\n"):  # as Excel saves a cell
        return False
    if all(line.startswith("\t") for line in lines[1:]):  # indented, as in a stack trace
        return False
    return all(line.count("\t") + 1 == layout.width for line in lines)
