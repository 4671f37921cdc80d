"""Files that resemble another layout are read correctly or refused with the fix."""

import json

import pytest
from openpyxl import Workbook

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.tagged import read_tagged
from dunnock.formats.texts import read_texts
from dunnock.tasks.task import TASKS
from dunnock.workflows.sources import read_datasets

NOUNS = ["parcel", "invoice", "card", "refund", "order", "login"]
TEXTS = [f"Is my {noun} {state} today?" for noun in NOUNS for state in ("late", "lost", "ready")]
TEAMS = ["billing", "delivery"] * 9


def format_rows(header, *columns):
    return header + "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))


def read_labels(cells, **options):
    dataset = read_labelled(list(zip(TEXTS, cells, strict=False)), build_read_options(**options))
    return [example.labels for example in dataset.examples]


def test_negative_class_is_refused_beside_other_classes():
    records = [
        {"text": text, "label": "spam", "answer": answer}
        for text, answer in zip(TEXTS, ("accept", "reject"), strict=False)
    ]

    def read_records(known_labels, **options):
        task, read_options = TASKS["classify"](), build_read_options(**options)
        return read_datasets(task, [records], read_options, known_labels=known_labels)

    with pytest.raises(DataError, match="--label-map 'NOT_spam=LABEL'"):
        read_records(["spam", "news", "work"])
    assert read_records(["spam", "NOT_spam"])
    assert read_records(["spam", "work"], label_map="NOT_spam=work")
    assert read_records(["spam", "work"], label_column="label")


@pytest.mark.parametrize("date", ["1/{}/2026 10:00:00", "2026/01/{:02} 9:00:00 AM GMT+1"])
@pytest.mark.parametrize("header", ["Timestamp,What is your question?,Which team is it for?\n", ""])
def test_name_above_dates_is_a_header(write_file, header, date):
    path = write_file("a.csv", format_rows(header, map(date.format, range(1, 19)), TEXTS, TEAMS))
    examples = read_labelled(path, ReadOptions(text_columns=2)).examples
    assert [example.text for example in examples] == TEXTS


@pytest.mark.parametrize("labels", [TEAMS, ["0", "1"] * 9])
def test_default_pandas_header_is_skipped(write_file, labels):
    path = write_file("a.csv", format_rows("0,1\n", TEXTS, labels))
    for options in (ReadOptions(), ReadOptions(text_columns=1)):
        assert [example.text for example in read_labelled(path, options).examples] == TEXTS


@pytest.mark.parametrize(
    "cells",
    [
        ["vip web", "web vip", "vip card", "card vip"],
        ["lost_card vip", "lost_card web", "late_fee vip", "late_fee web"],
    ],
)
def test_space_separated_tags_are_refused(cells):
    with pytest.raises(DataError, match="--label-separator ' '"):
        read_labels(cells)
    assert read_labels(cells, label_separator=" ") == [tuple(cell.split()) for cell in cells]


@pytest.mark.parametrize("cells", [["a;#b", "a"], [";#a;#b;#", "a"], ["1;#a;#2;#b", "1;#a"]])
def test_sharepoint_labels_are_split(cells):
    assert read_labels(cells) == [("a", "b"), ("a",)]


@pytest.mark.parametrize(
    "cells",
    [
        ["North", "South", "East", "North East", "South East"],
        ["north", "south", "east", "northeast", "southeast"],
        ["low", "medium", "high", "low-medium", "medium-high"],
        ["very good", "very bad", "quite good", "quite bad"],
    ],
)
def test_compound_class_names_are_kept(cells):
    assert read_labels(cells) == [(cell,) for cell in cells]


def test_label_separator_accepts_the_escape_in_its_error_message():
    assert read_labels(["a\nb", "a", "b"], label_separator="\\n")[0] == ("a", "b")


@pytest.mark.parametrize("template", ["<{}@mail.example.com>", "Reviewed by agent {}"])
def test_ids_and_boilerplate_conflict_with_a_text_name(write_file, template):
    content = format_rows("message,Details,Team\n", map(template.format, range(18)), TEXTS, TEAMS)
    with pytest.raises(DataError, match="--text-column from: 'Details', 'message'"):
        read_labelled(write_file("a.csv", content), ReadOptions())


def test_tiny_file_may_have_one_row_per_class(write_file):
    intents = ["_".join(text.split()[2:4]) for text in TEXTS]
    path = write_file("a.csv", format_rows("text,intent,team\n", TEXTS, intents, TEAMS))
    assert read_labelled(path, ReadOptions()).options.label_column == ("intent",)


@pytest.mark.parametrize(
    ("name", "header", "template"),
    [
        ("a.csv", "token_id,word,tag\n", "{position},{word},{tag}"),
        ("a.jsonl", "", '{{"token_id": {position}, "word": "{word}", "tag": "{tag}"}}'),
        ("a.tsv", "", "{position}\t{word}\t{tag}"),
        ("a.tsv", "", "{row}\t{sentence}\t{word}\t{tag}"),
        ("a.tsv", "", "{word}\t{tag}\t{sentence}"),
    ],
)
def test_token_table_is_split_into_sentences(write_file, name, header, template):
    tokens = [("Ada", "B-PER"), ("sang", "O"), ("very", "O"), ("well", "O")] * 5
    content = header + "".join(
        template.format(row=row, sentence=row // 4, position=row % 4, word=word, tag=tag) + "\n"
        for row, (word, tag) in enumerate(tokens)
    )
    examples = read_tagged(write_file(name, content), ReadOptions()).examples
    expected = [("Ada sang very well", ((0, 3, "PER"),))] * 5
    assert [(example.text, example.spans) for example in examples] == expected


def test_zero_tag_error_suggests_the_letter(write_file):
    with pytest.raises(DataError, match="letter 'O'"):
        read_tagged(write_file("a.txt", "Ada\tB-PER\nsang\t0\n"), ReadOptions())


def test_central_european_letters_are_not_read_as_symbols(write_file):
    content = "\n".join([*TEXTS * 9, "Moja przesyłka nie dotarła"]).encode("cp1250")
    with pytest.raises(DataError, match="--encoding"):
        list(read_texts(write_file("a.txt", content), ReadOptions()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "#FORMAT=WebAnno TSV 3.3\n#T_SP=a.B|value\n\n#Text=Ada\n1-1\t0-3\tAda\t_\t\n"),
        ("a.json", json.dumps([{"id": 1, "data": {"text": "Ada"}, "annotations": []}])),
    ],
)
def test_annotation_exports_are_prediction_input(write_file, name, content):
    (batch,) = read_texts(write_file(name, content), ReadOptions())
    assert batch.texts == ["Ada"]


def test_missing_column_error_names_the_sheets():
    workbook = Workbook()
    for row in (["text", "label"], ["late", "a"], ["lost", "b"]):
        workbook.active.append(row)
    workbook.create_sheet("Tickets").append(["Question", "Team"])
    workbook.save("a.xlsx")
    with pytest.raises(DataError, match=r"Sheet 'Sheet' .*--sheet.*'Tickets'"):
        read_labelled("a.xlsx", ReadOptions(text_columns="Question"))


@pytest.mark.parametrize("delimiter", ['"', "\n", "\r"])
def test_reserved_delimiter_is_refused(delimiter):
    with pytest.raises(SettingsError, match="cannot delimit"):
        build_read_options(delimiter=delimiter)
