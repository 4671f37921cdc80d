"""Windowing, length bucketing and padding of pretoken ranges."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Ints, Mask, lengths_to_offsets

WIDTH_STEP = 4


def batch_by_length(
    lengths: Ints, max_tokens: int, max_size: int, order: Ints | None = None
) -> list[Ints]:
    """Batch indices by similar `lengths`.

    A batch has at most `max_size` items and, unless it has only one, `max_tokens` after padding.
    """
    order = np.argsort(lengths, kind="stable") if order is None else order
    batches = []
    while len(order):
        max_lengths = np.maximum.accumulate(lengths[order[:max_size]])
        count = max(
            1, np.count_nonzero(max_lengths * np.arange(1, len(max_lengths) + 1) <= max_tokens)
        )
        batches.append(order[:count])
        order = order[count:]
    return batches


def batch_by_padded_width(sizes: Sequence[int], max_tokens: int) -> Iterator[tuple[list[int], int]]:
    """Batch items whose `sizes` round up to the same width. Yield the indices and that width.

    An item's padding is then independent of its batch, so its summation order is too.
    """
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    for width, group in groupby(order, lambda index: -(-sizes[index] // WIDTH_STEP) * WIDTH_STEP):
        indices = list(group)
        count = -(-len(indices) // max(max_tokens // width, 1))
        for batch in range(count):
            yield (
                indices[batch * len(indices) // count : (batch + 1) * len(indices) // count],
                width,
            )


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Mask]:
    """Lay ranges out as padded rows. Return their flat positions, in order, and the row mask."""
    steps = np.arange(lengths.max(initial=1))
    mask = steps < lengths[:, None]  # [range, time]
    return (starts[:, None] + steps)[mask], mask


def split_windows(offsets: Ints, size: int | Ints) -> tuple[Ints, Ints, Ints]:
    """Split sequences into balanced windows of at most `size`; an empty sequence gets one.

    Return each window's sequence index, start and length.
    """
    lengths = np.diff(offsets)
    counts = np.maximum(-(-lengths // size), 1)
    sequence_indices = np.repeat(np.arange(len(lengths)), counts)
    ranks = np.arange(len(sequence_indices)) - (counts.cumsum() - counts)[sequence_indices]
    starts, ends = (
        rank * lengths[sequence_indices] // counts[sequence_indices] for rank in (ranks, ranks + 1)
    )
    return sequence_indices, offsets[sequence_indices] + starts, ends - starts


class Windows(NamedTuple):
    """Each window's sequence index, start and length, and its start without the left margin."""

    sequence_indices: Ints
    starts: Ints
    lengths: Ints
    core_starts: Ints


def split_overlapping_windows(starts: Ints, lengths: Ints, size: int, margin: int) -> Windows:
    """Split ranges longer than `size` into balanced windows with `margin` context on each side."""
    offsets, is_long = lengths_to_offsets(lengths), lengths > size
    sequence_indices, core_starts, core_lengths = split_windows(
        offsets, np.where(is_long, size - 2 * margin, size)
    )
    core_starts -= offsets[sequence_indices]
    window_starts, window_ends = (
        np.maximum(core_starts - margin, 0),
        np.minimum(core_starts + core_lengths + margin, lengths[sequence_indices]),
    )
    return Windows(
        sequence_indices,
        starts[sequence_indices] + window_starts,
        window_ends - window_starts,
        starts[sequence_indices] + core_starts,
    )
