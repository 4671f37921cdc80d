"""Report sections for the confusion matrix and the label correlation matrix."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.report.correlation import compute_cluster_order, compute_label_correlations
from dunnock.evaluation.report.markup import (
    Html,
    join_html,
    render_label,
    render_section,
    render_table,
    render_tag,
    truncate_middle,
)

MAX_LABELS = 80
MAX_PAIRS = 10
MIN_CORRELATION = 0.03
GRID_PIXELS = 880

PairCounts = Counter[tuple[str | None, str | None]]


class Cell(NamedTuple):
    row: int
    column: int
    colour: str
    intensity: float
    text: str


def render_matrix_sections(evaluation: Evaluation) -> Html:
    """Render both matrices, with the same labels in the same order."""
    pair_counts = Counter(
        (decision.expected, decision.predicted) for decision in evaluation.decisions
    )
    error_counts = Counter(
        {pair: count for pair, count in pair_counts.items() if pair[0] != pair[1]}
    )
    most_confused = chain.from_iterable(pair for pair, _ in error_counts.most_common())
    ranked = dict.fromkeys(chain(most_confused, evaluation.labels))
    labels = sorted([label for label in ranked if label is not None][:MAX_LABELS])

    correlations = compute_label_correlations(evaluation, labels)
    order = compute_cluster_order(1 - correlations)
    labels = [labels[i] for i in order]
    truncation_note = ""
    if (total := len(evaluation.labels)) > len(labels):
        truncation_note = (
            f" Of {total:,} labels, the {len(labels)} in the commonest confusions are drawn."
        )
    return join_html(
        _render_confusions(labels, pair_counts, error_counts, truncation_note),
        _render_correlations(labels, correlations[np.ix_(order, order)], truncation_note),
    )


def _render_confusions(
    labels: Sequence[str], pair_counts: PairCounts, error_counts: PairCounts, truncation_note: str
) -> Html:
    note = "Rows are what was expected and columns what was predicted. Green is right, red wrong."
    axis: list[str | None] = [*labels]
    if any(None in pair for pair in error_counts):
        axis.append(None)
        note += " The column “nothing” holds the misses, and its row the false alarms."
    top_rows = [
        (render_label(expected), render_label(predicted), f"{count:,}")
        for (expected, predicted), count in error_counts.most_common(MAX_PAIRS)
    ]
    matrix = _render_heat_map(axis, _build_confusion_cells(axis, pair_counts, error_counts))
    pair_table = (
        render_table("pairs", ["Expected", "Predicted", "Times"], top_rows) if top_rows else ""
    )
    return render_section(
        "Confusions", note + truncation_note, render_tag("div.beside", matrix, pair_table)
    )


def _build_confusion_cells(
    axis: Sequence[str | None], pair_counts: PairCounts, error_counts: PairCounts
) -> Iterator[Cell]:
    # Errors have a separate colour scale: on that of the diagonal they would all be faint.
    scale_max = {"good": max(pair_counts.values()), "bad": max(error_counts.values(), default=1)}
    for (row, expected), (column, predicted) in product(enumerate(axis), repeat=2):
        if count := pair_counts[expected, predicted]:
            colour = "good" if row == column else "bad"
            text = str(count) if count < 10_000 else f"{count / 1000:.0f}k"
            yield Cell(row, column, colour, count / scale_max[colour], text)


def _render_correlations(labels: Sequence[str], correlations: Array, truncation_note: str) -> Html:
    if len(labels) < 2:
        return Html()
    note = (
        "How far two labels are expected or predicted in the same examples: blue for together, "
        "amber for apart. Labels are clustered, so a blue block is a family that overlaps."
    )
    np.fill_diagonal(correlations, 0)
    # The lower limit keeps noise from being rendered at full intensity.
    scale_max = max(abs(correlations).max(), 0.15)
    cells = [
        Cell(
            row,
            column,
            "together" if value > 0 else "apart",
            abs(value) / scale_max,
            f"{value:.2f}",
        )
        for (row, column), value in np.ndenumerate(correlations)
        if abs(value) >= MIN_CORRELATION
    ]
    cells += [Cell(i, i, "itself", 0, "1") for i in range(len(labels))]
    return render_section(
        "Label correlations", note + truncation_note, _render_heat_map(labels, cells)
    )


def _render_heat_map(axis: Sequence[str | None], cells: Iterable[Cell]) -> Html:
    cell_size = min(GRID_PIXELS // len(axis), 64)
    font_size, extent = min(cell_size - 1, 13), cell_size * len(axis)
    names = ["nothing" if label is None else truncate_middle(label, 40) for label in axis]
    margin = round(0.6 * font_size * max(map(len, names))) + 16
    lines = "".join(
        f"M0 {offset}H{extent}M{offset} 0V{extent}" for offset in range(0, extent + 1, cell_size)
    )
    parts = [render_tag("path.grid", d=lines)]
    for i, (label, name) in enumerate(zip(axis, names, strict=True)):
        text, centre = "text.nothing" if label is None else "text", (i + 0.5) * cell_size
        parts.append(render_tag(text, name, x=-6, y=centre, text_anchor="end"))
        parts.append(render_tag(text, name, x=6, y=centre, transform="rotate(-90)"))
    squares = (_render_cell(cell, cell_size, names) for cell in cells)
    parts.append(
        render_tag("g", *squares, text_anchor="middle", font_size=min(0.7 * cell_size, 13))
    )
    size = margin + extent + 1
    view_box = f"{-margin} {-margin} {size} {size}"
    return render_tag("svg.matrix", *parts, viewBox=view_box, width=size, font_size=font_size)


def _render_cell(cell: Cell, cell_size: int, names: Sequence[str]) -> Html:
    x, y, opacity = (
        cell.column * cell_size,
        cell.row * cell_size,
        round(0.1 + 0.9 * cell.intensity, 2),
    )
    tooltip = render_tag("title", f"{names[cell.row]} → {names[cell.column]}: {cell.text}")
    square = render_tag(
        f"rect.{cell.colour}", tooltip, x=x, y=y, width=cell_size, height=cell_size, opacity=opacity
    )
    if len(cell.text) > max(cell_size // 8, 2):
        return square
    text = "text.on-dark" if opacity > 0.75 else "text"
    return join_html(square, render_tag(text, cell.text, x=x + cell_size / 2, y=y + cell_size / 2))
