"""Axes, lines and dots in SVG."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dunnock.evaluation.report.markup import Html, render_tag

WIDTH, HEIGHT = 420, 280


def create_percent_ticks(minimum: float = 0) -> dict[float, str]:
    return {float(fraction): f"{fraction:.0%}" for fraction in np.linspace(minimum, 1, 6)}


class Plot(NamedTuple):
    """A 2D plot. Each axis spans from its smallest to its largest tick."""

    x_label: str
    y_label: str
    x_ticks: Mapping[float, str] = create_percent_ticks()
    y_ticks: Mapping[float, str] = create_percent_ticks()

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        return _normalize_value(x, self.x_ticks) * WIDTH, (
            1 - _normalize_value(y, self.y_ticks)
        ) * HEIGHT

    def render_line(self, css_class: str, xs: Iterable[float], ys: Iterable[float]) -> Html:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in map(self.to_pixels, xs, ys, strict=True))
        return render_tag(f"polyline.{css_class}", points=points)

    def render_point(self, x: float, y: float, radius: float, tooltip: str) -> Html:
        left, top = self.to_pixels(x, y)
        return render_tag("circle", render_tag("title", tooltip), cx=left, cy=top, r=radius)

    def render_svg(self, *elements: Html) -> Html:
        view_box = f"-70 -26 {WIDTH + 100} {HEIGHT + 78}"
        return render_tag("svg.plot", *self._render_axes(), *elements, viewBox=view_box)

    def _render_axes(self) -> Iterator[Html]:
        for x, name in self.x_ticks.items():
            left, _ = self.to_pixels(x, 0)
            yield render_tag("path.grid", d=f"M{left:.0f} 0V{HEIGHT}")
            yield render_tag("text", name, x=left, y=HEIGHT + 16)
        for y, name in self.y_ticks.items():
            _, top = self.to_pixels(0, y)
            yield render_tag("path.grid", d=f"M0 {top:.0f}H{WIDTH}")
            yield render_tag("text", name, x=-26, y=top)
        yield render_tag("text", self.x_label, x=WIDTH / 2, y=HEIGHT + 40)
        yield render_tag("text", self.y_label, x=-HEIGHT / 2, y=-60, transform="rotate(-90)")


def _normalize_value(value: float, ticks: Iterable[float]) -> float:
    return (value - min(ticks)) / (max(ticks) - min(ticks))
