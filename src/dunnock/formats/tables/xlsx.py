"""Excel and OpenDocument workbooks."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile, is_zipfile

from dunnock.core.errors import DataError, format_suggestion
from dunnock.core.messages import format_count
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import find_column, format_choices
from dunnock.formats.tables.grid import MAX_TITLE_ROWS, name_cells
from dunnock.formats.tables.rows import ErrorValue, Row, format_quoted_list, is_exact_integer
from dunnock.formats.tables.workbook_scan import (
    CellRange,
    SheetScan,
    is_open_document,
    scan_excel_sheets,
    scan_open_document,
)

# `zipfile` raises RuntimeError for an encrypted entry or an unsupported compression method.
_SCAN_ERRORS = (BadZipFile, EOFError, ExpatError, LookupError, RuntimeError, ValueError, zlib.error)


def read_xlsx(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    from python_calamine import CalamineError

    try:
        workbook = _Workbook(file, options.sheet)
        name = workbook.selected_name or workbook.find_default_sheet()
        sheet, merged_ranges = workbook.load_sheet(name)
    except (CalamineError, *_SCAN_ERRORS) as error:
        if "limit" in str(error):
            raise _create_size_error(file, "a sheet", str(error)) from None
        raise DataError(
            f"{file.name} is not a readable workbook ({error}). Save it again as .xlsx, "
            "without a password, or set input_format (--input-format) to its actual format."
        ) from None
    other_names = format_quoted_list(other for other in workbook.sheet_names if other != name)
    file.notes.append(f"sheet {name!r}" + (f" (not {other_names})" if other_names else ""))
    if other_names:
        file.sheet_hint = f" Sheet {name!r} was read; set sheet (--sheet) to read {other_names}."
    return name_cells(file, _read_rows(sheet, merged_ranges), options)


class _Workbook:
    """A workbook whose sheets are loaded one at a time, each after a check of its size."""

    def __init__(self, file: InputFile, requested_sheet: str | None) -> None:
        from python_calamine import CalamineWorkbook

        self._file = file
        self._scans: dict[str, SheetScan] = {}
        stream = file.get_seekable_stream()
        archive = ZipFile(stream) if is_zipfile(stream) else None
        self._is_open_document = False
        if archive:
            file.check_expansion(sum(entry.file_size for entry in archive.infolist()))
            self._is_open_document = is_open_document(archive)
        if archive and self._is_open_document:
            self._scans = scan_open_document(archive)
            for name in self._scans:  # calamine loads every sheet when it opens this format.
                self._check_size(name)
        stream.seek(0)
        self._workbook = CalamineWorkbook.from_filelike(stream)
        self.sheet_names = self._workbook.sheet_names
        if not self.sheet_names:
            raise DataError(f"{file.name} has no sheets. Save it again as .xlsx.")
        self.selected_name = find_column(requested_sheet, self.sheet_names, allow_number=True)
        if requested_sheet is not None and not self.selected_name:
            suggestion = format_suggestion(requested_sheet, self.sheet_names)
            raise DataError(f"{file.name} has no sheet {requested_sheet!r}. {suggestion}")
        if archive and not self._is_open_document:
            names = [self.selected_name] if self.selected_name else self._get_visible_names()
            self._scans = scan_excel_sheets(archive, names)

    def load_sheet(self, name: str) -> tuple[Any, list[CellRange]]:
        """Return the calamine sheet and its merged ranges."""
        self._check_size(name)
        sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=not self._is_open_document)
        if self._is_open_document:
            return sheet, self._scans.get(name, SheetScan()).merged_ranges
        return sheet, sheet.merged_cell_ranges

    def find_default_sheet(self) -> str:
        """Return the visible sheet with the most filled rows, unless another has its header."""
        names = self._get_visible_names()
        if len(names) == 1:
            return names[0]
        row_counts, top_rows = {}, {}
        for name in names:
            row_counts[name], top_rows[name] = self._summarize_sheet(name)
        largest_sheet = max(names, key=row_counts.__getitem__)
        if (
            len(candidates := [name for name in names if top_rows[name] & top_rows[largest_sheet]])
            > 1
        ):
            choice = format_choices("sheet/--sheet", candidates)
            raise DataError(f"{self._file.name} has several sheets with the same columns. {choice}")
        return largest_sheet

    def _summarize_sheet(self, name: str) -> tuple[int, set[tuple[str, ...]]]:
        """Return the number of filled rows, and the rows that could be a header."""
        if (scan := self._scans.get(name)) and scan.is_too_sparse:
            return len(scan.rows), set()
        sheet, _ = self.load_sheet(name)
        row_count = sum(row.count("") < len(row) for _, row in _read_rows(sheet, ()))
        top = islice(_read_rows(sheet, ()), max(0, min(MAX_TITLE_ROWS, sheet.height - 1)))
        rows = (tuple(str(cell).casefold() for cell in row if cell != "") for _, row in top)
        return row_count, {row for row in rows if len(row) >= min(2, sheet.width)}

    def _get_visible_names(self) -> list[str]:
        from python_calamine import SheetVisibleEnum

        sheets = self._workbook.sheets_metadata
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        return names or self.sheet_names

    def _check_size(self, name: str) -> None:
        if (scan := self._scans.get(name)) and scan.is_too_sparse:
            height, width = scan.shape
            cause = (
                f"{format_count(scan.cell_count, 'filled cell')} in "
                f"{format_count(height, 'row')} and {format_count(width, 'column')}"
            )
            raise _create_size_error(self._file, f"sheet {name!r}", cause)


def _create_size_error(file: InputFile, subject: str, cause: str) -> DataError:
    return DataError(
        f"{file.name}: {subject} is too large ({cause}). Delete any stray cell far from the "
        "table, or save the sheet as CSV."
    )


def _read_rows(sheet: Any, merged_ranges: Iterable[CellRange]) -> Iterator[tuple[int, list[Any]]]:
    """Yield numbered rows. A vertically merged cell is copied to each filled row of its range."""
    if sheet.start is None:
        return
    top, left = sheet.start
    last_rows: dict[int, dict[int, int]] = {}  # by first row, then by column
    for (first_row, column), (last_row, _) in merged_ranges:
        if first_row < last_row and 0 <= column - left < sheet.width:
            last_rows.setdefault(first_row, {})[column - left] = last_row
    active: dict[int, tuple[int, Any]] = {}  # the last row and the value, by column
    # `iter_rows` starts at row 0, but at the first filled column.
    for index, cells in islice(enumerate(sheet.iter_rows(preserve_errors=True)), top, None):
        if cells.count("") < len(cells):
            cells = [cell if type(cell) is str else _convert_cell(cell) for cell in cells]
            for column, (last_row, value) in list(active.items()):
                if index > last_row or cells[column] != "":
                    del active[column]
                else:
                    cells[column] = value
            for column, last_row in last_rows.get(index, {}).items():
                active[column] = last_row, cells[column]
        yield index + 1, cells


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if is_exact_integer(cell) else cell
    return ErrorValue(cell.value) if hasattr(cell, "value") else cell  # calamine's `CellError`
