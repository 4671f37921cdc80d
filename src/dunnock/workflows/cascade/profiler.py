"""Profile models on dev data, individually and in every ensemble."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dunnock.core.arrays import Array, Ints
from dunnock.core.errors import DataError
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import TextExample
from dunnock.runtime.cascade import Cascade, CascadeSegments
from dunnock.runtime.model import Model
from dunnock.tasks.task import Task
from dunnock.workflows.cascade.search import (
    EnsembleStats,
    MemberSet,
    shrink_score,
)


def evaluate_with_latency(
    task: Task[Any, Any, Any], model: Model[Any], examples: Sequence[TextExample]
) -> tuple[Evaluation, float]:
    """Return the evaluation and the milliseconds per text, from the fastest of up to 5 passes."""
    texts, seconds = [example.get_input() for example in examples], list[float]()
    list(model.pipe(texts[:20]))
    while len(seconds) < 5 and sum(seconds) < 1:
        start_time = time.perf_counter()
        results = list(model.pipe(texts))
        seconds.append(time.perf_counter() - start_time)
    return task.score_predictions(model, examples, results), 1000 * min(seconds) / len(texts)


class CascadeProfiler:
    """Each member's latency, score and probabilities on dev."""

    def __init__(
        self, task: Task[Any, Any, Any], cascade: Cascade[Any], examples: Sequence[TextExample]
    ) -> None:
        self._task, self._cascade, self._examples = task, cascade, examples
        texts = [example.get_input() for example in examples]
        self._segments = segments = cascade.split_inputs(texts)
        if not len(segments.text_indices):
            raise DataError(f"{examples[0].place.source} has no text to evaluate the models on.")
        self.segment_fractions = _compute_segment_fractions(segments)
        all_indices = np.arange(len(segments.text_indices))
        self._probabilities = [
            cascade.predict_member(member, segments, all_indices) for member in cascade.members
        ]
        measurements = [evaluate_with_latency(task, member, examples) for member in cascade.members]
        self.member_evaluations = [evaluation for evaluation, _ in measurements]
        self.latencies = [latency for _, latency in measurements]

    def compute_ensemble_stats(self, max_size: int) -> dict[MemberSet, EnsembleStats]:
        member_indices = range(len(self.member_evaluations))
        groups = (
            group for size in range(1, max_size + 1) for group in combinations(member_indices, size)
        )
        prediction_ids: dict[frozenset[Any], int] = {}
        return {frozenset(group): self._compute_stats(group, prediction_ids) for group in groups}

    def _compute_stats(
        self, group: tuple[int, ...], prediction_ids: dict[frozenset[Any], int]
    ) -> EnsembleStats:
        probabilities = np.mean([self._probabilities[index] for index in group], axis=0)
        evaluation = best_member = max(
            (self.member_evaluations[index] for index in group), key=lambda member: member.score
        )
        score = best_member.score
        if len(group) > 1:
            results = self._cascade.decode_probabilities(
                self._segments, probabilities, self._cascade.resolve_options()
            )
            evaluation = self._task.score_predictions(self._cascade, self._examples, results)
            low, high = evaluation.compute_gain_interval(best_member)
            score = shrink_score(evaluation.score, best_member.score, (high - low) / 4)
        confidence = self._cascade.compute_confidence(self._segments, probabilities)
        return EnsembleStats(
            score, confidence, self._get_prediction_ids(evaluation, prediction_ids)
        )

    def _get_prediction_ids(
        self, evaluation: Evaluation, prediction_ids: dict[frozenset[Any], int]
    ) -> Ints:
        decisions = [
            decision for decision in evaluation.decisions if decision.predicted is not None
        ]
        decision_starts = [
            (decision.example << 32) + (decision.span[0] if decision.span else 0)
            for decision in decisions
        ]
        starts = (self._segments.text_indices << 32) + self._segments.offsets
        by_segment = defaultdict(set)
        for segment_index, decision in zip(
            starts.searchsorted(decision_starts, "right") - 1, decisions, strict=True
        ):
            by_segment[segment_index].add((decision.predicted, decision.span))
        predictions = (frozenset(by_segment[segment_index]) for segment_index in range(len(starts)))
        return np.array(
            [
                prediction_ids.setdefault(prediction, len(prediction_ids))
                for prediction in predictions
            ]
        )


def _compute_segment_fractions(segments: CascadeSegments) -> Array:
    """Return each segment's fraction of all characters, an estimate of its fraction of the time."""
    lengths = np.array(list(map(len, segments.texts))) + 1
    starts = (lengths.cumsum() - lengths)[segments.text_indices] + segments.offsets
    sizes = np.diff(starts, append=lengths.sum())
    return np.asarray(sizes / sizes.sum())
