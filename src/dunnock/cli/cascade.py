"""`dunnock cascade`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dunnock.cli.options import LABELLED_OPTION_NAMES, with_shared_options
from dunnock.cli.printing import (
    build_score_rows,
    build_size_row,
    format_interval,
    format_score,
    print_line,
    print_table,
)
from dunnock.cli.streams import Force
from dunnock.core.metrics import get_metric

if TYPE_CHECKING:
    from dunnock.workflows.cascade.api import CascadeSelection
    from dunnock.workflows.cascade.search import CascadePlan

MAX_FRONTIER_ROWS, BAR_WIDTH = 8, 20


@with_shared_options(LABELLED_OPTION_NAMES)
def cascade(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Member models of the same task.")
    ],
    dev: Annotated[
        list[str], Option(metavar="DATA", help="Validation data that no member was trained on.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Output model file.")],
    test: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Test data for the cascade's score and latency."),
    ] = None,
    max_drop: Annotated[
        float | None,
        Option(metavar="POINTS", help="Maximum score drop from the best model. Default: 0.15."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="MS", help="Maximize the score within this mean latency.")
    ] = None,
    worst_case: Annotated[
        float | None,
        Option(metavar="MS", help="The same, for the latency of a text that reaches every model."),
    ] = None,
    ensemble: Annotated[
        bool, Option("--ensemble", help="Build an ensemble: always run every model.")
    ] = False,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write an HTML plot of score against latency."),
    ] = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Build a cascade or ensemble: slow models run only on low-confidence texts."""
    from dunnock.core.files import atomic_write, check_output
    from dunnock.workflows.cascade.api import select_cascade
    from dunnock.workflows.output_kinds import REPORT_KIND

    if plot:
        check_output(plot, [*models, *dev, *(test or ()), output], REPORT_KIND, force=force)
    constraints: dict[str, Any] = {
        "ensemble": ensemble,
        "budget": budget,
        "worst_case": worst_case,
        "max_drop": max_drop,
    }
    choice = select_cascade(
        *models, dev=dev, test=test, output=output, force=force, **constraints, **reading
    )
    _print_frontier(choice)
    if plot:
        with atomic_write(plot) as stream:
            stream.write(choice.render_page(output.name).encode())
    manifest = choice.model.file.manifest
    rows = [("Saved", f"{output}: {_describe_plan(choice, choice.plan)}")]
    rows += build_score_rows(manifest.scores) if len(choice.plan.order) > 1 else []
    for title, (name, (evaluation, time)) in zip(
        ("Test", ""), choice.test_results.items(), strict=False
    ):
        interval = format_interval(evaluation.interval)
        summary = f"{format_score(evaluation.score)} (95% interval {interval})"
        rows.append((title, f"{summary} at {time:.3g} ms a text, by {name}"))
    print_table([*rows, build_size_row(output.stat().st_size, manifest.kept_in_float)])


def _print_frontier(choice: CascadeSelection) -> None:
    """Print each single model, the selected plan, and frontier plans at even score intervals."""
    frontier = choice.frontier
    low, high = frontier[0].score, frontier[-1].score
    steps = {
        math.floor((MAX_FRONTIER_ROWS - 1) * (plan.score - low) / (high - low or 1)): plan
        for plan in frontier[::-1]
    }
    plans = sorted(
        {*steps.values(), *choice.single_plans, choice.plan}, key=lambda plan: plan.latency
    )
    min_score, max_score = min(plan.score for plan in plans), max(plan.score for plan in plans)
    rows = [
        (
            "*" * (plan == choice.plan),
            f"{plan.latency:.3f}",
            f"{plan.worst_latency:.3f}",
            format_score(plan.score),
            "#"
            * (
                1 + round((BAR_WIDTH - 1) * (plan.score - min_score) / (max_score - min_score or 1))
            ),
            _describe_plan(choice, plan),
        )
        for plan in plans
    ]
    header = (
        "",
        "ms a text",
        "Worst",
        f"Expected {get_metric(choice.metric).display_name}",
        "",
        "Models",
    )
    print_table([header, *rows], "<>>><<")
    print_line()


def _describe_plan(choice: CascadeSelection, plan: CascadePlan) -> str:
    first, *later = zip((choice.names[i] for i in plan.order), plan.fractions, strict=True)
    return ", ".join([first[0], *(f"{name} for {fraction:.0%}" for name, fraction in later)])
