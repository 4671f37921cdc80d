"""The scores that a training run reports. They count only what the user's data annotates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Example
from dunnock.runtime.model import Model
from dunnock.tasks.capabilities import FineTunable
from dunnock.tasks.task import Task


class Fold(NamedTuple):
    """A `model` that was trained on `train` and has not seen `dev`."""

    model: Model[Any]
    train: Sequence[Example[Any]]
    dev: Sequence[Example[Any]]


@dataclass(frozen=True)
class RunScorer:
    task: Task[Any, Any, Any]
    base_model: Model[Any] | None
    originals: Mapping[int, Example[Any]]
    """Maps the `id` of an example that `base_model` completed to the example as it was read."""

    def score_split(self, fold: Fold) -> dict[str, Any]:
        """Return the manifest's `scores` for one dev split."""
        evaluation = self._evaluate(fold.model, fold.dev)
        return self._summarize(evaluation, [fold])

    def score_folds(self, folds: Iterable[Fold]) -> dict[str, Any]:
        """Return the manifest's `scores` for the pooled predictions of all `folds`."""
        folds = list(folds)
        evaluation = Evaluation.concatenate(
            [self._evaluate(fold.model, fold.dev) for fold in folds]
        )
        return self._summarize(evaluation, folds)

    def _summarize(self, evaluation: Evaluation, folds: Sequence[Fold]) -> dict[str, Any]:
        baselines = [
            self.task.evaluate_baseline(
                self._restore(fold.train), self._restore(fold.dev), fold.model
            )
            for fold in folds
        ]
        baseline_scores = [baseline.score for _, baseline in baselines]
        if len(folds) > 1:
            baseline_scores = [fmean(baseline_scores, [len(fold.dev) for fold in folds])]
        scores = evaluation.to_dict() | {"baseline": [baselines[0][0], baseline_scores[0]]}
        del scores["labels"]
        if self.base_model:
            dev = [example for fold in folds for example in fold.dev]
            scores["before"] = self._evaluate(self.base_model, dev).score
        return scores

    def _evaluate(self, model: Model[Any], examples: Sequence[Example[Any]]) -> Evaluation:
        if self.base_model is None or not isinstance(self.task, FineTunable):
            return self.task.evaluate(model, examples)
        return self.task.evaluate_annotated(model, self._restore(examples), self._annotated_labels)

    def _restore(self, examples: Sequence[Example[Any]]) -> list[Example[Any]]:
        return [self.originals.get(id(example), example) for example in examples]

    @cached_property
    def _annotated_labels(self) -> set[str]:
        return {
            label for example in self.originals.values() for label in self.task.get_labels(example)
        }
