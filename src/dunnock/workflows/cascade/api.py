"""Build a cascade, which runs its slower models only on low-confidence inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dunnock.core.errors import SettingsError
from dunnock.core.files import check_output
from dunnock.core.messages import log
from dunnock.core.metrics import get_metric
from dunnock.core.version import VERSION
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.frontier import find_pareto_frontier
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.readers import Source
from dunnock.runtime.cascade import Cascade
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import MODEL_KIND, ModelFile
from dunnock.workflows.cascade.profiler import CascadeProfiler, evaluate_with_latency
from dunnock.workflows.cascade.search import (
    MAX_CASCADE_LENGTH,
    CascadePlan,
    create_ensemble_plan,
    generate_plans,
)
from dunnock.workflows.cascade.validation import (
    check_compatible_models,
    check_constraints,
    check_no_data_leakage,
)
from dunnock.workflows.check import check_labels_known
from dunnock.workflows.evaluate import AnyModel
from dunnock.workflows.loading import ensure_model
from dunnock.workflows.sources import (
    collect_examples,
    create_data_record,
    normalize_sources,
    read_datasets,
)

DEFAULT_MAX_DROP = 0.15
MIN_DEV_EXAMPLES = 300


@dataclass(frozen=True)
class CascadeSelection:
    """The selected `model`, its `plan` and the candidate plans."""

    model: Model[Any]
    plan: CascadePlan
    names: list[str]
    single_plans: list[CascadePlan]
    frontier: list[CascadePlan]
    metric: str
    test_results: dict[str, tuple[Evaluation, float]]
    """With test data: the evaluation and latency of `model` and of the best single model."""

    def render_page(self, title: str) -> str:
        """Plot the frontier, as HTML."""
        from dunnock.evaluation.report.frontier import render_frontier

        frontier_points = [(plan.latency, plan.score) for plan in self.frontier]
        single_points = {
            self.names[plan.order[0]]: (plan.latency, plan.score) for plan in self.single_plans
        }
        selected_point = self.plan.latency, self.plan.score
        return render_frontier(
            title,
            get_metric(self.metric).display_name,
            frontier_points,
            single_points,
            selected_point,
        )


def cascade(*models: AnyModel, dev: Source, **options: Any) -> Model[Any]:
    """Return the fastest cascade that matches the best of `models`. See `select_cascade`."""
    return select_cascade(*models, dev=dev, **options).model


def select_cascade(
    *models: AnyModel,
    dev: Source,
    test: Source | None = None,
    output: str | PathLike[str] | None = None,
    force: bool = False,
    ensemble: bool = False,
    budget: float | None = None,
    worst_case: float | None = None,
    max_drop: float | None = None,
    threads: int | None = None,
    **reading: Any,
) -> CascadeSelection:
    """Search all orders and thresholds on `dev`, which none of `models` was trained on.

    With a limit on the mean (`budget`) or `worst_case` latency, in milliseconds per text, select
    the most accurate plan within it. Otherwise select the fastest plan whose estimated score is at
    most `max_drop` points below the best model's. An `ensemble` always runs every model. `test`
    does not affect the selection. `force` lets `output` replace a file that is not a model.
    """
    check_constraints(len(models), ensemble, budget, worst_case, max_drop)
    sources, test_sources = normalize_sources([dev]), normalize_sources([test])
    if output is not None:
        inputs = [*models, *sources, *test_sources]
        check_output(Path(output), inputs, MODEL_KIND, force=force)
    names = _get_model_names(models)
    files = [ensure_model(model, threads=1).file for model in models]
    task = check_compatible_models(files, names)
    first_manifest = files[0].manifest
    read = partial(
        read_datasets,
        task,
        options=build_read_options(**reading),
        saved_options=ReadOptions.build(first_manifest.reading),
        known_labels=first_manifest.labels,
    )
    datasets, test_datasets = read(sources), read(test_sources) if test_sources else []
    check_no_data_leakage([*datasets, *test_datasets], files, names)
    if {dataset.sha256 for dataset in datasets} & {dataset.sha256 for dataset in test_datasets}:
        log.warning(
            "test (--test) includes dev data, which the selection used, so its score may be biased."
        )
    examples = collect_examples(datasets)
    check_labels_known(task, names[0], first_manifest.labels, examples)
    if len(examples) < MIN_DEV_EXAMPLES:
        log.warning(
            "dev has fewer than %d examples, so the selection is unreliable.", MIN_DEV_EXAMPLES
        )

    full_cascade = task.load_model(
        create_cascade_file(files, names, [0] * (len(files) - 1)), threads=1
    )
    assert isinstance(full_cascade, Cascade)
    profiler = CascadeProfiler(task, full_cascade, examples)
    ensemble_stats = profiler.compute_ensemble_stats(max(len(files) * ensemble, MAX_CASCADE_LENGTH))
    candidates = list(
        generate_plans(ensemble_stats, profiler.latencies, profiler.segment_fractions)
    )
    single_plans = [plan for plan in candidates if len(plan.order) == 1]
    if ensemble:
        plan = create_ensemble_plan(ensemble_stats, profiler.latencies)
    else:
        plan = _select_plan(
            candidates,
            single_plans,
            budget,
            worst_case,
            DEFAULT_MAX_DROP if max_drop is None else max_drop,
        )

    file, best_single = files[plan.order[0]], max(single_plans, key=lambda single: single.score)
    baseline_name = f"{names[best_single.order[0]]} alone"
    if len(plan.order) > 1:
        members = [files[index] for index in plan.order]
        member_names = [names[index] for index in plan.order]
        file = create_cascade_file(members, member_names, plan.thresholds, plan.fractions)
        scores = task.evaluate(task.load_model(file, threads), examples).to_dict() | {"on": "dev"}
        del scores["labels"]
        scores["baseline"] = [baseline_name, best_single.score]
        file = file.replace_manifest(
            scores=scores, data=[create_data_record(dataset, "dev") for dataset in datasets]
        )
    model = task.load_model(file, threads)
    if output is not None:
        model.save(output, force=force)
    test_files = (
        {"the saved model": file, baseline_name: files[best_single.order[0]]}
        if test_datasets
        else {}
    )
    test_results = {
        name: evaluate_with_latency(
            task, task.load_model(test_file, threads=1), collect_examples(test_datasets)
        )
        for name, test_file in test_files.items()
    }
    return CascadeSelection(
        model,
        plan,
        names,
        single_plans,
        _get_frontier(candidates),
        profiler.member_evaluations[0].metric,
        test_results,
    )


def _get_frontier(candidates: Sequence[CascadePlan]) -> list[CascadePlan]:
    costs, scores = np.array([(plan.latency, plan.score) for plan in candidates]).T
    return [candidates[index] for index in find_pareto_frontier(costs, scores)]


def _select_plan(
    candidates: Sequence[CascadePlan],
    single_plans: Sequence[CascadePlan],
    budget: float | None,
    worst_case: float | None,
    max_drop: float,
) -> CascadePlan:
    if budget is None and worst_case is None:
        min_score = max(single.score for single in single_plans) - max_drop / 100
        return next(plan for plan in _get_frontier(candidates) if plan.score >= min_score)
    limits = budget or np.inf, worst_case or np.inf
    if feasible_plans := [
        plan for plan in candidates if plan.latency <= limits[0] and plan.worst_latency <= limits[1]
    ]:
        return _get_frontier(feasible_plans)[-1]
    raise SettingsError(
        f"No cascade meets the limit of {min(limits):g} ms per text: the fastest model takes "
        f"{min(single.latency for single in single_plans):.2g} ms. Raise budget (--budget) or "
        "worst_case (--worst-case), or add a faster model."
    )


def create_cascade_file(
    files: Sequence[ModelFile],
    names: Sequence[str],
    thresholds: Sequence[float],
    fractions: Sequence[float] = (),
) -> ModelFile:
    first_manifest = files[0].manifest
    stages = {"models": list(names), "thresholds": list(thresholds), "shares": list(fractions)}
    manifest = Manifest(
        task=first_manifest.task,
        labels=first_manifest.labels,
        label_counts=first_manifest.label_counts,
        details={
            key: first_manifest.details[key]
            for key in first_manifest.details
            if key == "multi_label"
        }
        | {"cascade": stages},
        kept_in_float=[name for file in files for name in file.manifest.kept_in_float],
        preset="cascade",
        reading=first_manifest.reading,
        versions={"dunnock": VERSION},
        licence="; ".join(dict.fromkeys(filter(None, (file.manifest.licence for file in files)))),
    )
    return ModelFile(manifest, {}, members=tuple(files))


def _get_model_names(models: Sequence[AnyModel]) -> list[str]:
    stems = ["model" if isinstance(model, Model) else Path(model).stem for model in models]
    return [
        stem if stems.count(stem) == 1 else f"{stem} {index}" for index, stem in enumerate(stems, 1)
    ]
