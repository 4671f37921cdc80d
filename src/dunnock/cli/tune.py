"""`dunnock tune`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import dunnock
from dunnock.cli.options import LABELLED_OPTION_NAMES, Data, Task, Threads, with_shared_options
from dunnock.cli.printing import print_line, print_table
from dunnock.cli.streams import Force
from dunnock.core.metrics import get_metric

if TYPE_CHECKING:
    from dunnock.workflows.tune.preference_search import Difference
    from dunnock.workflows.tune.result import Tuning

PAGE_SIZE = 5
_REPLIES = {"a": "a", "b": "b", "s": "same", "same": "same", "q": "stop", "quit": "stop"}


@with_shared_options(LABELLED_OPTION_NAMES)
def tune(
    task: Task,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Output model file.")],
    minutes: Annotated[
        float | None,
        Option(metavar="N", help="Time budget, including earlier runs of this search."),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Maximum number of trials.")] = None,
    dev: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Validation data, instead of a held-out split."),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Test data to compare the best and the default settings on."),
    ] = None,
    max_latency: Annotated[
        str | None,
        Option(
            metavar="MS", help="Latency limit for architecture search; 0.5x is half the default's."
        ),
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="MB", help="Model size limit for architecture search; also as 0.5x."),
    ] = None,
    batched: Annotated[
        bool, Option("--batched", help="Measure latency in batches, not one text per call.")
    ] = False,
    ask: Annotated[
        bool, Option("--ask", help="Rank trials interactively by comparing their predictions.")
    ] = False,
    texts: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="With --ask: texts to show instead of the dev set."),
    ] = None,
    preset: Annotated[str, Option(metavar="NAME", help="The preset to start from.")] = "fast",
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Settings for every trial.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting in every trial. Repeatable."),
    ] = None,
    space: Annotated[
        Path | None,
        Option(
            metavar="FILE.toml", help="Search space: [search] tables that replace the preset's."
        ),
    ] = None,
    save_config: Annotated[
        Path | None,
        Option(
            metavar="FILE.toml", help="File for the best settings. Default: named after the model."
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(
            metavar="FILE.html",
            help="Pareto frontier plot. With a limit, named after the model by default.",
        ),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="Random seed for training and for sampling trials.")
    ] = 0,
    runs: Annotated[
        Path | None,
        Option(metavar="DIR", help="Runs directory. Default: dunnock-runs beside the model."),
    ] = None,
    threads: Threads = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Search hyperparameters or a faster architecture. Rerun the command to resume."""
    from dunnock.core.settings import parse_assignment

    tuning = dunnock.tune(
        task,
        *data,
        minutes=minutes,
        trials=trials,
        dev=dev,
        test=test,
        output=output,
        save_config=save_config,
        plot=plot,
        preset=preset,
        config=config,
        settings=dict(map(parse_assignment, assignments or [])),
        space=space,
        max_latency=max_latency,
        max_size=max_size,
        batched=batched,
        ask=_ask_preference if ask else None,
        texts=texts,
        seed=seed,
        runs=runs,
        threads=threads,
        force=force,
        **reading,
    )
    if max_latency or max_size:
        _print_frontier(tuning)
    _print_outcome(tuning)


def _ask_preference(differences: Sequence[Difference]) -> str:
    print_line(f"The two models answer {len(differences):,} of the texts differently.")
    shown_count, reply = 0, "m"
    while reply not in _REPLIES:
        if reply in ("m", "more"):
            for difference in differences[shown_count : (shown_count := shown_count + PAGE_SIZE)]:
                print_line()
                print_table(zip(("", "A", "B"), difference, strict=True))
        more_choice = ", [m]ore texts" * (shown_count < len(differences))
        print(f"\nWhich is better? [a], [b], [s]ame{more_choice}, [q]uit: ", end="", flush=True)
        reply = (sys.stdin.readline() or "q").strip().lower()
    print_line()
    return _REPLIES[reply]


def _print_frontier(tuning: Tuning) -> None:
    from dunnock.workflows.tune.trial_store import format_changes, format_score

    frontier, metric = tuning.frontier(tuning.axes[0]), tuning.store.metric
    heading = get_metric(metric).display_name + ", short schedule" * frontier[0].is_short
    rows = [
        (
            trial.number,
            *(f"{value:.3g}" for value in trial.cost),
            format_score(trial.score, metric),
            format_changes(trial.changes),
        )
        for trial in frontier
        if trial.cost and trial.score is not None
    ]
    print_table([("Trial", "ms a text", "MB", heading, "The frontier"), *rows], ">>>><")
    print_line()


def _print_outcome(tuning: Tuning) -> None:
    from dunnock.workflows.tune.trial_store import format_changes, format_score

    metric, candidates = tuning.store.metric, (tuning.default, tuning.best)
    scores = {"Dev": [candidate.trial.score or 0 for candidate in candidates]}
    if tuning.test:
        scores["Test"] = [tuning.test.old.score, tuning.test.new.score]
    rows = [
        ("", "Default", "Found"),
        *(
            (
                f"{split} {get_metric(metric).display_name}",
                *(format_score(value, metric) for value in values),
            )
            for split, values in scores.items()
        ),
        ("ms a text", *(f"{candidate.cost.latency:.3g}" for candidate in candidates)),
        ("MB", *(f"{candidate.cost.size:.3g}" for candidate in candidates)),
    ]
    print_table(rows, "<>>")
    print_line()
    print_line(tuning.verdict())
    print_line()
    print_table(
        [
            ("Found", f"trial {tuning.best.trial.number}: {format_changes(tuning.changes)}"),
            ("Saved", ", ".join(map(str, tuning.saved_paths))),
            ("Run", tuning.model.run),
            ("Search", f"{tuning.directory}, {tuning.store.seconds / 60:.1f} minutes"),
        ]
    )
