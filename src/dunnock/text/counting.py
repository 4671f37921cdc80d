"""Streaming frequency counts for inputs that do not fit in memory."""

from collections.abc import Iterable, Sequence

import numpy as np

from dunnock.core.arrays import Array, Ints


def count_values(chunks: Iterable[Array], max_size: int | None = None) -> tuple[Array, Ints]:
    """Return the sorted distinct values and their counts, for the `max_size` most frequent."""
    partial_counts: list[tuple[Array, Ints]] = []
    for chunk in chunks:
        partial_counts.append(np.unique(chunk, return_counts=True))
        if sum(len(values) for values, _ in partial_counts) > 2 * len(partial_counts[0][0]) + 2**21:
            partial_counts = [merge_counts(partial_counts)]
    values, counts = merge_counts(partial_counts)
    top_indices = np.sort(np.argsort(-counts, kind="stable")[:max_size])
    return values[top_indices], counts[top_indices]


def merge_counts(partial_counts: Sequence[tuple[Array, Array]]) -> tuple[Array, Ints]:
    values, counts = map(np.concatenate, zip(*partial_counts, strict=True))
    unique_values, inverse = np.unique(values, return_inverse=True)
    return unique_values, np.bincount(inverse, counts).astype(np.int64)
