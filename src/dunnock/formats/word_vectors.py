"""Word vectors: word2vec's text and binary files, and GloVe's, which have no header."""

import codecs
import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from dunnock.core.arrays import Floats
from dunnock.core.errors import DataError
from dunnock.core.files import atomic_write
from dunnock.core.messages import log
from dunnock.formats.io.encoding_checks import UNDECODED_BYTE
from dunnock.formats.io.input_file import InputFile, open_input
from dunnock.formats.tables.dialect import detect_layout
from dunnock.formats.tables.rows import NUMBER

Vectors = Iterator[tuple[str, Floats]]

MAX_WIDTH = 100_000
MAX_WORD_BYTES = 10_000
_INNER_SPACE = "\u00a0"
"""Replaces spaces in tokens, which these formats cannot store. GloVe's files use it too."""
_HEADER = re.compile(r"\s*([0-9]{1,12})[ \t]+([0-9]{1,12})\s*")
_LINE_OF_NUMBERS = re.compile(rb"[^\n]*([ \t][-+]?[0-9][0-9.,eE+-]*){2}\s*\n")


def read_vectors(path: str | PathLike[str]) -> Vectors:
    """Yield each token with its vector, in the order of the file."""
    with open_input(path) as file:
        if file.is_pipe:
            raise DataError(f"{file.name} is a pipe. Save the vectors in a file, gzipped or not.")
        read = _read_binary if _is_binary(file) else _read_text
        file.stream.seek(0)
        for line, token, vector in read(file):
            if not np.isfinite(vector).all():
                raise file.error(line, f"the vector of {token[:40]!r} is not finite. Remove it.")
            yield token.replace(_INNER_SPACE, " "), vector
        if file.encoding and not file.encoding.lower().startswith("utf"):
            log.warning("%s is not UTF-8, and was read as %s.", file.name, file.encoding)


def write_vectors(
    path: Path, entries: Iterable[tuple[str, Floats]], shape: tuple[int, int], *, has_header: bool
) -> None:
    """Write GloVe format, or word2vec format if `has_header`: binary for .bin and .bin.gz paths."""
    is_binary = has_header and has_binary_suffix(path)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(atomic_write(path))
        if path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream, 0))
        stream.write(b"%d %d\n" % shape * has_header)
        for token, vector in entries:
            if is_binary:
                values = vector.astype("<f4").tobytes()
            else:  # orjson writes the shortest digits that round-trip.
                values = orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
                values = values.replace(b",", b" ")
            encoded_token = re.sub("[ \t\r\n]", _INNER_SPACE, token).encode(errors="replace")
            stream.write(b"%b %b\n" % (encoded_token, values))


def has_binary_suffix(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".bin")


def _is_binary(file: InputFile) -> bool:
    header, _, rest = file.stream.read(4096).partition(b"\n")
    numbers = rest.partition(b"\n")[0][-8:]
    is_text = numbers.isascii() and not re.search(rb"[\x00-\x08\x0e-\x1f]", rest)
    is_text = is_text or bool(_LINE_OF_NUMBERS.match(rest))  # A token may be a control character.
    return bool(_HEADER.fullmatch(header.decode("latin-1"))) and not is_text


def _read_header(file: InputFile, line: str) -> tuple[int, int] | None:
    if not (header := _HEADER.fullmatch(line)):
        return None
    return int(header[1]), _validate_width(file, int(header[2]))


def _validate_width(file: InputFile, width: int) -> int:
    if not 0 < width <= MAX_WIDTH:
        raise file.error(1, f"vectors must be 1 to {MAX_WIDTH:,} wide. Check the first line.")
    return width


def _read_binary(file: InputFile) -> Iterator[tuple[int, str, Floats]]:
    count, width = _read_header(file, file.stream.readline().decode("latin-1")) or (0, 0)
    for index in range(count):
        if not index % 256:
            file.check_expansion(index * 4 * width)
        word = bytearray()
        while (byte := file.stream.read(1)) not in b" " and len(word) < MAX_WORD_BYTES:
            word += byte
        data = file.stream.read(4 * width)
        if byte != b" " or len(data) < 4 * width:
            raise _create_count_error(file, index + 2, index, count)
        # word2vec truncates long words inside a character.
        token = word.lstrip(b"\n").decode(errors="replace")
        yield index + 2, token, np.frombuffer(data, "<f4").astype(np.float32)
    if file.stream.read(16).strip():
        raise file.error(
            count + 2,
            f"there is more after the {count:,} vectors that the header declares. Correct the "
            "header, or copy the file again in binary mode.",
        )


