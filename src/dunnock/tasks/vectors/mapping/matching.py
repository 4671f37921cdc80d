"""Blockwise search for each word's best match in the other language.

The score is CSLS (Conneau and others, 2018): a pair's similarity minus the mean similarity of each
word to its nearest neighbours. This penalizes hubs, which are near many words.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import kernel
from dunnock.tasks.vectors.mapping.priors import PairPrior
from dunnock.tasks.vectors.mapping.spaces import Pairs
from dunnock.tasks.vectors.nearest import l2_normalize

CSLS_NEIGHBOURS = 10
SCORES_PER_BLOCK = 2**22
"""Scores."""
_MIN_SCORE = -1e30


class Matches(NamedTuple):
    targets: Ints
    """The best target for each source word."""
    sources: Ints
    """The best source for each target word."""

    def get_bidirectional_pairs(self) -> Pairs:
        """Return the matches of both directions. A mutual match occurs twice."""
        forward = Pairs(np.arange(len(self.targets)), self.targets)
        return Pairs.concatenate(forward, Pairs(self.sources, np.arange(len(self.sources))))

    def get_mutual_pairs(self) -> Pairs:
        rows = np.arange(len(self.targets))
        return Pairs(rows, self.targets).select(self.sources[self.targets] == rows)


class CslsScorer:
    """Scores the most frequent words of two languages, given as rows in a shared space."""

    def __init__(self, source: Floats, target: Floats, priors: Sequence[PairPrior] = ()) -> None:
        self._priors, self._target, source = priors, l2_normalize(target), l2_normalize(source)
        # Scale to standard deviations, so that priors have the same weight at any width.
        source_covariance, target_covariance = (
            rows.T @ rows / len(rows) for rows in (source, self._target)
        )
        self._source: Floats = source / np.sqrt(
            np.vdot(source_covariance, target_covariance) + np.float32(1e-12)
        )
        self._rows_per_block = max(SCORES_PER_BLOCK // len(target), 1)
        self._cached_block = self._compute_block(0) if len(source) <= self._rows_per_block else None
        count = min(CSLS_NEIGHBOURS, len(source), len(target))
        top_scores = [
            np.full((len(rows), count), _MIN_SCORE, np.float32) for rows in (source, target)
        ]
        for start, block in self._iter_blocks():
            _update_top_values(block, top_scores[0][start:], top_scores[1])
        self._source_hubness, self._target_hubness = (
            scores.mean(axis=1) / 2 for scores in top_scores
        )

    def find_matches(
        self, keep_probability: float = 1.0, rng: np.random.Generator | None = None
    ) -> Matches:
        """Return each word's best match, considering each pair with `keep_probability`."""
        sizes = len(self._source), len(self._target)
        targets, sources = (np.zeros(size, np.int64) for size in sizes)
        forward, backward = (np.full(size, _MIN_SCORE, np.float32) for size in sizes)
        hubness: tuple[Array, Array] = self._source_hubness, self._target_hubness
        for start, block in self._iter_blocks():
            seed = int(rng.integers(2**62)) if rng else 0
            _update_best_matches(
                block,
                start,
                hubness,
                (targets, sources),
                (forward, backward),
                keep_probability,
                seed,
            )
        return Matches(targets, sources)

    def find_top_targets(self, count: int) -> tuple[Ints, Floats]:
        """Return the `count` best targets of each source word, best first, and their scores."""
        count, targets, scores = min(count, len(self._target)), [], []
        for start, block in self._iter_blocks():
            source_hubness = self._source_hubness[start : start + len(block), None]
            costs = source_hubness + self._target_hubness - block
            top_indices = np.argpartition(costs, count - 1, axis=1)[:, :count]
            top_indices = np.take_along_axis(
                top_indices, np.take_along_axis(costs, top_indices, 1).argsort(axis=1), 1
            )
            targets.append(top_indices)
            scores.append(-np.take_along_axis(costs, top_indices, 1))
        return np.concatenate(targets), np.concatenate(scores)

    def _iter_blocks(self) -> Iterator[tuple[int, Floats]]:
        for start in range(0, len(self._source), self._rows_per_block):
            yield (
                start,
                self._compute_block(start) if self._cached_block is None else self._cached_block,
            )

    def _compute_block(self, start: int) -> Floats:
        rows = slice(start, min(start + self._rows_per_block, len(self._source)))
        block: Floats = self._source[rows] @ self._target.T
        for prior in self._priors:
            block += prior.compute_bonuses(rows, len(self._target))
        return block


@kernel
def _update_top_values(block: Floats, row_tops: Floats, column_tops: Floats) -> None:
    """Keep the largest values of each row and each column of `block`, in ascending order."""
    column_minima = column_tops[:, 0].copy()
    for row in range(len(block)):
        row_minimum = row_tops[row, 0]
        for column in range(block.shape[1]):
            value = block[row, column]
            if value > row_minimum:
                row_minimum = _insert_sorted(row_tops, row, value)
            if value > column_minima[column]:
                column_minima[column] = _insert_sorted(column_tops, column, value)


@kernel
def _insert_sorted(lists: Floats, row: int, value: np.float32) -> np.float32:
    """Replace the minimum of the ascending `lists[row]` with `value`; return the new minimum."""
    index = 0
    while index + 1 < lists.shape[1] and lists[row, index + 1] < value:
        lists[row, index] = lists[row, index + 1]
        index += 1
    lists[row, index] = value
    return np.float32(lists[row, 0])


@kernel
def _update_best_matches(
    block: Floats,
    start: int,
    hubness: tuple[Floats, Floats],
    matches: tuple[Ints, Ints],
    scores: tuple[Floats, Floats],
    keep_probability: float,
    rng_state: int,
) -> None:
    """Draw a random number only for a pair that would be a new best match, which is rare."""
    (targets, sources), (forward, backward) = matches, scores
    for row in range(len(block)):
        source = start + row
        for target in range(block.shape[1]):
            score = block[row, target] - hubness[0][source] - hubness[1][target]
            if score > forward[source] or score > backward[target]:
                # Knuth's linear congruential generator.
                rng_state = rng_state * 6364136223846793005 + 1442695040888963407
                if (rng_state >> 40) & 0xFFFFFF < keep_probability * 2**24:
                    if score > forward[source]:
                        forward[source], targets[source] = score, target
                    if score > backward[target]:
                        backward[target], sources[target] = score, source
