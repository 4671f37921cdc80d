import csv
import gzip
import io
import json
import zipfile
from html import escape

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.io import input_file
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options

ROWS = [
    ("Où est ma carte, s'il vous plaît ?", "card"),
    ('The "café" charged me €45 twice', "refund"),
    ("My card hasn’t arrived; it is très late", "card"),
    ("Please give my money back", "refund"),
]


def format_table(rows, separator=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


def create_xlsx(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def create_ods(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    lines = ("".join(cell.format(escape(value)) for value in row) for row in rows)
    sheet = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{sheet}</table:table>')
    return buffer.getvalue()


def read_rows(source, saved_options=None, **options):
    dataset = read_labelled(source, build_read_options(**options), saved_options)
    return [(example.text, *example.labels) for example in dataset.examples]


FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CLEAN = format_table([("text", "label"), *ROWS])
RECORDS = FRAME.to_dict("records")
FILE_CONTENTS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "crlf.CSV": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": format_table([(" TEXT", "Label "), *ROWS], ";"),
    "hint.csv": "sep=|\n" + format_table(ROWS, "|"),
    "title.csv": "Tickets,\nExported,today\n\n" + CLEAN,
    "gaps.csv": CLEAN.replace("card\n", "card\n,\n\n  \n"),
    "padded.csv": "label, text\n" + "".join(f"{b}, {format_table([[a]])}" for a, b in ROWS),
    "joined.csv": format_table([("text", "label"), *ROWS[:2], ("text", "label"), *ROWS[2:]]),
    "headerless.csv": format_table(ROWS),
    "table.txt": CLEAN,
    "swapped.tsv": format_table([row[::-1] for row in ROWS], "\t"),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
    "spaces.train": "".join(f"{label} {text}\n" for text, label in ROWS),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "book.xlsx": create_xlsx(notes=[["Hello"]], data=[["Tickets"], [], ("Text", "Label"), *ROWS]),
    "book.ods": create_ods([("Text", "Label"), *ROWS]),
    "table.parquet": FRAME.to_parquet(),
    "table.parquet.gz": gzip.compress(FRAME.to_parquet(), mtime=0),
}


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_all_formats_give_the_same_examples(name, write_file, log_messages):
    dataset = read_labelled(write_file(name, FILE_CONTENTS[name]), ReadOptions())
    assert [(example.text, *example.labels) for example in dataset.examples] == ROWS
    assert len(log_messages) == 1
    assert dataset.sha256 == read_labelled(ROWS, ReadOptions()).sha256
    assert dataset.sha256 != read_labelled(ROWS[1:], ReadOptions()).sha256


def test_data_in_memory():
    class Polars:
        def iter_rows(self, named):
            return iter(RECORDS)

    assert (
        read_rows(FRAME)
        == read_rows(RECORDS)
        == read_rows(iter(ROWS))
        == read_rows(Polars())
        == ROWS
    )
    assert read_rows(pd.DataFrame({"text": ["a", "b"], "label": [1, None]})) == [("a", "1")]
    assert read_rows([("a", np.array([1, 2])), ("b", []), ("c", None)]) == [("a", "1", "2"), ("b",)]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILE_CONTENTS["packed.csv.gz"])))
    assert read_rows("-") == ROWS


def test_one_directory_per_label(write_file, tmp_path):
    write_file("bad/1.txt", "dull\r\nfilm\r\n")
    write_file("good/2.txt", "fine film")
    write_file("good/.DS_Store", b"\0\0\0\1")
    examples = read_labelled(tmp_path, ReadOptions()).examples
    assert [(example.text, *example.labels) for example in examples] == [
        ("dull\nfilm", "bad"),
        ("fine film", "good"),
    ]
    assert examples[1].place.source == str(tmp_path / "good/2.txt")


def test_summary_and_skipped_rows_are_logged(write_file, log_messages):
    path = write_file("t.csv", 'id,body,intent\n1,"a\nb",card\n2,c,\n3,d,card\n4,,card\n5,e, \n')
    assert read_rows(path) == [("a\nb", "card"), ("d", "card")]
    assert log_messages == [
        "Read t.csv: csv, ascii, 2 rows; text: 'body'; labels: 'intent'; unused: 'id'.",
        "t.csv: skipped 2 rows with no label (lines 4, 7).",
        "t.csv: skipped 1 row with no text (line 6).",
    ]


