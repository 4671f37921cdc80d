"""Each limit in docs/data.md, tested with the smallest file that exceeds it."""

import gzip
import io
import zipfile

import openpyxl
import pyarrow.parquet
import pytest
from fuzz.readers import READERS

from dunnock.core.errors import DataError
from dunnock.formats.tables import delimited

EXPANSION_MESSAGE = "unpacks to over 500 times its size"


@pytest.mark.parametrize(
    ("reader", "name", "content", "message"),
    [
        ("corpus", "a.txt.gz", lambda: gzip.compress(b"a " * 2**23), EXPANSION_MESSAGE),
        ("labelled", "a.xlsx.gz", lambda: gzip.compress(bytes(2**24)), EXPANSION_MESSAGE),
        ("labelled", "a.csv", lambda: "a," * 100_001, "a.csv:1: .* limit of 100,000 columns"),
        ("labelled", "a.json", lambda: '[{"text":' + "[" * 10**5, "a.json:1: .* nests too deep"),
        ("label map", "a.json", lambda: "[" * 10**5, "nests too deep"),
        ("tagged", "a.jsonl", lambda: f'[["a", [["{"9" * 5000}", 1, "X"]]]]', "is not a span"),
        ("vectors", "a", lambda: "9000000000 2\na 0.5 1\n", "declares 9,000,000,000 vectors"),
        ("vectors", "a", lambda: b"1 4000000000\na \0\0\0\0", "1 to 100,000 wide"),
        ("vectors", "a", lambda: "a" + " 1" * 100_001, "1 to 100,000 wide"),
    ],
)
def test_exceeded_limit_raises(reader, name, content, message, write_file):
    with pytest.raises(DataError, match=message):
        READERS[reader](write_file(name, content()))


def test_repeated_line_is_within_the_limit(write_file):
    path = write_file("a.txt.gz", gzip.compress(b"My parcel has not arrived yet.\n" * 200_000))
    assert len(READERS["corpus"](path)) == 200_000


def test_oversized_workbook_raises(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "text"
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(DataError, match=r"too large .* stray cell"):
        READERS["labelled"](path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 2**24)
    with pytest.raises(DataError, match=EXPANSION_MESSAGE):
        READERS["labelled"](path)


@pytest.mark.parametrize("keeps_dictionary", [False, True])
@pytest.mark.parametrize("length", [10**5, 10**7])
def test_parquet_that_repeats_a_long_text(length, keeps_dictionary, write_file):
    texts, buffer = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["a" * length]), io.BytesIO()
    table = pyarrow.table({"text": texts})
    pyarrow.parquet.write_table(table, buffer, compression="zstd", store_schema=keeps_dictionary)
    with pytest.raises(DataError, match=EXPANSION_MESSAGE):
        READERS["corpus"](write_file("a.parquet", buffer.getvalue()))


def test_unclosed_quotes_are_parsed_in_linear_time(write_file, monkeypatch):
    consumed, unquote = [], delimited._parse_quoted_row
    monkeypatch.setattr(
        delimited,
        "_parse_quoted_row",
        lambda lines, layout: unquote((consumed.append(line) or line for line in lines), layout),
    )
    assert len(READERS["corpus"](write_file("a.tsv", "text\tmore\n" + 'a"\t"b\n' * 100))) == 100
    assert len(consumed) < 300
