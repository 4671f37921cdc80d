"""The `Task` interface that the shared workflows (train, evaluate, check, ...) call."""

import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dunnock.config.presets import Presets
from dunnock.core.messages import format_truncated_list
from dunnock.core.registry import Registry
from dunnock.core.settings import Settings
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, Example, SourceLocation
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.cascade import Cascade
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import ModelFile

PseudoLabel = Any
"""A teacher's JSON-serializable prediction for one text, or None if it has no prediction."""


class DataIssue(NamedTuple):
    """A problem in a dataset: its kind, a message that suggests a fix, and source locations."""

    kind: str
    message: str
    places: Sequence[SourceLocation] = ()

    def __str__(self) -> str:
        return self.message + (f" See {format_truncated_list(self.places)}." if self.places else "")


class Task[E: Example[Any], S: Settings, M: Model[Any, Any]](ABC):
    """Base class of tasks. `capabilities` has the protocols for training and distillation.

    Presets are the TOML files in the `presets/` directory next to the subclass's module.
    """

    settings: type[S]
    model: type[M]
    cascade: type[Cascade[Any]] | None = None
    has_unique_target = True
    """Whether different targets for the same text indicate an annotation error."""
    allows_label_mismatch = False
    """Whether the data and a teacher may each have a few rare labels that the other lacks."""
    pseudo_label_format: Literal["labels", "spans", "text"] | None = None
    """Set if `taught` also reads what Hugging Face and pattern teachers produce in that format."""
    trains_on_raw_text = False
    """Whether a list of strings given as training data is the texts, rather than paths."""
    from_scratch_error: str | None = None
    """If set, the message that refuses a base model or a teacher."""

    def load_model(self, file: ModelFile, threads: int | None) -> Model[Any]:
        return (self.cascade if file.members and self.cascade else self.model)(
            file, threads=threads
        )

    def group_sources(self, sources: Sequence[Source], options: ReadOptions) -> Sequence[Source]:
        """Combine the `sources` that are read together, such as parallel files."""
        return sources

    @abstractmethod
    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[E]: ...

    def get_labels(self, example: E) -> Sequence[str]:
        return ()

    def get_strata(self, example: E) -> Sequence[str]:
        """Return the classes of `example` that the dev split represents in proportion."""
        return self.get_labels(example)

    def get_coverage_keys(self, example: E) -> Iterable[Hashable]:
        """Return the keys of `example` that determine output dimensions, such as its labels.

        When streaming, an example with an unseen key is moved to the first shard, so that
        `infer_metadata` sees every key.
        """
        return self.get_labels(example)

    @abstractmethod
    def get_target_key(self, example: E) -> Hashable:
        """Return the hashable target that examples with the same text should agree on."""

    def validate_examples(self, examples: Sequence[E]) -> Iterable[DataIssue]:
        """Return the task-specific data issues in `examples`."""
        return ()

    def infer_metadata(
        self, examples: Sequence[E], settings: S, base_details: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the manifest's `details`, or raise DataError if `examples` are not trainable.

        `base_details` holds the `details` of the base model when fine-tuning.
        """
        return {}

    def filter_examples(self, examples: Sequence[E]) -> Sequence[E]:
        """Return the trainable `examples`. `validate_examples` reports the others."""
        return examples

    def fit_calibration(self, model: M, examples: Sequence[E]) -> dict[str, Any]:
        """Return the manifest's `calibration` for an uncalibrated `model`."""
        return {}

    def evaluate(self, model: M, examples: Sequence[E]) -> Evaluation:
        return self.score_predictions(
            model, examples, model.pipe(example.get_input() for example in examples)
        )

    def create_unseen_label_examples(self, examples: Sequence[E], dev_size: int) -> Sequence[E]:
        """Return extra dev examples that represent the `examples` too rare to be held out."""
        return ()

    def score_predictions(
        self, model: M, examples: Sequence[E], results: Iterable[Any]
    ) -> Evaluation:
        """Score one result per example. A task overrides either this method or `evaluate`."""
        raise NotImplementedError

    @abstractmethod
    def evaluate_baseline(
        self, train: Sequence[E], dev: Sequence[E], model: M
    ) -> tuple[str, Evaluation]:
        """Return the description of a trivial predictor and its evaluation on `dev`.

        It is scored with the same metric as `model`.
        """

    @cached_property
    def presets(self) -> Presets:
        """The presets of this class and of the tasks that it extends."""
        classes = (base for base in reversed(type(self).__mro__) if issubclass(base, Task))
        return Presets(Path(inspect.getfile(base)).parent / "presets" for base in classes)

    def select_variant(self, preset: str) -> Task[Any, Any, Any]:
        """Return the task that trains `preset`: this one, unless the preset names a subclass."""
        variant = self.presets.load_properties(preset).task_variant
        return pkgutil.resolve_name(variant)() if variant else self


TASKS: Registry[type[Task[Any, Any, Any]]] = Registry("task")
