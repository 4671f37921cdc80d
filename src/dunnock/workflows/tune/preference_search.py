"""Human-in-the-loop search: the Optometrist algorithm (Baltz and others 2017)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.workflows.tune.preferences import PairwiseOutcome, PreferenceModel
from dunnock.workflows.tune.score_search import is_stalled
from dunnock.workflows.tune.space import FlatSettings, SearchSpace, diff_settings
from dunnock.workflows.tune.trial_runner import TrialRunner
from dunnock.workflows.tune.trial_store import Preference, Trial

_OUTCOMES = {"better": 1.0, "same": 0.5, "worse": 0.0}


class Difference(NamedTuple):
    """A text and the outputs of the two models for it."""

    text: str
    a: str
    b: str


PreferenceCallback = Callable[[Sequence[Difference]], str]
"""Returns "a", "b", "same" or "stop". It is not told which side is the reference."""


@dataclass
class PreferenceSearch:
    runner: TrialRunner
    space: SearchSpace
    seed: int
    max_trials: int | None
    get_preference: PreferenceCallback
    texts: Sequence[str]

    def run(self) -> Trial | None:
        """Return the last reference, unless no model is within the limits."""
        runner, trials = self.runner, self.runner.store.trials
        while self._record_preference(trials[-1]):
            runner.delete_runs_except(filter(None, [self._get_reference()]))
            is_done = len(trials) >= (self.max_trials or len(trials) + 1) or is_stalled(trials)
            if (
                is_done
                or runner.remaining_seconds < trials[0].seconds
                or (proposal := self._propose_changes()) is None
            ):
                break
            runner.record_trial(runner.run_trial(proposal))
        return self._get_reference()

    def _get_reference(self) -> Trial | None:
        """Return the last preferred trial, or else the first one within the limits."""
        feasible_trials = list(filter(self.runner.is_feasible, self.runner.store.trials))
        preferred = [
            *feasible_trials[:1],
            *(trial for trial in feasible_trials if trial.verdict == "better"),
        ]
        return preferred[-1] if preferred else None

    def _record_preference(self, trial: Trial) -> bool:
        """Ask for the user's preference if `trial` needs one. Return whether to continue."""
        reference = self._get_reference()
        if (
            trial.verdict
            or not reference
            or reference is trial
            or not self.runner.is_feasible(trial)
        ):
            return True
        if (preference := self._ask_preference(trial, reference)) is None:
            return False
        trial.against, trial.verdict = reference.number, preference
        self.runner.store.write(self.runner.directory)
        return True

    def _ask_preference(self, trial: Trial, reference: Trial) -> Preference | None:
        rng = np.random.default_rng([self.seed, trial.number, 1])
        side, other_side = ("a", "b") if rng.integers(2) else ("b", "a")
        pair = (trial, reference) if side == "a" else (reference, trial)
        texts = [self.texts[index] for index in rng.permutation(len(self.texts))]
        lines = (
            [result.line() for result in self.runner.load_model(compared_trial).pipe(texts)]
            for compared_trial in pair
        )
        outputs = (Difference(*row) for row in zip(texts, *lines, strict=True))
        if not (differences := [output for output in outputs if output.a != output.b]):
            log.info("The trial's output equals the reference's for every text.")
            return "same"
        with self.runner.pause_timer():
            answer = self.get_preference(differences)
        preferences: dict[str, Preference | None] = {
            side: "better",
            other_side: "worse",
            "same": "same",
        }
        if answer not in (*preferences, "stop"):
            raise SettingsError(f'`ask` must return "a", "b", "same" or "stop", not {answer!r}.')
        if answer == side:
            log.info("Trial %d is now the reference.", trial.number)
        return preferences.get(answer)

    def _propose_changes(self) -> FlatSettings | None:
        trials, default = self.runner.store.trials, self.runner.default_settings
        reference = default | (self._get_reference() or self._get_nearest_trial()).changes
        comparisons: list[PairwiseOutcome] = []
        for trial in trials:
            if trial.verdict and trial.against is not None:
                compared_settings = default | trials[trial.against].changes
                comparisons.append(
                    (default | trial.changes, compared_settings, _OUTCOMES[trial.verdict])
                )
            elif trial.state != "out of time" and not self.runner.is_feasible(trial):
                comparisons.append((default | trial.changes, reference, 0.0))
        rng = np.random.default_rng([self.seed, len(trials)])
        proposals = PreferenceModel(self.space, comparisons, reference).propose(rng)
        tried = [trial.changes for trial in trials if trial.state != "out of time"]
        candidates = (
            diff_settings(values, default)
            for values in (*self.space.initial_candidates, *proposals)
        )
        return next((candidate for candidate in candidates if candidate not in tried), None)

    def _get_nearest_trial(self) -> Trial:
        """Return the trial nearest to the limits, which is perturbed until one is feasible."""
        return min(self.runner.store.trials, key=self.runner.get_limit_ratio)
