"""The training kernel of skip-gram and CBOW with negative sampling.

A word's vector is composed from its parts (its own row and its n-gram rows) once, when it enters
the window. It is then updated in a small ring buffer that stays in the CPU cache, and the
accumulated change is added to its parts when it leaves. All words of a window share their negative
samples, which turns their updates into three small matrix products. Threads update the tables
without locks (Hogwild): collisions are rare, and a lost update is harmless.
"""

from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats
from dunnock.core.jit import inner_kernel
from dunnock.core.simd import Table, dot, load, prefetch, store, zeros

_SIGMOID_TABLE_SIZE, _MAX_LOGIT = 1024, 8
_LOGITS = (np.arange(_SIGMOID_TABLE_SIZE) + 0.5) * 2 * _MAX_LOGIT / _SIGMOID_TABLE_SIZE - _MAX_LOGIT
_SIGMOID = (1 / (1 + np.exp(-_LOGITS))).astype(np.float32)
_SIGMOID[[0, -1]] = 0, 1
PREFETCH_DISTANCE = 2
"""Rows are prefetched this many words before they are used."""


class Weights(NamedTuple):
    inputs: Table
    """Word rows, followed by n-gram rows."""
    outputs: Table
    parts: Array
    """The concatenated indices of the `inputs` rows that compose each word."""
    part_offsets: Array


class ThreadBuffers(NamedTuple):
    """Scratch arrays of one thread."""

    ring: Table
    """The vector of the word at position i is in row `i % len(ring)`, which is a power of two."""
    initial_ring: Table
    """The value of each `ring` row when its word entered the window."""
    context: Array
    targets: Array
    """The positive target, followed by the negative samples."""
    old_targets: Table
    """The output rows of `targets` before the current step."""
    errors: Floats
    """[context, target]"""
    negative_weight: np.float32


@inner_kernel
def train_block(
    words: Array,
    line_offsets: Array,
    window_sizes: Array,
    negatives: Array,
    weights: Weights,
    buffers: ThreadBuffers,
    window: int,
    learning_rate: float,
    is_cbow: bool,
) -> tuple[float, int]:
    """Train on `words` and return the summed loss and its number of terms.

    Each word has an entry in `window_sizes`, at most `window`, and a row of `negatives`.
    """
    loss, count, line, ring_mask = 0.0, 0, 0, len(buffers.ring) - 1
    for position in range(-window, len(words) + window):
        if position + window < len(words):
            _prefetch_rows(
                words,
                negatives,
                weights,
                position + PREFETCH_DISTANCE,
                position + window + PREFETCH_DISTANCE,
            )
            _enter_window(
                words[position + window], (position + window) & ring_mask, weights, buffers
            )
        if 0 <= position < len(words):
            while line_offsets[line + 1] <= position:
                line += 1
            context_size, end = (
                0,
                min(position + window_sizes[position] + 1, line_offsets[line + 1]),
            )
            for context_position in range(
                max(position - window_sizes[position], line_offsets[line]), end
            ):
                buffers.context[context_size] = context_position & ring_mask
                context_size += context_position != position
            buffers.targets[0] = words[position]
            for k in range(negatives.shape[1]):
                buffers.targets[k + 1] = negatives[position, k]
            if context_size and is_cbow:
                loss, count = (
                    loss + _update_cbow(context_size, weights.outputs, buffers, learning_rate),
                    count + 1,
                )
            elif context_size:
                loss, count = (
                    loss + _update_skipgram(context_size, weights.outputs, buffers, learning_rate),
                    count + context_size,
                )
        if position >= window:
            _leave_window(
                words[position - window], (position - window) & ring_mask, weights, buffers
            )
    return loss, count


