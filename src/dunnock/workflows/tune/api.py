"""The `tune` entry point: validate the arguments, run the search and write the outputs."""

import hashlib
import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import DataError, SettingsError, TrainingError
from dunnock.core.files import atomic_write, check_output
from dunnock.core.messages import format_count, log
from dunnock.core.settings import flatten_settings, read_toml
from dunnock.core.version import VERSION
from dunnock.formats.examples import TextExample
from dunnock.formats.options import build_read_options
from dunnock.formats.readers import Source
from dunnock.formats.unlabelled import read_unlabelled
from dunnock.runs.directory import RunDirectory, get_runs_root
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import MODEL_KIND
from dunnock.tasks.task import TASKS, Task
from dunnock.workflows.evaluate import Comparison
from dunnock.workflows.loading import load
from dunnock.workflows.output_kinds import REPORT_KIND
from dunnock.workflows.sources import collect_examples, normalize_sources, normalize_text_sources
from dunnock.workflows.train.api import AnyPath, train
from dunnock.workflows.train.data import TrainingSources
from dunnock.workflows.train.holdout import hold_out
from dunnock.workflows.train.manifest_builder import get_auxiliary_records
from dunnock.workflows.tune.costs import Cost, Limit, Limits
from dunnock.workflows.tune.preference_search import PreferenceCallback, PreferenceSearch
from dunnock.workflows.tune.result import TrialResult, Tuning, is_tuning_config
from dunnock.workflows.tune.score_search import ScoreSearch, compute_short_fraction
from dunnock.workflows.tune.space import FlatSettings, SearchSpace
from dunnock.workflows.tune.trial_runner import TrialRunner, suppress_logging
from dunnock.workflows.tune.trial_store import Trial, open_trial_store

MAX_SAMPLE_TEXTS = 500


