"""A `train` call whose arguments have been validated."""

from dataclasses import dataclass
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import SettingsError, require_modules
from dunnock.runs.directory import RunDirectory
from dunnock.runtime.model import Model
from dunnock.tasks.capabilities import CustomTrainable, Distillable, GradientTrainable
from dunnock.tasks.task import Task
from dunnock.workflows.loading import load
from dunnock.workflows.train.data import TrainingSources
from dunnock.workflows.train.provenance import get_overrides
from dunnock.workflows.train.run_lifecycle import RunOptions
from dunnock.workflows.train.settings_resolver import SettingsLayer, SettingsResolver


@dataclass(frozen=True)
class TrainingRequest:
    task_name: str
    task: Task[Any, Any, Any]
    resolver: SettingsResolver
    settings: TaskSettings
    """Preliminary: a preset may still depend on the data."""
    sources: TrainingSources
    base_model: Model[Any] | None
    run_options: RunOptions
    threads: int | None

    def describe_run(self, settings: TaskSettings, details: SettingsLayer) -> RunOptions:
        """Return the run options, with what `runs --repeat` and the leaderboard need recorded."""
        defaults = self.resolver.resolve_defaults(details)
        overrides = get_overrides(settings, defaults, self.base_model, self.sources.from_model)
        return self.run_options.add_metadata(
            call=self.sources.to_call_record(), departures=overrides
        )

    def load_trained_model(self, run: RunDirectory) -> Model[Any]:
        model = load(run.model_path, threads=self.threads)
        model.run = run.path
        return model


def check_capabilities(
    task_name: str, task: Task[Any, Any, Any], *, has_base_model: bool, has_teacher: bool
) -> None:
    if task.from_scratch_error and (has_base_model or has_teacher):
        raise SettingsError(task.from_scratch_error)
    if has_teacher and not isinstance(task, Distillable):
        raise SettingsError(
            f"A {task_name} model cannot be a teacher or a student. Remove teacher (--teacher)."
        )
    if isinstance(task, GradientTrainable):
        require_modules("torch", "onnx", "safetensors", extra="train", purpose="Training")
    elif not isinstance(task, CustomTrainable):
        raise SettingsError(f"The task {task_name} cannot be trained.")
