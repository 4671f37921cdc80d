"""Report sections for word vectors: benchmark results and a PCA plot of words."""

from collections.abc import Sequence
from unicodedata import east_asian_width

import numpy as np

from dunnock.core.arrays import Array
from dunnock.core.metrics import get_metric
from dunnock.evaluation.report.markup import (
    Html,
    join_html,
    render_section,
    render_table,
    render_tag,
    truncate_middle,
)
from dunnock.evaluation.word_vectors import WordVectorEvaluation

MAX_ROWS = 15
WIDTH, HEIGHT, MARGIN, DOT_RADIUS = 940, 620, 70, 3
CHARACTER_WIDTH, LINE_HEIGHT = 6.8, 12
"""The approximate size of one character of a label, in pixels."""
LABEL_DIRECTIONS = np.array(
    [(1, 0), (-1, 0), (0, -1), (0, 1), (1, -0.7), (1, 0.7), (-1, -0.7), (-1, 0.7)]
)


def render_word_vector_sections(evaluation: WordVectorEvaluation) -> Html:
    subset_rows = (
        [
            subset.name,
            get_metric(subset.metric).display_name,
            get_metric(subset.metric).format_score(subset.score),
            f"{subset.covered:,} of {subset.questions:,}",
        ]
        for subset in evaluation.parts
    )
    note = "A question with a word that has no vector is not covered, and does not count."
    errors = [
        decision for decision in evaluation.decisions if decision.predicted != decision.expected
    ]
    rows = [
        [
            render_tag("bdi", evaluation.examples[decision.example].text),
            render_tag("bdi", decision.predicted or ""),
        ]
        for decision in errors[:: max(len(errors) // MAX_ROWS, 1)][:MAX_ROWS]
    ]
    error_table = render_table("rewritten", ["Analogy", "Answer"], rows)
    return join_html(
        render_section(
            "Files", note, render_table("figures", ["", "Metric", "Score", "Covered"], subset_rows)
        ),
        *[render_section("Wrong answers", "At even steps through the files.", error_table)]
        * bool(rows),
    )


def render_word_map(
    words: Sequence[str], vectors: Array, groups: Sequence[int], query_count: int
) -> Html:
    """Plot `vectors` on their first two principal components.

    Each group has a colour. The first `query_count` words are emphasized and always labelled.
    """
    points = _project_vectors(vectors)
    occupied_boxes = np.hstack(
        [points - DOT_RADIUS, points + DOT_RADIUS]
    )  # [box, left / top / right / bottom]
    dots, labels = [], []
    for index, (word, point, group) in enumerate(zip(words, points, groups, strict=True)):
        style, label = f"fill: hsl({(215 + 137 * group) % 360} 60% 36%)", truncate_middle(word, 24)
        x, y = point.tolist()
        dots.append(
            render_tag(
                "circle",
                render_tag("title", word),
                cx=x,
                cy=y,
                r=DOT_RADIUS + (index < query_count),
                style=style,
            )
        )
        boxes = _get_label_boxes(point, label)
        overlaps = (boxes[:, None, :2] < occupied_boxes[:, 2:]) & (
            occupied_boxes[:, :2] < boxes[:, None, 2:]
        )
        overlap_counts = overlaps.all(axis=2).sum(axis=1)
        if index < query_count or not overlap_counts.all():
            occupied_boxes = np.vstack([occupied_boxes, boxes[overlap_counts.argmin()]])
            x, y = ((occupied_boxes[-1, :2] + occupied_boxes[-1, 2:]) / 2).tolist()
            labels.append(
                render_tag(
                    "text",
                    label,
                    x=x,
                    y=y,
                    style=style + "; font-weight: 700" * (index < query_count),
                )
            )
    view_box = f"{-MARGIN} {-2 * LINE_HEIGHT} {WIDTH + 2 * MARGIN} {HEIGHT + 4 * LINE_HEIGHT}"
    svg = render_tag("svg", *dots, *labels, viewBox=view_box, font_size=12, text_anchor="middle")
    note = "The first two principal components. Point at a dot whose word had no room."
    return render_section("Map", note, svg)


def _project_vectors(vectors: Array) -> Array:
    centred = vectors - vectors.mean(axis=0)
    points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    points = np.pad(points, [(0, 0), (0, 1)])[:, :2]
    low, high = points.min(axis=0), points.max(axis=0)
    fractions = 0.5 + (points - (low + high) / 2) / np.maximum(high - low, 1e-3)
    return np.asarray(fractions * (WIDTH, HEIGHT))


def _get_label_boxes(point: Array, label: str) -> Array:
    """Return candidate bounding boxes for `label` around `point`, in order of preference."""
    character_count = sum(
        1 + (east_asian_width(character) in "WF") + (character in "mwMW") / 2 for character in label
    )
    half_size = np.array([CHARACTER_WIDTH * character_count, LINE_HEIGHT]) / 2
    centres = point + LABEL_DIRECTIONS * (half_size + DOT_RADIUS + 1)
    return np.hstack([centres - half_size, centres + half_size])