@inner_kernel
def _update_skipgram(
    context_size: int, outputs: Table, buffers: ThreadBuffers, learning_rate: float
) -> float:
    ring, context, targets, errors = buffers.ring, buffers.context, buffers.targets, buffers.errors
    loss = np.float32(0)
    for j in range(len(targets)):
        target = load(outputs, targets[j])
        store(buffers.old_targets, j, target)
        for i in range(context_size):
            error = _compute_error(dot(load(ring, context[i]), target), buffers, j)
            errors[i, j], loss = error * np.float32(learning_rate), loss + error * error
    for j in range(len(targets)):
        target = load(outputs, targets[j])
        for i in range(context_size):
            target = target + load(ring, context[i]) * errors[i, j]
        store(outputs, targets[j], target)
    for i in range(context_size):
        vector = load(ring, context[i])
        for j in range(len(targets)):
            vector = vector + load(buffers.old_targets, j) * errors[i, j]
        store(ring, context[i], vector)
    return float(loss)


@inner_kernel
def _update_cbow(
    context_size: int, outputs: Table, buffers: ThreadBuffers, learning_rate: float
) -> float:
    ring, context, targets, errors = buffers.ring, buffers.context, buffers.targets, buffers.errors
    mean, delta, loss = zeros(ring), zeros(ring), np.float32(0)
    for i in range(context_size):
        mean = mean + load(ring, context[i])
    mean = mean * (1 / context_size)
    for j in range(len(targets)):
        error = _compute_error(dot(mean, load(outputs, targets[j])), buffers, j)
        errors[0, j], loss = error * np.float32(learning_rate), loss + error * error
    for j in range(len(targets)):
        target = load(outputs, targets[j])
        delta = delta + target * errors[0, j]
        store(outputs, targets[j], target + mean * errors[0, j])
    for i in range(context_size):
        store(ring, context[i], load(ring, context[i]) + delta)
    return float(loss)


@inner_kernel
def _compute_error(score: np.float32, buffers: ThreadBuffers, target_index: int) -> np.float32:
    """Return `label - sigmoid(score)`. A negative sample equal to the positive has weight 0."""
    table_index = (score + np.float32(_MAX_LOGIT)) * np.float32(
        _SIGMOID_TABLE_SIZE / (2 * _MAX_LOGIT)
    )
    # NaN fails the comparison and maps to 0.
    table_index = (
        min(table_index, np.float32(_SIGMOID_TABLE_SIZE - 1)) if table_index > 0 else np.float32(0)
    )
    weight = buffers.negative_weight * np.float32(
        buffers.targets[target_index] != buffers.targets[0]
    )
    probability = _SIGMOID[np.uint32(table_index)]
    return np.float32(-probability * weight if target_index else np.float32(1) - probability)


@inner_kernel
def _enter_window(word: int, slot: int, weights: Weights, buffers: ThreadBuffers) -> None:
    start, end, total = (
        weights.part_offsets[word],
        weights.part_offsets[word + 1],
        zeros(buffers.ring),
    )
    for part in range(start, end):
        total = total + load(weights.inputs, weights.parts[part])
    mean = total * (1 / (end - start))
    store(buffers.ring, slot, mean)
    store(buffers.initial_ring, slot, mean)


@inner_kernel
def _leave_window(word: int, slot: int, weights: Weights, buffers: ThreadBuffers) -> None:
    delta = load(buffers.ring, slot) - load(buffers.initial_ring, slot)
    for part in range(weights.part_offsets[word], weights.part_offsets[word + 1]):
        row = weights.parts[part]
        store(weights.inputs, row, load(weights.inputs, row) + delta)


@inner_kernel
def _prefetch_rows(
    words: Array, negatives: Array, weights: Weights, centre: int, entering: int
) -> None:
    if 0 <= centre < len(words):
        prefetch(weights.outputs, words[centre])
        for k in range(negatives.shape[1]):
            prefetch(weights.outputs, negatives[centre, k])
    if entering < len(words):
        word = words[entering]
        for part in range(weights.part_offsets[word], weights.part_offsets[word + 1]):
            prefetch(weights.inputs, weights.parts[part])
