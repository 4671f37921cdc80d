import gzip
import io
import random
import sys

import pyarrow.parquet
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.options import ReadOptions
from dunnock.formats.texts import read_texts


def pipe_bytes(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    return "-"


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize("level", [1, 9])
@pytest.mark.parametrize("line", [b"\n", b"\r\n", b"\r", b" \n", b"a\n"])
def test_gzipped_filler_is_refused_before_the_first_text(
    write_file, monkeypatch, line, level, is_piped
):
    content = gzip.compress(line * 2**21, level) * 100
    source = pipe_bytes(monkeypatch, content) if is_piped else write_file("a.txt.gz", content)
    with pytest.raises(DataError, match="unpacks to over"):
        next(read_texts(source, ReadOptions()))


def test_filler_after_incompressible_text_is_refused_before_the_first_text(write_file):
    prefix = random.Random(0).randbytes(100_000).hex("\n", 40).encode()
    path = write_file("a.txt.gz", gzip.compress(prefix) + gzip.compress(b"\n" * 2**21) * 40)
    with pytest.raises(DataError, match="unpacks to over"):
        next(read_texts(path, ReadOptions()))


def test_ordinary_gzip_is_read_from_standard_input(monkeypatch):
    lines = [f"parcel {index}" for index in range(400_000)]
    source = pipe_bytes(monkeypatch, gzip.compress("\n".join(lines).encode(), 1))
    assert [text for batch in read_texts(source, ReadOptions()) for text in batch.texts] == lines


def test_parquet_from_standard_input_has_the_same_limit(monkeypatch):
    texts, buffer = pyarrow.DictionaryArray.from_arrays([0] * 500, ["a" * 10**5]), io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table({"text": texts}), buffer, compression="zstd", store_schema=False
    )
    source = pipe_bytes(monkeypatch, buffer.getvalue())
    with pytest.raises(DataError, match="unpacks to over"):
        list(read_texts(source, ReadOptions(input_format="parquet")))
