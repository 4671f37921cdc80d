"""Denoising noise, which makes a decoder learn its language's word order instead of copying."""

import numpy as np

from dunnock.core.arrays import Array, Ints, Mask
from dunnock.text.vocabulary import EOS_TOKEN_ID, RESERVED_COUNT


def add_noise(
    rows: Ints, is_continuation: Mask, drop_rate: float, max_shift: int, rng: np.random.Generator
) -> tuple[Ints, Array]:
    """Drop words of `rows` at `drop_rate`, and move the rest by at most `max_shift` positions.

    Return the new rows, which also end with the end token, and their attention mask.
    """
    is_word_start = ~is_continuation[rows]
    is_word_start[:, 0] = True
    word_indices = is_word_start.cumsum(axis=1) - 1  # [row, token]
    draws, shifts = (
        np.take_along_axis(rng.random(rows.shape), word_indices, axis=1) for _ in range(2)
    )
    # Placeholders are never dropped: a decoder must not learn to hallucinate them.
    is_kept = ((draws >= drop_rate) | (rows < RESERVED_COUNT)) & (rows != EOS_TOKEN_ID)
    sort_keys = np.where(is_kept, word_indices + shifts * (max_shift + 1), np.inf)
    shuffled = np.take_along_axis(
        np.where(is_kept, rows, EOS_TOKEN_ID), sort_keys.argsort(kind="stable"), axis=1
    )
    lengths = is_kept.sum(axis=1, keepdims=True)
    positions = np.arange(lengths.max() + 1)
    return shuffled[:, : len(positions)], positions <= lengths
