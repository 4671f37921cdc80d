"""Plots of score against cost."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dunnock.evaluation.report.markup import Html, render_section, render_tag, truncate_middle
from dunnock.evaluation.report.page import render_page
from dunnock.evaluation.report.plot import Plot

Point = tuple[float, float]
"""A (cost, score) pair."""


def render_frontier(
    title: str,
    metric: str,
    curve: Sequence[Point],
    labelled_points: Mapping[str, Point],
    selected_point: Point,
) -> str:
    note = "The line is the best that can be expected at each cost, on one thread of this machine."
    svg = render_frontier_plot(metric, curve, labelled_points, selected_point)
    body = (
        render_tag("header", render_tag("h1", title)),
        render_tag("main", render_section("Score against cost", note, svg)),
    )
    return render_page(title, *body, footer_note="Scores are estimated from dev.")


def render_frontier_plot(
    metric: str,
    curve: Sequence[Point],
    labelled_points: Mapping[str, Point],
    selected_point: Point,
    *,
    x_label: str = "Milliseconds a text",
    other_points: Mapping[str, Point] | None = None,
    max_cost: float = math.inf,
    is_fraction: bool = True,
) -> Html:
    """Plot score against log cost. The names of `other_points` appear only as tooltips.

    With `is_fraction`, scores are formatted as percentages.
    """
    other_points, limits = other_points or {}, [max_cost] * math.isfinite(max_cost)
    costs, scores = np.array(
        [*curve, *labelled_points.values(), *other_points.values(), selected_point]
    ).T
    y_ticks = _compute_linear_ticks(scores.min(), scores.max(), 0.002 if is_fraction else 0.1)
    plot = Plot(
        x_label,
        metric,
        {math.log10(cost): f"{cost:g}" for cost in _compute_log_ticks([*costs, *limits])},
        {tick: f"{tick:.1%}" if is_fraction else f"{tick:g}" for tick in y_ticks},
    )

    def render_point(name: str, point: Point, radius: int) -> Html:
        score = f"{point[1]:.2%}" if is_fraction else f"{point[1]:.2f}"
        return plot.render_point(
            math.log10(point[0]), point[1], radius, f"{name}: {score} at {point[0]:.3g}"
        )

    def render_labelled_point(name: str, point: Point, css_class: str, y_offset: int) -> Html:
        left, top = plot.to_pixels(math.log10(point[0]), point[1])
        label = render_tag("text", truncate_middle(name, 24), x=left, y=top + y_offset)
        return render_tag(f"g.{css_class}", render_point(name, point, 5), label)

    return plot.render_svg(
        *(
            plot.render_line("ideal", [math.log10(x)] * 2, [y_ticks[0], y_ticks[-1]])
            for x in limits
        ),
        plot.render_line(
            "curve", np.log10([cost for cost, _ in curve]), [score for _, score in curve]
        ),
        *(render_point(name, point, 4) for name, point in other_points.items()),
        *(
            render_labelled_point(name, point, "named", 16)
            for name, point in labelled_points.items()
        ),
        render_labelled_point("chosen", selected_point, "chosen", -14),
    )


def _list_round_numbers(low: float, high: float, digits: Sequence[float]) -> list[float]:
    powers = range(math.floor(math.log10(low)) - 1, math.floor(math.log10(high)) + 2)
    return [digit * 10.0**power for power in powers for digit in digits]


def _compute_log_ticks(costs: Sequence[float]) -> list[float]:
    """Return round tick values for a logarithmic axis. A narrower range gets denser ticks."""
    low, high = min(costs), max(costs)
    digits = (1,) if high > 30 * low else (1, 2, 5) if high > 4 * low else (1, 1.5, 2, 3, 5, 7)
    ticks = _list_round_numbers(low, high, digits)
    first, last = (
        max(tick for tick in ticks if tick <= low),
        min(tick for tick in ticks if tick > high),
    )
    return [tick for tick in ticks if first <= tick <= last]


def _compute_linear_ticks(low: float, high: float, min_step: float) -> list[float]:
    steps = _list_round_numbers(min_step, max(high - low, min_step), (1, 2, 5))
    step = next(
        candidate for candidate in steps if candidate >= min_step and high - low < 5.1 * candidate
    )
    return [step * i for i in range(math.floor(low / step), math.floor(high / step) + 2)]
