"""Split a text into the segments that are rewritten independently: lines and sentences."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain

from dunnock.text.verbatim import KINDS, find_verbatim

_LINE = re.compile(r"\S(?:[^\n\r\u2028\u2029\x85\t]*\S)?")
_SENTENCE_BREAK = re.compile(
    r"""`[^`\n]{1,500}+`                              # Skip inline code.
    | (?P<stop>(?<![.!?…])[.!?…।॥؟۔።։]++["'”’»«“)\]]*+(?=\s) | [。！？]++[」』”）]*+) \s*+""",
    re.VERBOSE,
)
_LAST_WORD = re.compile(r"[\w.]*+")
_ABBREVIATIONS = frozenset(
    """mr mrs ms dr prof st sr jr vs mt inc ltd co corp gen col lt sgt rev hon approx dept
    hr fr bzw ca vgl evtl ggf inkl str abs mme mlle mm sra srta dott sig""".split()  # noqa: SIM905
)


def split_segments(text: str, *, by_sentence: bool = True) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each segment. Only whitespace lies between segments."""
    if not by_sentence:
        if stripped := text.strip():
            start = len(text) - len(text.lstrip())
            yield start, start + len(stripped)
        return
    for line in _LINE.finditer(text):
        start, end = line.span()
        has_capitals = not line[0].islower()
        breaks = _SENTENCE_BREAK.finditer(text, start, end)
        sentence_ends = (
            match for match in breaks if _ends_sentence(text, match, end, has_capitals)
        )
        for sentence_end in chain(sentence_ends, [None]):
            yield start, sentence_end.end("stop") if sentence_end else end
            start = sentence_end.end() if sentence_end else end


def _ends_sentence(text: str, match: re.Match[str], end: int, has_capitals: bool) -> bool:
    if not match["stop"] or match.end() == end or (has_capitals and text[match.end()].islower()):
        return False
    if match["stop"] != ".":
        return has_capitals or not match["stop"].startswith(("..", "…"))
    return not is_abbreviation(text, match.start())


def is_abbreviation(text: str, period_index: int) -> bool:
    """Return whether the period at `period_index` probably does not end a sentence."""
    reversed_word = _LAST_WORD.match(text[max(period_index - 12, 0) : period_index][::-1])
    word, following = (
        reversed_word[0][::-1] if reversed_word else "",
        text[period_index + 1 : period_index + 4].lstrip(),
    )
    is_ordinal = word.isdecimal() and len(word) <= 2  # "am 3. Mai"
    is_numbering = word.lower() in ("no", "nr", "fig", "vol", "pp") and following[:1].isdigit()
    letters = word.split(".")  # "J.", "e.g."
    is_initials = word != "I" and all(
        len(letter) == 1 and letter.lower() != letter.upper() for letter in letters
    )
    return is_ordinal or is_numbering or is_initials or word.lower() in _ABBREVIATIONS


def bisect_until_fits(
    fits: Callable[[str, list[re.Match[str]]], bool],
    text: str,
    offset: int = 0,
    kinds: Collection[str] = KINDS,
) -> Iterator[tuple[int, str, list[re.Match[str]]]]:
    """Bisect `text` recursively. Yield each part's offset, text and verbatim matches of `kinds`.

    `fits` receives the text and the matches. An indivisible part is yielded even if it does not
    fit.
    """
    verbatim_matches = find_verbatim(text, kinds)
    if (
        fits(text, verbatim_matches)
        or len(parts := bisect_segment(text, [match.span() for match in verbatim_matches])) == 1
    ):
        yield offset, text, verbatim_matches
    else:
        for start, end in parts:
            yield from bisect_until_fits(fits, text[start:end], offset + start, kinds)


def bisect_segment(text: str, protected_spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Split `text` near its middle: after a comma, else at a space, else at any position.

    Never split inside `protected_spans`. If no other position exists, return a single span.
    """
    size = len(text)
    middle_range = range(
        max(size // 4, size // 2 - 200) + 1, min(size - size // 4, size // 2 + 200)
    )
    nearby_spans = [
        (a, b) for a, b in protected_spans if a < middle_range.stop and b > middle_range.start
    ]
    candidate_groups = (
        (
            index
            for index in middle_range
            if text[index - 1] in ",;:，、；" and not text[index].isdigit()
        ),
        (index for index in middle_range if text[index].isspace()),
        (index for span in nearby_spans for index in span if 0 < index < size),
        middle_range,
    )
    for candidates in candidate_groups:
        for index in sorted(candidates, key=lambda index: abs(index - size // 2)):
            if not any(a < index < b for a, b in nearby_spans):
                return [(0, len(text[:index].rstrip())), (size - len(text[index:].lstrip()), size)]
    return [(0, size)]
