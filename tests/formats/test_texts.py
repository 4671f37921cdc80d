import gzip
import io
import os
import re
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dunnock.core.errors import DataError
from dunnock.formats.io import input_file
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.readers import READERS
from dunnock.formats.tagged import read_tagged
from dunnock.formats.texts import TextBatch, read_texts


def read_batches(source, saved_options=None, on_error="stop", **options):
    return list(read_texts(source, build_read_options(**options), saved_options, on_error=on_error))


def read_text_list(source, **options):
    return [text for batch in read_batches(source, **options) for text in batch.texts]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    content=st.text('a,"\r\n\u2028\x85\x0c\0é🙂', min_size=1),
    block=st.integers(1, 9),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_lines_do_not_depend_on_blocks(content, block, encoding, write_file, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", block)
    if "\n" in content:
        content = f"first\nsecond\n{content}\n"
    lines = re.split("\r*\n" if "\n" in content else "\r", content)
    path = write_file("t.txt", content.encode(encoding))
    assert read_text_list(path, encoding=encoding) == (lines if lines[-1] else lines[:-1])


def test_plain_text_is_not_split_at_commas(write_file, log_messages):
    lines = ["text, please", "", "a\0b,c", "  "]
    assert read_batches(write_file("t.log", "\n".join(lines) + "\n")) == [TextBatch(lines)]
    assert log_messages == ["Read t.log: text, ascii, 4 lines."]
    assert read_text_list(write_file("t.tsv", "well, yes\noh, no\n")) == ["well, yes", "oh, no"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_after_a_long_ascii_prefix(encoding, write_file):
    content = "plain words only\n" * 150_000 + "a café in Genève\n"
    text_batches = read_batches(write_file("t.txt", content.encode(encoding)))
    assert text_batches[-1].texts[-1] == "a café in Genève"
    assert max(len(batch.texts) for batch in text_batches) == 4096


def test_memory_is_bounded(write_file):
    path = write_file("t.gz", gzip.compress((b"word " * 200 + b"\n") * 40_000, 1))
    tracemalloc.start()
    count = sum(len(batch.texts) for batch in read_texts(path, ReadOptions()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 40_000
    assert peak < 12_000_000


@pytest.mark.parametrize(
    ("format", "line"), [(None, "héllo"), (None, '{"text": "héllo"}'), ("jsonl", '"héllo"')]
)
def test_a_piped_line_does_not_wait_for_the_next(format, line, monkeypatch):
    read_fd, write_fd = os.pipe()
    with os.fdopen(read_fd) as stdin, os.fdopen(write_fd, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        stream = read_texts("-", build_read_options(input_format=format))
        for _ in range(2):
            pipe.write(f"{line}\n".encode())
            assert next(stream).texts == ["héllo"]
        pipe.close()
        assert list(stream) == []


def test_other_columns_pass_through(write_file):
    path = write_file("t.csv", "Nr,Betreff,Inhalt\n007,Hi,my card\n008,,\n")
    saved_options = ReadOptions(text_columns=("betreff", "inhalt"))
    (batch,) = read_batches(path, saved_options)
    assert batch.texts == ["Hi\nmy card", ""]
    assert batch.columns[0] == {"Nr": "007", "Betreff": "Hi", "Inhalt": "my card"}
    path = write_file("t.jsonl", f'{{"id": {10**30}, "text": "\\ud800"}}\n{{"text": null}}')
    assert read_batches(path, saved_options) == [TextBatch(["\ud800", ""], [{"id": 10**30}, {}])]


def test_a_missing_text_column_is_not_guessed(write_file, log_messages):
    saved_options = ReadOptions(text_columns=("subject", "body"))
    for header in ("id,subject,resolution", "id,agent,body", "id,agent,resolution_text"):
        with pytest.raises(DataError, match="--text-column from: 'id'"):
            read_batches(write_file("t.csv", f"{header}\n1,Hi,we paid it back\n"), saved_options)
    stream = read_texts(
        write_file("t.csv", "subject,message\nHi,my card\n"), ReadOptions(), saved_options
    )
    assert next(stream).texts == ["Hi\nmy card"]
    assert "so 'message' is used" in log_messages[0]
    stream.close()
    assert (
        read_text_list(write_file("t.csv", "1,my card\n2,a refund\n"), saved_options=saved_options)[
            0
        ]
        == "my card"
    )
    assert "Join more with --text-column" in log_messages[1]


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("csv", "id,body\n1,Ada sang well\n"),
        ("conll", "Ada B-PER\nsang O\nwell O\n"),
        ("conll", "Ada\tPROPN\nsang\tVERB\nwell\tADV\n\n"),
        ("jsonl", '{"body": "Ada sang well"}\n'),
    ],
)
def test_table_is_not_read_as_plain_lines(format, content, write_file, monkeypatch):
    saved_options, path = ReadOptions(text_columns="body"), write_file("t.txt", content)
    assert read_text_list(path, saved_options=saved_options) == ["Ada sang well"]
    assert (
        read_text_list(path, saved_options=saved_options, input_format="text")
        == content.splitlines()
    )
    pipe = io.BufferedReader(io.BytesIO(content.encode()))
    pipe.seekable = lambda: False
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
    if format != "jsonl":
        with pytest.raises(DataError, match=f"--input-format {format}"):
            read_batches("-", saved_options)


@pytest.mark.parametrize("content", ["text\nmore\n", "my card\nno cash\n\ntop up\n", "{sic} so\n"])
def test_short_lines_stay_lines(content, write_file):
    assert read_text_list(write_file("t.txt", content)) == content.splitlines()


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t.jsonl", "t.xlsx"])
def test_an_empty_file_has_no_texts(name, write_file):
    assert read_batches(write_file(name, ""), text_columns="body") == []


def test_a_broken_row_keeps_its_cells(write_file, log_messages):
    path = write_file("t.jsonl", b'{"id": 1, "text": "a"}\n{"id": 2}\n{"id": 3, "text": "\xff"}')
    (batch,) = read_batches(path, on_error="record", encoding="utf-8")
    assert batch.columns == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert log_messages[-1].startswith("t.jsonl: 2 rows failed")


def test_a_blank_line_in_a_single_column_is_a_text(write_file):
    assert read_text_list(write_file("t.csv", 'text\none\n\n"two, three"\n')) == [
        "one",
        "",
        "two, three",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", b"a\n\xff\nc\n"),
        ("t.csv", b'a,1\n"b,2\nc,3\n'),
        ("t.csv", b"a,1\nb,2,2\nc,3\n"),
        ("t.csv", b"a,1\nb,\xff\nc,3\n"),
        ("t.jsonl", b'{"text": "a"}\n{"text": \n{"text": "c"}'),
        ("t.jsonl", b'{"text": "a"}\n{"txet": "b"}\n{"text": "c"}'),
    ],
)
def test_a_broken_row_stops_or_is_recorded(name, content, write_file):
    path = write_file(name, content)
    with pytest.raises(DataError, match=f"{name}:2: "):
        read_batches(path, encoding="utf-8")
    (batch,) = read_batches(path, on_error="record", encoding="utf-8")
    assert (batch.texts, list(batch.errors)) == (["a", "", "c"], [1])
    assert batch.errors[1].startswith(f"{path}:2: ")


def test_documents(write_file, tmp_path):
    first, second = write_file("a.csv", "one,\r\ntwo"), write_file("more/b.txt", "")
    assert read_text_list(first, documents=True) == ["one,\r\ntwo"]
    assert read_batches(tmp_path, documents=True) == [
        TextBatch(["one,\r\ntwo", ""], [{"file": str(first)}, {"file": str(second)}])
    ]
    with pytest.raises(DataError, match="--documents"):
        read_batches(tmp_path)


def test_given_tokens(write_file):
    (batch,) = read_batches(write_file("t.conll", "New\nYork\n\n#big\n"))
    assert batch == TextBatch(["New York", "#big"])
    assert batch.texts[0].offsets == [(0, 3), (4, 8)]
    assert read_text_list(write_file("t.txt", " wo  n't"), tokenized=True)[0].offsets == [
        (1, 3),
        (5, 8),
    ]


def test_plugin_reader_supports_every_task(write_file):
    @READERS.register("shout")
    def read_shouts(file, options):
        for line_number, line in file.lines():
            yield line_number, {"text": line, "label": "loud", "spans": [(0, 3, "CRY")]}

    path = write_file("t.shout", "HEY you")
    assert (
        read_text_list(path)
        == read_text_list(write_file("t.txt", "HEY you"), input_format="shout")
        == ["HEY you"]
    )
    assert read_labelled(path, ReadOptions()).examples[0].labels == ("loud",)
    assert read_tagged(path, ReadOptions()).examples[0].spans == ((0, 3, "CRY"),)
