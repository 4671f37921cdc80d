"""Parquet as Spark, Impala and Hugging Face Datasets write it."""

import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import detect_format_by_extension, open_table

CLASS_LABEL = {"names": ["a", "b"], "_type": "ClassLabel"}


@pytest.fixture
def write_parquet(tmp_path):
    def write_table(columns, features=None, **options):
        metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet", **options)
        return tmp_path / "a.parquet"

    return write_table


def read_column(path, name, **options):
    with open_table(path, ReadOptions(**options), detect_format_by_extension) as table:
        return [cells[name] for _, cells in table.read_all()]


def test_unannotated_strings_are_decoded(write_parquet):
    path = write_parquet({"text": ["café".encode()], "tags": [[b"a"]], "image": [b"\x89PNG"]})
    assert read_column(path, "text") == ["café"]
    assert read_column(path, "tags") == [["a"]]
    assert read_column(path, "image") == [b"\x89PNG"]


@pytest.mark.parametrize("name", ["text", "label"])
def test_undecodable_string_needs_an_encoding(name, write_parquet):
    path = write_parquet({"text": [b"a"], "label": [b"b"]} | {name: [b"caf\xe9"]})
    with pytest.raises(DataError, match="--encoding"):
        read_labelled(path, ReadOptions())
    assert read_column(path, name, encoding="cp1252") == ["café"]


def test_int96_timestamp_does_not_overflow(write_parquet):
    expected = [datetime.fromisoformat("9999-12-31"), datetime.fromisoformat("0001-01-01")]
    path = write_parquet(
        {"end": expected}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_column(path, "end") == expected


def test_dates_beyond_the_range_of_datetime_become_strings(write_parquet):
    days = pa.array([0, 2_932_897], pa.date32())
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2], days)], ["days"])
    times = pa.array([0, 253_402_300_800_000], pa.timestamp("ms", "UTC"))
    path = write_parquet({"day": days, "nested": nested, "time": times})
    assert list(map(str, read_column(path, "day"))) == ["1970-01-01", "10000-01-01"]
    assert read_column(path, "nested")[1] == {"days": ["10000-01-01"]}
    assert read_column(path, "time")[1].startswith("10000-01-01 00:00:00")


def test_class_labels_are_named(write_parquet):
    path = write_parquet({"label": [1, 0, -1]}, {"label": CLASS_LABEL})
    assert read_column(path, "label") == ["b", "a", None]
    assert read_column(path, "label", label_names=("x", "y")) == [1, 0, None]
    assert read_column(write_parquet({"label": [1, -1]}), "label") == [1, -1]


@pytest.mark.parametrize("feature", [[CLASS_LABEL], {"feature": CLASS_LABEL, "_type": "List"}])
def test_class_label_lists_are_named(feature, write_parquet):
    path = write_parquet({"tags": [[1, 0], [], [-1, -1]]}, {"tags": feature})
    assert read_column(path, "tags") == [["b", "a"], [], None]
