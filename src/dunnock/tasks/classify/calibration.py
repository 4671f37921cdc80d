"""Fit a classifier's probability calibration and per-label thresholds on dev data."""

from typing import Any

import numpy as np

from dunnock.core.arrays import Array, Floats, Mask
from dunnock.evaluation.calibration import fit_inverse_temperature, fit_platt_scaling, sigmoid

COMPETITION_WEIGHTS = (0.0, 0.5)
PRIOR_STRENGTH = 3.0
"""Strength of the regularization of each label's Platt parameters toward the shared fit."""
GOLD_WEIGHT = 0.25
"""Weight of the gold dev labels in threshold tuning; calibrated probabilities get the rest."""


def calibrate_single_label(logits: Floats, gold: Mask) -> dict[str, Any]:
    has_label = gold.any(axis=1)
    return (
        {"slope": fit_inverse_temperature(logits[has_label], gold[has_label].argmax(axis=1))}
        if has_label.any()
        else {}
    )


def calibrate_multi_label(logits: Floats, gold: Mask) -> dict[str, Any]:
    competition_weight = min(
        COMPETITION_WEIGHTS,
        key=lambda weight: _compute_log_loss(apply_label_competition(logits, weight), gold),
    )
    logits = apply_label_competition(logits, competition_weight)
    shared_fit = fit_platt_scaling(logits.ravel(), gold.ravel())
    fits = [
        fit_platt_scaling(label_logits, label_gold, shared_fit, PRIOR_STRENGTH)
        for label_logits, label_gold in zip(logits.T, gold.T, strict=True)
    ]
    thresholds = [
        _find_best_threshold(sigmoid(scale * label_logits + bias), label_gold)
        for (scale, bias), label_logits, label_gold in zip(fits, logits.T, gold.T, strict=True)
    ]
    scales, biases = map(list, zip(*fits, strict=True))
    return {
        "rivalry": competition_weight,
        "slope": scales,
        "shift": biases,
        "threshold": thresholds,
    }


def apply_label_competition(logits: Floats, competition_weight: float) -> Floats:
    """Subtract `competition_weight` times a smooth maximum of each row of `logits`.

    If labels rarely co-occur, evidence for one label is evidence against the others.
    """
    if not competition_weight:
        return logits
    max_logits = logits.max(axis=1, keepdims=True)
    smooth_max = max_logits + 2 * np.log(
        np.exp((logits - max_logits) / 2).sum(axis=1, keepdims=True)
    )
    return np.asarray(logits - competition_weight * smooth_max, np.float32)


def _compute_log_loss(logits: Floats, gold: Mask) -> float:
    scale, bias = fit_platt_scaling(logits.ravel(), gold.ravel())
    scores = scale * logits + bias
    return float((np.logaddexp(0, scores) - scores * gold).sum())


def _find_best_threshold(probabilities: Array, gold: Mask) -> float:
    """Return the threshold that maximizes F1 on a mix of `gold` and `probabilities`.

    On gold labels alone, a rare label's threshold would mostly fit noise. With calibrated
    probabilities, the best threshold is half the best F1 (Lipton and others 2014).
    """
    order = np.argsort(-probabilities)
    true_positives = (GOLD_WEIGHT * gold + (1 - GOLD_WEIGHT) * probabilities)[order].cumsum()
    f1 = 2 * true_positives / (np.arange(1, len(true_positives) + 1) + true_positives[-1])
    return float(np.clip(f1.max() / 2, 0.05, 0.5))
