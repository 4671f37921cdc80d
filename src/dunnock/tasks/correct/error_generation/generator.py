"""Precomputes the candidate errors of each sentence, then samples from them on each use."""

import random
import re
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from dunnock.tasks.correct.error_generation.edits import RANDOM_MISSPELLING, ErrorEdit
from dunnock.tasks.correct.error_generation.english.rules import find_english_edits
from dunnock.tasks.correct.error_generation.language_independent import (
    WORD,
    LanguageIndependentRules,
)
from dunnock.tasks.correct.error_generation.learned import LearnedErrorPatterns
from dunnock.tasks.correct.error_generation.lists import read_toml
from dunnock.tasks.correct.error_generation.spelling import Misspeller
from dunnock.text.language import is_english
from dunnock.text.verbatim import find_verbatim

MIN_CLEAN_FRACTION = 0.25
_MAX_WEIGHT = 4.5
"""In units of the average weight per word. With a higher cap, a rare error-prone word would seldom
appear in its correct form.
"""
_HALF_CONFIDENCE_PATTERNS = 2000
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_FINAL_PUNCTUATION = ".!?…。！？؟।"
_CLOSING_PUNCTUATION = "\"'”’»)]"
_CONFUSION_SET_KINDS = ("confusion", "misspelling", "derivation", "spacing", "collocation")
"""Error kinds in which a few frequent words would otherwise dominate the rest of the list."""
_NUMBER_KINDS = ("agreement", "noun_number", "determiner", "missing_article")
_MIN_NUMBER_ERROR_GAP = 30
"""In characters. Two closer errors of grammatical number may cancel out, as in "these books"."""


def uses_english_rules(details: Mapping[str, Any], sentences: Sequence[str]) -> bool:
    """Return whether the English rules apply.

    For an English model fine-tuned on other languages, the language of `sentences` decides.
    """
    return is_english(sentences) if details.get("other_languages") else bool(details["english"])


