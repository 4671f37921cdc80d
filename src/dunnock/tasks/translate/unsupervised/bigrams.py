"""A bigram language model, with Viterbi decoding over candidate words."""

from typing import NamedTuple, Self

import numpy as np

from dunnock.core.arrays import Array, Ints
from dunnock.core.jit import kernel
from dunnock.text.vocabulary import RaggedTokenIds

DISCOUNT = 0.75


class BigramModel(NamedTuple):
    """Interpolated Kneser-Ney bigram model (Kneser and Ney 1995).

    P(b | a) = max(count(a b) - D, 0) / count(a) + backoff_weights[a] * continuation[b]

    Two extra ids follow the vocabulary: the line boundary, then the unknown word.
    """

    offsets: Ints
    """The sorted successors of word `a` are `successors[offsets[a]:offsets[a + 1]]`."""
    successors: Ints
    discounted: Array
    backoff_weights: Array
    continuation: Array
    """Continuation probabilities, proportional to a word's number of distinct predecessors."""

    @classmethod
    def from_corpus(cls, corpus: RaggedTokenIds, vocabulary_size: int) -> Self:
        size, stream = vocabulary_size + 2, np.insert(corpus.ids, corpus.offsets, vocabulary_size)
        pairs, counts = np.unique(stream[:-1] * size + stream[1:], return_counts=True)
        first_ids, second_ids = np.divmod(pairs, size)
        totals, successor_counts = (
            np.bincount(first_ids, weights, size) for weights in (counts, None)
        )
        continuation = np.maximum(np.bincount(second_ids, minlength=size), 1)
        return cls(
            first_ids.searchsorted(np.arange(size + 1)),
            second_ids,
            (counts - DISCOUNT) / totals[first_ids],
            np.where(totals > 0, DISCOUNT * successor_counts / np.maximum(totals, 1), 1),
            continuation / continuation.sum(),
        )

    def choose_candidates(self, candidates: Ints, scores: Array) -> Ints:
        """Return an index into `candidates` [position, candidate] for each position of a line.

        The path maximizes the sum of its `scores` and the line's log probability.
        """
        return _find_best_path(candidates % len(self.backoff_weights), scores, *self)


@kernel
def _find_best_path(
    candidates: Ints,
    scores: Array,
    offsets: Ints,
    successors: Ints,
    discounted: Array,
    backoff_weights: Array,
    continuation: Array,
) -> Ints:
    """Viterbi search. The one in `decoding` needs a dense transition table, which would be
    quadratic in the vocabulary size here.
    """
    length, boundary = len(candidates), np.full(1, len(backoff_weights) - 2)
    parents = np.zeros((length + 1, candidates.shape[1]), np.int64)
    previous_words, totals = boundary, np.zeros(1)
    for position in range(length + 1):
        words = candidates[position] if position < length else boundary
        best = np.full(len(words), -np.inf)
        for parent, previous in enumerate(previous_words):
            start, end = offsets[previous], offsets[previous + 1]
            for candidate, word in enumerate(words):
                index = start + np.searchsorted(successors[start:end], word)
                bigram_term = (
                    discounted[index] if index < end and successors[index] == word else 0.0
                )
                total = totals[parent] + np.log(
                    bigram_term + backoff_weights[previous] * continuation[word]
                )
                if total > best[candidate]:
                    best[candidate], parents[position, candidate] = total, parent
        previous_words, totals = words, best + scores[position] if position < length else best
    path = np.zeros(length + 1, np.int64)
    for position in range(length, 0, -1):
        path[position - 1] = parents[position, path[position]]
    return path[:length]
