"""Logits processors for beam search: sampling and forced prefixes."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.decoding.beam_search import MASKED_SCORE, LogitsProcessor


def create_sampling_processor(
    inputs: Sequence[Sequence[int]], *, temperature: float, top_p: float, seed: int
) -> LogitsProcessor:
    """Return a nucleus (`top_p`) sampler for a beam of size 1.

    Each sentence's generator is seeded by `seed` and its input, so results are batch-independent.
    """
    rngs = [
        np.random.default_rng([seed, crc32(np.array(token_ids, np.int64).data)])
        for token_ids in inputs
    ]

    def process_logits(scores: Floats, sentences: Ints, step: int) -> None:
        for row, sentence in zip(scores[:, 0], sentences.tolist(), strict=True):
            probabilities = np.exp((row - row.max()).astype(np.float64) / temperature)
            if top_p < 1:
                descending = np.sort(probabilities)[::-1]
                cumulative = descending.cumsum()
                probabilities[
                    probabilities < descending[cumulative.searchsorted(top_p * cumulative[-1])]
                ] = 0
            cumulative = probabilities.cumsum()
            _mask_all_except(
                row, int(cumulative.searchsorted(rngs[sentence].random() * cumulative[-1], "right"))
            )

    return process_logits


def create_prefix_processor(
    prefixes: Sequence[Sequence[int]], next_processor: LogitsProcessor
) -> LogitsProcessor:
    """Force each sentence's prefix at zero cost, then apply `next_processor` row by row."""

    def process_logits(scores: Floats, sentences: Ints, step: int) -> None:
        for row, sentence in enumerate(sentences.tolist()):
            if step < len(prefixes[sentence]):
                scores[row] = MASKED_SCORE
                scores[row, :, prefixes[sentence][step]] = 0
            else:
                next_processor(scores[row : row + 1], sentences[row : row + 1], step)

    return process_logits


def _mask_all_except(row: Floats, token_id: int) -> None:
    score = row[token_id]
    row[:] = MASKED_SCORE
    row[token_id] = score
