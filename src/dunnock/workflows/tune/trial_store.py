"""The trials of a search, stored in one JSON file that is rewritten after each trial."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from dunnock.core.errors import SettingsError
from dunnock.core.files import atomic_write
from dunnock.core.messages import log
from dunnock.core.metrics import get_metric
from dunnock.workflows.tune.costs import Cost

Preference = Literal["better", "worse", "same"]


class Trial(BaseModel):
    number: int
    changes: dict[str, Any]
    """The settings that differ from the default trial's."""
    is_short: bool = False
    """Whether the trial used the short schedule."""
    state: Literal["finished", "pruned", "failed", "over the limit", "out of time"] = "finished"
    score: float | None = None
    cost: Cost | None = None
    curve: list[float] = []
    """The dev objective at each evaluation. Higher is always better."""
    seconds: float = 0.0
    work: float = 0.0
    """The CPU seconds of training, which depend less on system load than `seconds`."""
    note: str = ""
    """The error message of a failed trial."""
    run: str = ""
    against: int | None = None
    """The number of the trial that the user compared this one with."""
    verdict: Preference | None = None


class TrialStore(BaseModel):
    """The first trial is the default, on its full schedule."""

    trials: list[Trial] = []
    metric: str = ""
    share: float = 1.0
    """The fraction of the full schedule that a short trial uses."""
    timed_texts: int = 0

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def get_objective(self, trial: Trial) -> float:
        """Return the score of `trial`, converted so that higher is better."""
        assert trial.score is not None
        return get_metric(self.metric).to_objective(trial.score)

    def write(self, directory: Path) -> None:
        with atomic_write(directory / "search.json") as stream:
            stream.write(self.model_dump_json(indent=1).encode())


def format_score(score: float, metric: str, sign: str = "") -> str:
    return f"{get_metric(metric).to_display_scale(score):{sign}.2f}"


def format_changes(changes: Mapping[str, Any]) -> str:
    values = {
        key: str(value).lower() if isinstance(value, bool) else value
        for key, value in changes.items()
    }
    return " ".join(f"{key}={value}" for key, value in values.items()) or "the default"


@contextmanager
def open_trial_store(directory: Path) -> Iterator[TrialStore]:
    directory.mkdir(parents=True, exist_ok=True)
    lock, path = FileLock(directory / ".lock", blocking=False), directory / "search.json"
    try:
        lock.acquire()
    except Timeout:
        raise SettingsError(
            f"This search is already running, in {directory}. Wait for it, or change seed (--seed)."
        ) from None
    try:
        yield _read_store(path) if path.exists() else TrialStore()
    except KeyboardInterrupt:
        log.warning("Interrupted. The same command resumes the search.")
        raise
    finally:
        lock.release()


def _read_store(path: Path) -> TrialStore:
    try:
        return TrialStore.model_validate_json(path.read_bytes())
    except ValidationError:
        raise SettingsError(
            f"{path} is damaged. Delete its directory to restart the search."
        ) from None
