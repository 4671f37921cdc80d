"""Estimate the score and latency of every model order, at every combination of thresholds.

A few dev examples separate the best cascades, so taking the best of thousands by dev score would
overfit. The score is estimated instead from two statistics with much lower variance:

- the score of each ensemble when all its members predict every input;
- the number of early exits whose prediction later stages would change, which needs no labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Ints
from dunnock.evaluation.frontier import find_pareto_frontier
from dunnock.runtime.cascade import UNREACHABLE_THRESHOLD

MAX_CASCADE_LENGTH = 4
THRESHOLD_COUNTS = {1: 0, 2: 120, 3: 40, 4: 20}
"""The number of thresholds tried per stage, by cascade length."""

MemberSet = frozenset[int]


class EnsembleStats(NamedTuple):
    """Dev statistics of an ensemble that averages its members' probabilities."""

    score: float
    confidence: Array
    prediction_ids: Ints
    """One id per segment. Equal predictions have equal ids."""


class CascadePlan(NamedTuple):
    """Latencies are in milliseconds for a text of the mean dev length."""

    order: tuple[int, ...]
    thresholds: tuple[float, ...]
    fractions: tuple[float, ...]
    """The fraction of the text that reaches each model."""
    score: float
    latency: float
    worst_latency: float


def shrink_score(score: float, best_member_score: float, standard_error: float) -> float:
    """Shrink an ensemble's `score` towards `best_member_score` by the gap's `standard_error`.

    Averaging rarely lowers the score, so a loss is shrunk by twice as much as a gain.
    """
    gain = score - best_member_score
    return best_member_score + max(gain - standard_error, 0) + min(gain + 2 * standard_error, 0)


def generate_plans(
    ensemble_stats: Mapping[MemberSet, EnsembleStats],
    latencies: Sequence[float],
    segment_fractions: Array,
) -> Iterator[CascadePlan]:
    """Yield each order's Pareto frontier. `segment_fractions` are fractions of all characters."""
    for length in range(1, MAX_CASCADE_LENGTH + 1):
        for order in permutations(range(len(latencies)), length):
            stages = [ensemble_stats[frozenset(order[: index + 1])] for index in range(length)]
            yield from _generate_order_plans(
                order, stages, [latencies[index] for index in order], segment_fractions
            )


def create_ensemble_plan(
    ensemble_stats: Mapping[MemberSet, EnsembleStats], latencies: Sequence[float]
) -> CascadePlan:
    order, total_latency = tuple(range(len(latencies))), sum(latencies)
    score = ensemble_stats[frozenset(order)].score
    return CascadePlan(
        order,
        (UNREACHABLE_THRESHOLD,) * (len(order) - 1),
        (1.0,) * len(order),
        score,
        total_latency,
        total_latency,
    )


def _generate_order_plans(
    order: tuple[int, ...],
    stages: Sequence[EnsembleStats],
    latencies: Sequence[float],
    segment_fractions: Array,
) -> Iterator[CascadePlan]:
    *early_stages, last_stage = stages
    # The fractions passed to the next stage.
    pass_fractions = np.geomspace(0.005, 0.9, THRESHOLD_COUNTS[len(stages)])
    thresholds = [
        np.append(np.quantile(stage.confidence, pass_fractions), UNREACHABLE_THRESHOLD)
        for stage in early_stages
    ]
    threshold_indices = [
        stage_thresholds.searchsorted(stage.confidence, "right")
        for stage_thresholds, stage in zip(thresholds, early_stages, strict=True)
    ]
    shape = (len(pass_fractions) + 1,) * len(early_stages)

    def sum_passed(values: Array, stage_count: int) -> Array:
        """Sum `values` of the segments that pass `stage_count` stages, for all thresholds."""
        sums = np.zeros(shape[:stage_count] or 1)
        np.add.at(
            sums, tuple(threshold_indices[:stage_count]) or np.zeros(len(values), int), values
        )
        for axis in range(stage_count):
            sums = sums.cumsum(axis)
        return np.broadcast_to(
            sums.reshape(shape[:stage_count] + (1,) * (len(shape) - stage_count)), shape
        )

    scores = np.full(shape, last_stage.score)
    for stage_index, stage in enumerate(early_stages):
        changed = stage.prediction_ids != last_stage.prediction_ids
        gain_per_change = max(last_stage.score - stage.score, 0) / max(changed.sum(), 1)
        scores -= gain_per_change * (
            sum_passed(changed, stage_index) - sum_passed(changed, stage_index + 1)
        )
    fractions = np.stack(
        [sum_passed(segment_fractions, stage_index).ravel() for stage_index in range(len(stages))],
        axis=1,
    )
    costs = fractions @ np.array(latencies)
    for flat_index in find_pareto_frontier(costs, scores.ravel()).tolist():
        indices = np.unravel_index(flat_index, shape)
        plan_thresholds = tuple(
            float(stage_thresholds[index])
            for stage_thresholds, index in zip(thresholds, indices, strict=True)
        )
        estimates = float(scores.flat[flat_index]), float(costs[flat_index]), sum(latencies)
        yield CascadePlan(order, plan_thresholds, tuple(fractions[flat_index].tolist()), *estimates)
