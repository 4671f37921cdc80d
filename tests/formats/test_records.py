import csv
import io
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dunnock.formats.writers.records import encode_columns_jsonl, merge_record, write_records

TEXT = st.text(st.characters(exclude_categories=["Cs"]))
VALUES = st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT


def serialize_records(batches, format):
    stream = io.BytesIO()
    write_records(batches, stream, format)
    return stream.getvalue()


def serialize_csv_rows(batches):
    content = serialize_records(batches, "csv").decode()
    assert content.startswith("\ufeff")
    return list(csv.reader(io.StringIO(content[1:], newline="")))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(TEXT, VALUES | st.lists(VALUES), max_size=3), max_size=3))
@example([{"text": "\ud800"}, {"id": 10**30}])
def test_json_lines_are_exact(records):
    assert list(map(json.loads, serialize_records([records], "jsonl").splitlines())) == records


def test_formulas_are_escaped_but_numbers_are_not():
    cells = ["=1+1", "+a", "-2+3", "@x", "\tx", " =1", "-5", -0.5, "é\n", None, [{"a": "é"}]]
    assert serialize_csv_rows([[{"=name": cell, "n": 1} for cell in cells]]) == [
        ["'=name", "n"],
        *([f"'{cell}", "1"] for cell in cells[:6]),
        *([cell, "1"] for cell in ["-5", "-0.5", "é\n", "", '[{"a":"é"}]']),
    ]


def test_a_late_key_gets_its_column():
    assert serialize_csv_rows(
        [[{"text": "a", "label": "x"}], [{"text": "\ud800", "error": "bad"}]]
    ) == [
        ["text", "label", "error"],
        ["a", "x", ""],
        ["\\ud800", "", "bad"],
    ]


def test_no_column_is_overwritten():
    assert merge_record(None, {"label": "new"}) == {"label": "new"}
    record = merge_record({"label": "old", "input_label": "older"}, {"label": "new"})
    assert list(record.items()) == [
        ("input_input_label", "old"),
        ("input_label", "older"),
        ("label", "new"),
    ]


@given(st.lists(st.tuples(st.text('a",\n\\ \ud800é'), st.none() | st.floats(0, 1)), min_size=1))
def test_columnar_output_matches_record_output(rows):
    texts, scores = map(list, zip(*rows, strict=True))
    matrix = np.arange(2.0 * len(rows)).reshape(-1, 2)
    lines = encode_columns_jsonl({"text": texts, "score": scores, "vector": matrix}).split(b"\n")
    assert [json.loads(line) for line in lines[:-1]] == [
        {"text": text, "score": score, "vector": vector}
        for text, score, vector in zip(texts, scores, matrix.tolist(), strict=True)
    ]


@given(
    st.lists(
        st.floats(-2, 2, width=32) | st.floats(-(2**27), 2**27, width=32) | st.integers(-999, 999),
        min_size=1,
    ),
    st.sampled_from([1, 1e-3, 1e-6]),
)
def test_array_output_matches_rounding(values, scale):
    numbers = np.array(values, np.float32) * np.float32(scale)
    columns = {"one": numbers, "many": np.stack([numbers, -numbers[::-1]], axis=1)}
    records = json.loads(b"[%b]" % encode_columns_jsonl(columns, end=b",")[:-1])
    for name, column in columns.items():
        assert [record[name] for record in records] == column.astype(float).round(7).tolist()
    assert all(type(record["one"]) is float for record in records)


@pytest.mark.parametrize("cell", ["plain", "\ud800", 2**70], ids=["plain", "surrogate", "huge"])
def test_non_finite_numbers_are_written_as_null(cell):
    numbers = [float("inf"), float("-inf"), float("nan")]
    record = {"cell": cell, "nested": {"numbers": numbers}, "array": np.array(numbers, np.float32)}
    write_records([[record]], stream := io.BytesIO(), "jsonl")
    expected = {"cell": cell, "nested": {"numbers": [None] * 3}, "array": [None] * 3}
    assert json.loads(stream.getvalue()) == expected
