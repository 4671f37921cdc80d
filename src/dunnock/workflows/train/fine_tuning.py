"""Rules for fine-tuning a base model (`--from`)."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from dunnock.config.task_settings import TaskSettings, strip_directories
from dunnock.core.errors import SettingsError
from dunnock.formats.examples import Dataset, Example
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.tasks.capabilities import FineTunable
from dunnock.workflows.sources import collect_examples

ARCHITECTURE_SETTINGS = (
    *("model", "ngrams", "embedding", "encoder", "head", "parser", "vectors", "gazetteer"),
    *("vocabulary", "decoder", "backward"),
)
"""The settings that determine the network architecture."""
MIN_REPLAY_EXAMPLES, REPLAY_PER_NEW_EXAMPLE = 2000, 5


def get_inherited_settings(base_manifest: Manifest) -> dict[str, Any]:
    inherited_keys = (
        *ARCHITECTURE_SETTINGS,
        "pretrained",
        "class_weights",
        "multi_label",
        "licence",
    )
    return {key: value for key, value in base_manifest.settings.items() if key in inherited_keys}


def check_same_architecture(task_settings: TaskSettings, base_manifest: Manifest) -> None:
    architecture, base_architecture = map(
        _get_architecture, (task_settings, task_settings.from_manifest(base_manifest.settings))
    )
    for key in architecture:
        if architecture[key] != base_architecture[key]:
            raise SettingsError(
                f"With from_model (--from), {key} stays as in the base model. Remove that "
                "setting, or train from scratch."
            )


def _get_architecture(task_settings: TaskSettings) -> dict[str, Any]:
    settings = strip_directories(task_settings.model_dump())
    pretrained = settings.get("pretrained", {})
    fixed = {f"pretrained.{key}": pretrained.get(key) for key in ("model", "window")}
    return {key: settings.get(key) for key in ARCHITECTURE_SETTINGS} | fixed


def get_label_counts(base_manifest: Manifest) -> Counter[str]:
    return Counter(dict(zip(base_manifest.labels, base_manifest.label_counts, strict=True)))


def impute_annotations(
    task: FineTunable, base_model: Model[Any], datasets: Sequence[Dataset[Any]]
) -> dict[int, Example[Any]]:
    """Add `base_model`'s predictions to `datasets`. Return the originals by the new objects' ids.

    Dev is imputed too, so that checkpoint selection penalizes forgetting the old labels.
    """
    originals = collect_examples(datasets)
    completed = iter(task.impute_annotations(base_model, originals))
    for dataset in datasets:
        dataset.examples[:] = islice(completed, len(dataset.examples))
    return dict(zip(map(id, collect_examples(datasets)), originals, strict=True))


def sample_replay_examples(
    replay_examples: Sequence[Example[Any]], new_examples: Sequence[Example[Any]]
) -> list[Example[Any]]:
    """Sample whole groups of `replay_examples` against forgetting, preserving their order."""
    groups = list(
        dict.fromkeys(example.group or index for index, example in enumerate(replay_examples))
    )
    fraction = max(MIN_REPLAY_EXAMPLES, REPLAY_PER_NEW_EXAMPLE * len(new_examples)) / max(
        len(replay_examples), 1
    )
    selected_groups = set(
        random.Random(0).sample(groups, min(round(fraction * len(groups) + 0.5), len(groups)))
    )
    return [
        example
        for index, example in enumerate(replay_examples)
        if (example.group or index) in selected_groups
    ]


def inherit_calibration(base_manifest: Manifest, labels: Sequence[str]) -> dict[str, Any]:
    """Map the base model's calibration to `labels`. A new label gets the mean of the old ones.

    The fine-tuning data may lack most labels, so it cannot be used for calibration.
    """

    def remap_values(values: Sequence[float]) -> list[float]:
        value_by_label: Mapping[str, float] = dict(zip(base_manifest.labels, values, strict=True))
        return [value_by_label.get(label, fmean(values)) for label in labels]

    threshold = (
        {"min_score": min_score} if (min_score := base_manifest.settings.get("min_score")) else {}
    )
    pairs = (base_manifest.calibration | threshold).items()
    return {key: remap_values(value) if isinstance(value, list) else value for key, value in pairs}
