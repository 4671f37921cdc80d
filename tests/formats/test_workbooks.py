"""Sheet selection, cell values, merged cells and stray cells."""

import io
import zipfile

import openpyxl
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import detect_format_by_extension, open_table
from dunnock.formats.tables.rows import to_string
from dunnock.formats.writers.records import to_json

TEXTS = [f"my parcel {index} is late" for index in range(8)]
TABLE = {f"A{number}": text for number, text in enumerate(["text", *TEXTS], 1)}


def create_xlsx(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, cells in sheets.items():
        sheet = workbook.create_sheet(name)
        for reference, value in cells.items():
            sheet[reference] = value
    workbook.save(stream)
    return stream.getvalue()


def create_ods(*rows):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        sheet = f'<table:table table:name="a">{"".join(rows)}</table:table>'
        archive.writestr("content.xml", sheet)
    return stream.getvalue()


def format_row(*cells, repeat_count=1):
    start = f'<table:table-row table:number-rows-repeated="{repeat_count}">'
    return f"{start}{''.join(cells)}</table:table-row>"


def format_cell(text, height=1):
    attributes = f'office:value-type="string" table:number-rows-spanned="{height}"'
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def format_empty_cells(count):
    return f'<table:table-cell table:number-columns-repeated="{count}"/>'


def read_rows(path, **options):
    with open_table(path, ReadOptions(**options), detect_format_by_extension) as table:
        return table.read_all()


@pytest.mark.parametrize("sheet", [None, "data"])
@pytest.mark.parametrize("reference", ["A200", "CV900000", "XFD1048576"])
def test_stray_cell_in_another_sheet_has_no_effect(reference, sheet, write_file):
    path = write_file(
        "a.xlsx", create_xlsx(notes={"A1": "Notes", reference: "Jo"}, data=TABLE, blank={})
    )
    assert [cells["text"] for _, cells in read_rows(path, sheet=sheet)] == TEXTS


@pytest.mark.parametrize("reference", ["CV900000", "XFD5000"])
def test_stray_cell_is_refused_before_the_sheet_is_loaded(reference, write_file):
    path = write_file("a.xlsx", create_xlsx(notes={"A1": "Notes"}, data=TABLE | {reference: "x"}))
    with pytest.raises(DataError, match=r"sheet 'data' is too large \(10 filled cells .* stray"):
        read_rows(path)


def test_formatted_empty_cell_is_not_a_stray_cell(tmp_path):
    workbook = openpyxl.load_workbook(io.BytesIO(create_xlsx(data=TABLE)))
    workbook.active["XFD1048576"].number_format = "0%"
    workbook.save(tmp_path / "a.xlsx")
    assert len(read_rows(tmp_path / "a.xlsx")) == len(TEXTS)


def test_stray_cell_in_open_document(write_file):
    rows = [format_row(format_cell(text), format_empty_cells(1000)) for text in ["text", *TEXTS]]
    rows.append(format_row(format_empty_cells(1001), repeat_count=900_000))
    assert len(read_rows(write_file("a.ods", create_ods(*rows)))) == len(TEXTS)
    stray = format_row(format_empty_cells(99), format_cell("x"))
    with pytest.raises(DataError, match="10 filled cells in 900,010 rows and 100 columns"):
        read_rows(write_file("b.ods", create_ods(*rows, stray)))


def test_rows_keep_their_numbers_in_a_table_that_starts_at_an_offset(write_file):
    path = write_file("a.xlsx", create_xlsx(data={"C5": "text", "D5": "id", "C6": "hi", "D6": 1}))
    assert read_rows(path) == [(6, {"text": "hi", "id": 1})]


def test_merged_cells_in_open_document(write_file):
    margin, covered = format_empty_cells(2), "<table:covered-table-cell/>"
    labels = [format_cell("a", 4), *[covered] * 3, format_cell("b", 3), covered, covered]
    labels.append(format_empty_cells(1))
    content = create_ods(
        format_row(margin, repeat_count=3),
        format_row(margin, format_cell("label"), format_cell("text")),
        *(
            format_row(margin, label, format_cell(text))
            for label, text in zip(labels, TEXTS, strict=True)
        ),
    )
    assert [cells["label"] for _, cells in read_rows(write_file("a.ods", content))] == [
        *"aaaabbb",
        "",
    ]


def test_errors_pass_through_and_no_digits_are_invented(write_file):
    cells = {"A1": "text", "B1": "label", "C1": "id", "A2": "hi", "B2": "#N/A"}
    cells |= {"C2": 1.23456789012346e19, "A3": "bye", "B3": "a", "C3": 123456789012345.0}
    path = write_file("a.xlsx", create_xlsx(data=cells))
    (_, first), (_, second) = read_rows(path)
    assert to_json(first["label"]) == b'"#N/A"'
    assert to_string(first["id"]) == "1.23456789012346e+19"
    assert to_json(second["id"]) == b"123456789012345"
    assert [example.text for example in read_labelled(path, ReadOptions()).examples] == ["bye"]
