"""A language model's perplexity, with a bootstrap interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dunnock.core.arrays import Array
from dunnock.evaluation.evaluation import Evaluation, compute_centred_interval

_MAX_EXPONENT = 700
"""exp() overflows float64 slightly above this value."""


def compute_perplexity(log_probability: ArrayLike, word_count: ArrayLike) -> Array:
    return np.asarray(np.exp(np.minimum(-np.divide(log_probability, word_count), _MAX_EXPONENT)))


@dataclass(frozen=True, repr=False)
class PerplexityEvaluation(Evaluation):
    """Perplexity per word, regardless of tokenization, so that all models are comparable."""

    sums: Array = field(default_factory=lambda: np.zeros((0, 3)), compare=False)
    """[example, log probability / words / characters]"""
    score_running_text: Callable[[], float] | None = field(default=None, compare=False)
    """Computes the log probability of the examples concatenated as one running text."""

    @property
    def full_scale(self) -> float:
        return 2 * self.objective

    @cached_property
    def interval(self) -> tuple[float, float]:
        return compute_centred_interval(self.score, self._resampled_scores)

    @cached_property
    def scores(self) -> dict[str, float]:
        log_probability, word_count, character_count = self._compute_counts().tolist()
        scores = {
            "perplexity": self.score,
            "bits_per_character": -log_probability / character_count / math.log(2),
        }
        if self.score_running_text:
            scores["running_perplexity"] = float(
                compute_perplexity(self.score_running_text(), word_count)
            )
        return scores

    def _compute_counts(self, sample_counts: Array | None = None) -> Array:
        return np.asarray(
            self.sums.sum(axis=0) if sample_counts is None else sample_counts @ self.sums
        )

    def _compute_overall_scores(self, counts: Array) -> dict[str, Array]:
        return {self.metric: compute_perplexity(counts[0], counts[1])}
