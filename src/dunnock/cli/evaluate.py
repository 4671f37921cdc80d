"""`dunnock evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import dunnock
from dunnock.cli.options import (
    LABELLED_OPTION_NAMES,
    AsJson,
    Data,
    Into,
    ModelPath,
    Threads,
    with_shared_options,
)
from dunnock.cli.printing import format_interval, format_score, print_json, print_line, print_table
from dunnock.cli.streams import Force
from dunnock.core.errors import SettingsError
from dunnock.core.metrics import get_metric

if TYPE_CHECKING:
    from dunnock.evaluation.evaluation import Evaluation


@with_shared_options(LABELLED_OPTION_NAMES)
def evaluate(
    model: ModelPath,
    data: Data,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write an HTML report with plots and errors.")
    ] = None,
    force: Force = False,
    against: Annotated[
        Path | None,
        Option(metavar="OLD", help="Regression test: exit with 1 if MODEL scores below OLD."),
    ] = None,
    max_drop: Annotated[
        float | None,
        Option(metavar="POINTS", min=0, help="Maximum score drop that passes. Default: 0."),
    ] = None,
    raw_text: Annotated[
        bool, Option("--raw-text", help="Evaluate on raw text, without gold tokenization.")
    ] = False,
    into: Into = None,
    threads: Threads = None,
    **reading: Any,
) -> None:
    """Evaluate a model on labelled data."""
    from dunnock.core.files import atomic_write, check_output

    if max_drop is not None and against is None:
        raise SettingsError("--max-drop needs a model to compare with. Add --against OLD.")
    if report:
        from dunnock.evaluation.report.page import render_report
        from dunnock.workflows.output_kinds import REPORT_KIND

        check_output(report, [*data, model, against], REPORT_KIND, force=force)
    new, gate = dunnock.load(model, threads=threads), None
    if against:
        old = dunnock.load(against, threads=threads)
        comparison = dunnock.compare(new, old, *data, raw_text=raw_text, into=into, **reading)
        evaluation, gate = comparison.new, comparison.to_dict(max_drop or 0.0)
    else:
        evaluation = dunnock.evaluate(new, *data, raw_text=raw_text, into=into, **reading)

    if report:
        title = f"{model.name} on {', '.join(Path(source).name for source in data)}"
        with atomic_write(report) as stream:
            stream.write(render_report(evaluation, title=title).encode())
    if as_json:
        print_json(evaluation.to_dict() | ({"against": gate} if gate else {}))
    else:
        _print_scores(evaluation)
        if gate:
            _print_gate(gate, against, evaluation.metric)
    if gate and not gate["passed"]:
        raise Exit(1)


def _print_gate(gate: dict[str, Any], against: object, metric: str) -> None:
    change, interval = (
        get_metric(metric).to_display_scale(gate["change"]),
        format_interval(gate["interval"], "+", metric),
    )
    print_line(
        f"{'Passed' if gate['passed'] else 'Failed'}: {change:+.2f} points (95% interval "
        f"{interval}) against {against}, which scores {format_score(gate['score'], metric)}; "
        f"a drop of {gate['max_drop']:g} is allowed."
    )


def _print_scores(evaluation: Evaluation) -> None:
    rows: list[tuple[str, ...]] = [
        (
            label,
            *map(format_score, (precision, recall, f1)),
            format_interval(interval),
            f"{support:,}",
        )
        for label, precision, recall, f1, interval, support in evaluation.per_label
    ]
    if rows:
        headings = "Label", "Precision", "Recall", "F1", "95% interval", "Support"
        print_table([headings, *rows], "<>>>>>")
        print_line()
    if parts := getattr(evaluation, "parts", None):
        rows = [
            (
                name,
                get_metric(metric).display_name,
                format_score(score),
                f"{covered:,}",
                f"{questions:,}",
            )
            for name, metric, score, covered, questions in parts
        ]
        print_table([("", "Metric", "Score", "Covered", "Questions"), *rows], "<<>>>")
        print_line()
    for name, signature in getattr(evaluation, "signatures", {}).items():
        print_line(f"{get_metric(name).display_name} signature: {signature}")
    other_scores = {
        name: value for name, value in evaluation.scores.items() if name != evaluation.metric
    }
    print_line(
        ", ".join(
            f"{get_metric(name).display_name} {format_score(value, name)}"
            for name, value in other_scores.items()
        )
    )
    metric = evaluation.metric
    scored_count = round(len(evaluation.examples) * (evaluation.scores["coverage"] if parts else 1))
    print_line(
        f"{get_metric(metric).display_name} {format_score(evaluation.score, metric)} (95% interval "
        f"{format_interval(evaluation.interval, '', metric)}) on {scored_count:,} examples"
        + (f", from {evaluation.condition}" if evaluation.condition else "")
    )
