"""Recognize the files that dunnock writes from their first lines, gzipped or not."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

from dunnock.formats.writers.records import Record, to_json

_HEAD_BYTES = 2**16
_MAX_LINE_BYTES = 2**26
_MAX_RECORDS = 100
_VECTOR_HEADER = re.compile(rb"[0-9]+ [0-9]+\n")
_VECTOR_LINE = re.compile(rb"[^ \t]*( -?[0-9][0-9.e+-]*)+")
_ONNX_START = re.compile(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a]")
"""A ModelProto's `ir_version`, and the tag of a field that may follow it."""


@dataclass(frozen=True)
class FileHead:
    """The first whole lines of a file. `suffix` is its extension, ignoring `.gz`."""

    data: bytes
    suffix: str

    @classmethod
    def read(cls, path: Path) -> Self:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as decompressed:
            return cls(
                decompressed.read(_HEAD_BYTES) + decompressed.readline(_MAX_LINE_BYTES), suffix
            )
        with path.open("rb") as stream:
            return cls(stream.read(_HEAD_BYTES) + stream.readline(_MAX_LINE_BYTES), suffix)

    def get_lines(self) -> list[str]:
        """Return the lines that are not blank."""
        lines = self.data.decode(errors="replace").split("\n")
        return [line for line in lines if line.strip()]

    def parse_jsonl(self) -> list[Record]:
        """Return the first records, or none unless each line is a JSON object."""
        try:
            records = list(map(json.loads, self.get_lines()[:_MAX_RECORDS]))
        except ValueError, RecursionError:
            return []
        return records if all(isinstance(record, dict) for record in records) else []

    def is_compact_jsonl(self) -> bool:
        """Whether the first record is serialized byte for byte as dunnock would write it."""
        records = self.parse_jsonl()
        return bool(records) and self.data.startswith(to_json(records[0]) + b"\n")

    def parse_csv(self) -> list[Record]:
        """Return the first rows, or none unless the file has dunnock's byte-order mark and CRLF."""
        if not self.data.startswith(codecs.BOM_UTF8) or b"\r\n" not in self.data:
            return []
        text = self.data[:_HEAD_BYTES].decode("utf-8-sig", "replace")  # Within csv's field limit.
        header, *rows = islice(csv.reader(io.StringIO(text, newline="")), _MAX_RECORDS)
        empty_record = dict.fromkeys(header, "")
        return [empty_record | dict(zip(header, _parse_cells(row), strict=False)) for row in rows]

    def is_word_vectors(self) -> bool:
        header = _VECTOR_HEADER.match(self.data)
        lines = self.data[header.end() if header else 0 :].splitlines()[:_MAX_RECORDS]
        if header and self.suffix == ".bin":
            return True
        widths = {line.count(b" ") for line in lines}
        return len(widths) == 1 and b"." in self.data and all(map(_VECTOR_LINE.fullmatch, lines))

    def is_onnx(self) -> bool:
        return bool(_ONNX_START.match(self.data))


def _parse_cells(cells: Iterable[str]) -> Iterable[Any]:
    """Restore the lists that the CSV writer stores as JSON."""
    for cell in cells:
        try:
            yield json.loads(cell) if cell.startswith("[") else cell
        except ValueError, RecursionError:
            yield cell
