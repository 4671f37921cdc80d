"""Column names that conflict with their content, or that repeat."""

import pandas as pd
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import detect_format_by_extension, open_table
from dunnock.formats.tables.columns import ColumnResolver

TEXTS = [f"My parcel {index} has not arrived yet" for index in range(30)]
TEAMS = ["billing", "delivery", "account"] * 10
CODES = [f"A{index:05}" for index in range(30)]


def create_columns(source, saved_options=None, **options):
    with open_table(source, ReadOptions(), detect_format_by_extension) as table:
        rows = [cells for _, cells in table.read_all()]
    return ColumnResolver("a.csv", rows, ReadOptions(**options), saved_options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Comment", ["ok", "done"] * 15),
        ("Comment", ["Called back", "Left a message"] * 15),
        ("Comment", [""] * 29 + ["Called back"]),
        ("Document", CODES),
        ("Review", [1, 2, 3, 4, 5] * 6),
        ("text", ["yes", "no"] * 15),
    ],
)
def test_text_name_that_conflicts_with_the_content(name, values):
    frame = pd.DataFrame({"Complaint": TEXTS, name: values, "Category": TEAMS})
    with pytest.raises(DataError, match=f"--text-column from: 'Complaint', '{name}'"):
        create_columns(frame).resolve_text_columns()
    assert create_columns(frame, text_columns=name).resolve_text_columns() == [name]
    assert create_columns(frame, ReadOptions(text_columns=name)).resolve_text_columns() == [name]


@pytest.mark.parametrize("name", ["Asset Tag", "Target", "label"])
def test_label_name_that_conflicts_with_the_content(name):
    frame = pd.DataFrame({"Description": TEXTS, "Team": TEAMS, name: CODES})
    with pytest.raises(DataError, match=f"--label-column from: 'Team', '{name}'"):
        create_columns(frame).resolve_label_columns()
    assert create_columns(frame, label_column=name).resolve_label_columns() == [name]


@pytest.mark.parametrize(
    "columns",
    [
        {"text": TEXTS[:3] * 10, "reason": TEXTS, "label": TEAMS},
        {"text": [letter * 3 for letter in "abcdefghijklmno"] * 2, "label": TEAMS},
        {"text": TEXTS, "label": [f"a|{code}" for code in CODES], "split": TEAMS},
        {"text": TEXTS[:4], "label": CODES[:4], "split": ["a", "a", "b", "b"]},
        {"text": TEXTS, "label": TEAMS, "label_2": TEAMS[::-1]},
    ],
)
def test_ordinary_tables_are_not_refused(columns):
    resolver = create_columns(pd.DataFrame(columns))
    assert (resolver.resolve_text_columns(), resolver.resolve_label_columns()) == (
        ["text"],
        ["label"],
    )


@pytest.mark.parametrize("name", ["Labels", "Component"])
def test_repeated_label_columns_are_all_returned(name, write_file):
    rows = [(text, team, "urgent", "") for text, team in zip(TEXTS, TEAMS, strict=True)]
    frame = pd.DataFrame(rows, columns=["text", name, name, name])
    path = write_file("a.csv", frame.to_csv(index=False))
    expected = [name, f"{name}_3", f"{name}_4"]
    assert (
        create_columns(path).resolve_label_columns()
        == create_columns(frame).resolve_label_columns()
        == expected
    )
    assert create_columns(path, label_column=name).resolve_label_columns() == expected
    assert create_columns(path, label_column=2).resolve_label_columns() == [name]
    assert create_columns(pd.read_csv(path)).resolve_label_columns() == [
        name,
        f"{name}.1",
        f"{name}.2",
    ]


def test_later_file_may_repeat_the_label_column_differently(write_file):
    saved_options = ReadOptions(text_columns="text", label_column=("Labels", "Labels_3"))
    path = write_file("a.csv", "id,text,Labels,Labels\n1,my parcel,a,b\n")
    assert create_columns(path, saved_options).resolve_label_columns() == ["Labels", "Labels_4"]
    path = write_file("b.csv", "text,Labels\nmy parcel,a\n")
    assert create_columns(path, saved_options).resolve_label_columns() == ["Labels"]
