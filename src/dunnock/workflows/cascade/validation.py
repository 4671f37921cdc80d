"""Validate the models, data and constraints of a cascade."""

from collections.abc import Sequence
from typing import Any

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_truncated_list
from dunnock.formats.examples import Dataset
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.task import TASKS, Task

MAX_MODELS = 6


def check_constraints(
    model_count: int,
    ensemble: bool,
    budget: float | None,
    worst_case: float | None,
    max_drop: float | None,
) -> None:
    if not 2 <= model_count <= MAX_MODELS:
        raise SettingsError(f"A cascade requires from 2 to {MAX_MODELS} models, not {model_count}.")
    if ensemble + (budget is not None or worst_case is not None) + (max_drop is not None) > 1:
        raise SettingsError(
            "Set only one of: ensemble (--ensemble); max_drop (--max-drop); budget "
            "(--budget) and worst_case (--worst-case)."
        )
    if (
        not all(limit is None or limit > 0 for limit in (budget, worst_case))
        or not (max_drop or 0) >= 0
    ):
        raise SettingsError(
            "budget (--budget) and worst_case (--worst-case) must be above 0, and max_drop "
            "(--max-drop) must be at least 0."
        )


def check_compatible_models(
    files: Sequence[ModelFile], names: Sequence[str]
) -> Task[Any, Any, Any]:
    first_manifest, task = files[0].manifest, TASKS[files[0].manifest.task]()
    for file, name in zip(files, names, strict=True):
        manifest = file.manifest
        if file.members:
            raise SettingsError(f"{name} is a cascade already. Pass its member models instead.")
        if manifest.task != first_manifest.task:
            raise SettingsError(
                f"{names[0]} is a {first_manifest.task} model and {name} a {manifest.task} "
                "model. The models of a cascade must have the same task."
            )
        if unshared_labels := sorted(set(manifest.labels) ^ set(first_manifest.labels)):
            raise SettingsError(
                f"{names[0]} and {name} differ in their labels: only one has "
                f"{format_truncated_list(unshared_labels)}. Train them on the same labels."
            )
        if manifest.details.get("multi_label") != first_manifest.details.get("multi_label"):
            raise SettingsError(f"Of {names[0]} and {name}, only one gives several labels a text.")
    if task.cascade is None:
        raise SettingsError(
            f"Cascades are for classify and tag, and these are {first_manifest.task} models."
        )
    return task


def check_no_data_leakage(
    datasets: Sequence[Dataset[Any]], files: Sequence[ModelFile], names: Sequence[str]
) -> None:
    for file, name in zip(files, names, strict=True):
        training_hashes = {
            data.sha256 for data in file.manifest.data if not data.role.endswith("dev")
        }
        if leaked_names := [
            dataset.name for dataset in datasets if dataset.sha256 in training_hashes
        ]:
            raise DataError(
                f"{name} was trained on {leaked_names[0]}, which would inflate its score and "
                "confidence. Use data that no model was trained on."
            )
