"""Run one trial: estimate its cost, train it and measure the resulting model."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import DataError, DunnockError, SettingsError
from dunnock.core.messages import log
from dunnock.core.settings import flatten_settings
from dunnock.formats.examples import TextExample
from dunnock.runs.directory import RunDirectory
from dunnock.runtime.model import Model
from dunnock.tasks.task import Task
from dunnock.workflows.loading import load
from dunnock.workflows.tune.costs import (
    Cost,
    Limits,
    choose_timing_sample_size,
    compute_limit_ratio,
    measure_latencies,
)
from dunnock.workflows.tune.space import FlatSettings
from dunnock.workflows.tune.trial_store import Trial, TrialStore, format_changes, format_score

SHORT_EVALUATIONS = 3
COST_ESTIMATE_TOLERANCE = 1.1
"""An untrained model's cost is only an estimate, so it may exceed a limit by this factor."""
MIN_SECONDS_FOR_COST_ESTIMATE = 5.0
"""For a shorter trial, estimating the cost is no faster than training."""

PruningCallback = Callable[[Sequence[float]], bool]


class _StopTrainingError(Exception):
    """Raised by the `watch` callback to stop training."""


@dataclass
class TrialRunner:
    """Runs trials in the search directory, which retains only the models still needed."""

    task: Task[Any, Any, Any]
    train: Callable[..., Model[Any]]
    """Takes a trial's changes, and the `runs` and `watch` of `dunnock.train`."""
    requested_settings: TaskSettings
    examples: Sequence[TextExample]
    texts: Sequence[str]
    """The texts on which latency is measured."""
    limits: Limits
    batched: bool
    budget_seconds: float
    directory: Path
    store: TrialStore
    _trial_start_time: float = field(default_factory=time.monotonic)

    @property
    def remaining_seconds(self) -> float:
        return (
            self.budget_seconds - self.store.seconds - (time.monotonic() - self._trial_start_time)
        )

    @cached_property
    def default_model(self) -> Model[Any]:
        return self.load_model(self.store.trials[0])

    @cached_property
    def default_settings(self) -> FlatSettings:
        """The default trial's settings, by dotted key."""
        return dict(
            flatten_settings(self.get_run_directory(self.store.trials[0]).read_record()["settings"])
        )

    @property
    def max_cost(self) -> Cost:
        return self.limits.resolve(self._default_cost)

    def get_limit_ratio(self, trial: Trial) -> float:
        """Return the largest ratio of `trial.cost` to its limit, or infinity without a cost."""
        return compute_limit_ratio(trial.cost, self.max_cost) if trial.cost else math.inf

    def is_feasible(self, trial: Trial) -> bool:
        return trial.score is not None and self.get_limit_ratio(trial) <= 1

    def load_model(self, trial: Trial) -> Model[Any]:
        if not (path := self.get_run_directory(trial).model_path).exists():
            raise SettingsError(
                f"{path} is missing. Delete {self.directory} to restart the search."
            )
        return load(path, threads=1)

    def get_run_directory(self, trial: Trial) -> RunDirectory:
        return RunDirectory(self.directory / trial.run)

    def run_default_trial(self) -> Trial:
        """Train the default settings. Errors propagate, since they come from the user's input."""
        trial = Trial(number=0, changes={})
        try:
            model = self._train_model(trial, {}, None)
        except _StopTrainingError:
            raise SettingsError(
                "The time ran out before the default was trained. Raise minutes (--minutes) "
                "to resume from its checkpoint, or shorten every trial with training.epochs "
                "(--set training.epochs=N)."
            ) from None
        if not model.file.manifest.scores:
            raise DataError(
                "There are no dev examples, so trials cannot be compared: dev is required. "
                "Add --dev DATA."
            )
        self.store.metric = model.file.manifest.scores["metric"]
        self.store.timed_texts = choose_timing_sample_size(
            model := self.load_model(trial), self.texts
        )
        trial.cost = Cost(
            self.measure_latencies(model)[0],
            _get_megabytes(self.get_run_directory(trial).model_path),
        )
        return trial

    def run_trial(
        self,
        changes: FlatSettings,
        *,
        short: bool = False,
        should_prune: PruningCallback | None = None,
    ) -> Trial:
        trial = Trial(number=len(self.store.trials), changes=changes, is_short=short)
        try:
            with suppress_logging():
                if self._is_estimate_over_limit(trial):
                    trial.state = "over the limit"
                else:
                    self._train_model(
                        trial, changes | self._get_short_schedule(trial), should_prune
                    )
                    self._measure_cost(trial)
        except _StopTrainingError:
            pass
        except (DunnockError, FileNotFoundError, RuntimeError, MemoryError) as error:
            trial.state, trial.score = "failed", None
            trial.note = str(error).partition("\n")[0] or type(error).__name__
        return trial

    def record_trial(self, trial: Trial) -> None:
        """Append `trial` to the store, with the time elapsed since the previous trial."""
        now = time.monotonic()
        trial.seconds, self._trial_start_time = now - self._trial_start_time, now
        self.store.trials.append(trial)
        self.store.write(self.directory)
        result = (
            trial.state if trial.score is None else format_score(trial.score, self.store.metric)
        )
        if trial.cost:
            result += f", {trial.cost.latency:.3g} ms, {trial.cost.size:.3g} MB"
        schedule_note = " (short)" * trial.is_short
        error_note = f". {trial.note}" * bool(trial.note)
        log.info(
            "Trial %d%s: %s: %s%s",
            trial.number,
            schedule_note,
            result,
            format_changes(trial.changes),
            error_note,
        )

    def delete_runs_except(self, trials: Iterable[Trial]) -> None:
        retained_runs = {trial.run for trial in (self.store.trials[0], *trials)}
        for path in self.directory.iterdir():
            if path.is_dir() and path.name not in retained_runs:
                shutil.rmtree(path)

    @contextmanager
    def pause_timer(self) -> Iterator[None]:
        start_time = time.monotonic()
        yield
        self._trial_start_time += time.monotonic() - start_time

    def measure_latencies(self, *models: Model[Any], round_count: int = 5) -> list[float]:
        texts = self.texts[: self.store.timed_texts]
        return measure_latencies(models, texts, batched=self.batched, round_count=round_count)

    def _train_model(
        self, trial: Trial, settings: FlatSettings, should_prune: PruningCallback | None
    ) -> Model[Any]:
        def watch(metrics: dict[str, Any]) -> None:
            if self.remaining_seconds <= 0:
                trial.state = "out of time"
                raise _StopTrainingError
            if "dev" in metrics:
                trial.curve.append(metrics["dev"])
                # Pruning at the last evaluation would save no time.
                if (
                    should_prune
                    and len(trial.curve) < evaluation_count
                    and should_prune(trial.curve)
                ):
                    trial.state = "pruned"
                    raise _StopTrainingError

        evaluation_count = (
            (self.default_settings | settings)["training.evaluations"] if should_prune else 0
        )
        start_time = time.process_time()
        model = self.train(settings, runs=self.directory, watch=watch)
        trial.work = time.process_time() - start_time
        assert model.run is not None
        trial.run, trial.score = model.run.name, model.file.manifest.scores.get("score")
        return model

    def _get_short_schedule(self, trial: Trial) -> FlatSettings:
        """Scale the whole schedule, so that a short trial's learning rates decay fully too."""
        if not trial.is_short:
            return {}
        settings, fraction = self.default_settings | trial.changes, self.store.share
        epochs, max_steps = fraction * settings["training.epochs"], settings["training.max_steps"]
        if epochs < 1:
            max_steps = min(
                max_steps or math.inf,
                self.get_run_directory(self.store.trials[0]).read_record()["steps"],
            )
        return {
            "training.epochs": max(round(epochs), 1),
            "training.min_steps": math.ceil(fraction * settings["training.min_steps"]),
            "training.max_steps": math.ceil(fraction * max_steps),
            "training.minutes": (minutes := self.requested_settings.training.minutes)
            and fraction * minutes,
            "training.evaluations": SHORT_EVALUATIONS,
            "refit_below": 0,
        }

    @property
    def _default_cost(self) -> Cost:
        cost = self.store.trials[0].cost
        assert cost is not None
        return cost

    def _measure_cost(self, trial: Trial) -> None:
        """Measure latency relative to the default model, which cancels drift in machine speed."""
        trial_latency, default_latency = self.measure_latencies(
            self.load_model(trial), self.default_model, round_count=5 if any(self.limits) else 2
        )
        latency = self._default_cost.latency * (
            trial_latency / default_latency if trial.changes else 1
        )
        trial.cost = Cost(latency, _get_megabytes(self.get_run_directory(trial).model_path))

    def _is_estimate_over_limit(self, trial: Trial) -> bool:
        """Compare with an untrained default, since random weights produce different outputs."""
        seconds = self.store.trials[0].seconds * (self.store.share if trial.is_short else 1)
        is_known = any(other.changes == trial.changes for other in self.store.trials)
        if not any(self.limits) or is_known or seconds < MIN_SECONDS_FOR_COST_ESTIMATE:
            return False
        (model, size) = self._build_untrained(trial.changes)
        (default_model, default_size) = self._untrained_default
        trial_latency, default_latency = self.measure_latencies(model, default_model, round_count=3)
        latency, megabytes = self._default_cost
        estimate = Cost(latency * trial_latency / default_latency, megabytes * size / default_size)
        trial.cost = (
            estimate
            if compute_limit_ratio(estimate, self.max_cost) > COST_ESTIMATE_TOLERANCE
            else None
        )
        return trial.cost is not None

    @cached_property
    def _untrained_default(self) -> tuple[Model[Any], float]:
        return self._build_untrained({})

    def _build_untrained(self, changes: FlatSettings) -> tuple[Model[Any], float]:
        from dunnock.workflows.tune.untrained import build_untrained_model

        base_manifest, path = (
            self.default_model.file.manifest,
            self.directory / "untrained/model.dunnock",
        )
        settings = self.task.settings.build(self.default_settings, changes)
        path.parent.mkdir(exist_ok=True)
        build_untrained_model(self.task, settings, base_manifest, self.examples).write(path)
        return load(path, threads=1), _get_megabytes(path)


def _get_megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Suppress messages about the data, which the default trial has already logged."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
