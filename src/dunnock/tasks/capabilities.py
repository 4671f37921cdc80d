"""What only some tasks can do. A task has a capability if it defines the protocol's methods."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, TextExample
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.task import DataIssue, PseudoLabel

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

MetricsCallback = Callable[[list[dict[str, Any]]], None]
"""Receives a run's full metrics history."""


@runtime_checkable
class GradientTrainable(Protocol):
    """The shared PyTorch trainer fits the task's network, from scratch or from a base model."""

    def create_learner(
        self, examples: Sequence[Any], settings: Any, manifest: Manifest, base: ModelFile | None, /
    ) -> Learner:
        """The only method of a task that may import PyTorch."""
        ...


class CustomTraining(NamedTuple):
    """A training whose data has been read, and which has not started."""

    datasets: Sequence[tuple[Dataset[Any], int]]
    """Each source with its example count. The examples need not be in memory."""
    saved_options: ReadOptions
    threads: int
    sample_inputs: Sequence[Any]
    """Inputs on which the model's speed is measured."""
    fit: Callable[[Manifest, Path, MetricsCallback], tuple[ModelFile, int]]
    """Takes the manifest and a checkpoint path. Returns the model file and the step count."""


@runtime_checkable
class CustomTrainable(Protocol):
    """The task reads its training data and fits its model by itself, without PyTorch."""

    def prepare_training(
        self,
        sources: Sequence[Source],
        options: ReadOptions,
        settings: Any,
        scratch: Path,
        threads: int,
        /,
    ) -> CustomTraining: ...

    def score_dev(self, file: ModelFile, dev: Sequence[Any], /) -> dict[str, Any]:
        """Return the manifest's `scores`."""
        ...

    def check_sources(
        self, sources: Sequence[Source], options: ReadOptions, /
    ) -> tuple[int, list[DataIssue]]:
        """Return the example count and the issues that `check` reports."""
        ...


@runtime_checkable
class JointlyReadable(Protocol):
    """The sources of one role only make sense together, so they are never streamed."""

    def read_jointly(
        self, sources: Sequence[Source], options: ReadOptions, /
    ) -> list[Dataset[Any]]: ...


@runtime_checkable
class FineTunable(Protocol):
    """Fine-tuning data may omit annotations that the base model predicts."""

    def impute_annotations(self, base_model: Any, examples: Sequence[Any], /) -> Sequence[Any]:
        """Fill in the annotations that all `examples` lack with predictions of `base_model`."""
        ...

    def evaluate_annotated(
        self, model: Any, examples: Sequence[Any], labels: Set[str], /
    ) -> Evaluation:
        """Score only what the data annotates. `labels` are those that occur anywhere in it."""
        ...


@runtime_checkable
class Replayable(Protocol):
    def create_replay_examples(self, base_model: Any, examples: Sequence[Any], /) -> Sequence[Any]:
        """Return `examples` relabelled by `base_model`, to be added to the fine-tuning data."""
        ...


@runtime_checkable
class Distillable(Protocol):
    def lessons(self, teacher: Any, texts: Sequence[str], /) -> Iterable[PseudoLabel]:
        """Return the pseudo-label that `teacher` predicts for each of `texts`."""
        ...

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str], /
    ) -> Sequence[Any]:
        """Create examples from `raw_example` and `pseudo_label`, applying `label_map`."""
        ...


@runtime_checkable
class Reversible(Protocol):
    def reverse_example(self, example: Any, /) -> Any:
        """Swap the source and target of `example`, for back-translation."""
        ...
