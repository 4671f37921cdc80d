"""Error patterns learned from real correction pairs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from dunnock.tasks.correct.error_generation.edits import ErrorEdit
from dunnock.tasks.correct.words import build_word_pattern

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = build_word_pattern(rf"[^\W{_UNSPACED}]")
# A token includes its leading whitespace, so that each pattern carries its own spacing.
_TOKEN = re.compile(rf"\s*+(?:{_WORD}|\S)")
_MAX_CHANGE_TOKENS = 2
_MAX_REPLACEMENTS = 20
_SMOOTHING_COUNT = 5
"""Added to a phrase's count, so that a phrase seen once does not get an error rate of 1."""


class LearnedErrorPatterns:
    """For each correct phrase, its observed erroneous replacements and its error rate."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        tokenised = [(_TOKEN.findall(source), _TOKEN.findall(target)) for source, target in pairs]
        error_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source, target in tokenised:
            for correct, erroneous in _extract_changes(source, target):
                error_counts[correct][erroneous] += 1
        self._prefixes = {
            prefix for phrase in error_counts for prefix in accumulate(_TOKEN.findall(phrase))
        }
        phrase_counts = Counter(
            phrase for _, target in tokenised for _, phrase in self._find_phrases(target)
        )
        self._patterns = {
            phrase: (
                _repeat_by_frequency(counts),
                counts.total() / (phrase_counts[phrase] + _SMOOTHING_COUNT),
            )
            for phrase, counts in error_counts.items()
        }

    def __len__(self) -> int:
        return len(self._patterns)

    def find_edits(self, text: str) -> Iterator[ErrorEdit]:
        for start, phrase in self._find_phrases(_TOKEN.findall(text.rstrip())):
            if pattern := self._patterns.get(phrase):
                yield ErrorEdit(start, start + len(phrase), pattern[0], "learned", pattern[1])

    def _find_phrases(self, tokens: list[str]) -> Iterator[tuple[int, str]]:
        start = 0
        for index, token in enumerate(tokens):
            for phrase in accumulate(tokens[index : index + _MAX_CHANGE_TOKENS + 1]):
                if phrase not in self._prefixes:
                    break
                yield start, phrase
            start += len(token)


def _extract_changes(source: list[str], target: list[str]) -> Iterator[tuple[str, str]]:
    """Yield `(correct, erroneous)` phrases for each change between `source` and `target`.

    A change is yielded with the previous token, with the next token, and without context if it is a
    respelling.
    """
    blocks: list[list[int]] = []
    for opcode in Levenshtein.opcodes(target, source):
        if opcode.tag == "equal":
            continue
        if blocks and blocks[-1][1] == opcode.src_start and blocks[-1][3] == opcode.dest_start:
            blocks[-1][1], blocks[-1][3] = opcode.src_end, opcode.dest_end
        else:
            blocks.append([opcode.src_start, opcode.src_end, opcode.dest_start, opcode.dest_end])
    for start, end, source_start, source_end in blocks:
        if max(end - start, source_end - source_start) > _MAX_CHANGE_TOKENS:
            continue
        correct, erroneous = "".join(target[start:end]), "".join(source[source_start:source_end])
        if start:
            yield target[start - 1] + correct, target[start - 1] + erroneous
        if end < len(target):
            yield correct + target[end], erroneous + target[end]
        if Levenshtein.normalized_similarity(correct.lower(), erroneous.lower()) >= 0.7:
            yield correct, erroneous


def _repeat_by_frequency(counts: Counter[str]) -> tuple[str, ...]:
    scale = min(_MAX_REPLACEMENTS / counts.total(), 1)
    common = counts.most_common(_MAX_REPLACEMENTS)
    return tuple(
        replacement for replacement, count in common for _ in range(max(round(count * scale), 1))
    )
