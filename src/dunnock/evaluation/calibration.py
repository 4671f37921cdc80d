"""Probability calibration (temperature and Platt scaling) and calibration error."""

import math

import numpy as np

from dunnock.core.arrays import Array

BIN_COUNT = 10


def compute_reliability_curve(scores: Array, correct: Array) -> tuple[Array, Array, Array]:
    """Return the mean score, accuracy and size of each non-empty bin of `scores`."""
    bins = np.minimum((scores * BIN_COUNT).astype(np.int64), BIN_COUNT - 1)
    sizes = np.bincount(bins)
    non_empty = sizes > 0
    mean_score, accuracy = (
        np.bincount(bins, values)[non_empty] / sizes[non_empty] for values in (scores, correct)
    )
    return mean_score, accuracy, sizes[non_empty]


def compute_calibration_error(scores: Array, correct: Array) -> float:
    """Return the expected calibration error: the weighted mean of |score - accuracy| per bin."""
    mean_score, accuracy, sizes = compute_reliability_curve(scores, correct)
    return float((abs(mean_score - accuracy) * sizes).sum() / max(len(scores), 1))


def sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))  # This form cannot overflow.


def softmax(logits: Array) -> Array:
    exponentials: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    exponentials /= exponentials.sum(axis=1, keepdims=True)
    return exponentials


def logit(probabilities: Array) -> Array:
    clipped = np.minimum(np.maximum(probabilities, 1e-9), 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))


def fit_inverse_temperature(logits: Array, gold_labels: Array) -> float:
    """Return the maximum-likelihood factor on `logits` [example, label] for `gold_labels`.

    Label smoothing with the weight of one example keeps a small, error-free set from driving the
    probabilities to 1.
    """
    smoothing = 1 / (len(gold_labels) + 1)
    target = (1 - smoothing) * logits[
        np.arange(len(gold_labels)), gold_labels
    ].mean() + smoothing * logits.mean()
    low, high = -5.0, 5.0
    # Bisection: the expected logit increases with the factor and equals `target` at the optimum.
    for _ in range(20):
        middle = (low + high) / 2
        expected = (softmax(logits * math.exp(middle)) * logits).sum(axis=1).mean()
        low, high = (middle, high) if expected < target else (low, middle)
    return math.exp(low)


def fit_platt_scaling(
    logits: Array, correct: Array, prior: tuple[float, float] = (1.0, 0.0), l2_weight: float = 1.0
) -> tuple[float, float]:
    """Fit P(correct) = sigmoid(scale * logit + bias), with an L2 penalty towards `prior`."""
    inputs = np.stack([logits, np.ones_like(logits)], dtype=np.float64)  # [2, example]

    def compute_loss(parameters: Array) -> float:
        scores = parameters[0] * inputs[0] + parameters[1]
        log_loss = (np.logaddexp(0, scores) - scores * correct).sum()
        return float(log_loss + l2_weight / 2 * np.square(parameters - prior).sum())

    parameters = np.array(prior)
    for _ in range(50):  # Newton's method with step halving.
        probabilities = sigmoid(parameters[0] * inputs[0] + parameters[1])
        gradient = (inputs * (probabilities - correct)).sum(axis=1) + l2_weight * (
            parameters - prior
        )
        hessian = np.einsum("ie,je->ij", inputs * probabilities * (1 - probabilities), inputs)
        step = np.linalg.solve(hessian + l2_weight * np.eye(2), gradient)
        previous_loss = compute_loss(parameters)
        while abs(step).max() > 1e-4 and compute_loss(parameters - step) > previous_loss:
            step /= 2
        parameters -= step
        if abs(step).max() <= 1e-4:
            break
    return max(float(parameters[0]), 0.01), float(parameters[1])
