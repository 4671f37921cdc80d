"""Per-label and overall metrics, with bootstrap confidence intervals."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.arrays import Array
from dunnock.core.metrics import get_metric
from dunnock.evaluation.calibration import compute_calibration_error
from dunnock.evaluation.decisions import Decision

RESAMPLE_COUNT = 1000


class LabelScore(NamedTuple):
    label: str
    precision: float
    recall: float
    f1: float
    interval: tuple[float, float]
    support: int


@dataclass(frozen=True)
class Evaluation:
    """A model's `decisions` on `examples`. Scores are in [0, 1], with 95% confidence intervals."""

    metric: str
    """The name of the main `Metric`."""
    examples: Sequence[Any]
    decisions: Sequence[Decision]
    condition: str = ""
    """The input condition, where relevant: "given tokens" or "raw text"."""
    extra_scores: dict[str, float] = field(default_factory=dict)
    """Task-specific scores. A task that has them provides no probabilities to calibrate."""

    @classmethod
    def concatenate(cls, parts: Sequence[Evaluation]) -> Evaluation:
        """Pool the decisions of `parts`, which were made on disjoint examples."""
        examples, decisions = list[Any](), list[Decision]()
        for part in parts:
            decisions += [
                decision._replace(example=decision.example + len(examples))
                for decision in part.decisions
            ]
            examples += part.examples
        weights = [len(part.examples) for part in parts]
        extra_scores = {
            name: fmean([part.extra_scores[name] for part in parts], weights)
            for name in parts[0].extra_scores
            if all(name in part.extra_scores for part in parts)
        }
        return replace(parts[0], examples=examples, decisions=decisions, extra_scores=extra_scores)

    def restrict_to(self, labels: Container[str]) -> Evaluation:
        """Return a copy without the predictions of any label that is not in `labels`."""
        decisions = [
            decision
            if decision.predicted in labels
            else decision._replace(predicted=None, score=0.0)
            for decision in self.decisions
            if decision.expected is not None or decision.predicted in labels
        ]
        return replace(self, decisions=decisions)

    @cached_property
    def labels(self) -> list[str]:
        """Every label that was expected or predicted."""
        names = {
            name for decision in self.decisions for name in (decision.expected, decision.predicted)
        }
        return sorted(name for name in names if name is not None)

    @cached_property
    def score(self) -> float:
        """The value of `metric`."""
        return float(self._compute_overall_scores(self._compute_counts())[self.metric])

    @property
    def objective(self) -> float:
        return get_metric(self.metric).to_objective(self.score)

    @property
    def full_scale(self) -> float:
        """The `objective` difference that corresponds to 100 points."""
        return 1.0

    @cached_property
    def interval(self) -> tuple[float, float]:
        return _compute_interval(self.score, self._resampled_scores, len(self.examples))

    def compute_gain_interval(self, other: Evaluation) -> tuple[float, float]:
        """Return the paired bootstrap interval of `score - other.score` on the same examples."""
        gains = self._resampled_scores - other._resampled_scores
        return compute_centred_interval(self.score - other.score, gains)

    @cached_property
    def scores(self) -> dict[str, float]:
        """All overall scores, including `metric`."""
        if self.extra_scores:
            return self.extra_scores | {self.metric: self.score}
        predictions = [decision for decision in self.decisions if decision.predicted is not None]
        error = compute_calibration_error(
            np.array([decision.score for decision in predictions]),
            np.array([decision.expected == decision.predicted for decision in predictions]),
        )
        overall = {
            name: float(value)
            for name, value in self._compute_overall_scores(self._compute_counts()).items()
        }
        return overall | {"calibration_error": error}

    @cached_property
    def per_label(self) -> list[LabelScore]:
        if not self.labels:
            return []
        counts = self._compute_counts()
        precision, recall, f1 = (values.tolist() for values in _compute_precision_recall_f1(counts))
        rows = []
        for i, label in enumerate(self.labels):
            label_counts = self._resampled_counts[:, i]  # [3, resample]
            resampled_f1 = _compute_precision_recall_f1(label_counts[:, label_counts.any(axis=0)])[
                2
            ]
            interval = _compute_interval(
                f1[i], resampled_f1, counts[1, i] + counts[2, i] - counts[0, i]
            )
            rows.append(
                LabelScore(label, precision[i], recall[i], f1[i], interval, int(counts[2, i]))
            )
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "score": self.score,
            "interval": self.interval,
            **({"condition": self.condition} if self.condition else {}),
            "examples": len(self.examples),
            **self.scores,
            "labels": [row._asdict() for row in self.per_label],
        }

    def __repr__(self) -> str:
        condition = f", from {self.condition}" if self.condition else ""
        score, low, high = (
            get_metric(self.metric).format_score(value, digits)
            for value, digits in zip((self.score, *self.interval), (2, 1, 1), strict=True)
        )
        return f"{self.metric} {score} (95% interval {low} to {high}{condition})"

    @cached_property
    def _decision_ids(self) -> Array:
        """The decisions as ids [example / expected / predicted, decision]; label id 0 is None."""
        label_ids = {label: i for i, label in enumerate([None, *self.labels])}
        rows = [
            (decision.example, label_ids[decision.expected], label_ids[decision.predicted])
            for decision in self.decisions
        ]
        return np.array(rows, np.int64).reshape(-1, 3).T

    def _compute_counts(self, sample_counts: Array | None = None) -> Array:
        """Count [correct / predicted / expected, label], weighting examples by `sample_counts`."""
        example, expected, predicted = self._decision_ids
        weights = None if sample_counts is None else sample_counts[example]
        id_columns = (expected * (expected == predicted), predicted, expected)
        return np.stack([np.bincount(ids, weights, len(self.labels) + 1)[1:] for ids in id_columns])

    @cached_property
    def _resampled_counts(self) -> Array:
        """The counts [3, label, resample] of bootstrap resamples of the examples."""
        rng, size = np.random.default_rng(0), len(self.examples)
        sample_counts = (
            np.bincount(rng.integers(size, size=size), None, size) for _ in range(RESAMPLE_COUNT)
        )
        return np.stack([self._compute_counts(counts) for counts in sample_counts], axis=-1)

    @cached_property
    def _resampled_scores(self) -> Array:
        return self._compute_overall_scores(self._resampled_counts)[self.metric]

    def _compute_overall_scores(self, counts: Array) -> dict[str, Array]:
        precision, recall, f1 = _compute_precision_recall_f1(counts.sum(axis=1))
        # Average only over labels in the gold data, so that all models are scored on the same
        # labels.
        macro_f1 = _compute_precision_recall_f1(counts)[2].sum(axis=0) / np.maximum(
            (counts[2] > 0).sum(axis=0), 1
        )
        if self.metric == "accuracy":
            return {"accuracy": recall, "macro_f1": macro_f1}
        # A false positive costs more than a false negative.
        if self.metric == "f0.5":
            f_half = 1.25 * precision * recall / np.maximum(precision / 4 + recall, 1e-12)
            return {"precision": precision, "recall": recall, "f0.5": f_half}
        if self.extra_scores:
            return {self.metric: f1}
        return {"precision": precision, "recall": recall, "f1": f1, "macro_f1": macro_f1}


def _compute_precision_recall_f1(counts: Array) -> tuple[Array, Array, Array]:
    """Return precision, recall and F1."""
    true_positives, predicted, expected = counts
    return (
        true_positives / np.maximum(predicted, 1),
        true_positives / np.maximum(expected, 1),
        2 * true_positives / np.maximum(predicted + expected, 1),
    )


def compute_centred_interval(score: float, resampled: Array) -> tuple[float, float]:
    """Return the 95% interval of `resampled`, recentred on `score`.

    Resampling drops examples of rare labels, which biases macro-F1.
    """
    low, high = (np.quantile(resampled, [0.025, 0.975]) - resampled.mean() + score).tolist()
    return low, high


def _compute_interval(score: float, resampled: Array, trial_count: int) -> tuple[float, float]:
    """Return the bootstrap interval, clipped to [0, 1].

    At a `score` of 0 or 1 the bootstrap has no variance, so the exact binomial bound is used.
    """
    exact_bound = 0.025 ** (1 / max(int(trial_count), 1))
    if score in (0, 1):
        return (exact_bound, 1.0) if score else (0.0, 1 - exact_bound)
    low, high = compute_centred_interval(score, resampled)
    return max(low, 0.0), min(high, 1.0)