def test_labels_stay_strings(write_file):
    rows = [(f"text number {label}", label) for label in ["01", "1", "1.0", "NA", "None", "true"]]
    assert read_rows(write_file("t.csv", format_table(rows))) == rows


@pytest.mark.parametrize("first", [("hello", "greeting"), ("why is that?", "question")])
def test_no_row_is_lost_as_a_header(first, write_file):
    rows = [first, ("that is all for today", "bye"), ("see you next week then", "bye")]
    assert read_rows(write_file("t.csv", format_table(rows))) == rows


def test_nonstandard_header_is_detected_from_values(write_file):
    assert (
        read_rows(write_file("t.csv", format_table([("Nachricht", "Thema"), *ROWS * 6])))
        == ROWS * 6
    )
    small = write_file("s.csv", format_table([("Nachricht", "Thema"), *ROWS]))
    assert read_rows(small, header=True) == read_rows(small, text_columns="nachricht") == ROWS


def test_bare_quotes_in_tsv_do_not_merge_rows(write_file):
    rows = [('"It opens', "a"), ('it is 5"', "b"), ('"So" he said', "a"), ('"never shut', "b")]
    bare = "".join(f"{text}\t{label}\n" for text, label in rows)
    assert read_rows(write_file("t.tsv", bare + '"two\n""lines"""\ta\n')) == [
        *rows,
        ('two\n"lines"', "a"),
    ]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    texts=st.lists(st.text('ab ,;|"\n\u2028\x85é').map(lambda text: f"x{text}y"), min_size=1),
    separator=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_reads_what_the_csv_module_writes(texts, separator, end, write_file):
    rows = [(text, "a") for text in texts]
    path = write_file("t.csv", format_table([("text", "label"), *rows], separator, end))
    assert read_rows(path, encoding="utf-8") == rows


def test_a_cell_of_millions_of_characters(write_file):
    rows = [("word, " * 500_000 + "end", "a"), ("short text", "b")]
    assert read_rows(write_file("t.csv", format_table([("text", "label"), *rows]))) == rows


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["3,5,27", "3", "5", "27"], [("3", "5", "27"), ("3",), ("5",), ("27",)]),
        (["a | b", "b", "a"], [("a", "b"), ("b",), ("a",)]),
        (["['a', 'b']", "[]"], [("a", "b"), ()]),
        (["Billing, refunds", "Billing"], [("Billing, refunds",), ("Billing",)]),
        (["Sci/Tech", "Sci", "Tech"], [("Sci/Tech",), ("Sci",), ("Tech",)]),
    ],
)
def test_several_labels_need_clear_evidence(cells, labels):
    assert [row[1:] for row in read_rows([("text", cell) for cell in cells])] == labels


@pytest.mark.parametrize(
    "cells",
    [
        ["Billing", "Billing, refunds", "Shipping", "Shipping, refunds"],
        ["1", "1,5", "2,5", "5"],
        ["1", "1,5", "2", "2,5", "5"],
        ["a,x", "a,y", "b,x", "b,y"],
    ],
)
def test_ambiguous_separator_requires_the_option(cells):
    pairs = [("text", cell) for cell in cells]
    with pytest.raises(DataError, match="--label-separator ','"):
        read_rows(pairs)
    assert read_rows(pairs, label_separator="") == pairs


def test_disabled_separator_is_saved():
    saved_options = read_labelled([("a", "x, y"), ("b", "z")], ReadOptions()).options
    pairs = [("a", "x, y"), ("b", "x"), ("c", "y")]
    assert read_rows(pairs, saved_options) == pairs


def test_indicator_columns_are_selected_and_saved(write_file):
    path = write_file("t.csv", "text,done,rude,spam,who\nso rude,1,1.0,0.0,a\nbuy now,0,,1.0,b\n")
    saved_options = read_labelled(path, build_read_options(label_column=["rude", "spam"])).options
    assert read_rows(path, saved_options) == [("so rude", "rude"), ("buy now", "spam")]
    with pytest.raises(DataError, match=r"t\.csv:2: 'who' holds 'a'"):
        read_rows(path, label_column=["rude", "who"])
    with pytest.raises(DataError, match="no column 'spam'"):
        read_rows(write_file("u.csv", "text,rude,tag\nso rude,1,x\n"), saved_options)