def tune(
    task: str,
    *data: Source,
    minutes: float | None = None,
    trials: int | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    output: AnyPath | None = None,
    save_config: AnyPath | None = None,
    plot: AnyPath | None = None,
    preset: str = "fast",
    config: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    space: AnyPath | Mapping[str, Any] | None = None,
    max_latency: float | str | None = None,
    max_size: float | str | None = None,
    batched: bool = False,
    ask: PreferenceCallback | None = None,
    texts: Source | None = None,
    seed: int = 0,
    runs: AnyPath | None = None,
    threads: int | None = None,
    force: bool = False,
    **reading: Any,
) -> Tuning:
    """Search for the best settings on dev, for at most `minutes` or `trials`.

    Repeating a call resumes an interrupted search, or extends it if the budget is larger. `config`
    and `settings` apply to every trial. `space` is a `[search]` table, or a file with one, that
    replaces the preset's. `max_latency` (milliseconds) or `max_size` (megabytes) selects
    architecture search; "0.5x" is half the default's value. `ask` replaces the score: it compares
    trials by their outputs for dev or for `texts`. `test` is evaluated only at the end.
    """
    _check_budget(minutes, trials, ask, texts)
    task_instance = TASKS[task]()
    if not issubclass(task_instance.settings, TaskSettings):
        raise SettingsError(
            f"`tune` searches the settings of networks, and {task} has none. Train it a few "
            "times with different settings (--set) and the same dev (--dev), and compare the "
            "results with `dunnock runs`."
        )
    limits = Limits(
        Limit.parse(max_latency, "max_latency (--max-latency)", "ms"),
        Limit.parse(max_size, "max_size (--max-size)", "MB"),
    )
    # After a refit, the user would be shown predictions for training examples.
    overrides = {**({"refit_below": 0} if ask else {}), **(settings or {})}
    fixed = [read_toml(Path(config)) if config else {}, overrides]
    task_settings = task_instance.settings.build(
        *task_instance.presets.load_layers(preset, {}), *fixed
    )
    search_space = _resolve_space(task_instance, preset, space, fixed, architecture=any(limits))
    sources = {
        "train": _make_rereadable(data),
        "dev": _make_rereadable([dev]),
        "test": normalize_sources([test]),
    }
    display_sources = normalize_text_sources(texts)
    if output is not None:
        save_config = save_config or Path(output).with_suffix(".toml")
        plot = plot or (Path(output).with_suffix(".html") if any(limits) else None)
    input_sources = [
        *(source for role_sources in sources.values() for source in role_sources),
        *display_sources,
        config,
        space,
    ]
    _check_outputs(output, save_config, plot, input_sources, force)

    options = build_read_options(**reading)
    root = get_runs_root(runs, output)
    with suppress_logging():  # The default trial logs how the data was read.
        training_data = TrainingSources(
            sources | {"rehearse": []}, options, None, None, [], None, None
        ).load_data(task, task_instance, None, task_settings, root)
        auxiliary_records = get_auxiliary_records(task_settings)
    examples, dev_examples = training_data.get_examples("train"), training_data.get_examples("dev")
    if not dev_examples:
        examples, dev_examples = hold_out(
            examples, task_instance.get_strata, task_settings.held_out, task_settings.split_version
        )
    if not (sample := _sample_texts(dev_examples)):
        raise DataError(
            "There are no dev examples, so trials cannot be compared: dev is required. Add "
            "--dev DATA."
        )
    saved_options = training_data.datasets["train"][0].options
    display_texts = _sample_texts(
        collect_examples(
            read_unlabelled(source, options, saved_options, None) for source in display_sources
        )
    )
    if display_sources and not display_texts:
        raise DataError("texts (--texts) has no text to show.")

    digests = [
        [dataset.sha256 for dataset in training_data.datasets[role]] for role in ("train", "dev")
    ]
    auxiliary_records += training_data.stream.records if training_data.stream else []
    inputs = (
        digests,
        [record.sha256 for record in auxiliary_records],
        options.model_dump(mode="json"),
    )
    search_options = (
        preset,
        task_settings.model_dump(mode="json"),
        repr(search_space),
        limits,
        batched,
        bool(ask),
        seed,
    )
    name = hashlib.sha256(json.dumps([VERSION, inputs, search_options]).encode()).hexdigest()[:10]
    directory = root / "searches" / f"{task}-{name}"
    dev_source = sources["dev"][0] if len(sources["dev"]) == 1 else sources["dev"] or None
    fit = partial(
        train, task, *sources["train"], dev=dev_source, preset=preset, config=config, **reading
    )

    def train_trial(changes: FlatSettings, **keywords: Any) -> Model[Any]:
        return fit(settings=overrides | changes, seed=seed, threads=threads, reuse=True, **keywords)

    seconds = 60 * minutes if minutes else math.inf

    with open_trial_store(directory) as store:
        runner = TrialRunner(
            task_instance,
            train_trial,
            task_settings,
            examples,
            sample,
            limits,
            batched,
            seconds,
            directory,
            store,
        )
        _start_search(runner, trials, can_shorten=not ask)
        search_arguments = runner, search_space.with_defaults(runner.default_settings), seed, trials
        best_trial = (
            PreferenceSearch(*search_arguments, ask, display_texts or sample)
            if ask
            else ScoreSearch(*search_arguments)
        ).run()
        tuning = _build_result(
            runner, best_trial, dev_examples, training_data.get_examples("test"), root, threads
        )
    if output is not None:
        RunDirectory(root / tuning.best.trial.run).archive_model(Path(output))
        tuning.model.save(output, force=force)
    if save_config is not None:
        _write_text(save_config, tuning.render_config())
    if plot is not None:
        _write_text(plot, tuning.render_page(Path(output or task).name))
    tuning.saved_paths.extend(Path(path) for path in (output, save_config, plot) if path)
    return tuning


def _check_budget(minutes: float | None, trials: int | None, ask: object, texts: object) -> None:
    if minutes is None and trials is None and not ask:
        raise SettingsError(
            "The search has no budget. Set minutes or trials: add --minutes N or --trials N."
        )
    if minutes is not None and not 0 < minutes < math.inf:
        raise SettingsError(f"minutes (--minutes) must be above 0, not {minutes}.")
    if trials is not None and trials < 2:
        raise SettingsError(
            f"trials (--trials) must be 2 or more, not {trials}: the first trial is the default."
        )
    if ask and not callable(ask):
        raise SettingsError('`ask` is a function from differences to "a", "b", "same" or "stop".')
    if texts is not None and not ask:
        raise SettingsError("texts (--texts) requires ask. Add --ask.")


