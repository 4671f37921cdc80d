"""Report sections for the calibration curve and the precision-coverage curve."""

from collections.abc import Iterator

import numpy as np

from dunnock.core.arrays import Array
from dunnock.core.messages import format_count
from dunnock.evaluation.calibration import compute_reliability_curve
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.report.markup import Html, render_section, render_table, render_tag
from dunnock.evaluation.report.plot import Plot, create_percent_ticks

THRESHOLDS = np.array([0, 0.3, 0.5, 0.7, 0.9, 0.99])
CURVE_POINTS = 200


def render_curve_sections(evaluation: Evaluation) -> Html:
    predictions = [decision for decision in evaluation.decisions if decision.predicted is not None]
    if not predictions:
        return render_section("Calibration and coverage", "The model predicted nothing.")
    scores = np.array([decision.score for decision in predictions])
    correct = np.array([decision.expected == decision.predicted for decision in predictions])
    return render_tag(
        "div.halves", _render_calibration(scores, correct), _render_coverage(scores, correct)
    )


def compute_coverage_curve(scores: Array, correct: Array, thresholds: Array) -> Array:
    """Return (threshold, coverage, precision) rows for `thresholds` with non-zero coverage."""
    thresholds = thresholds[thresholds <= scores.max()]
    kept_counts = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    correct_counts = correct[np.argsort(-scores)].cumsum()[kept_counts - 1]
    return np.column_stack([thresholds, kept_counts / len(scores), correct_counts / kept_counts])


def _render_calibration(scores: Array, correct: Array) -> Html:
    plot = Plot("Score", "Share right")
    mean_scores, accuracies, sizes = compute_reliability_curve(scores, correct)
    dots = [
        plot.render_point(
            score, accuracy, 3 + 9 * (size / sizes.max()) ** 0.5, format_count(size, "prediction")
        )
        for score, accuracy, size in zip(mean_scores, accuracies, sizes, strict=True)
    ]
    ideal, curve = (
        plot.render_line("ideal", [0, 1], [0, 1]),
        plot.render_line("curve", mean_scores, accuracies),
    )
    note = (
        "On the dashed line, a score of 90% is right nine times in ten. Below it the model is "
        "too sure of itself. A larger dot holds more predictions."
    )
    return render_section("Calibration", note, plot.render_svg(ideal, curve, *dots))


def _render_coverage(scores: Array, correct: Array) -> Html:
    # Stop at the 98th percentile: the precision of the top few predictions is too noisy.
    quantiles = np.quantile(scores, np.linspace(0, 0.98, CURVE_POINTS), method="lower")
    _, coverages, precisions = compute_coverage_curve(
        scores, correct, np.union1d(quantiles, THRESHOLDS)
    ).T
    y_min = next(low for low in (0.95, 0.9, 0.85, 0.75, 0.5, 0) if low <= precisions.min())
    plot = Plot(
        "Coverage: share of predictions kept", "Precision", y_ticks=create_percent_ticks(y_min)
    )
    threshold_rows = compute_coverage_curve(scores, correct, THRESHOLDS)
    note = (
        "Dropping predictions with low scores leaves fewer, better ones. Pick the precision "
        "that you need, and set min_score (--min-score) to its threshold."
    )
    svg = plot.render_svg(
        plot.render_line("curve", coverages, precisions),
        *_render_threshold_markers(plot, threshold_rows),
    )
    return render_section(
        "Precision against coverage", note, svg, _render_threshold_table(threshold_rows)
    )


def _render_threshold_table(threshold_rows: Array) -> Html:
    thresholds, *columns = threshold_rows.T
    rows = [
        [name, *(f"{value:.1%}" for value in values)]
        for name, values in zip(["Coverage", "Precision"], columns, strict=True)
    ]
    return render_table(
        "figures", ["--min-score", *(f"{threshold:g}" for threshold in thresholds)], rows
    )


def _render_threshold_markers(plot: Plot, threshold_rows: Array) -> Iterator[Html]:
    """Yield a marker for each threshold whose label would not overlap the previous one."""
    previous_point = np.array([np.inf, np.inf])
    for threshold, coverage, precision in threshold_rows:
        x, y = plot.to_pixels(coverage, precision)
        if np.linalg.norm(previous_point - (x, y)) > 26:
            previous_point = np.array([x, y])
            yield plot.render_point(
                coverage, precision, 4.5, f"keeps {coverage:.1%}, {precision:.1%} right"
            )
            yield render_tag("text.threshold", f"{threshold:g}", x=x + 14, y=y - 13)
