"""Language-independent error rules, which need only word counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from dunnock.tasks.correct.error_generation.edits import (
    RANDOM_MISSPELLING,
    ErrorEdit,
    capitalize_first,
)
from dunnock.tasks.correct.error_generation.spelling import MIN_WORD_LENGTH, strip_accents
from dunnock.tasks.correct.words import build_word_pattern
from dunnock.text.characters import is_unspaced

WORD = re.compile(build_word_pattern(r"[^\W\d_]"))
_COMMA = re.compile(r",(?= )|[，、،]")
_FUNCTION_WORD_COUNT = 40
_MAX_COMPARED_WORDS = 50_000
_MAX_WORD_LENGTH = 30


class LanguageIndependentRules:
    def __init__(self, counts: Counter[str]) -> None:
        frequent_words = [
            word
            for word, _ in counts.most_common(_MAX_COMPARED_WORDS)
            if len(word) <= _MAX_WORD_LENGTH
        ]
        self._function_words = frozenset(
            [word for word in frequent_words if len(word) <= 4][:_FUNCTION_WORD_COUNT]
        )
        self._similar = _find_similar_words(frequent_words, self._function_words)

    def find_edits(self, text: str) -> Iterator[ErrorEdit]:
        words = list(WORD.finditer(text))
        for word in words:
            yield from self._find_word_edits(word, is_first=word is words[0])
        for word, next_word in pairwise(words):
            if text[word.end() : next_word.start()] == " ":
                yield from self._find_boundary_edits(word, next_word)
        for comma in _COMMA.finditer(text):
            yield ErrorEdit(*comma.span(), ("",), "missing_comma")

    def _find_word_edits(self, word: re.Match[str], *, is_first: bool) -> Iterator[ErrorEdit]:
        text, (start, end) = word[0], word.span()
        if is_unspaced(text[0]):
            for index, letter in enumerate(text, start):
                yield ErrorEdit(index, index + 1, ("", letter * 2), "spelling", 0.5)
            return
        if MIN_WORD_LENGTH <= len(text) <= _MAX_WORD_LENGTH and (is_first or text.islower()):
            yield ErrorEdit(start, end, (RANDOM_MISSPELLING,), "spelling", len(text) / 6)
        if similar := self._similar.get(text):
            yield ErrorEdit(start, end, similar, "similar_word")
        if not text.isascii() and (unaccented := strip_accents(text)) != text:
            yield ErrorEdit(start, end, (unaccented,), "accent")
        if text.istitle():
            yield ErrorEdit(start, end, (text.lower(),), "case")
        elif text.islower() and len(text) >= MIN_WORD_LENGTH:
            yield ErrorEdit(start, end, (capitalize_first(text),), "case", 0.05)

    def _find_boundary_edits(
        self, word: re.Match[str], next_word: re.Match[str]
    ) -> Iterator[ErrorEdit]:
        start, end = word.span()
        if word[0] in self._function_words:
            yield ErrorEdit(start, end + 1, ("",), "missing_word")
            yield ErrorEdit(start, end, (f"{word[0]} {word[0]}",), "doubled_word")
            yield ErrorEdit(start, next_word.end(), (f"{next_word[0]} {word[0]}",), "order")
            yield ErrorEdit(end, end, (",",), "extra_comma")
        yield ErrorEdit(end, end + 1, ("",), "spacing")


def _find_similar_words(
    words: list[str], function_words: frozenset[str]
) -> dict[str, tuple[str, ...]]:
    """Map words to those differing in suffix or accents, or by a letter for `function_words`."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for word in words:
        unaccented = strip_accents(word)
        keys = {unaccented} | {
            unaccented[:-suffix_length]
            for suffix_length in (1, 2)
            if len(unaccented) - suffix_length >= 4
        }
        if word in function_words and len(word) > 1:
            keys |= {
                f"{unaccented[:index]}?{unaccented[index + 1 :]}"
                for index in range(len(unaccented))
            }
            keys |= {unaccented[:-1]} if len(unaccented) > 2 else set()
        for key in sorted(keys):
            groups[key].append(word)
    similar: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in groups.values():
        for word in group:
            similar[word].update((other, None) for other in group[:4] if other != word)
    return {word: tuple(others) for word, others in similar.items() if others}