def test_only_a_standard_name_replaces_a_saved_column(write_file, log_messages):
    saved_options = ReadOptions(text_columns="body", label_column="queue")
    with pytest.raises(DataError, match=r"no column 'queue'.*--label-column from: 'id', 'agent'"):
        read_rows(write_file("t.csv", "id,body,agent\n1,a b,ann\n2,c d,ann\n"), saved_options)
    assert read_rows(write_file("t.csv", "body,intent,agent\na b,x,ann\n"), saved_options) == [
        ("a b", "x")
    ]
    assert "so 'intent' is used" in log_messages[0]
    assert (
        read_rows(write_file("t.csv", format_table(ROWS)), saved_options)
        == read_rows(ROWS, saved_options)
        == ROWS
    )


@pytest.mark.parametrize("gold", ["category", "input_label"])
@pytest.mark.parametrize(
    "predicted", [{"label": "b", "score": 0.9}, {"labels": [{"label": "b", "score": 0.9}]}]
)
def test_predictions_are_not_used_as_gold_labels(gold, predicted, log_messages):
    records = [{gold: "a", "text": "hi", **predicted}]
    for saved_options in (None, ReadOptions(label_column=next(iter(predicted)))):
        with pytest.raises(DataError, match=f"--label-column from: '{gold}'"):
            read_rows(records, saved_options)
    assert read_rows(records, label_column=gold) == [("hi", "a")]
    assert read_rows(records, label_column=next(iter(predicted))) == [("hi", "b")]
    assert not any("predictions" in line for line in log_messages)
    assert read_rows([{"text": "hi", **predicted}]) == [("hi", "b")]
    assert any("may hold predictions" in line for line in log_messages)


@pytest.mark.parametrize(
    "invalid_record",
    [{"body": "c", "category": "d"}, {"text": "c", "category": "d"}, {"a": "c", "b": "d"}],
)
def test_records_with_other_keys_are_refused(invalid_record):
    with pytest.raises(DataError, match="<data>:5: this record has"):
        read_rows([*RECORDS, invalid_record])
    assert read_rows([*RECORDS, {"text": "not labelled yet"}]) == ROWS


def test_other_ways_to_give_several_labels(write_file):
    expected = [("so rude", "toxic", "off_topic"), ("all fine",), ("buy now", "off_topic")]
    flags = "comment_text,toxic,off_topic\nso rude,1,1\nall fine,0,0\nbuy now,0,1\n"
    assert read_rows(write_file("t.csv", flags)) == expected
    assert (
        read_rows(write_file("t.txt", "__label__toxic __label__off_topic so rude\n"))
        == expected[:1]
    )


def test_columns_by_name_or_number(write_file):
    path = write_file("t.csv", "Subject,Body,Queue,Who\nHi,my card,cards,ann\n,refund me,pay,bo\n")
    options = build_read_options(text_columns=["subject", 2], label_column=3, group_column="WHO")
    dataset = read_labelled(path, options)
    assert [(example.text, example.labels, example.group) for example in dataset.examples] == [
        ("Hi\nmy card", ("cards",), "ann"),
        ("refund me", ("pay",), "bo"),
    ]
    assert dataset.options == ReadOptions(
        text_columns=("Subject", "Body"), label_column="Queue", group_column="Who"
    )


