"""Splitting decoded text into lines. A lone CR ends a line only in a file of CR lines."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

SAMPLE_CHARACTERS = 1 << 22
MAX_STRAY_CRS = 3
"""A single LF-terminated line with more CRs is a CR file to which an editor appended an LF."""
_QUOTED_CELL = re.compile(r'(?<![^,;\t\r\n])(?:"[^"]*+")++(?![^,;\t\r\n])')
_CRS_BEFORE_LF = re.compile(r"(?<!\r)\r++\n")


class LineBlock(NamedTuple):
    """Complete lines: `text` has their original endings, and `lines` has none."""

    text: str
    lines: list[str]
    newline: str

    def split_with_endings(self) -> list[str]:
        if len(self.lines) == 1:
            return [self.text]
        return io.StringIO(self.text, newline="" if self.newline == "\r" else "\n").readlines()


def detect_newline(chunks: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Return CR or LF (also for CRLF), and all the `chunks`. Reads no further than the first LF."""
    sampled_chunks, length = [], 0
    for chunk in chunks:
        sampled_chunks.append(chunk)
        length += len(chunk)
        if "\n" in chunk or length >= SAMPLE_CHARACTERS:
            break
    is_cr_file = _has_cr_endings("".join(sampled_chunks))
    return "\r" if is_cr_file else "\n", chain(sampled_chunks, chunks)


def _has_cr_endings(sample: str) -> bool:
    if "\r" not in sample or "\n" not in sample:
        return "\r" in sample
    if sample.count("\r") == sample.count("\r\n"):
        return False
    # Excel for Mac ends rows with CR, and writes LF inside quoted cells.
    first_line, lf, remainder = _QUOTED_CELL.sub("", sample).partition("\n")
    if not lf:
        return "\r" in first_line
    return not remainder.strip() and first_line.rstrip("\r").count("\r") > MAX_STRAY_CRS


def find_block_end(chunk: str, newline: str) -> int:
    """Return the offset after the last complete line ending in `chunk`, or 0."""
    # A final CR may be the first half of a CRLF.
    return max(chunk.rfind("\n"), chunk.rfind("\r", 0, -1) if newline == "\r" else -1) + 1


def split_lines(text: str, newline: str) -> LineBlock:
    """Split non-empty `text`, whose last line may lack an ending."""
    normalized = text
    if "\r" in normalized:
        normalized = normalized.replace("\r\n", "\n")
        if newline == "\r":
            normalized = normalized.replace("\r", "\n")
        elif "\r" in normalized:  # Converting a CRLF file a second time gives CR CR LF.
            normalized = _CRS_BEFORE_LF.sub("\n", normalized).rstrip("\r")
    lines = normalized.split("\n")
    if text.endswith(("\n", newline)):
        lines.pop()
    return LineBlock(text, lines, newline)
