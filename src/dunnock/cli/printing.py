"""Human-readable output. User text is printed literally: no markup, no control codes."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from dunnock.core.metrics import get_metric


def print_line(text: str = "") -> None:
    escaped = "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
    encoding = sys.stdout.encoding or "utf-8"
    print(escaped.encode(encoding, "backslashreplace").decode(encoding))


def print_json(value: Any) -> None:
    """Print `value` with `null` for NaN and the infinities, which JSON lacks."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def print_table(rows: Iterable[Sequence[object]], align: str = "<<") -> None:
    """`align` has "<" or ">" for each column."""
    from rich.cells import cell_len

    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        paddings = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            cell + padding if side == "<" else padding + cell
            for cell, padding, side in zip(row, paddings, align, strict=True)
        )
        print_line("  ".join(padded).rstrip())


def format_score(score: float, metric: str = "") -> str:
    return f"{get_metric(metric).to_display_scale(score):.2f}"


def format_interval(interval: Sequence[float], sign: str = "", metric: str = "") -> str:
    return " to ".join(f"{get_metric(metric).to_display_scale(end):{sign}.1f}" for end in interval)


def build_score_rows(scores: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the table rows for a manifest's `scores`."""
    if not scores:
        return [("Score", "none: there were no dev examples")]
    (baseline, baseline_score), metric = scores["baseline"], scores["metric"]
    format_value = partial(format_score, metric=metric)
    data_note = f"on {scores['examples']:,} {scores['on']} examples"
    if "condition" in scores:
        data_note += f", from {scores['condition']}"
    headline = f"{get_metric(metric).display_name} {format_value(scores['score'])}"
    rows = [
        (
            "Score",
            f"{headline} (95% interval {format_interval(scores['interval'], '', metric)}) "
            f"{data_note}",
        )
    ]
    if scores.get("refit"):
        rows.append(("", "The saved model was then trained on all rows, including these."))
    if "before" in scores:
        rows.append(
            ("Before", f"{format_value(scores['before'])}, by the model that it went on from")
        )
    if "rehearsed" in scores:
        before, after = map(format_value, scores["rehearsed"])
        rows.append(("Old data", f"{before} before and {after} after, on a part not rehearsed"))
    return [*rows, ("Baseline", f"{format_value(baseline_score)}, by {baseline}")]


def build_size_row(size: int, kept_in_float: Sequence[str]) -> tuple[str, str]:
    text = f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"
    if kept_in_float:
        return "Size", f"{text}; kept in float, as int8 cost accuracy: {', '.join(kept_in_float)}"
    return "Size", f"{text}, int8"
