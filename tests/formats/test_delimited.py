"""Delimiters, quoted cells and headers of CSV and TSV files."""

import csv
import io
import random
import subprocess
import sys

import clevercsv
import pytest

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.options import build_read_options
from dunnock.formats.readers import detect_format_by_extension, open_table
from dunnock.formats.tables.dialect import MAX_SAMPLE_CHARACTERS, detect_layout

CELLS = {
    "email": "Hello,\nmy parcel is late.\nKind regards,\nAda",
    "stack trace": "It crashes:" + "\n\tat com.acme.Shop.pay(Shop.java:1)" * 40,
    "longer than the sample": "It crashes:" + "\n\tat com.acme.Shop.pay(Shop.java:1)" * 400,
    "Markdown table": "see" + "\n|item|1|" * 40,
    "pasted table": "see table" + "\nitem\t3 boxes" * 40 + "\nthanks",
    "pasted CSV": "a,b;c\n" * 40 + 'say "1","2"',
    "line endings": "one\r\ntwo\rthree\nfour",
}


def format_table(rows, delimiter=",", line_ending="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_ending).writerows(rows)
    return text.getvalue()


def read_rows(path, **options):
    with open_table(path, build_read_options(**options), detect_format_by_extension) as table:
        return [cells for _, cells in table.read_all()]


def create_records(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize("header", [("id", "text"), ("text", "id")])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("cell", CELLS)
def test_quoted_cells_pass_through_unchanged(cell, delimiter, header, write_file):
    for cell_count in (1, 9):
        texts = [CELLS[cell]] * cell_count + ["my parcel is late"] * (9 - cell_count)
        expected = [{"id": str(index), "text": text} for index, text in enumerate(texts)]
        rows = [header, *([record[name] for name in header] for record in expected)]
        assert read_rows(write_file("a.csv", format_table(rows, delimiter))) == expected


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_quoted_tsv_cell_whose_lines_look_like_rows(line_ending, write_file):
    header, rows = ("text", "label"), [(f"a\tb {index}\nc", "x") for index in range(30)]
    path = write_file("a.tsv", format_table([header, *rows], "\t", line_ending))
    assert read_rows(path) == create_records(header, rows)


@pytest.mark.parametrize("seed", range(40))
def test_delimiter_is_detected_among_punctuation(seed, write_file):
    rng = random.Random(seed)
    words = ["it's", "late,", "1,000", "a|b", "so;", '5"', "'ok'", "C:\\", "é", "\n", "parcel"]
    header = ("text", "label", "score")
    rows = [
        (" ".join(["my", *rng.choices(words, k=6), "order"]), rng.choice(["a", "a,b"]), "0,5")
        for _ in range(rng.choice([1, 3, 300]))
    ]
    path = write_file("a.csv", format_table([header, *rows], rng.choice(",;\t|")))
    assert read_rows(path, encoding="utf-8") == create_records(header, rows)


def test_character_that_joins_values_is_not_the_delimiter(write_file):
    path = write_file("a.csv", "text;label\n" + "my parcel;1,2,3,4,5\n" * 9)
    assert read_rows(path) == [{"text": "my parcel", "label": "1,2,3,4,5"}] * 9


@pytest.mark.parametrize("delimiter", ";\t|")
def test_decimal_commas_in_a_headerless_file(delimiter, write_file):
    rows = [("my parcel", "0,5"), ("a refund", "-1,25")]
    assert read_rows(write_file("a.csv", format_table(rows, delimiter))) == create_records(
        "12", rows
    )


@pytest.mark.parametrize(
    "content", ["Export, May 2024\n\ntext;label\nlate, again;a\n", "text; label\nlate, again; a\n"]
)
def test_space_after_a_delimiter_or_a_comma(content, write_file):
    assert read_rows(write_file("a.csv", content)) == [{"text": "late, again", "label": "a"}]


@pytest.mark.parametrize("delimiter", ";|")
def test_punctuation_in_a_single_column_is_text(delimiter, write_file):
    text = f"hello{delimiter} my parcel is late"
    assert read_rows(write_file("a.csv", "text\n" + f"{text}\n" * 30)) == [{"text": text}] * 30


@pytest.mark.parametrize(
    ("option", "delimiter"), [("tab", "\t"), ("\\t", "\t"), ("\t", "\t"), (":", ":"), (" ", " ")]
)
def test_delimiter_option_overrides_detection(option, delimiter, write_file):
    header, rows = ("text", "a,b"), [("my parcel,late", "x")] * 3
    path = write_file("a.csv", format_table([header, *rows], delimiter))
    assert read_rows(path, delimiter=option) == create_records(header, rows)


@pytest.mark.parametrize("delimiter", ["", "::"])
def test_invalid_delimiter_is_refused(delimiter, write_file):
    with pytest.raises(SettingsError, match="delimiter cannot be"):
        read_rows(write_file("a.csv", "text\nhello\n"), delimiter=delimiter)


def test_row_with_extra_cells_names_the_delimiter_option(write_file):
    with pytest.raises(DataError, match=r"a\.csv:2: .*--delimiter"):
        read_rows(write_file("a.csv", "text\n" + "hello;again\n" * 9))


@pytest.mark.parametrize("line", ["a" * 10**5 + ";b", "a;" * 10**5, ';"""a' * 10**4])
def test_clevercsv_gets_one_bounded_sample(line, monkeypatch):
    samples = []
    monkeypatch.setattr(clevercsv.Detector, "detect", lambda _, text, **__: samples.append(text))
    detect_layout([line] * 20, ",")
    assert len(samples) == 1
    assert len(samples[0]) <= MAX_SAMPLE_CHARACTERS


def test_ordinary_csv_does_not_import_clevercsv():
    script = (
        "import sys; from dunnock.formats.tables.dialect import detect_layout;"
        "detect_layout(['text,label', '\"a, b;c\",x|y'], ','); sys.exit('clevercsv' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("row_count", [2, 30])
@pytest.mark.parametrize("names", [("Message", "Channel", "Decision"), ("Brief", "Weg", "Urteil")])
def test_header_with_an_unnamed_index_column(names, row_count, write_file):
    values = [("text", "accept"), ("email", "reject")]
    rows = [(str(index), f"Is {index} late?", *values[index % 2]) for index in range(row_count)]
    path = write_file("a.csv", format_table([("", *names), *rows]))
    assert read_rows(path) == create_records(("1", *names), rows)


def test_values_that_are_known_names_do_not_make_a_header(write_file):
    rows = [(f"Is parcel {index} late?", "text", "accept") for index in range(9)]
    assert read_rows(write_file("a.csv", format_table(rows))) == create_records("123", rows)


QUALTRICS = [
    ("StartDate", "Q1"),
    ("Start Date", "What should we do better?"),
    ('{"ImportId":"startDate"}', '{"ImportId":"QID1_TEXT"}'),
]
SURVEYMONKEY = [("Respondent ID", "What should we do better?"), ("", "Open-Ended Response")]


@pytest.mark.parametrize("title", [[], [("Survey",), ()]])
@pytest.mark.parametrize(
    "header_rows", [QUALTRICS, QUALTRICS[:2], [*QUALTRICS[:2], (), QUALTRICS[2]], SURVEYMONKEY]
)
def test_survey_header_rows_are_not_records(header_rows, title, write_file):
    rows = [(f"2026-03-0{day}", f"Send invoice {day} sooner") for day in range(1, 10)]
    path = write_file("a.csv", format_table([*title, *header_rows, *rows]))
    assert read_rows(path) == create_records(header_rows[0], rows)
