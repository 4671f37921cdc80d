"""Generate the figures of docs/transformer.md with the code that the page describes.

Each figure's file is named after the function that draws it.
"""

from pathlib import Path

import torch

from dunnock.config.task_settings import TrainingSettings
from dunnock.evaluation.report.markup import Html, render_tag
from dunnock.evaluation.report.plot import Plot
from dunnock.nn.transformer import create_causal_mask, encode_positions
from dunnock.training.schedule import Schedule

OUTPUT_DIRECTORY = Path(__file__).with_name("pictures")
STYLE = Html(
    "svg{background:#fff}text{font:12px sans-serif;fill:#444;text-anchor:middle;"
    "dominant-baseline:central}.grid{stroke:#e6e8ec}polyline{fill:none;stroke-width:2}"
)
COLOURS = ("#2b5fa8", "#b86e00", "#17785f", "#c93a2b")


def mask():
    words, size = ["start", "A", "dog", "runs", "on", "grass"], 40
    allowed, parts = create_causal_mask(torch.arange(len(words))) == 0, []
    for i, word in enumerate(words):
        middle = size * (i + 0.5)
        parts += [
            render_tag("text", word, x=-28, y=middle),
            render_tag("text", word, x=middle, y=-12),
        ]
        for j in range(len(words)):
            fill = COLOURS[0] if allowed[i, j] else "#e6e8ec"
            parts.append(
                render_tag("rect", x=size * j, y=size * i, width=38, height=38, rx=3, fill=fill)
            )
    parts.append(render_tag("text", "A row attends to its blue columns", x=120, y=258))
    return render_tag("svg", *parts, viewBox="-60 -30 310 304", width=310)


def draw_curves(plot, xs, series):
    marks = []
    for index, (name, ys) in enumerate(series.items()):
        marks.append(render_tag("g", plot.render_line("curve", xs, ys), stroke=COLOURS[index]))
        marks.append(
            render_tag("text", name, x=50 + 105 * index, y=-14, style=f"fill:{COLOURS[index]}")
        )
    return render_tag("svg", plot.render_svg(*marks), viewBox="0 0 520 358", width=520)


def positions():
    position_values = torch.linspace(0, 40, 161, dtype=torch.float64)
    encoded = encode_positions(position_values, 256)
    ticks = {x: str(x) for x in range(0, 41, 10)}, {y: str(y) for y in (-1, 0, 1)}
    series = {f"column {i}": encoded[:, i].tolist() for i in (8, 24, 40, 64)}
    return draw_curves(Plot("Position", "Value", *ticks), position_values.tolist(), series)


def schedule():
    steps, series = range(0, 1000, 5), {}
    for name in ("linear", "cosine", "inverse-sqrt"):
        rate_schedule = Schedule(TrainingSettings(schedule=name, warmup=0.04), 1000)
        series[name] = [rate_schedule.get_rate_factor(step) for step in steps]
    return draw_curves(
        Plot("Fraction of the steps", "Fraction of the peak rate"),
        [x / 1000 for x in steps],
        series,
    )


def render_figures():
    svg_start = '<svg xmlns="http://www.w3.org/2000/svg" '
    return {
        OUTPUT_DIRECTORY / f"{draw.__name__}.svg": draw()
        .replace("<svg ", svg_start, 1)
        .replace(">", f">{render_tag('style', STYLE)}", 1)
        + "\n"
        for draw in (mask, positions, schedule)
    }


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for path, svg in render_figures().items():
        path.write_text(svg)
