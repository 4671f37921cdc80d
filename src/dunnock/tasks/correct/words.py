"""Splitting a sentence into words and punctuation, the elements that a correction edits."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from dunnock.text.scripts import UNSPACED, has_unspaced
from dunnock.text.verbatim import find_verbatim


def build_word_pattern(letter: str, marks: str = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff") -> str:
    """Return a regex for a run of `letter` and combining `marks`, with internal apostrophes."""
    letters = rf"(?:{letter}|[{marks}])++"
    return rf"{letters}(?:['’]{letters})*+"


_COMBINING_MARKS = (
    "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff\u200c\u200d"
)
_WORD = re.compile(build_word_pattern(rf"[^\W_{UNSPACED}]", _COMBINING_MARKS) + r"|\.{2,}+|\S")
_SENTENCE_END = re.compile(r"[.!?…。！？।؟۔:;][\"'”’»«)\]」]*$")


class Word(NamedTuple):
    text: str
    start: int
    end: int
    kind: str | None = None
    """For a verbatim span: "address", "code", "number" or "symbol". Otherwise None."""

    @property
    def is_punctuation(self) -> bool:
        return not (self.kind or self.text[0].isalnum())


def split_words(text: str) -> list[Word]:
    words, offset = [], 0
    for verbatim in (*find_verbatim(text), None):
        end = verbatim.start() if verbatim else len(text)
        words += [Word(match[0], *match.span()) for match in _WORD.finditer(text, offset, end)]
        if verbatim:
            words.append(Word(verbatim[0], *verbatim.span(), verbatim.lastgroup))
            offset = verbatim.end()
    return words


def is_finished(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-8:]))


def get_default_spacing(left_text: str, right_text: str) -> str:
    """Return the default separator, a space or "", between `left_text` and `right_text`."""
    left, right = left_text[-1:], right_text[:1]
    is_unspaced = left in "([“¿¡-/" or right in ".,;:!?)]”%…-/'’" or not right
    return "" if is_unspaced or has_unspaced(left + right) else " "


class Difference(NamedTuple):
    """A range of source word indices and the range of target word indices that replaces it."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int


def find_lcs_differences(source: Sequence[str], target: Sequence[str]) -> Iterator[Difference]:
    """Yield the ranges outside the longest common subsequence of `source` and `target`."""
    i = j = 0
    for block in Indel.opcodes(source, target).as_matching_blocks():
        if (i, j) != (block.a, block.b):
            yield Difference(i, block.a, j, block.b)
        i, j = block.a + block.size, block.b + block.size
