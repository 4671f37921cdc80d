"""Training curves and states of the most recently updated runs, for the served page."""

import math
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, Literal

from dunnock.runs.directory import RunDirectory
from dunnock.runs.leaderboard import Run, describe_data

MAX_CURVE_COUNT = 6

type RunState = Literal["live", "finished", "diverged", "failed", "killed"]

_PROBE_LOCK = Lock()
"""`is_in_use` briefly takes the run's file lock, so a concurrent probe would report a live run."""


def build_curves(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Describe the `MAX_CURVE_COUNT` most recently updated of `runs`, newest first."""
    latest_runs = sorted(runs, key=_get_update_time, reverse=True)[:MAX_CURVE_COUNT]
    return [_build_curve(run) for run in latest_runs]


def _get_update_time(run: Run) -> float:
    """Use file times: the directory's time also changes when the lock file is created."""
    update_time = 0.0
    for file_name in ("run.json", "metrics.jsonl"):
        with suppress(OSError):
            update_time = max(update_time, (run.path / file_name).stat().st_mtime)
    return update_time


def _build_curve(run: Run) -> dict[str, Any]:
    is_live = False
    if run.record["status"] == "unfinished":
        # OSError: the directory is read-only or was deleted.
        with suppress(OSError), _PROBE_LOCK:
            is_live = RunDirectory(run.path).is_in_use
        with suppress(OSError, ValueError):  # The run may have ended since its record was read.
            run = Run(run.path, RunDirectory(run.path).read_record())
    history = run.read_history()
    return {key: run.record[key] for key in ("task", "preset", "seed", "status")} | {
        "name": run.name,
        "data": describe_data(run),
        "state": "live" if is_live else _get_final_state(run, history),
        "error": run.record.get("error"),
        "metric": run.metric,
        "history": history,
        "best_step": _find_best_step(history),
    }


def _find_best_step(history: Sequence[dict[str, Any]]) -> int | None:
    """Return the step with the highest `dev`. Like the trainer, break ties by the later step."""
    scores = [(entry.get("dev", math.nan), entry["step"]) for entry in history]
    return max((pair for pair in scores if math.isfinite(pair[0])), default=(0, None))[1]


def _get_final_state(run: Run, history: Sequence[dict[str, Any]]) -> RunState:
    """Classify a run that no process is training."""
    if run.record["status"] == "finished":
        return "finished"
    has_finite_losses = all(math.isfinite(entry.get("loss", 0)) for entry in history)
    if "diverged" in run.record.get("error", "") or not has_finite_losses:
        return "diverged"
    return "failed" if run.record["status"] == "failed" else "killed"