def _resolve_space(
    task: Task[Any, Any, Any],
    preset: str,
    user_space: AnyPath | Mapping[str, Any] | None,
    fixed: Sequence[Mapping[str, Any]],
    *,
    architecture: bool,
) -> SearchSpace:
    if tuning_error := task.presets.load_properties(preset).tuning_error:
        raise SettingsError(tuning_error)
    if user_space is None:
        origin, tables = f"The preset {preset}", task.presets.load_search_tables(preset)
    elif isinstance(user_space, Mapping):
        origin, tables = "The space", [dict(user_space)]
    else:
        origin, tables = str(user_space), [read_toml(Path(user_space)).get("search", {})]
    if not all(isinstance(table, Mapping) for table in tables):
        raise SettingsError(f"{origin}: `search` must be a table of settings.")
    keys = {key for layer in fixed for key, _ in flatten_settings(layer)}
    space = SearchSpace.read(tables, architecture=architecture, fixed=keys)
    if not space.dimensions:
        raise SettingsError(
            f"{origin} leaves nothing to search{' beside your own settings' * bool(keys)}. "
            "Set space (--space) to a TOML file with a "
            f"[search{'.architecture' * architecture}] table."
        )
    layers = task.presets.load_layers(preset, {})
    for values in space.generate_boundary_values():
        task.settings.build(*layers, *fixed, values)
    return space


def _make_rereadable(data: Sequence[Source | None]) -> list[Source]:
    sources = [
        list(source) if isinstance(source, Iterator) else source
        for source in normalize_sources(data)
    ]
    names = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    if any(str(name) == "-" or name.is_fifo() for name in names):
        raise SettingsError("Each trial reads the data again. Give a file, not a pipe.")
    return sources


def _check_outputs(
    model: AnyPath | None,
    config: AnyPath | None,
    plot: AnyPath | None,
    inputs: Sequence[object],
    force: bool,
) -> None:
    kinds = MODEL_KIND, ("from a search", is_tuning_config), REPORT_KIND
    outputs = [
        (Path(path), kind) for path, kind in zip((model, config, plot), kinds, strict=True) if path
    ]
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise SettingsError(
            "output (-o), save_config (--save-config) and plot (--plot) must be different paths."
        )
    for path, kind in outputs:
        check_output(path, inputs, kind, force=force)


def _sample_texts(examples: Sequence[TextExample]) -> list[str]:
    texts = [str(example.text) for example in examples if example.text.strip()]
    return random.Random(0).sample(texts, min(len(texts), MAX_SAMPLE_TEXTS))


def _start_search(runner: TrialRunner, trials: int | None, *, can_shorten: bool) -> None:
    store = runner.store
    if store.trials:
        trial_count = format_count(len(store.trials), "trial")
        log.info("Resuming after %s and %.1f minutes.", trial_count, store.seconds / 60)
    else:
        runner.record_trial(runner.run_default_trial())
    if len(store.trials) == 1 and can_shorten:
        store.share = compute_short_fraction(runner.remaining_seconds, store.seconds, trials)
        if store.share < 1:
            log.info("Candidates are screened on %.0f%% of their schedule.", 100 * store.share)


def _build_result(
    runner: TrialRunner,
    best_trial: Trial | None,
    dev: Sequence[TextExample],
    test: Sequence[TextExample],
    root: Path,
    threads: int | None,
) -> Tuning:
    """Compare `best_trial` with the default, and copy its run to `root` for the leaderboard."""
    if best_trial is None:
        nearest = min(runner.store.trials, key=runner.get_limit_ratio)
        assert nearest.cost is not None
        raise TrainingError(
            "No fully trained model is within the limits. The nearest trial takes "
            f"{nearest.cost.latency:.3g} ms per text and {nearest.cost.size:.3g} MB. Raise "
            "the limits, or continue with a larger minutes (--minutes) or trials (--trials)."
        )
    default_trial, models = (
        runner.store.trials[0],
        (runner.load_model(best_trial), runner.default_model),
    )

    def compare_models(examples: Sequence[TextExample]) -> Comparison | None:
        return (
            Comparison(*(runner.task.evaluate(model, examples) for model in models))
            if examples
            else None
        )

    def create_result(trial: Trial, latency: float) -> TrialResult:
        assert trial.cost is not None
        model = load(runner.get_run_directory(trial).model_path, threads=threads)
        return TrialResult(trial, model, Cost(latency, trial.cost.size))

    latencies = runner.measure_latencies(*models, round_count=10)
    best = create_result(best_trial, latencies[best_trial is default_trial])
    default = create_result(default_trial, latencies[1])
    best.model.run = root / best_trial.run
    runner.get_run_directory(best_trial).copy_to(best.model.run)
    has_seen_dev = any(model.file.manifest.scores.get("refit") for model in models)
    comparisons = None if has_seen_dev else compare_models(dev), compare_models(test)
    return Tuning(best, default, runner.store, runner.limits, *comparisons, runner.directory)


def _write_text(path: AnyPath, text: str) -> None:
    with atomic_write(Path(path)) as stream:
        stream.write(text.encode(errors="replace"))
