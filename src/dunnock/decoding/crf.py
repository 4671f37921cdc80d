"""Linear-chain CRF inference: Viterbi decoding and the forward-backward algorithm.

`emissions` [position, tag] holds concatenated sequences, delimited by `offsets`. `transitions` is
[from tag, to tag]. Both are log scores, where `MASKED_SCORE` forbids a choice. Tag 0 implicitly
precedes and follows every sequence, so no separate start and end scores are needed.
"""

import numpy as np
from numpy.typing import NDArray

from dunnock.core.arrays import Floats, Ints
from dunnock.core.jit import vector_kernel

MASKED_SCORE = -1e30
Doubles = NDArray[np.float64]


@vector_kernel
def decode_viterbi(emissions: Floats, offsets: Ints, transitions: Floats) -> Ints:
    """Return the tag at each position on its sequence's best path (Viterbi's algorithm)."""
    tag_count = len(transitions)
    path = np.empty(len(emissions), np.int64)
    # The score of the best path that ends at each [position, tag].
    path_scores = np.empty_like(emissions)
    for sequence in range(len(offsets) - 1):
        start, end = offsets[sequence], offsets[sequence + 1]
        for t in range(start, end):
            row = path_scores[t]
            for tag in range(tag_count):
                row[tag] = transitions[0, tag] if t == start else MASKED_SCORE
            for previous in range(tag_count if t > start else 0):
                previous_score = path_scores[t - 1, previous]
                for tag in range(tag_count):
                    row[tag] = max(row[tag], previous_score + transitions[previous, tag])
            for tag in range(tag_count):
                row[tag] += emissions[t, tag]
        next_tag = 0
        for t in range(end - 1, start - 1, -1):
            best_score, best_tag = path_scores[t, 0] + transitions[0, next_tag], 0
            for tag in range(1, tag_count):
                if path_scores[t, tag] + transitions[tag, next_tag] > best_score:
                    best_score, best_tag = path_scores[t, tag] + transitions[tag, next_tag], tag
            path[t] = next_tag = best_tag
    return path


def compute_marginals(emissions: Floats, offsets: Ints, transitions: Floats) -> Doubles:
    """Return P(tag) as [position, tag]."""
    _, _, forward, backward, _ = _run_forward_backward(emissions, offsets, transitions)
    return forward * backward


def compute_path_probabilities(
    emissions: Floats, offsets: Ints, transitions: Floats, path: Ints
) -> tuple[Doubles, Doubles]:
    """Return P(tag) and P(tag | previous tag) at each position of `path`.

    The probability of a subpath is its first P(tag) times the conditionals of the other positions.
    """
    return _gather_path_probabilities(path, *_run_forward_backward(emissions, offsets, transitions))


@vector_kernel
def _gather_path_probabilities(
    path: Ints,
    exp_emissions: Doubles,
    exp_transitions: Doubles,
    forward: Doubles,
    backward: Doubles,
    scales: Doubles,
) -> tuple[Doubles, Doubles]:
    marginals, conditionals = np.empty(len(path)), np.empty(len(path))
    for t in range(len(path)):
        previous, tag = path[t - 1], path[t]
        marginals[t] = forward[t, tag] * backward[t, tag]
        numerator = exp_transitions[previous, tag] * exp_emissions[t, tag] * backward[t, tag]
        denominator = backward[t - 1, previous] * scales[t]
        conditionals[t] = numerator / denominator if denominator > 0 else 0
    return marginals, conditionals


def compute_negative_log_likelihood(
    emissions: Floats, offsets: Ints, transitions: Floats, path: Ints
) -> tuple[float, Doubles, Doubles]:
    """Return -log P(`path`) and its gradients, which are expected minus observed counts."""
    exp_emissions, exp_transitions, forward, backward, scales = _run_forward_backward(
        emissions, offsets, transitions
    )
    positions, starts, last_indices = np.arange(len(path)), offsets[:-1], offsets[1:] - 1
    expected = forward * backward
    previous_forward = np.roll(forward, 1, axis=0)
    previous_forward[starts] = np.eye(len(exp_transitions))[0]
    expected_transitions = exp_transitions * (
        previous_forward.T @ (exp_emissions * backward / scales[:, None])
    )
    expected_transitions[:, 0] += expected[last_indices].sum(axis=0)

    previous = np.roll(path, 1)
    previous[starts] = 0
    origins, targets = np.r_[previous, path[last_indices]], np.r_[path, np.zeros_like(last_indices)]
    log_partition = (
        np.log(scales).sum() + np.log(forward[last_indices] @ exp_transitions[:, 0]).sum()
    )
    log_path = (emissions[positions, path] - emissions.max(axis=1)).sum(dtype=np.float64)
    log_path += transitions[origins, targets].sum(dtype=np.float64)

    expected[positions, path] -= 1
    np.subtract.at(expected_transitions, (origins, targets), 1)
    return float(log_partition - log_path), expected, expected_transitions


def _run_forward_backward(
    emissions: Floats, offsets: Ints, transitions: Floats
) -> tuple[Doubles, Doubles, Doubles, Doubles, Doubles]:
    """Run forward-backward on probabilities rescaled per step, avoiding a log per transition."""
    exp_emissions = np.exp(emissions - emissions.max(axis=1, keepdims=True), dtype=np.float64)
    exp_transitions = np.exp(transitions, dtype=np.float64)
    forward, backward, scales = (
        np.zeros(exp_emissions.shape),
        np.empty(exp_emissions.shape),
        np.empty(len(exp_emissions)),
    )
    _fill_messages(exp_emissions, offsets, exp_transitions, forward, backward, scales)
    return exp_emissions, exp_transitions, forward, backward, scales


@vector_kernel
def _fill_messages(
    exp_emissions: Doubles,
    offsets: Ints,
    exp_transitions: Doubles,
    forward: Doubles,
    backward: Doubles,
    scales: Doubles,
) -> None:
    """Fill the messages so that `forward * backward` is each tag's marginal probability."""
    tag_count = len(exp_transitions)
    next_message = np.empty(tag_count)
    for sequence in range(len(offsets) - 1):
        start, end = offsets[sequence], offsets[sequence + 1]
        for t in range(start, end):
            row = forward[t]
            for previous in range(tag_count if t > start else 1):
                previous_score = forward[t - 1, previous] if t > start else 1.0
                for tag in range(tag_count):
                    row[tag] += previous_score * exp_transitions[previous, tag]
            scale = 0.0
            for tag in range(tag_count):
                row[tag] *= exp_emissions[t, tag]
                scale += row[tag]
            scales[t] = scale
            for tag in range(tag_count):
                row[tag] /= scale
        for t in range(end - 1, start - 1, -1):
            if t == end - 1:
                end_probability = 0.0
                for tag in range(tag_count):
                    end_probability += forward[t, tag] * exp_transitions[tag, 0]
                for tag in range(tag_count):
                    next_message[tag] = 1 / end_probability if tag == 0 else 0.0
            for previous in range(tag_count):
                total = 0.0
                for tag in range(tag_count):
                    total += exp_transitions[previous, tag] * next_message[tag]
                backward[t, previous] = total
            for tag in range(tag_count):
                next_message[tag] = exp_emissions[t, tag] * backward[t, tag] / scales[t]