class ErrorGenerator:
    def __init__(
        self, sentences: Sequence[str], pairs: Sequence[tuple[str, str]] = (), *, english: bool
    ) -> None:
        """Index the candidate errors of `sentences`. `pairs` are real (source, target) texts."""
        self._sentences = sentences
        counts = Counter(word for text in sentences for word in WORD.findall(text.lower()))
        self._misspeller = Misspeller(frozenset(counts), english=english)
        fractions = dict(read_toml("shares")["english" if english else "other"])
        candidates: Iterable[Iterable[ErrorEdit]] = (
            find_english_edits(sentences)
            if english
            else map(LanguageIndependentRules(counts).find_edits, sentences)
        )
        if learned := LearnedErrorPatterns(pairs):
            confidence = len(learned) / (len(learned) + _HALF_CONFIDENCE_PATTERNS)
            fractions["learned"] = sum(fractions.values()) * max(confidence, 0.25)
            candidates = map(chain, candidates, map(learned.find_edits, sentences), strict=True)
        self._kind_names = list(fractions)
        self._is_number_kind = [kind in _NUMBER_KINDS for kind in fractions]
        self._store_edits(candidates)
        self._balance_weights(list(fractions.values()))

    def inject_errors(self, index: int, rng: random.Random, rate: float) -> str:
        """Return sentence `index` with newly sampled errors, about `rate` (often 0.1) per word."""
        text = self._sentences[index]
        selected = self._sample_edits(
            index, _sample_error_count(rate * self._word_counts[index], rng), rng
        )
        for edit_index in sorted(selected, key=self._starts.__getitem__, reverse=True):
            start, end = self._starts[edit_index], self._ends[edit_index]
            replacement = rng.choice(self._replacement_sets[self._replacement_ids[edit_index]])
            if replacement == RANDOM_MISSPELLING:
                replacement = self._misspeller.misspell(text[start:end], rng)
            text = text[:start] + replacement + text[end:]
        return text

    def _store_edits(self, candidates: Iterable[Iterable[ErrorEdit]]) -> None:
        """Store `candidates` in flat arrays. Sentence n has edits `_offsets[n]:_offsets[n + 1]`."""
        self._offsets, self._word_counts = array("Q", [0]), array("I")
        self._starts, self._ends, self._replacement_ids = array("I"), array("I"), array("I")
        self._kinds, self._weights = array("B"), array("f")
        kinds = {kind: index for index, kind in enumerate(self._kind_names)}
        replacement_ids: dict[tuple[str, ...], int] = {}
        for text, edits in zip(self._sentences, candidates, strict=True):
            for start, end, replacements, kind, weight in _filter_edits(text, edits):
                self._starts.append(start)
                self._ends.append(end)
                self._replacement_ids.append(
                    replacement_ids.setdefault(replacements, len(replacement_ids))
                )
                self._kinds.append(kinds[kind])
                self._weights.append(weight)
            self._offsets.append(len(self._starts))
            self._word_counts.append(len(_TOKEN.findall(text)))
        self._replacement_sets = list(replacement_ids)

    def _balance_weights(self, fractions: list[float]) -> None:
        """Scale the weights in place, so that each error kind makes up its entry of `fractions`."""
        weights, kinds, replacement_ids = map(
            np.asarray, (self._weights, self._kinds, self._replacement_ids)
        )
        scale = sum(self._word_counts) / sum(fractions)
        for kind, (name, fraction) in enumerate(zip(self._kind_names, fractions, strict=True)):
            if (members := np.flatnonzero(kinds == kind)).size:
                kind_weights = weights[members].astype(np.float64)
                if name in _CONFUSION_SET_KINDS:
                    kind_weights *= (
                        np.bincount(replacement_ids[members])[replacement_ids[members]] ** -0.3
                    )
                kind_weights *= fraction * scale / kind_weights.sum()
                weights[members] = np.minimum(kind_weights, _MAX_WEIGHT)

    def _sample_edits(self, index: int, count: int, rng: random.Random) -> list[int]:
        start, end = self._offsets[index], self._offsets[index + 1]
        if not count or start == end:
            return []
        cumulative_weights = list(accumulate(self._weights[start:end]))
        selected: list[int] = []
        for _ in range(4 * min(count, len(cumulative_weights))):
            edit_index = start + bisect(
                cumulative_weights,
                rng.random() * cumulative_weights[-1],
                hi=len(cumulative_weights) - 1,
            )
            if not any(self._edits_conflict(edit_index, other) for other in selected):
                selected.append(edit_index)
                if len(selected) == count:
                    break
        return selected

    def _edits_conflict(self, edit_index: int, other_index: int) -> bool:
        """Return whether two edits are too close: each word is often the evidence for the other."""
        gap = max(
            self._starts[edit_index] - self._ends[other_index],
            self._starts[other_index] - self._ends[edit_index],
        )
        both_affect_number = (
            self._is_number_kind[self._kinds[edit_index]]
            and self._is_number_kind[self._kinds[other_index]]
        )
        return gap <= (_MIN_NUMBER_ERROR_GAP if both_affect_number else 1)


def _sample_error_count(mean: float, rng: random.Random) -> int:
    """Sample a count with this `mean` and a long tail, since error rates vary between writers."""
    probability = min(mean, 1 - MIN_CLEAN_FRACTION)
    if rng.random() >= probability:
        return 0
    return 1 + int((mean / probability - 1) * rng.gammavariate(2, 0.5) + rng.random())


def _filter_edits(text: str, edits: Iterable[ErrorEdit]) -> Iterator[ErrorEdit]:
    """Drop edits to verbatim spans, the final punctuation, or a possibly incomplete last word."""
    body = text.rstrip().rstrip(_CLOSING_PUNCTUATION)
    limit = len(body.rstrip(_FINAL_PUNCTUATION))
    if limit == len(body):
        tokens = _TOKEN.findall(body)
        limit -= len(tokens[-1]) if tokens else 0
    verbatim_spans = [match.span() for match in find_verbatim(text)]
    for edit in edits:
        if edit.end > limit and edit.kind != "question_mark":
            continue
        if edit.end == limit and text[limit : limit + 1] not in _FINAL_PUNCTUATION:
            continue
        if not verbatim_spans or all(
            edit.end < start or edit.start > end for start, end in verbatim_spans
        ):
            yield edit
