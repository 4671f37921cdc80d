"""An Optuna study of the stored trials, which proposes settings and prunes trials."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from dunnock.workflows.tune.space import FlatSettings, SearchSpace, diff_settings
from dunnock.workflows.tune.trial_runner import TrialRunner
from dunnock.workflows.tune.trial_store import Trial

RANDOM_TRIALS = 6
UNPRUNED_TRIALS = 4
MAX_SAMPLE_ATTEMPTS = 50
_INFEASIBLE_OBJECTIVE = -1e12
"""The sampler uses only ranks, so any value below all scores works."""


class Study:
    """Rebuilt from the store for each trial, so that a resumed search is deterministic."""

    def __init__(
        self, runner: TrialRunner, space: SearchSpace, trials: Sequence[Trial], seed: int
    ) -> None:
        self._runner, self._space, self._tried_changes = (
            runner,
            space,
            [trial.changes for trial in trials],
        )
        self._distributions = {
            key: dimension.to_distribution() for key, dimension in space.dimensions.items()
        }
        self._seed = (seed + 7919 * len(trials)) % 2**32
        with _suppress_logging():
            self._study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(
                    n_startup_trials=RANDOM_TRIALS, multivariate=True, seed=self._seed
                ),
                pruner=optuna.pruners.MedianPruner(
                    n_startup_trials=0, n_min_trials=UNPRUNED_TRIALS
                ),
            )
            self._study.add_trials(map(self._to_frozen_trial, trials))

    def propose(self) -> FlatSettings | None:
        """Return settings that have not been tried, or None if none can be found."""
        candidates = (
            diff_settings(values, self._runner.default_settings)
            for values in self._generate_candidates()
        )
        return next(
            (candidate for candidate in candidates if candidate not in self._tried_changes), None
        )

    def should_prune(self, curve: Sequence[float]) -> bool:
        running = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(curve)))
        with _suppress_logging():
            return self._study.pruner.prune(self._study, running)

    def _generate_candidates(self) -> Iterator[FlatSettings]:
        yield from ({}, *self._space.initial_candidates)
        for attempt in range(MAX_SAMPLE_ATTEMPTS):
            # TPE keeps proposing settings that were already tried.
            if attempt == 3:
                self._study.sampler = optuna.samplers.RandomSampler(self._seed)
            with _suppress_logging():
                sampled_values = self._study.ask(self._distributions).params
            yield {
                key: self._space.dimensions[key].round_value(value)
                for key, value in sampled_values.items()
            }

    def _to_frozen_trial(self, trial: Trial) -> FrozenTrial:
        runner, values = self._runner, self._runner.default_settings | trial.changes
        keys = [
            key
            for key, dimension in self._space.dimensions.items()
            if dimension.contains(values.get(key))
        ]
        is_pruned, is_feasible = trial.state == "pruned", runner.is_feasible(trial)
        value = (
            runner.store.get_objective(trial)
            if is_feasible
            else _INFEASIBLE_OBJECTIVE * min(runner.get_limit_ratio(trial), 1000)
        )
        return create_trial(
            state=TrialState.PRUNED if is_pruned else TrialState.COMPLETE,
            value=None if is_pruned else value,
            params={key: values[key] for key in keys},
            distributions={key: self._distributions[key] for key in keys},
            intermediate_values=dict(enumerate(trial.curve)) if is_pruned or is_feasible else {},
        )


@contextmanager
def _suppress_logging() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
