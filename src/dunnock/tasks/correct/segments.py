"""Splitting a text into independently corrected segments: its sentences outside code blocks."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dunnock.tasks.correct.words import is_finished
from dunnock.text.segments import bisect_until_fits, split_segments

MIN_WRAPPED_LINE_LENGTH = 40
_CODE_BLOCK = re.compile(
    r"""
    ^[ \t]*+(?P<ticks>`{3,}+)[^`\n]*+$ (?s:.*?) (?:^[ \t]*+(?P=ticks)`*+[ \t\r]*+$|\Z)
    # Tildes also form dividers and underlines, so a fence needs exactly three and must be closed.
    | ^[ \t]*+~~~(?!~).*+ (?s:.*?) ^[ \t]*+~~~(?!~).*+
    | (?:(?<=\n\n)|(?<=\n\r\n)) (?P<indented>(?:(?:\ {4}|\t)(?![ \t]*+(?:```|~~~)).*+\n?)++)
    """,
    re.MULTILINE | re.VERBOSE,
)
_PROSE_BOUNDARY = re.compile(r"\A\s*+[^a-z$#\s]|[.!?]\s*+\Z")


class Segment(NamedTuple):
    """A sentence, or a part of one that is too long."""

    text: str
    is_sentence_start: bool = True


def split_correctable_segments(
    text: str, fits: Callable[[str], bool]
) -> Iterator[tuple[int, Segment]]:
    """Yield `(offset, segment)` for `text`, halving each sentence until it satisfies `fits`."""
    offset = 0
    for code_start, code_end in (*find_code_blocks(text), (len(text), len(text))):
        prose = text[offset:code_start]
        for start, end in _find_sentence_spans(prose):
            for part_start, part, verbatim in bisect_until_fits(
                lambda part, _: fits(part), prose[start:end], start
            ):
                if not (
                    verbatim and verbatim[0][0] == part
                ):  # A bare address may be of any length.
                    yield offset + part_start, Segment(part, is_sentence_start=part_start == start)
        offset = code_end


def find_code_blocks(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of Markdown code blocks.

    Indented text that starts or ends like prose is a paragraph or a list, and is skipped.
    """
    for match in _CODE_BLOCK.finditer(text):
        if not (match["indented"] and _PROSE_BOUNDARY.search(match["indented"])):
            yield match.span()


def _find_sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield sentence spans, joined across hard line wraps as in a plain-text email."""
    start = end = -1
    for next_start, next_end in split_segments(text):
        line = text[max(end - MIN_WRAPPED_LINE_LENGTH, 0) : max(end, 0)]
        is_full = (
            len(line) == MIN_WRAPPED_LINE_LENGTH and "\n" not in line and not is_finished(line)
        )
        if not (is_full and text[end:next_start].count("\n") == 1 and text[next_start].isalnum()):
            if start >= 0:
                yield start, end
            start = next_start
        end = next_end
    if start >= 0:
        yield start, end
