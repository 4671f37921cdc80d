"""Reproduce a run from its record."""

from contextlib import chdir
from pathlib import Path
from typing import Any

from dunnock.core.errors import DataError, SettingsError
from dunnock.runs.directory import RunDirectory
from dunnock.runs.leaderboard import Run
from dunnock.runtime.model import Model
from dunnock.tasks.task import TASKS
from dunnock.workflows.train.api import train
from dunnock.workflows.train.manifest_builder import get_auxiliary_records
from dunnock.workflows.train.provenance import hash_path

UNRECORDED_SETTINGS = {"split_version": 1, "cross_validate_below": 0}
"""The values that were in effect for a run whose record predates these settings."""


def reproduce_run(run: Run, output: Path | None = None) -> Model[Any]:
    """Train with the run's data, settings, seed and number of threads."""
    record = run.record
    if "call" not in record:
        raise SettingsError(
            f"{run.name} has no record of its data paths. Train with its settings.toml (--config)."
        )
    if RunDirectory(run.path).is_in_use:
        raise SettingsError(f"{run.name} is still training. Wait for it to finish.")
    inputs, options = dict(record["call"]["inputs"]), record["call"]["options"]
    if any(None in names for names in inputs.values()):
        raise SettingsError(
            f"{run.name} had an input that was not a file. Train on that input again, with "
            f"seed (--seed {record['seed']}) and config (--config "
            f"{run.path / 'settings.toml'})."
        )
    for name, digest in record["call"]["files"].items():
        if not Path(name).exists() or hash_path(Path(name)) != digest:
            raise DataError(f"{name} is missing or has changed since {run.name}. Restore it first.")
    model_inputs = {
        role: inputs.pop(role)[0] for role in ("from_model", "teacher") if role in inputs
    }
    paths = {role: list(map(Path, names)) for role, names in inputs.items()}
    root, output = run.path.parent.resolve(), output and output.resolve()
    # Paths in the settings are relative to this directory.
    working_directory = Path(record["call"]["folder"])
    with chdir(working_directory if working_directory.is_dir() else Path.cwd()):
        recorded_hashes = {data["sha256"] for data in record["data"]}
        task_settings = TASKS[record["task"]].settings.build(record["settings"])
        for data_record in (
            [] if "from_model" in model_inputs else get_auxiliary_records(task_settings)
        ):
            if data_record.sha256 not in recorded_hashes:
                raise DataError(
                    f"{data_record.name} has changed since {run.name}. Restore it first."
                )
        settings = {
            key: value for key, value in UNRECORDED_SETTINGS.items() if hasattr(task_settings, key)
        }
        settings |= record["settings"]
        if process_count := record.get("processes"):
            settings["training.accumulate"] = task_settings.training.accumulate * process_count
        return train(
            record["task"],
            *paths.pop("train", []),
            preset=record["preset"],
            settings=settings,
            seed=record["seed"],
            threads=record.get("threads"),
            runs=root,
            output=output,
            **paths | model_inputs | options,
        )
