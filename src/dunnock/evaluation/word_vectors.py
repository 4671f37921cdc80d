"""Evaluation of word vectors on word similarity and analogy files."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.arrays import Array
from dunnock.evaluation.evaluation import RESAMPLE_COUNT, Evaluation, compute_centred_interval


class SubsetScore(NamedTuple):
    """The score of one file or section. Only `covered` questions count towards `score`."""

    name: str
    metric: str
    score: float
    covered: int
    questions: int


def compute_spearman(first: Array, second: Array, weights: Array) -> float:
    """Return the Spearman correlation, with each pair repeated `weights` times."""
    mean_rank = weights.sum() / 2
    x, y = (_compute_ranks(values, weights) - mean_rank for values in (first, second))
    scale = np.sqrt((weights @ x**2) * (weights @ y**2))
    return float(weights @ (x * y) / scale) if scale > 0 else 0.0


def _compute_ranks(values: Array, weights: Array) -> Array:
    """Return the weighted ranks of `values`. Ties get the mean of their ranks."""
    inverse = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(inverse, weights)
    return np.asarray((sizes.cumsum() - sizes / 2)[inverse])


@dataclass(frozen=True, repr=False)
class WordVectorEvaluation(Evaluation):
    """An evaluation of word vectors whose score is the mean of the per-file scores."""

    expected: Array = field(default_factory=lambda: np.zeros(0), compare=False)
    """The gold similarity of a pair; NaN for an analogy."""
    predicted: Array = field(default_factory=lambda: np.zeros(0), compare=False)
    """A pair's cosine similarity, or whether an analogy is correct. NaN if a word has no vector."""

    @cached_property
    def labels(self) -> list[str]:
        return []

    @cached_property
    def score(self) -> float:
        return self._compute_mean_score(np.ones(len(self.predicted)))

    @cached_property
    def interval(self) -> tuple[float, float]:
        return compute_centred_interval(self.score, self._resampled_scores)

    @cached_property
    def scores(self) -> dict[str, float]:
        return {self.metric: self.score, "coverage": float(np.mean(~np.isnan(self.predicted)))}

    @cached_property
    def parts(self) -> list[SubsetScore]:
        parts, ones = [], np.ones(len(self.predicted))
        for source, file_indices in self._indices_by_file.items():
            subsets = {Path(source).name: file_indices}
            sections = np.array([self.examples[i].group or "" for i in file_indices])
            for section in filter(None, dict.fromkeys(sections.tolist())):
                subsets[f"{Path(source).name}: {section}"] = file_indices[sections == section]
            for name, indices in subsets.items():
                metric = "accuracy" if np.isnan(self.expected[indices[0]]) else "spearman"
                covered = int((~np.isnan(self.predicted[indices])).sum())
                parts.append(
                    SubsetScore(
                        name, metric, self._score_subset(indices, ones), covered, len(indices)
                    )
                )
        return parts

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"parts": [part._asdict() for part in self.parts]}

    @cached_property
    def _indices_by_file(self) -> dict[str, Array]:
        sources = np.array([example.place.source for example in self.examples])
        return {name: np.flatnonzero(sources == name) for name in dict.fromkeys(sources.tolist())}

    def _score_subset(self, indices: Array, sample_counts: Array) -> float:
        indices = indices[~np.isnan(self.predicted[indices])]
        if not sample_counts[indices].any():
            return 0.0
        if np.isnan(self.expected[indices[0]]):
            return float(np.average(self.predicted[indices], weights=sample_counts[indices]))
        return compute_spearman(
            self.expected[indices], self.predicted[indices], sample_counts[indices]
        )

    def _compute_mean_score(self, sample_counts: Array) -> float:
        return float(
            np.mean(
                [
                    self._score_subset(file_indices, sample_counts)
                    for file_indices in self._indices_by_file.values()
                ]
            )
        )

    @cached_property
    def _resampled_scores(self) -> Array:
        rng, size = np.random.default_rng(0), len(self.predicted)
        sample_counts = (
            np.bincount(rng.integers(size, size=size), None, size) for _ in range(RESAMPLE_COUNT)
        )
        return np.array(list(map(self._compute_mean_score, sample_counts)))
