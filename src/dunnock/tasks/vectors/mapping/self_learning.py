"""Self-learning: alternately fits the maps to a dictionary and induces a new dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Floats
from dunnock.tasks.vectors.mapping.matching import CslsScorer
from dunnock.tasks.vectors.mapping.priors import PairPrior
from dunnock.tasks.vectors.mapping.spaces import Pairs, VectorSpace, fit_linear_maps
from dunnock.tasks.vectors.nearest import l2_normalize

FIT_FRACTION = 0.4
"""The fraction of pairs fitted per round. A wrong pair that is always fitted reinforces itself."""
REDUCED_WIDTH = 48
"""With more dimensions, a map can overfit almost any dictionary of a thousand words."""
WORDS_PER_DIMENSION = 8
PCA_WORDS = 2000
"""Principal components are computed from this many most frequent words."""
EVALUATION_WORDS = 1000


class Stage(NamedTuple):
    word_count: int
    """Number of most frequent words to match."""
    round_count: int
    width: int | None = REDUCED_WIDTH
    keep_probability: float = 1.0
    """The probability that a pair is considered in a round."""
    frequency_exponent: float = 0.25
    """A pair's weight is its frequency to this power: frequent words have more reliable vectors."""


@dataclass
class SelfLearner:
    source: VectorSpace
    target: VectorSpace
    priors: Sequence[PairPrior]
    seed_pairs: Pairs
    """Pairs that are fitted in every round."""
    rng: np.random.Generator
    reduced_rows: dict[int, tuple[Floats, Floats]] = field(default_factory=dict)

    def refine_pairs(self, pairs: Pairs, stages: Sequence[Stage]) -> Pairs:
        for stage in stages:
            source_rows, target_rows = (
                rows[: stage.word_count] for rows in self.get_rows(stage.width)
            )
            for _ in range(stage.round_count):
                sampled_pairs = pairs.select(self.rng.random(pairs.size) < FIT_FRACTION)
                source_map, target_map = self.fit_maps(
                    Pairs.concatenate(sampled_pairs, self.seed_pairs), stage
                )
                scorer = CslsScorer(source_rows @ source_map, target_rows @ target_map, self.priors)
                pairs = scorer.find_matches(
                    stage.keep_probability, self.rng
                ).get_bidirectional_pairs()
        return pairs

    def fit_maps(self, pairs: Pairs, stage: Stage) -> tuple[Floats, Floats]:
        source_rows, target_rows = self.get_rows(stage.width)
        frequencies = np.minimum(
            self.source.frequencies[pairs.source], self.target.frequencies[pairs.target]
        )
        return fit_linear_maps(
            source_rows[pairs.source],
            target_rows[pairs.target],
            frequencies ** np.float32(stage.frequency_exponent),
        )

    def compute_mean_similarity(self, pairs: Pairs) -> float:
        """Return the mean cosine of frequent words with their nearest cross-lingual neighbours.

        This needs no labels. The map is orthogonal here, because an unconstrained map scores as
        well from a wrong initialization.
        """
        source_rows, target_rows = self.get_rows(REDUCED_WIDTH)
        pairs = pairs.select(np.maximum(pairs.source, pairs.target) < EVALUATION_WORDS)
        cross_covariance = source_rows[pairs.source].T @ target_rows[pairs.target]
        left, _, right = np.linalg.svd(cross_covariance, full_matrices=False)
        cosines = source_rows[:EVALUATION_WORDS] @ (left @ right) @ target_rows[:EVALUATION_WORDS].T
        means = [
            np.average(
                cosines.max(axis=axis), weights=np.sqrt(space.frequencies[:EVALUATION_WORDS])
            )
            for axis, space in ((1, self.source), (0, self.target))
        ]
        return float(np.mean(means))

    def get_rows(self, width: int | None) -> tuple[Floats, Floats]:
        """Return both sides' rows on `width` principal components, or unreduced if it is None."""
        source_rows, target_rows = self.source.rows, self.target.rows
        if width is None:
            return source_rows, target_rows
        if width not in self.reduced_rows:
            max_width = max(min(len(source_rows), len(target_rows)) // WORDS_PER_DIMENSION, 2)
            reduced_width = min(width, max_width, source_rows.shape[1], target_rows.shape[1])
            self.reduced_rows[width] = (
                _reduce_dimensions(source_rows, reduced_width),
                _reduce_dimensions(target_rows, reduced_width),
            )
        return self.reduced_rows[width]


def _reduce_dimensions(rows: Floats, width: int) -> Floats:
    _, components = np.linalg.eigh(rows[:PCA_WORDS].T @ rows[:PCA_WORDS])
    return l2_normalize(rows @ components[:, -width:])
