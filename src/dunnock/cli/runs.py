"""`dunnock runs`."""

import json
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from dunnock.cli.options import AsJson, with_shared_options
from dunnock.cli.printing import build_score_rows, format_score, print_json, print_line, print_table
from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_count
from dunnock.core.metrics import get_metric

if TYPE_CHECKING:
    from dunnock.runs.leaderboard import Run


@with_shared_options()
def runs(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[RUN [RUN]]", help="One run to show, or two to compare."),
    ] = None,
    root: Annotated[Path, Option("--runs", metavar="DIR", help="Runs directory.")] = Path(
        "dunnock-runs"
    ),
    repeat: Annotated[
        bool, Option("--repeat", help="Reproduce RUN; exit with 1 if the model differs.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List runs as a leaderboard, show one, compare two, or reproduce one."""
    from dunnock.runs.leaderboard import diff_runs, find_run

    selected = [find_run(root, name) for name in names or ()]
    if len(selected) > 2 or (repeat and (len(selected) != 1 or as_json)):
        raise SettingsError("Name one run to show, two to compare, or one with only --repeat.")
    if repeat:
        _reproduce_run(selected[0])
    elif not selected:
        _print_leaderboard(root, as_json)
    elif len(selected) == 1:
        _print_run(selected[0], as_json)
    elif as_json:
        print_json({key: values for key, *values in diff_runs(*selected)})
    else:
        scores = [
            "none" if run.score is None else format_score(run.score, run.metric) for run in selected
        ]
        rows = [(key, *map(_format_value, values)) for key, *values in diff_runs(*selected)]
        print_table([("", *(run.name for run in selected)), ("score", *scores), *rows], "<<<")


def _print_leaderboard(root: Path, as_json: bool) -> None:
    from dunnock.runs.leaderboard import build_leaderboard, read_runs

    if not (all_runs := read_runs(root)):
        raise SettingsError(f"There are no runs in {root}. Name their directory with --runs.")
    ranked = build_leaderboard(all_runs)
    if as_json:
        print_json([row._asdict() for row in ranked])
        return
    for (task, data, metric), group in groupby(ranked, lambda row: row[:3]):
        print_line(f"{task}: {data}")
        rows = [
            (
                format_score(row.score, metric),
                "" if row.spread is None else format_score(row.spread, metric),
                row.seeds,
                f"{row.megabytes:.1f}",
                f"{row.texts_per_second:,.0f}",
                row.best_run,
                row.recipe,
            )
            for row in group
        ]
        header = (
            get_metric(metric).display_name,
            "Spread",
            "Seeds",
            "MB",
            "Texts/s",
            "Best run",
            "Recipe",
        )
        print_table([header, *rows], ">>>>><<")
        print_line()
    if unscored := [run.name for run in all_runs if run.score is None]:
        print_line(
            f"{format_count(len(unscored), 'run')} unfinished or not scored: {', '.join(unscored)}"
        )


def _print_run(run: Run, as_json: bool) -> None:
    record = run.record
    if as_json:
        print_json(record)
        return
    rows = [("Run", str(run.path)), ("Task", f"{record['task']}, seed {record['seed']}")]
    if record["status"] == "finished":
        threads = format_count(record["threads"], "thread")
        hardware = f"{record['device']} in {record['precision']}, {threads}"
        rows += build_score_rows(record["scores"])
        rows += [("Took", f"{record['seconds']:.0f} s for {record['steps']:,} steps on {hardware}")]
    elif record["status"] == "failed":
        rows += [("Status", f"failed: {record['error']}")]
    else:
        rows += [("Status", "unfinished; rerun the command to resume")]
    for entry in (entry for entry in run.read_history() if "dev" in entry):
        # `to_objective` is its own inverse, so this recovers the metric value.
        dev = format_score(get_metric(run.metric).to_objective(entry["dev"]), run.metric)
        rows.append((f"Step {entry['step']:,}", f"loss {entry['loss']:.3f}, dev {dev}"))
    print_table(
        [*rows, *((key, _format_value(value)) for key, value in run.get_configuration().items())]
    )


def _reproduce_run(run: Run) -> None:
    from dunnock.runs.leaderboard import diff_runs, find_run
    from dunnock.workflows.train.reproduce import reproduce_run

    model = reproduce_run(run)
    new_run = find_run(run.path.parent, str(model.run))
    # The fingerprint includes the settings.
    file = model.file.replace_manifest(settings=run.record["settings"])
    if new_run.path == run.path.resolve():
        print_line(f"{run.name} is now finished.")
    elif run.record.get("fingerprint") == file.compute_fingerprint():
        print_line(f"{new_run.name} has the same model as {run.name}.")
    else:
        changed = (
            ", ".join(key for key, *_ in diff_runs(run, new_run)) or "nothing that is recorded"
        )
        print_line(f"{new_run.name} has another model than {run.name}. They differ in {changed}.")
        raise Exit(1)


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
