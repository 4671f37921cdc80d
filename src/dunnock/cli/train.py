"""`dunnock train`."""

import json
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, Any

from typer import Argument, Option

import dunnock
from dunnock.cli.options import LABELLED_OPTION_NAMES, Task, Threads, with_shared_options
from dunnock.cli.printing import build_score_rows, build_size_row, format_score, print_table
from dunnock.cli.streams import Force
from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.core.metrics import get_metric


@with_shared_options(LABELLED_OPTION_NAMES)
def train(
    task: Task,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Output model file.")],
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Files, or names from `dunnock data` as SET/FILE."),
    ] = None,
    dev: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Validation data, instead of a held-out split."),
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Settings preset. Default: fast.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="Pretrained encoder: a Hugging Face model, or an lm model."),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Settings (hyperparameters) file.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override one setting. Repeatable."),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="Random seed. The same seed gives the same model.")
    ] = 0,
    seeds: Annotated[
        int, Option(metavar="N", min=1, help="Train with N seeds to measure the score's variance.")
    ] = 1,
    track: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Experiment tracker: mlflow, tensorboard, wandb..."),
    ] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="Training time limit.")] = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this base model on the data.")
    ] = None,
    rehearse: Annotated[
        list[str] | None,
        Option(
            metavar="DATA", help="With --from: old data to replay against catastrophic forgetting."
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Distil from a model file, a Hugging Face model, or a pattern file.",
        ),
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        Option(
            "--unlabelled",
            "--unlabeled",
            metavar="DATA",
            help="Raw text for the teacher to pseudo-label.",
        ),
    ] = None,
    unlabelled_column: Annotated[
        str | None, Option(metavar="NAME", help="The text column of the unlabelled data.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="Labels for a zero-shot teacher. Or repeat as LABEL=DESCRIPTION."
        ),
    ] = None,
    runs: Annotated[
        Path | None,
        Option(metavar="DIR", help="Runs directory. Default: dunnock-runs beside the model."),
    ] = None,
    threads: Threads = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Train or fine-tune a model. If it is interrupted, rerun the command to resume."""
    from dunnock.core.files import check_output
    from dunnock.core.settings import parse_assignment
    from dunnock.runs.directory import get_runs_root
    from dunnock.runtime.model_file import MODEL_KIND
    from dunnock.workflows.sources import normalize_sources

    if seeds > 1:
        sources = [*chain(data or (), dev or (), unlabelled or (), rehearse or ())]
        check_output(output, [*sources, teacher, config], MODEL_KIND, force=force)
        if any(name == "-" or Path(name).is_fifo() for name in sources):
            raise SettingsError("--seeds rereads the data per seed. Give a file, not a pipe.")
    fit = partial(
        dunnock.train,
        task,
        *(data or ()),
        dev=dev,
        preset=preset,
        encoder=encoder,
        config=config,
        settings=dict(map(parse_assignment, assignments or [])),
        track=track or (),
        reuse=seeds > 1,
        minutes=minutes,
        from_model=from_model,
        rehearse=rehearse,
        teacher=teacher,
        unlabelled=[Path(str(source)) for source in normalize_sources(unlabelled)]
        if unlabelled
        else None,
        unlabelled_column=unlabelled_column,
        labels=labels[0] if labels and len(labels) == 1 else labels,
        runs=get_runs_root(runs, output),
        threads=threads,
        force=force,
        **reading,
    )
    # The first seed runs last, because its output may overwrite the shared base model.
    other_scores = [fit(seed=seed + offset).file.manifest.scores for offset in range(1, seeds)]
    model = fit(seed=seed, output=output)
    scores = [
        seed_scores["score"]
        for seed_scores in (model.file.manifest.scores, *other_scores)
        if seed_scores
    ]
    if model.run is None:  # In a distributed run, only rank 0 has a run directory.
        return
    record = json.loads((model.run / "run.json").read_text())
    print_table(
        [
            ("Saved", output),
            *build_score_rows(record["scores"]),
            *_build_seed_rows(scores, record["scores"].get("metric", "")),
            build_size_row(output.stat().st_size, record["kept_in_float"]),
            ("Speed", f"{record['texts_per_second']:,.0f} texts a second on one thread"),
            ("Run", model.run),
        ]
    )
    if from_model is None and _is_no_better_than_baseline(record["scores"]):
        advice = "more --minutes" if minutes else "more data, or a higher training.epochs"
        column = model.file.manifest.reading.get("label_column", ())
        is_inferred = column and not reading.get("label_column")
        question = (
            f"Is {column[0]!r} the right --label-column? If so, give" if is_inferred else "Give"
        )
        log.warning("The model does no better than the baseline. %s it %s.", question, advice)


def _is_no_better_than_baseline(scores: dict[str, Any]) -> bool:
    if not scores or scores["score"] == 1:
        return False
    metric = scores["metric"]
    return get_metric(metric).to_objective(scores["score"]) <= get_metric(metric).to_objective(
        scores["baseline"][1]
    )


def _build_seed_rows(scores: list[float], metric: str) -> list[tuple[str, str]]:
    """Summarize the seeds. The first is saved, because the best one's dev score would be biased."""
    if len(scores) < 2:
        return []
    mean, deviation = format_score(fmean(scores), metric), format_score(stdev(scores), metric)
    summary = f"mean {mean}, standard deviation {deviation}"
    return [("Seeds", f"{summary} over {len(scores)}; the first is the one saved")]
