"""Prediction writers: lossless JSON Lines, formula-escaped CSV, plain text and CoNLL-U."""

import codecs
import csv
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack
from itertools import chain
from typing import Any, BinaryIO, cast

import orjson

from dunnock.core.errors import SettingsError, format_suggestion
from dunnock.core.files import attach_error_path
from dunnock.formats.tables.rows import NUMBER

Record = dict[str, Any]
Batch = list[Record] | bytes
"""Records, or their serialized form from `encode_batch`."""

_JSON_LINE = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠]")


def merge_record(columns: Record | None, fields: Record) -> Record:
    """Return `columns` followed by the predicted `fields`. Conflicting columns get `input_`."""
    return rename_conflicts(columns or {}, fields.keys()) | fields


def rename_conflicts(columns: Record, field_names: Set[str]) -> Record:
    """Prefix the names in `columns` that are also `field_names` with `input_`."""
    if field_names.isdisjoint(columns):
        return columns
    renamed: Record = {}
    for name, cell in columns.items():
        if name in field_names:
            while name in field_names or name in columns or name in renamed:
                name = f"input_{name}"
        renamed[name] = cell
    return renamed


def write_records(batches: Iterable[Batch], stream: BinaryIO, format: str) -> None:
    if format not in (formats := [*_ENCODERS, "csv"]):
        raise SettingsError(
            f"There is no output format {format!r}. {format_suggestion(format, formats)}"
        )
    if format == "csv":
        _write_csv(cast(Iterable[list[Record]], batches), stream)
        return
    for batch in batches:
        stream.writelines([batch] if isinstance(batch, bytes) else _ENCODERS[format](batch))
        stream.flush()


def encode_batch(records: Batch, format: str) -> Batch:
    """Serialize `records` if `format` encodes batches independently. CSV does not."""
    is_ready = isinstance(records, bytes) or format not in _ENCODERS
    return records if is_ready else b"".join(_ENCODERS[format](cast(list[Record], records)))


def _encode_jsonl(batch: list[Record]) -> Iterable[bytes]:
    dumps = orjson.dumps
    try:
        return [b"".join([dumps(record, _to_serializable, _JSON_LINE) for record in batch])]
    except orjson.JSONEncodeError:
        return (part for record in batch for part in iter_json_chunks(record))


def encode_columns_jsonl(columns: dict[str, Any], end: bytes = b"\n") -> bytes:
    """Serialize `columns` as JSON Lines. A column is a list, or an array to be rounded."""
    cells = list(map(_encode_json_cells, columns.values()))
    keys = [(b"," if index else b"{") + to_json(name) + b":" for index, name in enumerate(columns)]
    line = [*chain.from_iterable((key, b"") for key in keys), b"}" + end]
    parts = line * len(cells[0])
    for index, column_cells in enumerate(cells):
        parts[2 * index + 1 :: len(line)] = column_cells
    return b"".join(parts)


def _encode_json_cells(column: Any) -> list[bytes]:
    if not isinstance(column, list):
        from dunnock.formats.writers.decimals import DECIMAL_DIGITS, MAX_MAGNITUDE, format_decimals

        if column.size and -MAX_MAGNITUDE < column.min() <= column.max() < MAX_MAGNITUDE:
            return format_decimals(column)
        column = column.astype(float).round(DECIMAL_DIGITS).tolist()
    try:
        return list(map(orjson.dumps, column))
    except orjson.JSONEncodeError:
        return list(map(to_json, column))


def _encode_text(batch: list[Record]) -> Iterable[bytes]:
    """Encode one line per record, replacing line breaks with spaces except in a `document`."""
    if batch and "document" in batch[0]:
        documents = (record["document"].removesuffix("\n") + "\n" for record in batch)
        return ["".join(documents).encode(errors="backslashreplace")]
    lines = (" ".join(str(value) for value in record.values()) for record in batch)
    text = "".join(" ".join(line.splitlines()) + "\n" for line in lines)
    return [text.encode(errors="backslashreplace")]


def _encode_conllu(batch: list[Record]) -> Iterable[bytes]:
    return ["".join(record["conllu"] for record in batch).encode()]


_ENCODERS = {"jsonl": _encode_jsonl, "text": _encode_text, "conllu": _encode_conllu}


def iter_json_chunks(record: Record) -> Iterator[bytes]:
    """Yield `record` as a JSON line in chunks. The last field may be an iterator, to stream it."""
    last = next(reversed(record), "")
    if not isinstance(items := record.get(last), Iterator):
        yield _encode_json_line(record)
        return
    yield _encode_json_line(record | {last: []}).removesuffix(b"]}\n")
    for index, item in enumerate(items):
        yield b"," * bool(index) + to_json(item)
    yield b"]}\n"


def _encode_json_line(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _to_serializable, _JSON_LINE)
    # orjson rejects lone surrogates and integers over 64 bits.
    except orjson.JSONEncodeError:
        # As orjson does, write null for NaN and the infinities, which JSON lacks.
        finite = json.loads(
            json.dumps(value, default=_to_serializable), parse_constant=lambda _: None
        )
        return json.dumps(finite, separators=(",", ":")).encode() + b"\n"


def to_json(value: Any) -> bytes:
    return _encode_json_line(value)[:-1]


def _to_serializable(value: Any) -> Any:
    if isinstance(value, Iterator):
        raise TypeError("An iterator must be serialized incrementally.")
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _write_csv(batches: Iterable[list[Record]], stream: BinaryIO) -> None:
    """Write CSV. Rows are buffered in a temporary file until all header names are known."""
    names: Record = {}
    with attach_error_path(tempfile.gettempdir()), ExitStack() as on_failure:
        spill_file = on_failure.enter_context(tempfile.TemporaryFile())
        for batch in batches:
            for record in batch:
                names |= record
            rows = [[_format_csv_cell(record.get(name)) for name in names] for record in batch]
            spill_file.write(_encode_json_line(rows))
        spill_file.flush()
        on_failure.pop_all()
    with spill_file:
        if not names:
            return
        stream.write(codecs.BOM_UTF8)  # Without it, Excel reads a legacy encoding.
        writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"))
        writer.writerow(map(_format_csv_cell, names))
        spill_file.seek(0)
        for rows in map(json.loads, spill_file):
            writer.writerows(row + [""] * (len(names) - len(row)) for row in rows)
    stream.flush()


def _format_csv_cell(value: Any) -> str:
    if isinstance(value, list | tuple | dict | bool):
        return to_json(value).decode()
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text
