"""Evaluate a model on labelled data, alone or against an older model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_truncated_list, log
from dunnock.core.metrics import get_metric
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.labels import LabelRules
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.readers import Source
from dunnock.runtime.model import Model
from dunnock.tasks.task import TASKS
from dunnock.workflows.check import check_labels_known
from dunnock.workflows.loading import ensure_model
from dunnock.workflows.sources import collect_examples, normalize_sources, read_datasets

AnyModel = Model[Any] | str | PathLike[str]


@dataclass(frozen=True)
class Comparison:
    new: Evaluation
    old: Evaluation

    @property
    def change(self) -> float:
        return self.new.score - self.old.score

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of `change`, by paired bootstrap."""
        return self.new.compute_gain_interval(self.old)

    def passes(self, max_drop: float = 0.0) -> bool:
        """`max_drop` is in points: 0.5 lets 91.0% fall to 90.5%."""
        return (
            self.new.objective >= self.old.objective
            or abs(get_metric(self.new.metric).to_display_scale(self.change)) <= max_drop + 1e-9
        )

    def to_dict(self, max_drop: float = 0.0) -> dict[str, Any]:
        """Return the old model's `score` and the new model's change from it."""
        return {
            "score": self.old.score,
            "change": self.change,
            "interval": self.interval,
            "max_drop": max_drop,
            "passed": self.passes(max_drop),
        }


def evaluate(
    model: AnyModel, *data: Source, raw_text: bool = False, into: str | None = None, **reading: Any
) -> Evaluation:
    """Evaluate `model`. With `raw_text`, the data's gold tokenization is ignored.

    `into` is the target language of a bidirectional translator.
    """
    model = _with_target_language(ensure_model(model), into)
    return _evaluate_examples(model, _read_examples(model, data, raw_text, reading))


def compare(
    new: AnyModel,
    old: AnyModel,
    *data: Source,
    raw_text: bool = False,
    into: str | None = None,
    **reading: Any,
) -> Comparison:
    """Evaluate two models on the same examples, read with the saved options of `new`."""
    new, old = (_with_target_language(ensure_model(model), into) for model in (new, old))
    if new.task != old.task:
        raise SettingsError(f"A {new.task} model cannot be compared with a {old.task} model.")
    _check_same_grouping(new, old, build_read_options(**reading))
    examples = _read_examples(new, data, raw_text, reading)
    new_evaluation = _evaluate_examples(new, examples)
    return Comparison(
        new_evaluation,
        replace(_evaluate_examples(old, examples, "The old model"), metric=new_evaluation.metric),
    )


def _with_target_language(model: Model[Any], into: str | None) -> Model[Any]:
    return model if into is None else model.with_default_options(into=into)


def _check_same_grouping(new: Model[Any], old: Model[Any], user_options: ReadOptions) -> None:
    """A model would be penalized for predicting labels that the other's label map merges."""
    for options in (
        user_options,
        *(ReadOptions.build(model.file.manifest.reading) for model in (new, old)),
    ):
        rules = LabelRules(options)
        if remapped_labels := [
            label for label in (*new.labels, *old.labels) if rules.map_label(label) != label
        ]:
            raise SettingsError(
                f"The models do not group their labels alike: "
                f"{format_truncated_list(remapped_labels)} would "
                "be mapped to others. Train both with the same label_map (--label-map) to "
                "compare them."
            )


def _read_examples(
    model: Model[Any], data: Sequence[Source], raw_text: bool, read_keywords: dict[str, Any]
) -> list[Any]:
    saved_options = ReadOptions.build(model.file.manifest.reading)
    datasets = read_datasets(
        TASKS[model.task](),
        normalize_sources(data),
        build_read_options(**read_keywords),
        saved_options,
        known_labels=model.labels,
    )
    training_hashes = {
        record.sha256 for record in model.file.manifest.data if record.role == "train"
    }
    for name in (dataset.name for dataset in datasets if dataset.sha256 in training_hashes):
        log.warning(
            "The model learned from %s, so its score is inflated. Evaluate on other data.", name
        )
    examples = collect_examples(datasets)
    return (
        [replace(example, text=str(example.text)) for example in examples] if raw_text else examples
    )


def _evaluate_examples(
    model: Model[Any], examples: Sequence[Any], name: str = "The model"
) -> Evaluation:
    task = TASKS[model.task]()
    check_labels_known(task, name, model.labels, examples)
    return task.evaluate(model, examples)
