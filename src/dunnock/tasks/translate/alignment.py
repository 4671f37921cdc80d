"""Detecting misaligned ranges of a parallel corpus from the lengths of its texts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dunnock.core.arrays import Array
from dunnock.core.messages import format_count

BLOCK_SIZE = 50
MIN_PAIR_COUNT = 12
MAX_OFFSET = 100
"""The largest shift that is searched for. A larger one is detected as uncorrelated blocks."""
FALSE_ALARM_RATE = 1e-4
"""Per corpus, so the threshold for a correlation rises with the number of blocks and offsets."""
MIN_CORRELATION_GAIN = 0.4
LOW_CORRELATION, HIGH_CORRELATION = 0.3, 0.7
MIN_LENGTH_DEVIATION = 0.15
"""Of log lengths. Below it, as in a corpus sorted by length, aligned pairs are uncorrelated too."""
MIN_UNCORRELATED_BLOCKS = 3


class MisalignedRange(NamedTuple):
    start: int
    end: int
    offset: int
    """Source `start + i` matches target `start + i + offset`; 0 if no offset was found."""


def find_misaligned_ranges(log_lengths: Array) -> list[MisalignedRange]:
    """Return the misaligned ranges of `log_lengths` [pair, source / target].

    A block is misaligned if its lengths correlate significantly better at a nonzero offset. So is
    a run of blocks whose lengths vary but are uncorrelated, if other blocks correlate well.
    """
    pair_count = len(log_lengths)
    if pair_count < MIN_PAIR_COUNT:
        return []
    block_count = max(pair_count // BLOCK_SIZE, 1)
    block_offsets = np.linspace(0, pair_count, block_count + 1).astype(int).tolist()
    max_offset = min(MAX_OFFSET, pair_count // 3)
    sources, targets = log_lengths.T
    padded_targets = np.pad(targets, max_offset, mode="wrap")
    # Gaussian tail bound on Fisher's z, with a Bonferroni correction.
    min_z = np.sqrt(2 * np.log(block_count * 2 * max_offset / FALSE_ALARM_RATE))

    correlations, offsets, has_variance = [], [], []
    for start, end in pairwise(block_offsets):
        windows = sliding_window_view(padded_targets[start : end + 2 * max_offset], end - start)
        by_offset = _standardize_ranks(windows) @ _standardize_ranks(sources[start:end])
        aligned, best = by_offset[max_offset], by_offset.max()
        is_shifted = best > max(
            np.tanh(min_z / np.sqrt(end - start - 3)), aligned + MIN_CORRELATION_GAIN
        )
        correlations.append(aligned)
        offsets.append(int(by_offset.argmax()) - max_offset if is_shifted else 0)
        has_variance.append(_get_deviation(log_lengths[start:end]) > MIN_LENGTH_DEVIATION)

    has_reference = max(correlations) > HIGH_CORRELATION
    is_suspect = (np.array(correlations) < LOW_CORRELATION) | (np.array(offsets) != 0)
    ranges = []
    for first, last in _find_runs(is_suspect):
        offset = next(filter(None, offsets[first:last]), 0)
        if offset or (has_reference and sum(has_variance[first:last]) >= MIN_UNCORRELATED_BLOCKS):
            ranges.append(MisalignedRange(block_offsets[first], block_offsets[last], offset))
    return ranges


def describe_misalignment(ranges: Sequence[MisalignedRange]) -> str:
    pair_count = sum(end - start for start, end, _ in ranges)
    if offset := ranges[0].offset:
        direction = "later" if offset > 0 else "earlier"
        evidence = (
            f"at first, each source fits the target {format_count(abs(offset), 'row')} {direction}"
        )
    else:
        evidence = "source and target lengths are uncorrelated there, unlike in the rest"
    return (
        f"About {pair_count:,} pairs look misaligned: {evidence}. Look for a missing or split "
        f"line within {BLOCK_SIZE} rows of the start of each range."
    )


def _standardize_ranks(values: Array) -> Array:
    """Rank, centre and normalize the last axis, so that a dot product is Spearman's correlation."""
    ordered = np.sort(values, axis=None)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    centred = ranks - ranks.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.asarray(centred / np.maximum(norms, 1e-9))


def _get_deviation(log_lengths: Array) -> float:
    """Return the mean absolute deviation from the median, on the side where it is smaller."""
    return float(np.abs(log_lengths - np.median(log_lengths, axis=0)).mean(axis=0).min())


def _find_runs(mask: Array) -> Sequence[tuple[int, int]]:
    """Return the start and the exclusive end of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
