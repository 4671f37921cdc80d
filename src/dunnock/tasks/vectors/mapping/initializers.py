"""Unsupervised initializations of the dictionary."""

import numpy as np

from dunnock.core.arrays import Floats
from dunnock.tasks.vectors.mapping.matching import CslsScorer
from dunnock.tasks.vectors.mapping.priors import PairPrior
from dunnock.tasks.vectors.mapping.spaces import Pairs, VectorSpace
from dunnock.tasks.vectors.nearest import l2_normalize


def match_identical_words(source: VectorSpace, target: VectorSpace) -> Pairs:
    rows = {word: row for row, word in enumerate(target.words)}
    return Pairs.from_rows(
        [(row, rows[word]) for row, word in enumerate(source.words) if word in rows]
    )


def match_spellings(
    source: VectorSpace, target: VectorSpace, prior: PairPrior, word_count: int
) -> Pairs:
    """Return the mutual matches among the first `word_count` words, by `prior` alone."""
    source_rows, target_rows = (
        np.zeros_like(space.rows[:word_count, :1]) for space in (source, target)
    )
    return CslsScorer(source_rows, target_rows, [prior]).find_matches().get_mutual_pairs()


def match_similarity_profiles(
    source: VectorSpace, target: VectorSpace, prior: PairPrior, word_count: int
) -> Pairs:
    """Match words by their sorted similarities to the other words of their own language.

    These profiles are invariant to rotation, so no map is needed.
    """
    word_count = min(word_count, len(source.words), len(target.words))
    scorer = CslsScorer(
        _compute_profiles(source.rows[:word_count]),
        _compute_profiles(target.rows[:word_count]),
        [prior],
    )
    return scorer.find_matches().get_bidirectional_pairs()


def match_random_flips(source: Floats, target: Floats, rng: np.random.Generator) -> Pairs:
    """Match words after aligning the principal components (the columns) with random signs.

    This aligns only the overall shapes of the two point clouds, which is possible for any two.
    """
    signs = rng.choice(np.array([-1, 1], np.float32), source.shape[1])
    return CslsScorer(source * signs, target).find_matches().get_bidirectional_pairs()


def _compute_profiles(rows: Floats) -> Floats:
    directions, singular_values, _ = np.linalg.svd(rows, full_matrices=False)
    # The square root of the similarity matrix works better than the matrix itself.
    profiles = l2_normalize(np.sort((directions * singular_values) @ directions.T, axis=1))
    return np.asarray(profiles - profiles.mean(axis=0))
