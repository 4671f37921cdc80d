"""Tries several initializations on the most frequent words, and refines the best on more words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dunnock.core.arrays import Floats
from dunnock.tasks.vectors.mapping import initializers
from dunnock.tasks.vectors.mapping.priors import OrthographicPrior
from dunnock.tasks.vectors.mapping.self_learning import (
    EVALUATION_WORDS,
    PCA_WORDS,
    REDUCED_WIDTH,
    SelfLearner,
    Stage,
)
from dunnock.tasks.vectors.mapping.spaces import Pairs
from dunnock.tasks.vectors.mapping.verdict import EARLY_STOP_GAIN, Verdict

INITIAL_WORDS = 500
SEEDED_STAGES = (Stage(INITIAL_WORDS, 20, frequency_exponent=0.5),)
"""For an initialization that has some correct pairs."""
EXPLORATION_STAGES = tuple(
    Stage(INITIAL_WORDS, 10, width, keep_probability=0.3, frequency_exponent=0.5)
    for width in (24, 32, 48)
)
"""For one that may have none: few dimensions at first, and most pairs dropped at random."""
CONVERGENCE_STAGES = (Stage(INITIAL_WORDS, 8, frequency_exponent=0.5), Stage(EVALUATION_WORDS, 3))
REFINEMENT_STAGES = (Stage(EVALUATION_WORDS, 12), Stage(PCA_WORDS, 6))
FINAL_STAGE = Stage(4000, 1, width=None)
BASELINE_TRIALS, EXPLORATION_TRIALS, PARENT_COUNT, GENERATION_COUNT = 3, 8, 4, 8
POOLED_ROUNDS = 6
"""The pairs of this many final rounds are fitted together, which averages out their noise."""

Initialization = tuple[str, Pairs, Sequence[Stage]]


class Trial(NamedTuple):
    start: str
    pairs: Pairs
    mean_similarity: float


class SearchResult(NamedTuple):
    start: str
    pairs: Pairs
    maps: tuple[Floats, Floats]
    verdict: Verdict


class AlignmentSearch:
    def __init__(self, learner: SelfLearner, prior: OrthographicPrior) -> None:
        self._learner, self._prior = learner, prior
        self._spaces = learner.source, learner.target
        self._vector_only_learner = replace(learner, priors=(), seed_pairs=Pairs.from_rows([]))

    def run(self, *, identical: bool) -> SearchResult:
        # A random initialization may find the correct map, so take the minimum.
        baseline_similarity = min(self._run_random_baseline() for _ in range(BASELINE_TRIALS))
        trials = _select_best_trials(
            [self._run_trial(*start) for start in self._iter_initializations(identical)]
        )
        word_count = min(len(space.words) for space in self._spaces)
        if (
            not identical
            and Verdict(trials[0].mean_similarity, baseline_similarity, word_count).gain
            < EARLY_STOP_GAIN
        ):
            trials = self._evolve_trials(trials)
        start, pairs, mean_similarity = trials[0]
        pairs = self._refine_pairs(pairs)
        verdict = Verdict(mean_similarity, baseline_similarity, word_count)
        return SearchResult(start, pairs, self._learner.fit_maps(pairs, FINAL_STAGE), verdict)

    def _iter_initializations(self, identical: bool) -> Iterator[Initialization]:
        if self._learner.seed_pairs.size:
            yield "the dictionary", self._learner.seed_pairs, SEEDED_STAGES
        if identical or self._prior.spelling:
            yield (
                "identical words",
                initializers.match_identical_words(*self._spaces),
                SEEDED_STAGES,
            )
        if identical:
            return
        if self._prior.spelling:
            pairs = initializers.match_spellings(*self._spaces, self._prior, EVALUATION_WORDS)
            yield "similar spellings", pairs, SEEDED_STAGES
        yield from map(self._initialize_from_profiles, (INITIAL_WORDS, PCA_WORDS))

    def _initialize_from_profiles(self, word_count: int) -> Initialization:
        pairs = initializers.match_similarity_profiles(*self._spaces, self._prior, word_count)
        return "similarity profiles", pairs, EXPLORATION_STAGES

    def _run_trial(self, start: str, pairs: Pairs, stages: Sequence[Stage]) -> Trial:
        return self._finish_trial(start, self._learner.refine_pairs(pairs, stages))

    def _run_random_baseline(self) -> float:
        source_rows, target_rows = self._learner.get_rows(REDUCED_WIDTH)
        pairs = initializers.match_random_flips(
            source_rows[:INITIAL_WORDS], target_rows[:INITIAL_WORDS], self._learner.rng
        )
        return self._finish_trial(
            "", self._vector_only_learner.refine_pairs(pairs, SEEDED_STAGES)
        ).mean_similarity

    def _finish_trial(self, start: str, pairs: Pairs) -> Trial:
        """End each trial without priors or seed pairs, so that all trials are comparable."""
        pairs = self._vector_only_learner.refine_pairs(pairs, CONVERGENCE_STAGES)
        return Trial(start, pairs, self._vector_only_learner.compute_mean_similarity(pairs))

    def _evolve_trials(self, trials: list[Trial]) -> list[Trial]:
        """Genetic search: initialize from two good trials, whose common pairs count twice."""
        start = self._initialize_from_profiles(INITIAL_WORDS)
        trials = _select_best_trials(
            trials + [self._run_trial(*start) for _ in range(EXPLORATION_TRIALS)]
        )
        for _ in range(GENERATION_COUNT):
            parent_pairs = [
                self._learner.rng.choice(PARENT_COUNT, 2, replace=False) for _ in trials
            ]
            joined = [
                Pairs.concatenate(*(trials[index].pairs for index in parents))
                for parents in parent_pairs
            ]
            children = [
                self._run_trial("several trials", pairs, EXPLORATION_STAGES) for pairs in joined
            ]
            trials = _select_best_trials(trials + children)
        return trials

    def _refine_pairs(self, pairs: Pairs) -> Pairs:
        pairs = self._learner.refine_pairs(pairs, REFINEMENT_STAGES)
        rounds = [self._learner.refine_pairs(pairs, [FINAL_STAGE]) for _ in range(POOLED_ROUNDS)]
        # A seed pair weighs as much as a pair that was a mutual match in every round.
        return Pairs.concatenate(*rounds, *[self._learner.seed_pairs] * (2 * POOLED_ROUNDS))


def _select_best_trials(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: trial.mean_similarity, reverse=True)[:PARENT_COUNT]
