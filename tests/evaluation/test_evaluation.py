"""Compare scores with scikit-learn, and intervals with theory and an independent bootstrap."""

from collections.abc import Sequence

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from dunnock.core.arrays import Array
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import SourceLocation, TextExample

LABELS = list("abcdef")


def build_evaluation(metric, decisions: Sequence[Decision], size: int) -> Evaluation:
    return Evaluation(metric, [TextExample("", SourceLocation("test", 1), None)] * size, decisions)


def generate_single_label(seed: int, size: int) -> tuple[Evaluation, list[str], list[str]]:
    """The first label is never predicted, and the last never expected."""
    rng = np.random.default_rng(seed)
    expected = rng.choice(LABELS[:-1], size)
    is_correct = (rng.random(size) < 0.8) & (expected != LABELS[0])
    predicted = np.where(is_correct, expected, rng.choice(LABELS[1:], size)).tolist()
    decisions = list(map(Decision, range(size), expected.tolist(), predicted, strict=True))
    return build_evaluation("accuracy", decisions, size), expected.tolist(), predicted


def generate_multi_label(seed: int, metric) -> tuple[Evaluation, Array, Array]:
    rng = np.random.default_rng(seed)
    expected = rng.random((300, len(LABELS))) < np.linspace(0.1, 0.5, len(LABELS))
    predicted = expected ^ (rng.random(expected.shape) < 0.15)
    decisions = [
        Decision(i, label if expected[i, j] else None, label if predicted[i, j] else None)
        for i in range(len(expected))
        for j, label in enumerate(LABELS)
        if expected[i, j] or predicted[i, j]
    ]
    return build_evaluation(metric, decisions, len(expected)), expected, predicted


def get_label_scores(evaluation: Evaluation) -> Array:
    return np.array(
        [(row.precision, row.recall, row.f1, row.support) for row in evaluation.per_label]
    ).T


@pytest.mark.parametrize("seed", range(3))
def test_single_label_scores_match_scikit_learn(seed: int) -> None:
    evaluation, *label_arrays = generate_single_label(seed, 200)
    assert evaluation.labels == LABELS
    assert evaluation.score == pytest.approx(accuracy_score(*label_arrays))
    macro_f1 = f1_score(*label_arrays, labels=np.unique(label_arrays[0]), average="macro")
    assert evaluation.scores["macro_f1"] == pytest.approx(macro_f1)
    reference = precision_recall_fscore_support(*label_arrays, zero_division=0)
    np.testing.assert_allclose(get_label_scores(evaluation), reference)


@pytest.mark.parametrize("seed", range(3))
def test_multi_label_scores_match_scikit_learn(seed: int) -> None:
    evaluation, *label_arrays = generate_multi_label(seed, "macro_f1")
    assert evaluation.score == pytest.approx(f1_score(*label_arrays, average="macro"))
    micro = [evaluation.scores[name] for name in ("precision", "recall", "f1")]
    assert micro == pytest.approx(
        precision_recall_fscore_support(*label_arrays, average="micro")[:3]
    )
    np.testing.assert_allclose(
        get_label_scores(evaluation), precision_recall_fscore_support(*label_arrays)
    )


def test_the_interval_of_accuracy_matches_the_normal_approximation() -> None:
    evaluation, *label_arrays = generate_single_label(0, 2000)
    accuracy = accuracy_score(*label_arrays)
    margin = 1.96 * (accuracy * (1 - accuracy) / 2000) ** 0.5
    assert evaluation.interval == pytest.approx((accuracy - margin, accuracy + margin), abs=0.003)


def test_intervals_of_f1_match_an_independent_bootstrap() -> None:
    evaluation, expected, predicted = generate_multi_label(0, "macro_f1")
    rows = np.random.default_rng(1).integers(len(expected), size=(4000, len(expected)))
    true_positives, errors = (
        (expected & predicted)[rows].sum(1),
        (expected ^ predicted)[rows].sum(1),
    )
    f1 = true_positives / (true_positives + errors / 2)  # [resample, label]
    assert evaluation.interval == pytest.approx(np.percentile(f1.mean(1), [2.5, 97.5]), abs=0.004)
    intervals = [row.interval for row in evaluation.per_label]
    np.testing.assert_allclose(intervals, np.percentile(f1, [2.5, 97.5], axis=0).T, atol=0.02)


def test_the_decisions_of_one_example_are_resampled_together() -> None:
    original, *_ = generate_single_label(0, 100)
    assert (
        build_evaluation("accuracy", [*original.decisions] * 10, 100).interval == original.interval
    )


def test_calibration_error_weights_bins_and_excludes_false_negatives() -> None:
    confident = [Decision(i, "a", predicted, 0.95) for i, predicted in enumerate("aaab")]
    decisions = [*confident, Decision(4, "a", "a", 0.5), Decision(5, "a", None)]
    error = build_evaluation("f1", decisions, 6).scores["calibration_error"]
    assert error == pytest.approx((4 * (0.95 - 0.75) + (1 - 0.5)) / 5)


@pytest.mark.parametrize("size", [0, 3])
def test_no_decisions_score_zero(size: int) -> None:
    evaluation = build_evaluation("f1", [], size)
    assert (evaluation.score, evaluation.interval[0], evaluation.per_label) == (0, 0, [])


def test_a_perfect_score_has_the_exact_binomial_interval() -> None:
    evaluation = build_evaluation("accuracy", [Decision(i, "a", "a", 0.9) for i in range(10)], 10)
    assert evaluation.interval == pytest.approx(binomtest(10, 10).proportion_ci())


def test_macro_f1_interval_contains_the_score_when_labels_are_rare() -> None:
    rng = np.random.default_rng(0)
    expected = rng.integers(300, size=900)
    predicted = np.where(rng.random(900) < 0.7, expected, rng.integers(300, size=900))
    pairs = enumerate(zip(expected, predicted, strict=True))
    evaluation = build_evaluation(
        "macro_f1",
        [Decision(i, str(gold), str(prediction)) for i, (gold, prediction) in pairs],
        900,
    )
    assert evaluation.interval[0] < evaluation.score < evaluation.interval[1]
