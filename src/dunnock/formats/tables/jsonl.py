"""Reader for JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.rows import Row

# orjson is unsuitable: it rounds very large integers and rejects lone surrogates.
_parse_json = json.JSONDecoder(strict=False, parse_constant=lambda _: None).decode


def looks_like_json(head: list[str]) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', "".join(line[:200] for line in head)))


def read_jsonl(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    """Yield rows. Array items are numbered by position, because they may all be on one line."""
    lines = (
        (line_number, line) for line_number, line in file.lines() if line and not line.isspace()
    )
    for first in lines:
        _, line = first
        if line.lstrip().startswith("[") or line.strip() == "{":
            return _read_array(file, chain([first], lines))
        return (_read_line(file, line_number, line) for line_number, line in chain([first], lines))
    return iter(())


def _read_line(file: InputFile, line_number: int, line: str) -> Row:
    try:
        return _to_row(file, line_number, _parse_json(line))
    except (ValueError, RecursionError) as error:
        return line_number, file.error(line_number, _format_parse_error(error))


def _read_array(file: InputFile, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    line_numbers, texts = zip(*lines, strict=True)
    try:
        records = _parse_json("\n".join(texts))
    except (ValueError, RecursionError) as error:
        raise file.error(
            line_numbers[getattr(error, "lineno", 1) - 1], _format_parse_error(error)
        ) from None
    for row_number, record in enumerate(records if isinstance(records, list) else [records], 1):
        yield _to_row(file, row_number, record)


def _to_row(file: InputFile, row_number: int, record: Any) -> Row:
    if isinstance(record, dict):
        return row_number, record
    if isinstance(record, str):
        return row_number, {"text": record}
    if isinstance(record, list) and len(record) == 2:
        return row_number, {"text": record[0], "label": record[1]}
    return row_number, file.error(row_number, 'this is not a record. Write it as {"text": "..."}.')


def _format_parse_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "this JSON nests too deep. Keep it within 200 levels."
    cause = (
        f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    )
    return f"this is not valid JSON ({cause}). Write one object a line, or one array of objects."
