"""Priors on word pairs that supplement the mapped vectors, which are noisy on a small corpus.

A prior adds a bonus to a pair's score, in standard deviations of the cosines.
"""

import unicodedata
from typing import NamedTuple, Protocol

import numpy as np
from rapidfuzz.distance import Indel, Prefix
from rapidfuzz.process import cdist

from dunnock.core.arrays import Array, Floats, Ints, lengths_to_offsets
from dunnock.core.jit import vector_kernel
from dunnock.runtime.word_table import compute_weighted_sums
from dunnock.tasks.vectors.mapping.spaces import Pairs, VectorSpace
from dunnock.tasks.vectors.nearest import find_nearest, l2_normalize

SPELLING_BONUS = 3.5
"""The bonus for identical spellings."""
PREFIX_BONUS = 0.3
"""The bonus for each of the second to fifth characters of a common prefix."""
CHANCE_SIMILARITY = 0.45
"""The normalized Indel similarity that unrelated words often reach."""
RELIABLE_LENGTH = 6
"""Shorter words resemble each other by chance more often, so their bonus is scaled down."""
FREQUENCY_PENALTY = 0.5
"""The penalty for a frequency ratio of e."""
NEIGHBOUR_BONUS = 2.5
"""The bonus if the source word's neighbours translate exactly into the target word's."""
NEIGHBOUR_COUNT = 40
SEED_PAIR_BONUS = 10.0
CACHED_WORDS = 2000
"""Bonuses among this many most frequent words are cached, because every round uses them."""


class PairPrior(Protocol):
    def compute_bonuses(self, sources: slice, target_count: int) -> Floats:
        """Return the bonuses [source, target] of `sources` with the first `target_count` words."""


class OrthographicPrior:
    """Favours pairs with similar frequency and, if `spelling` is set, similar spelling."""

    def __init__(self, source: VectorSpace, target: VectorSpace, *, spelling: bool) -> None:
        self.spelling = spelling
        self._spellings = [
            list(map(_normalize_spelling, space.words)) for space in (source, target)
        ]
        self._reliabilities = [
            np.fromiter(map(_get_spelling_reliability, spellings), np.float32)
            for spellings in self._spellings
        ]
        self._log_frequencies = [np.log(space.frequencies) for space in (source, target)]
        self._cached_bonuses = self._compare_words(slice(CACHED_WORDS), CACHED_WORDS)

    def compute_bonuses(self, sources: slice, target_count: int) -> Floats:
        if max(sources.stop, target_count) <= CACHED_WORDS:
            return self._cached_bonuses[sources, :target_count]
        return self._compare_words(sources, target_count)

    def _compare_words(self, sources: slice, target_count: int) -> Floats:
        source_terms, target_terms = (
            FREQUENCY_PENALTY * log_frequencies for log_frequencies in self._log_frequencies
        )
        bonuses: Floats = -np.abs(source_terms[sources, None] - target_terms[:target_count])
        if self.spelling:
            words = self._spellings[0][sources], self._spellings[1][:target_count]
            similarities = cdist(*words, scorer=Indel.normalized_similarity, dtype=np.float32)
            prefix_lengths = cdist(*words, scorer=Prefix.similarity, dtype=np.uint8)
            _add_spelling_bonuses(
                bonuses,
                similarities,
                prefix_lengths,
                self._reliabilities[0][sources],
                self._reliabilities[1],
            )
        return bonuses


class NeighbourPrior:
    """Favours pairs whose nearest neighbours are translations of each other.

    This also holds where the spaces differ non-linearly, which no linear map can correct.
    """

    def __init__(self, source: VectorSpace, target: VectorSpace, pairs: Pairs) -> None:
        self._known_source_count = int(pairs.source.max()) + 1
        known_target_count = int(pairs.target.max()) + 1
        self._source_neighbours = _find_neighbours(source.rows, self._known_source_count)
        self._target_neighbours = _find_neighbours(target.rows, known_target_count)
        self._paired_sources = pairs.source[np.argsort(pairs.target, kind="stable")]
        self._pair_offsets = lengths_to_offsets(np.bincount(pairs.target))
        self._weights = np.full(
            pairs.size, NEIGHBOUR_BONUS * known_target_count / pairs.size, np.float32
        )

    def compute_bonuses(self, sources: slice, target_count: int) -> Floats:
        rows, weights = self._source_neighbours[0][sources], self._source_neighbours[1][sources]
        adjacency = np.zeros(
            (self._known_source_count, len(rows)), np.float32
        )  # [known source, source]
        np.put_along_axis(adjacency, rows.T, weights.T, axis=0)
        translated = _sum_rows(adjacency, self._paired_sources, self._weights, self._pair_offsets)
        rows, weights = (
            self._target_neighbours[0][:target_count],
            self._target_neighbours[1][:target_count],
        )
        offsets = np.arange(len(rows) + 1) * rows.shape[1]
        return _sum_rows(translated, rows.ravel(), weights.ravel(), offsets).T


class DictionaryPrior(NamedTuple):
    """Favours the pairs of the seed dictionary."""

    pairs: Pairs

    def compute_bonuses(self, sources: slice, target_count: int) -> Floats:
        rows, columns = self.pairs.source - sources.start, self.pairs.target
        bonuses = np.zeros((sources.stop - sources.start, target_count), np.float32)
        is_in_block = (rows >= 0) & (rows < len(bonuses)) & (columns < target_count)
        bonuses[rows[is_in_block], columns[is_in_block]] = SEED_PAIR_BONUS
        return bonuses


def _find_neighbours(rows: Floats, candidate_count: int) -> tuple[Ints, Floats]:
    """Return each row's nearest other rows among the first `candidate_count`, with weights.

    The weights decrease to 0 at the farthest neighbour.
    """
    indices, cosines = find_nearest(rows, rows[:candidate_count], NEIGHBOUR_COUNT + 1)
    is_other = indices != np.arange(len(rows))[:, None]
    return indices, l2_normalize((cosines - cosines[:, -1:]) * is_other)


def _sum_rows(matrix: Floats, rows: Ints, weights: Floats, offsets: Ints) -> Floats:
    return compute_weighted_sums(matrix, np.ones(len(matrix), np.float32), rows, weights, offsets)[
        0
    ]


@vector_kernel
def _add_spelling_bonuses(
    bonuses: Floats,
    similarities: Floats,
    prefix_lengths: Array,
    source_reliability: Floats,
    target_reliability: Floats,
) -> None:
    for row in range(len(bonuses)):
        for column in range(bonuses.shape[1]):
            similarity = max(similarities[row, column] - CHANCE_SIMILARITY, 0) / (
                1 - CHANCE_SIMILARITY
            )
            reliability = min(source_reliability[row], target_reliability[column])
            # An exact match is reliable for "bus", but not for "a" and "à" or "on" and "on".
            if similarities[row, column] == 1:
                reliability = min(2 * reliability, 1) ** 2
            prefix_length = min(max(float(prefix_lengths[row, column]) - 1, 0), 4)
            bonuses[row, column] += (
                SPELLING_BONUS * similarity * reliability + PREFIX_BONUS * prefix_length
            )


def _get_spelling_reliability(word: str) -> float:
    """Return a weight from 0 to 1.

    Numbers and punctuation get 1 at any length, because their meaning is language-independent.
    """
    return min(len(word) / RELIABLE_LENGTH, 1) if word.isalpha() else 1


def _normalize_spelling(word: str) -> str:
    """Remove case and accents, and truncate to 40 characters to bound the comparison time."""
    letters = unicodedata.normalize("NFKD", word[:40].casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
