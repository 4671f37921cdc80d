"""Scan a workbook's XML for what calamine reports too late or not at all.

calamine allocates a dense grid from a sheet's first filled cell to its last, so the extent must be
known before the sheet is loaded. It also does not read the merged ranges of OpenDocument.
"""

import re
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

from dunnock.formats.io.input_file import BLOCK_BYTES

type CellIndex = tuple[int, int]
"""A zero-based row and column."""
type CellRange = tuple[CellIndex, CellIndex]

EXEMPT_CELLS, MAX_SPARSITY = 2_000_000, 20

_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*+(?<!/)>(?!</)"""
)


@dataclass
class SheetScan:
    """The filled cells of one sheet. A range that OpenDocument stores once counts as one cell."""

    cell_count: int = 0
    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    merged_ranges: list[CellRange] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the bounding box."""
        if not self.cell_count:
            return 0, 0
        return max(self.rows) - min(self.rows) + 1, max(self.columns) - min(self.columns) + 1

    @property
    def is_too_sparse(self) -> bool:
        height, width = self.shape
        return height * width > max(EXEMPT_CELLS, MAX_SPARSITY * self.cell_count)


def is_open_document(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def scan_open_document(archive: ZipFile) -> dict[str, SheetScan]:
    """Return the scan of each sheet of an .ods file, by sheet name."""
    scans: dict[str, SheetScan] = {}
    scan = SheetScan()
    row = next_row = column = 0

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal scan, row, next_row, column
        if tag == "table:table":
            scan = scans[attributes.get("table:name", "")] = SheetScan()
            next_row = 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            next_column = column + int(attributes.get("table:number-columns-repeated", 1))
            if any(name.startswith("office:") or name == "table:formula" for name in attributes):
                scan.cell_count += 1
                scan.rows.update((row, next_row - 1))
                scan.columns.update((column, next_column - 1))
            if (height := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                scan.merged_ranges.append(((row, column), (row + height - 1, column)))
            column = next_column

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    with archive.open("content.xml") as stream:
        parser.ParseFile(stream)
    return scans


def scan_excel_sheets(archive: ZipFile, sheet_names: list[str]) -> dict[str, SheetScan]:
    """Return the scan of each of `sheet_names` in an .xlsx file."""
    entries = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    if "xl/workbook.xml" not in entries:
        return {}
    relationships = _find_elements(archive, entries["xl/_rels/workbook.xml.rels"], "Relationship")
    targets = {element["Id"]: element["Target"].lower() for element in relationships}
    scans = {}
    for sheet in _find_elements(archive, entries["xl/workbook.xml"], "sheet"):
        path = "xl/" + targets[sheet["id"]].removeprefix("/").removeprefix("xl/")
        if sheet["name"] in sheet_names and path in entries:
            with archive.open(entries[path]) as stream:
                scans[sheet["name"]] = _scan_excel_sheet(stream)
    return scans


def _find_elements(archive: ZipFile, path: str, local_name: str) -> list[dict[str, str]]:
    """Return the attributes of each `local_name` element, without namespace prefixes."""
    elements = []

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == local_name:
            elements.append({key.rpartition(":")[2]: value for key, value in attributes.items()})

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.Parse(archive.read(path), True)
    return elements


def _scan_excel_sheet(stream: IO[bytes]) -> SheetScan:
    """Match cell references by a pattern, which is several times faster than parsing the XML."""
    scan, column_names, overlap = SheetScan(), set[bytes](), b""
    while block := stream.read(BLOCK_BYTES):
        references = _FILLED_CELL.findall(overlap + block)
        scan.cell_count += len(references)
        scan.rows.update(int(row) - 1 for _, row in references)
        column_names.update(column for column, _ in references)
        overlap = block[-256:]  # A tag may cross the block boundary.
    for name in column_names:
        digits = enumerate(reversed(name.upper()))
        scan.columns.add(sum((letter - ord("A") + 1) * 26**power for power, letter in digits) - 1)
    return scan
