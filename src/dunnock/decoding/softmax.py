"""Fused softmax and argmax: one kernel call instead of eight NumPy calls."""

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import vector_kernel


@vector_kernel
def apply_softmax_argmax(
    logits: Floats, scale: float, biases: Floats, min_score: float, best_labels: Ints, scores: Array
) -> None:
    """Replace `logits` [text, label] with softmax(`scale` * logits + `biases`).

    Write each row's top probability, rounded to six decimals, to `scores`, and its argmax to
    `best_labels`, or -1 if the score is below `min_score`.
    """
    for text_index in range(len(logits)):
        row = logits[text_index]
        for label in range(len(row)):
            row[label] = row[label] * np.float32(scale) + biases[label]
        best_label, max_logit = 0, row[0]
        for label in range(len(row)):
            if row[label] > max_logit:
                best_label, max_logit = label, row[label]
        total = np.float32(0)
        for label in range(len(row)):
            row[label] = fast_exp(row[label] - max_logit)
            total += row[label]
        for label in range(len(row)):
            row[label] /= total
        scores[text_index] = np.rint(np.float64(row[best_label]) * 1e6) / 1e6
        best_labels[text_index] = best_label if scores[text_index] >= min_score else -1


@vector_kernel
def fast_exp(x: np.float32) -> np.float32:
    """Return e ** x to within 1e-6, for x <= 0. Unlike the C library's exp, it vectorizes."""
    y, one = max(x, np.float32(-20)) * np.float32(1 / 16), np.float32(1)
    series = one
    for n in range(7, 0, -1):
        series = one + series * y * np.float32(1 / n)
    for _ in range(4):
        series *= series
    return series