def test_saved_columns_are_defaults_and_label_rules_apply(write_file):
    training = write_file("a.tsv", "what a day\t0,1\nso sad today\t1\nso glad today\t0\n")
    options = build_read_options(label_names=["joy", "grief"], label_map={"low": ["grief"]})
    saved_options = read_labelled(training, options).options
    assert saved_options.label_separator == ","
    assert read_rows(write_file("b.tsv", "1,0\tmixed feelings\n"), saved_options) == [
        ("mixed feelings", "low", "joy")
    ]
    assert read_rows([("a", "grief"), ("b", "low")], saved_options) == [("a", "low"), ("b", "low")]
    assert read_rows([("a", "grief")], saved_options, label_map="grief=sad") == [("a", "sad")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", "text,label\n", "no rows of data"),
        ("t.csv", bytes(range(256)) * 9, "is a binary file"),
        ("t.csv.gz", FILE_CONTENTS["packed.csv.gz"][:-20], "gzip data is cut short"),
        ("t.xlsx", FILE_CONTENTS["book.xlsx"][:500], "not a readable workbook"),
        ("t.parquet", FILE_CONTENTS["table.parquet"][:-9], "not readable Parquet"),
        ("t.csv", 'text,label\na,b\n"open,b\nc,d\n"e, f",g\n', "t.csv:3: a quote opens"),
        ("t.csv", "text,label\none, two,b\nc, d,a\n", "t.csv:2: this row has 3 cells"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n\n{"text": \n', "t.jsonl:3: this is not valid"),
        ("t.jsonl", '{"text": "a", "label": [[0, 1, "X"]]}', "t.jsonl:1: .* is not a label"),
        ("t.csv", "text,x,y\n" + "a b,p,q\nc d,r,s\n" * 2, "--label-column from: 'x', 'y'"),
        ("t.csv", "x,y,label\na b,c d,p\ne f,g h,q\n", "--text-column from: 'x', 'y'"),
        ("t.csv", "id,text\n1,a b\n2,c d\n", "no column seems to hold the labels"),
        ("t.csv", "id,label\n1,a\n2,b\n", "no column seems to hold the text"),
        ("t.txt", "One day\nWe went\nIt rained\nSo sad\n", "cannot tell the labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_invalid_file_error_messages(name, content, message, write_file):
    with pytest.raises(DataError, match=message):
        read_rows(write_file(name, content))


def test_invalid_path_and_option_error_messages(write_file, tmp_path, monkeypatch):
    path = write_file("t.csv", FILE_CONTENTS["windows.csv"])
    with pytest.raises(DataError, match="no such file"):
        read_rows(tmp_path / "missing.csv")
    with pytest.raises(DataError, match="directory with no subdirectories"):
        read_rows(tmp_path)
    with pytest.raises(DataError, match="Did you mean 'label'"):
        read_rows(path, label_column="lable")
    with pytest.raises(DataError, match=r"t\.csv:2: this line is not valid utf-8"):
        read_rows(path, encoding="utf-8")
    with pytest.raises(SettingsError, match="no encoding 'hex'"):
        read_rows(path, encoding="hex")
    with pytest.raises(DataError, match="no sheet 'date'"):
        read_rows(write_file("t.xlsx", FILE_CONTENTS["book.xlsx"]), sheet="date")
    monkeypatch.setattr(input_file, "MAX_CHARACTERS", 5)
    with pytest.raises(DataError, match=r"t\.csv:1: this line is over the limit"):
        read_rows(path)


def test_hidden_sheet_is_skipped_and_similar_sheets_are_ambiguous(write_file):
    header = ("Text", "Label")
    path = write_file(
        "a.xlsx", create_xlsx(old=[header, *ROWS, *ROWS], new=[["May"], header, *ROWS])
    )
    with pytest.raises(DataError, match="--sheet from: 'old', 'new'"):
        read_rows(path)
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert read_rows(path) == ROWS
    assert read_rows(path, sheet="old") == ROWS * 2


def test_a_merged_label_counts_in_each_row_of_its_group(write_file):
    rows = [(f"ticket {index}", "ab"[index // 3]) for index in range(6)]
    path = write_file("a.xlsx", create_xlsx(data=[["Tickets"], ("Text", "Label"), *rows]))
    book = openpyxl.load_workbook(path)
    for cells in ("A1:B1", "B3:B5", "B6:B20", "A8:A9"):
        book.active.merge_cells(cells)
    book.save(path)
    assert read_rows(path) == rows


def test_comment_column_does_not_replace_the_text_column(write_file):
    rows = [(f"the parcel {index} is late", "Called back", "a") for index in range(9)]
    path = write_file("a.csv", format_table([("Details", "Comment", "Team"), *rows]))
    with pytest.raises(DataError, match="has no column 'Description'"):
        read_rows(path, ReadOptions(text_columns="Description", label_column="Team"))