def _read_text(file: InputFile) -> Iterator[tuple[int, str, Floats]]:
    file.keep_invalid_bytes = True
    head = [line.replace("\r", " ") for line in file.head if line.strip()]
    header = _read_header(file, "".join(head[:1]))
    separator = "" if header else _detect_spreadsheet_separator(head)
    count, width = header or (
        None,
        _infer_width(file, [_to_space_separated(line, separator) for line in head]),
    )
    actual_count = 0
    lines = (
        (line_number, _to_space_separated(line, separator)) for line_number, line in file.lines()
    )
    for line_number, line in islice(
        (numbered_line for numbered_line in lines if numbered_line[1].strip()), bool(header), None
    ):
        if not (actual_count or header) and _is_heading(line, width):
            log.info("%s:%d: %r is skipped as a header.", file.name, line_number, line[:40])
            continue
        actual_count += 1
        token, vector = _parse_line(file, line_number, line, width)
        if file.has_invalid_bytes and UNDECODED_BYTE.search(token):
            token = _decode_truncated_token(file, line_number, token)
        yield line_number, token, vector
    if count not in (None, actual_count):
        raise _create_count_error(file, file.lines_read, actual_count, count or 0)


def _decode_truncated_token(file: InputFile, line_number: int, token: str) -> str:
    """word2vec truncates long words inside a character. Any other invalid byte is an error."""
    encoded = token.encode(errors="surrogateescape")
    try:
        prefix = codecs.getincrementaldecoder("utf-8")().decode(encoded)
    except UnicodeDecodeError:
        raise file.create_decode_error(line_number) from None
    log.warning("%s:%d: %r is cut off inside a character.", file.name, line_number, prefix[:40])
    return f"{prefix}\ufffd"


def _detect_spreadsheet_separator(head: list[str]) -> str:
    """Return the delimiter between the values, or "" if it is whitespace."""
    layout = detect_layout(head, "\t")
    space_count = sum(line.count(" ") + line.count("\t") for line in head)
    if layout.separator == "\t":
        return "\t" * (layout.is_consistent and all(line.endswith('"') for line in head[-2:]))
    if layout.separator == "," and any(line.count(";") >= layout.width - 1 for line in head):
        return ";"  # The commas are decimal separators.
    return layout.separator * (
        layout.is_consistent and 2 * space_count < layout.row_count * (layout.width - 1)
    )


def _to_space_separated(line: str, separator: str) -> str:
    if not separator:
        return line
    return " ".join(next(csv.reader([line.replace("\r", " ")], delimiter=separator), ()))


def _infer_width(file: InputFile, head: list[str]) -> int:
    rows = [line.rsplit(None, MAX_WIDTH + 1) for line in head if line.strip()]
    widths = Counter(len(list(takewhile(NUMBER.fullmatch, reversed(row[1:])))) for row in rows)
    if not (width := max(widths, key=widths.__getitem__, default=0)):
        raise DataError(f"{file.name} holds no word vectors. Give a word2vec or GloVe file.")
    _validate_width(file, width)
    if all(NUMBER.fullmatch(row[0]) and not row[0].isdecimal() for row in rows[1:] or rows):
        raise DataError(f"{file.name} has numbers, but no words. Start each line with its word.")
    return width


def _is_heading(line: str, width: int) -> bool:
    """Whether `line` is a title or a header, with column names or pandas' column numbers."""
    fields = line.rsplit(None, width)
    counts = ([str(first + index) for index in range(width)] for first in (0, 1))
    is_numbered = fields[-width:] in counts and fields[0].lower() in ("0", "word", "token")
    return is_numbered or 2 * sum(bool(NUMBER.fullmatch(field)) for field in fields[1:]) < width


def _parse_line(file: InputFile, line_number: int, line: str, width: int) -> tuple[str, Floats]:
    token, *values = line.rstrip().replace("\t", " ").rsplit(" ", width)
    try:
        if len(values) == width and not _has_extra_value(token, values[0]):
            if "," in line and line.count(",") > token.count(","):  # Decimal commas.
                values = [value.replace(",", ".") for value in values]
            with np.errstate(over="ignore"):
                return token.strip(" ") or token, np.array(values, np.float32)
    except ValueError:
        pass
    raise file.error(
        line_number,
        f"{line[:40]!r} is not a token and {width} numbers, like the other lines. The file "
        "may be cut short: copy it again, or remove the line.",
    )


def _has_extra_value(token: str, value: str) -> bool:
    """Whether `token` ends in a surplus value, unlike `Boeing 747` or `Windows 3.1`."""
    _, space, last = token.rpartition(" ")
    decimals, expected_decimals = (len(number.partition(".")[2]) for number in (last, value))
    return bool(space and NUMBER.fullmatch(last)) and decimals >= min(expected_decimals, 3)


def _create_count_error(file: InputFile, line: int, actual_count: int, count: int) -> DataError:
    return file.error(
        line,
        f"the header declares {count:,} vectors, but there are {actual_count:,}. The file is "
        "cut short or damaged: copy it again.",
    )
