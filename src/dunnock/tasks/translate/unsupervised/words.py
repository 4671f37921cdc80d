"""A monolingual corpus as words, with their frequencies and usual surface forms."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Ints, Mask
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.vocabulary import RaggedTokenIds

UNKNOWN_ID = -1
EXCLUSIVE_RATIO = 10
"""A word that is this many times more frequent in one language is exclusive to it."""
_APOSTROPHES = ("'", "’")


class Word(NamedTuple):
    """A surface form, and whether it adjoins its neighbours without whitespace."""

    spelling: str
    joins_previous: bool = False
    joins_next: bool = False

    @property
    def key(self) -> str:
        return unicodedata.normalize("NFC", self.spelling.lower()).replace("’", "'")


class MonolingualCorpus:
    """Word ids are assigned in descending order of frequency."""

    def __init__(self, texts: Sequence[str]) -> None:
        form_counts = Counter[tuple[Word, bool]]()
        form_ids: dict[Word, int] = {}
        lines = []
        for line in split_words(texts):
            form_counts.update((word, not index) for index, word in enumerate(line))
            lines.append([form_ids.setdefault(word, len(form_ids)) for word in line])
        forms = defaultdict[str, Counter[tuple[Word, bool]]](Counter)
        for form, count in form_counts.items():
            forms[form[0].key][form] = count
        self.keys = sorted(forms, key=lambda key: -forms[key].total())
        self.ids_by_key = {key: word_id for word_id, key in enumerate(self.keys)}
        self.counts = np.array([forms[key].total() for key in self.keys])
        self.surface_forms = [_get_surface_form(forms[key]) for key in self.keys]
        ids, offsets = RaggedTokenIds.from_sequences(lines)
        self.encoded_lines = RaggedTokenIds(self.get_ids(list(form_ids))[ids], offsets)

    def get_ids(self, words: Sequence[Word]) -> Ints:
        return np.array([self.ids_by_key.get(word.key, UNKNOWN_ID) for word in words], np.int64)

    def get_frequency(self, word: Word) -> float:
        word_id = self.ids_by_key.get(word.key)
        return 0.0 if word_id is None else float(self.counts[word_id] / len(self.encoded_lines.ids))

    def is_exclusive(self, word: Word, other: MonolingualCorpus) -> bool:
        """Return whether `word` is over `EXCLUSIVE_RATIO` times as frequent here as in `other`."""
        return self.get_frequency(word) > EXCLUSIVE_RATIO * other.get_frequency(word)

    def get_attested_mask(self, words: Sequence[Word]) -> Mask:
        """Return, for each of a line's `words`, whether the corpus has a trigram that covers it."""
        trigrams = self._encode_trigrams(np.r_[len(self.keys), self.get_ids(words), len(self.keys)])
        known_trigrams = self._known_trigrams
        # One trigram is centred on each word.
        is_known = (
            known_trigrams[known_trigrams.searchsorted(trigrams) % len(known_trigrams)] == trigrams
        )
        return np.asarray(is_known | np.r_[is_known[1:], False] | np.r_[False, is_known[:-1]])

    @cached_property
    def _known_trigrams(self) -> Ints:
        return np.unique(
            self._encode_trigrams(
                np.insert(self.encoded_lines.ids, self.encoded_lines.offsets, len(self.keys))
            )
        )

    def _encode_trigrams(self, word_ids: Ints) -> Ints:
        """Return an integer per trigram. Two extra ids are the line boundary and unknown words."""
        size = len(self.keys) + 2
        return (word_ids[:-2] * size + word_ids[1:-1]) * size + word_ids[2:]

    def iter_lines(self) -> Iterator[list[str]]:
        for start, end in pairwise(self.encoded_lines.offsets.tolist()):
            yield [self.keys[word_id] for word_id in self.encoded_lines.ids[start:end].tolist()]


def split_words(texts: Sequence[str]) -> Iterator[list[Word]]:
    """Yield the words of each text.

    Words are pretokens, except that "t-shirt" is one word, and an apostrophe attaches to the
    shorter side, as in "l'eau".
    """
    for batch_start in range(0, len(texts), 4096):
        pretokens = pretokenize(batch := texts[batch_start : batch_start + 4096])
        joined_text, spans = (
            "".join(batch),
            np.stack([pretokens.starts, pretokens.ends], axis=1).tolist(),
        )
        for start, end in pairwise(pretokens.offsets.tolist()):
            padded_spans = [[-1, -1], *_merge_spans(joined_text, spans[start:end]), [-1, -1]]
            yield [
                Word(joined_text[span[0] : span[1]], before[1] == span[0], span[1] == after[0])
                for before, span, after in zip(
                    padded_spans, padded_spans[1:], padded_spans[2:], strict=False
                )
            ]


def join_words(words: Sequence[Word]) -> str:
    gaps = ("" if a.joins_next or b.joins_previous else " " for a, b in pairwise(words))
    return "".join(gap + word.spelling for gap, word in zip(["", *gaps], words, strict=False))


def _merge_spans(joined_text: str, spans: list[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    continues_word = False
    for (start, end), (next_start, next_end) in pairwise([*spans, [-1, -1]]):
        pretoken, merges_previous, merges_next = joined_text[start:end], continues_word, False
        is_inside = merged and merged[-1][1] == start and next_start == end
        if is_inside and joined_text[start - 1].isalpha() and joined_text[end].isalpha():
            is_elision = start - merged[-1][0] <= next_end - next_start
            merges_previous |= pretoken == "-" or (pretoken in _APOSTROPHES and is_elision)
            merges_next = pretoken == "-" or (pretoken in _APOSTROPHES and not is_elision)
        merged.append([merged.pop()[0] if merges_previous else start, end])
        continues_word = merges_next
    return merged


def _get_surface_form(forms: Counter[tuple[Word, bool]]) -> Word:
    """Return the most frequent form, ignoring line-initial occurrences, which are capitalized."""
    non_initial = [word.spelling for (word, is_first), _ in forms.most_common() if not is_first]
    spelling = non_initial[0] if non_initial else next(iter(forms))[0].spelling.lower()
    joins = np.array([word[1:] for word, _ in forms]).T @ np.array([*forms.values()])
    # Alphanumeric words need a higher threshold: one that often ends a sentence adjoins the full
    # stop, but that attachment belongs to the punctuation.
    is_joined = joins > (0.9 * forms.total() + 2 if spelling.isalnum() else 0.5 * forms.total())
    return Word(spelling, *is_joined.tolist())
