"""Allocate the time budget: short trials select finalists, and full trials rank them."""

from dataclasses import dataclass
from statistics import median

from dunnock.core.messages import log
from dunnock.workflows.tune.space import SearchSpace
from dunnock.workflows.tune.study import Study
from dunnock.workflows.tune.trial_runner import TrialRunner
from dunnock.workflows.tune.trial_store import Trial

FULL_TRIALS = 25
"""If the budget allows this many full trials, none is shortened."""
SHORT_TRIALS = 16
MAX_FINALISTS = 4
MAX_CONSECUTIVE_FAILURES = 40


def compute_short_fraction(
    remaining_seconds: float, full_seconds: float, max_trials: int | None
) -> float:
    """Return the schedule fraction that fits the short trials in half of `remaining_seconds`."""
    if remaining_seconds >= min(max_trials or FULL_TRIALS, FULL_TRIALS) * full_seconds:
        return 1.0
    return min(max(remaining_seconds / 2 / SHORT_TRIALS / full_seconds, 1 / 8), 1 / 2)


def is_stalled(trials: list[Trial]) -> bool:
    recent = trials[-MAX_CONSECUTIVE_FAILURES:]
    return all(trial.state in ("failed", "over the limit") for trial in recent)


@dataclass
class ScoreSearch:
    runner: TrialRunner
    space: SearchSpace
    seed: int
    max_trials: int | None
    """The number of configurations to try, including the default."""

    def run(self) -> Trial | None:
        """Return the best trial, or None if no model is within the limits."""
        while trial := self._run_next_trial():
            self.runner.record_trial(trial)
            self.runner.delete_runs_except(filter(None, [self._get_best_trial()]))
        return self._get_best_trial()

    def _run_next_trial(self) -> Trial | None:
        runner, tried = self.runner, self._get_comparable_trials()
        pending = [trial for trial in self._rank_short_trials() if not self._has_full_trial(trial)]
        can_add_trial = len(tried) < (self.max_trials or len(tried) + 1) and not is_stalled(
            runner.store.trials
        )
        if (
            can_add_trial
            and runner.remaining_seconds
            > self._get_median_seconds() + self._estimate_finalist_seconds()
        ):
            study = Study(runner, self.space, tried, self.seed)
            if (changes := study.propose()) is not None:
                should_prune = study.should_prune if changes else None
                return runner.run_trial(changes, short=self._is_short, should_prune=should_prune)
            log.info("No untried settings were found.")
        if not can_add_trial:
            pending = [trial for trial in pending if trial in self._select_finalists()]
        # If no trial is expected to finish in time, start one that is at most 30% over.
        for tolerance in (1, 1.3):
            for trial in pending:
                if self._estimate_full_seconds(trial) < tolerance * runner.remaining_seconds:
                    return runner.run_trial(trial.changes)
        return None

    @property
    def _is_short(self) -> bool:
        return self.runner.store.share < 1

    def _get_comparable_trials(self) -> list[Trial]:
        """Return the trials whose scores are comparable with the next candidate's."""
        trials = self.runner.store.trials
        return [
            trial
            for trial in trials
            if trial.is_short == self._is_short and trial.state != "out of time"
        ]

    def _rank_short_trials(self) -> list[Trial]:
        short_trials = [
            trial
            for trial in self._get_comparable_trials()
            if trial.is_short and trial.changes and self.runner.is_feasible(trial)
        ]
        return sorted(short_trials, key=self.runner.store.get_objective, reverse=True)

    def _select_finalists(self) -> list[Trial]:
        """Return as many top trials as half the budget can train, at the default's duration."""
        count = min(
            self.runner.budget_seconds / 2 / self.runner.store.trials[0].seconds, MAX_FINALISTS
        )
        return self._rank_short_trials()[: max(int(count), 1)]

    def _has_full_trial(self, trial: Trial) -> bool:
        return any(
            other.changes == trial.changes and not other.is_short and other.state != "out of time"
            for other in self.runner.store.trials
        )

    def _get_median_seconds(self) -> float:
        seconds = [
            trial.seconds for trial in self._get_comparable_trials() if trial.state == "finished"
        ]
        return median(seconds or [self.runner.store.share * self.runner.store.trials[0].seconds])

    def _estimate_full_seconds(self, short_trial: Trial) -> float:
        """Extrapolate from the default, which is trained on both schedules."""
        return (
            self.runner.store.trials[0].seconds
            * short_trial.work
            / (self._get_comparable_trials()[0].work or short_trial.work)
        )

    def _estimate_finalist_seconds(self) -> float:
        """Return the time to reserve for finalists, which is at least one full trial."""
        if not self._is_short:
            return 0
        pending = (trial for trial in self._select_finalists() if not self._has_full_trial(trial))
        return max(
            sum(map(self._estimate_full_seconds, pending)), self.runner.store.trials[0].seconds
        )

    def _get_best_trial(self) -> Trial | None:
        """A tie goes to the earlier trial, so the default is replaced only by a better score."""
        full_trials = [
            trial
            for trial in self.runner.store.trials
            if not trial.is_short and self.runner.is_feasible(trial)
        ]
        return max(full_trials, key=self.runner.store.get_objective, default=None)
