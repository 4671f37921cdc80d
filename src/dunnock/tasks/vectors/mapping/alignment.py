"""Two languages' vectors in a shared space, and the dictionary induced from them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.core.errors import DataError, SettingsError
from dunnock.tasks.vectors.mapping import initializers
from dunnock.tasks.vectors.mapping.known_pairs import (
    Precision,
    WordPairs,
    compute_precision,
    find_pairs,
)
from dunnock.tasks.vectors.mapping.matching import CslsScorer
from dunnock.tasks.vectors.mapping.models import map_vectors, merge_vectors
from dunnock.tasks.vectors.mapping.priors import DictionaryPrior, NeighbourPrior, OrthographicPrior
from dunnock.tasks.vectors.mapping.search import AlignmentSearch
from dunnock.tasks.vectors.mapping.self_learning import SelfLearner
from dunnock.tasks.vectors.mapping.spaces import Pairs, VectorSpace
from dunnock.tasks.vectors.predictor import WordVectors

MIN_RANK_COUNT = 5
"""Ranking this many translations costs no more than ranking one."""


class Translation(NamedTuple):
    word: str
    score: float
    """CSLS plus the priors, in standard deviations of the cosines."""


class Alignment:
    """`verdict` reports whether alignment succeeded, and `start` names the best initialization."""

    def __init__(
        self,
        source: WordVectors,
        target: WordVectors,
        seed_dictionary: WordPairs | None,
        *,
        identical: bool,
        spelling: bool,
        words: int,
        seed: int,
    ) -> None:
        self._input_models, self._max_words, self._use_spelling = (source, target), words, spelling
        self._spaces = source_space, target_space = [
            VectorSpace.from_vectors(model.words[:words], model.matrix(words), model.counts[:words])
            for model in self._input_models
        ]
        if identical and not initializers.match_identical_words(source_space, target_space).size:
            raise DataError(
                "The two languages have no word in common. Remove identical (--identical)."
            )
        self._seed_pairs = (
            find_pairs(seed_dictionary, source, target, words).pairs
            if seed_dictionary
            else Pairs.from_rows([])
        )
        prior = OrthographicPrior(source_space, target_space, spelling=spelling)
        learner = SelfLearner(
            source_space, target_space, [prior], self._seed_pairs, np.random.default_rng(seed)
        )
        result = AlignmentSearch(learner, prior).run(identical=identical)
        self.start, self._pairs, self._maps, self.verdict = result
        self._ranking_cache: dict[tuple[int, bool], tuple[Ints, Floats]] = {}

    @cached_property
    def source(self) -> WordVectors:
        """The full source vocabulary, mapped into the shared space."""
        return map_vectors(self._input_models[0], self._spaces[0].centring @ self._maps[0])

    @cached_property
    def target(self) -> WordVectors:
        return map_vectors(self._input_models[1], self._spaces[1].centring @ self._maps[1])

    @cached_property
    def both(self) -> WordVectors:
        """One table for both languages. A model initialized from it accepts either language."""
        return merge_vectors(self.source, self.target)

    def dictionary(self, count: int = 1, *, reverse: bool = False) -> dict[str, list[Translation]]:
        """Return the `count` best translations of each source word, or of each target word."""
        if count < 1:
            raise SettingsError(
                f"count (the number of translations) must be 1 or more, not {count}."
            )
        source_space, target_space = self._spaces[:: -1 if reverse else 1]
        rows, scores = (
            array[:, :count].tolist()
            for array in self._rank_translations(max(count, MIN_RANK_COUNT), reverse)
        )
        return {
            word: [
                Translation(target_space.words[row], score)
                for row, score in zip(*best, strict=True)
            ]
            for word, *best in zip(source_space.words, rows, scores, strict=True)
        }

    def precision(self, test: WordPairs) -> Precision:
        """Score the induced dictionary on `test`, excluding the seed dictionary's source words."""
        source_space, target_space = self._spaces
        vector_matches = (
            CslsScorer(source_space.rows @ self._maps[0], target_space.rows @ self._maps[1])
            .find_matches()
            .targets
        )
        test_pairs = find_pairs(test, *self._input_models, self._max_words)
        identical_pairs = initializers.match_identical_words(source_space, target_space)
        return compute_precision(
            test_pairs,
            self._seed_pairs,
            self._rank_translations(MIN_RANK_COUNT, False)[0],
            vector_matches,
            identical_pairs,
        )

    def _rank_translations(self, count: int, reverse: bool) -> tuple[Ints, Floats]:
        if (count, reverse) not in self._ranking_cache:
            direction = slice(None, None, -1 if reverse else 1)
            (source_space, target_space), (source_map, target_map) = (
                self._spaces[direction],
                self._maps[direction],
            )
            priors = (
                OrthographicPrior(source_space, target_space, spelling=self._use_spelling),
                NeighbourPrior(source_space, target_space, Pairs(*self._pairs[direction])),
                DictionaryPrior(Pairs(*self._seed_pairs[direction])),
            )
            scores = CslsScorer(
                source_space.rows @ source_map, target_space.rows @ target_map, priors
            )
            self._ranking_cache[count, reverse] = scores.find_top_targets(count)
        return self._ranking_cache[count, reverse]
