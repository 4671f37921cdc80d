"""Lookup of a user's dictionary in both vocabularies, and the precision of an alignment on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Ints, Mask
from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, log
from dunnock.tasks.vectors.mapping.spaces import Pairs
from dunnock.tasks.vectors.predictor import WordVectors

WordPairs = Sequence[tuple[str, str]]


class KnownPairs(NamedTuple):
    pairs: Pairs
    """Unique entries, as the rows with the closest spelling."""
    accepted: Pairs
    """The entries with every case variant of their targets."""
    word_count: int
    """Number of source words in the dictionary, including those without vectors."""


class Precision(NamedTuple):
    """Fractions of the `covered` words: those matched along with one of their translations."""

    at_1: float
    at_5: float
    by_vectors: float
    """Precision at 1 by CSLS of the mapped vectors, without priors."""
    by_copying: float
    """Precision at 1 if each word is translated as itself."""
    covered: int
    words: int

    @property
    def coverage(self) -> float:
        return self.covered / self.words


def find_pairs(
    entries: WordPairs, source: WordVectors, target: WordVectors, max_words: int
) -> KnownPairs:
    """Look `entries` up among the `max_words` most frequent words of each language.

    The entries are reversed if that covers over twice as many pairs.
    """
    forward = _look_up_pairs(entries, source, target, max_words)
    backward = _look_up_pairs(
        [(target_word, source_word) for source_word, target_word in entries],
        source,
        target,
        max_words,
    )
    if backward.pairs.size > 2 * forward.pairs.size:
        log.warning("The dictionary has the target language first, so its columns are swapped.")
        forward = backward
    if not forward.pairs.size:
        raise DataError(
            f"No dictionary pair, such as {entries[0]!r:.80}, has vectors for both its words. "
            "Check its languages, or increase words (--words)."
        )
    log.info(
        "Vectors cover %s of %s.", f"{forward.pairs.size:,}", format_count(len(entries), "pair")
    )
    return forward


def _look_up_pairs(
    entries: WordPairs, source: WordVectors, target: WordVectors, max_words: int
) -> KnownPairs:
    def find_rows(model: WordVectors, side: int) -> list[list[int]]:
        variants = model.table.find_case_variants([entry[side] for entry in entries])
        return [[row for row in rows if row < max_words] for rows in variants]

    sources, targets = find_rows(source, 0), find_rows(target, 1)
    matches = [
        (source_rows[0], target_rows)
        for source_rows, target_rows in zip(sources, targets, strict=True)
        if source_rows and target_rows
    ]
    pairs = Pairs.from_rows(
        sorted({(source_row, target_rows[0]) for source_row, target_rows in matches})
    )
    accepted = Pairs.from_rows(
        [(source_row, row) for source_row, target_rows in matches for row in target_rows]
    )
    distinct = {rows[0] if rows else word for rows, (word, _) in zip(sources, entries, strict=True)}
    return KnownPairs(pairs, accepted, len(distinct))


def compute_precision(
    test_pairs: KnownPairs,
    seed_pairs: Pairs,
    ranked: Ints,
    vector_matches: Ints,
    identical_pairs: Pairs,
) -> Precision:
    """`ranked` is [source word, rank]; `vector_matches` has one target per source word."""
    covered = np.unique(test_pairs.pairs.source)
    tested = np.setdiff1d(covered, seed_pairs.source)
    if not len(tested):
        raise DataError(
            "Every test word is in the seed dictionary (--dictionary). Test on other words."
        )
    if excluded_count := len(covered) - len(tested):
        log.warning(
            "Excluded %s found in the seed dictionary.", format_count(excluded_count, "test word")
        )

    def is_correct(sources: Ints, targets: Ints) -> Mask:
        return np.isin(
            sources << 32 | targets, test_pairs.accepted.source << 32 | test_pairs.accepted.target
        )

    hits = is_correct(tested[:, None], ranked[tested])
    return Precision(
        at_1=float(hits[:, 0].mean()),
        at_5=float(hits[:, :5].any(axis=1).mean()),
        by_vectors=float(is_correct(tested, vector_matches[tested]).mean()),
        by_copying=float(
            np.isin(tested, identical_pairs.source[is_correct(*identical_pairs)]).mean()
        ),
        covered=len(tested),
        words=test_pairs.word_count - excluded_count,
    )
