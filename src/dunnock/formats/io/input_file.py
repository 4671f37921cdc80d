"""Streaming line input with gzip decompression and encoding detection."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.io.encoding_checks import find_misdecoded_offset, is_damaged_utf8
from dunnock.formats.io.line_endings import LineBlock, detect_newline, find_block_end, split_lines

BLOCK_BYTES = 1 << 20
HEAD_LINES = 200
HEAD_BYTES = 1 << 24  # the read-ahead limit
STANDARD_INPUT = "<stdin>"
MAX_CHARACTERS = 100_000_000  # in a line, a cell or a document
# Text compresses a few times; only repetitive padding exceeds this ratio.
MAX_EXPANSION, EXEMPT_BYTES = 500, 1 << 21
# For gzip input: each line allocates a record, however short it is.
MAX_LINES_PER_BYTE, EXEMPT_LINES = 50, 250_000
PRESCAN_BYTES = 1 << 20  # of a gzipped file, checked against the limits before any line is read


class _CountingReader:
    """Feeds gzip in small reads, so that `position` is close to what it has decompressed."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self.position = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(min(size, max(4096, self.position // 32)))
        self.position += len(data)
        return data

    def seek(self, offset: int) -> int:
        self.position = self._stream.seek(offset)
        return self.position


class InputFile:
    """A single-pass input: read bytes from `stream`, or call `text`, `iter_blocks` or `lines`."""

    def __init__(
        self,
        name: str,
        stream: io.BufferedReader | gzip.GzipFile,
        encoding: str | None,
        size: int = 0,
    ) -> None:
        self.name = name
        self.stream = stream
        self.encoding = encoding
        self.extension = Path(name.lower().removesuffix(".gz")).suffix[1:]
        self.is_empty = not stream.peek(1)
        self.is_pipe = not stream.seekable()
        self.size = size  # on disk, or 0 for a pipe that is still being read
        self.lines_read = 0
        self.notes: list[str] = []  # included in the log line of `Table.report`
        self.sheet_hint = ""  # names the other sheets of a workbook, for column errors
        # Decode invalid bytes to `UNDECODED_BYTE` surrogates instead of raising.
        self.keep_invalid_bytes = False
        self.has_invalid_bytes = False
        # Yield a very long line as several, split between words.
        self.splits_long_lines = False
        self._blocks = self._read_line_blocks()
        self._read_ahead: list[LineBlock] = []
        self._bytes_read = self._decompressed_lines = 0
        if size and isinstance(stream, gzip.GzipFile):
            self._prescan_gzip()

    def error(self, line: int, message: str) -> DataError:
        return DataError(f"{self.name}:{line}: {message}")

    @cached_property
    def head(self) -> list[str]:
        """The first lines, for layout detection. They are buffered, not consumed."""
        return self.peek(HEAD_LINES)

    def peek(self, min_lines: int) -> list[str]:
        """Return the first lines. On a pipe, block only until `min_lines` are available."""
        while self.lines_read < min_lines and (block := next(self._blocks, None)):
            self._read_ahead.append(block)
            if self._bytes_read > HEAD_BYTES:
                break
        lines = chain.from_iterable(block.lines for block in self._read_ahead)
        return list(islice(lines, HEAD_LINES))

    def iter_blocks(self, *, keep_ends: bool = False) -> Iterator[list[str]]:
        """Yield the lines in batches as they arrive; with `keep_ends`, with their endings."""
        blocks = chain(self._read_ahead, self._blocks)
        return (block.split_with_endings() if keep_ends else block.lines for block in blocks)

    def lines(self, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Yield each line with its number; with `keep_ends`, with its original ending."""
        return enumerate(chain.from_iterable(self.iter_blocks(keep_ends=keep_ends)), 1)

    def text(self) -> str:
        """Return the full text with its original line endings."""
        text = io.StringIO(newline="")
        for chunk in self._decode():
            text.write(chunk)
            self._check_length(text.tell(), "document")
        return text.getvalue()

    def get_seekable_stream(self) -> io.BufferedIOBase:
        """Return a seekable byte stream, for formats whose index is at the end of the file."""
        stream: io.BufferedIOBase = self.stream
        if self.is_pipe or isinstance(stream, gzip.GzipFile):
            stream = io.BytesIO(b"".join(iter(self._read_block, b"")))
        if not self.size:
            self.size = stream.seek(0, io.SEEK_END)
            stream.seek(0)
        return stream

    def check_expansion(self, decompressed_bytes: int) -> None:
        """Raise `DataError` if `decompressed_bytes` indicates a decompression bomb."""
        compressed_bytes = self._get_compressed_bytes()
        if compressed_bytes and decompressed_bytes > max(
            EXEMPT_BYTES, MAX_EXPANSION * compressed_bytes
        ):
            raise self._create_expansion_error(f"{MAX_EXPANSION} times its size")

    def _create_expansion_error(self, limit: str) -> DataError:
        return DataError(
            f"{self.name} unpacks to over {limit}, which is the limit. If the file is valid, "
            "save it as CSV or plain text, without compression."
        )

    def _get_compressed_bytes(self) -> int:
        """Return the file size or, for gzip input, the number of compressed bytes read so far."""
        compressed = getattr(self.stream, "fileobj", None)
        return compressed.position if isinstance(compressed, _CountingReader) else self.size

    def _prescan_gzip(self) -> None:
        """Check the expansion limits before millions of empty rows are allocated."""
        while self._read_block() and self._get_compressed_bytes() < PRESCAN_BYTES:
            pass
        self._bytes_read = self._decompressed_lines = self.stream.seek(0)

    def _read_block(self) -> bytes:
        block = (self.stream.read1 if self.is_pipe else self.stream.read)(BLOCK_BYTES)
        self._bytes_read += len(block)
        if isinstance(self.stream, gzip.GzipFile):
            self.check_expansion(self._bytes_read)
            max_lines = max(EXEMPT_LINES, MAX_LINES_PER_BYTE * self._get_compressed_bytes())
            if self._bytes_read > max_lines:  # Ordinary text skips the line count.
                self._decompressed_lines += _count_line_endings(block)
            if self._decompressed_lines > max_lines:
                raise self._create_expansion_error(f"{MAX_LINES_PER_BYTE} lines per byte")
        return block

    def _read_line_blocks(self) -> Iterator[LineBlock]:
        newline, chunks = detect_newline(self._decode())
        for text in self._join_chunks(chunks, newline):
            block = split_lines(text, newline)
            self._check_length(len(block.lines[0]), "line")
            self.lines_read += len(block.lines)
            yield block

    def _join_chunks(self, chunks: Iterator[str], newline: str) -> Iterator[str]:
        """Yield text that ends at a line boundary or, with `splits_long_lines`, at a space."""
        pending: list[str] = []
        pending_length = 0
        for chunk in chunks:
            if end := find_block_end(chunk, newline):
                text, remainder = "".join([*pending, chunk[:end]]), chunk[end:]
            elif self.splits_long_lines and pending_length + len(chunk) >= BLOCK_BYTES:
                text, remainder = [*"".join([*pending, chunk]).rsplit(" ", 1), ""][:2]
            else:
                pending.append(chunk)
                pending_length += len(chunk)
                self._check_length(pending_length, "line")
                continue
            pending, pending_length = [remainder], len(remainder)
            if text:
                yield text
        if pending_length:
            text, pending = "".join(pending), []
            yield text

    def _decode(self) -> Iterator[str]:
        block = self._read_block()
        # ASCII does not identify the encoding, so defer detection to the first non-ASCII block.
        while not self.encoding and block.isascii() and 3 * block.count(0) <= len(block):
            if not block:
                return
            yield block.decode()
            block = self._read_block()
        if not self.encoding:
            # A truncated character would mislead the detector.
            if not block.endswith(b"\n"):
                block += self.stream.readline(BLOCK_BYTES)
            self.encoding = self._detect_encoding(block)
        decoder = _create_decoder(self.encoding)
        while block:
            yield self._decode_block(decoder, block)
            block = self._read_block()
        yield self._decode_block(decoder, b"")

    def _detect_encoding(self, sample: bytes) -> str:
        import chardet

        detection = chardet.detect(
            sample,
            max_bytes=len(sample),
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            compat_names=False,
        )
        if detection["encoding"] is None:
            raise DataError(
                f"{self.name} is a binary file, not text. Set input_format (--input-format) "
                "to xlsx or parquet, unpack it if it is an archive, or set encoding "
                "(--encoding) if it is text."
            )
        encoding, confidence = detection["encoding"], detection["confidence"]
        if not encoding.startswith("utf"):
            if not sample.isascii() and is_damaged_utf8(sample):
                return "utf-8"  # Decoding raises at the first invalid line.
            if (offset := find_misdecoded_offset(sample, encoding, confidence)) is not None:
                raise self.error(
                    self._get_line_number(sample, offset),
                    f"this line is not UTF-8, and the detected encoding ({encoding}, "
                    f"confidence {confidence:.2f}) is unreliable. Set encoding (such as "
                    "--encoding cp1252), or save the whole file as UTF-8.",
                )
        if confidence < 0.5:
            self.notes.insert(0, "detected with low confidence; encoding (--encoding) overrides it")
        return encoding

    def _get_line_number(self, block: bytes, offset: int) -> int:
        return self.lines_read + _count_line_endings(block[:offset]) + 1

    def _decode_block(self, decoder: codecs.IncrementalDecoder, block: bytes) -> str:
        state = decoder.getstate()
        try:
            return decoder.decode(block, final=not block)
        except UnicodeError as error:
            if self.keep_invalid_bytes and not self.has_invalid_bytes:
                self.has_invalid_bytes, decoder.errors = True, "surrogateescape"
                decoder.setstate(state)
                return self._decode_block(decoder, block)
            line = self._get_line_number(block, getattr(error, "start", 0))
            raise self.create_decode_error(line) from None

    def create_decode_error(self, line: int) -> DataError:
        return self.error(
            line,
            f"this line is not valid {self.encoding}. Set encoding (such as --encoding "
            "cp1252), or save the whole file as UTF-8.",
        )

    def _check_length(self, length: int, subject: str) -> None:
        if length > MAX_CHARACTERS:
            raise self.error(
                self.lines_read + 1,
                f"this {subject} is over the limit of {MAX_CHARACTERS:,} characters. Split it up.",
            )


@contextmanager
def open_input(path: str | PathLike[str], encoding: str | None = None) -> Iterator[InputFile]:
    """Open `path`, or standard input for "-". I/O and gzip errors are raised as `DataError`."""
    name = STANDARD_INPUT if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            is_stdin = name == STANDARD_INPUT
            stream: Any = (
                sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).open("rb"))
            )
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
            size = 0 if is_stdin else Path(path).stat().st_size
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=_CountingReader(stream)))
            yield InputFile(name, stream, encoding, size)
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise DataError(f"{name}: the gzip data is cut short or damaged. Copy it again.") from None
    except FileNotFoundError:
        raise DataError(f"{name}: there is no such file. Check the path.") from None
    except OSError as error:
        raise DataError(f"{name}: {error.strerror or error}. Name a file you can read.") from None


def _count_line_endings(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")


def _create_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # fails for codecs that are not for text, too
    except LookupError, UnicodeError:
        raise SettingsError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return codecs.getincrementaldecoder("utf-8-sig" if is_utf8 else encoding)()
