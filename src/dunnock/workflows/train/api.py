"""The `train` entry point: validate the arguments, read the data and run the job."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.files import check_output
from dunnock.core.settings import read_toml
from dunnock.formats.options import build_read_options
from dunnock.formats.readers import Source
from dunnock.runs.directory import get_runs_root
from dunnock.runs.tracking import check_trackers
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import MODEL_KIND
from dunnock.runtime.threads import get_world_size_and_rank, resolve_thread_count
from dunnock.tasks.capabilities import CustomTrainable
from dunnock.tasks.task import TASKS
from dunnock.workflows.check import warn_before_training
from dunnock.workflows.distill.pseudo_labeling import AnyTeacher, Labels, parse_label_descriptions
from dunnock.workflows.loading import ensure_model
from dunnock.workflows.sources import (
    normalize_sources,
    normalize_text_sources,
    normalize_training_sources,
)
from dunnock.workflows.train.custom import train_custom
from dunnock.workflows.train.data import TrainingSources
from dunnock.workflows.train.manifest_builder import get_auxiliary_records
from dunnock.workflows.train.request import TrainingRequest, check_capabilities
from dunnock.workflows.train.run_lifecycle import RunOptions
from dunnock.workflows.train.settings_resolver import (
    SettingsResolver,
    resolve_preset,
)

AnyPath = str | PathLike[str]


def train(
    task: str,
    *data: Source,
    dev: Source | None = None,
    output: AnyPath | None = None,
    preset: str | None = None,
    encoder: AnyPath | None = None,
    config: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    minutes: float | None = None,
    from_model: Model[Any] | AnyPath | None = None,
    rehearse: Source | None = None,
    teacher: AnyTeacher | None = None,
    unlabelled: Source | None = None,
    unlabelled_column: str | None = None,
    labels: Labels | None = None,
    runs: AnyPath | None = None,
    reuse: bool = False,
    track: str | Sequence[str] = (),
    watch: Callable[[dict[str, Any]], None] | None = None,
    threads: int | None = None,
    force: bool = False,
    **reading: Any,
) -> Model[Any]:
    """Train a model, and return it as loaded from its int8 file.

    `settings` override the `config` file, which overrides the `preset`. Other keywords are fields
    of `ReadOptions`. The run directory is created under `runs`, by default next to `output`.
    Repeating a call resumes an interrupted run, and with `reuse` returns a finished one. `track`
    names experiment trackers, such as "mlflow". `watch` is called with each metrics entry as it is
    recorded, and may raise to stop the run.

    `encoder` is a Hugging Face model name or directory, which makes `best` the default preset, or
    an `lm` model file, which makes `elmo` the default. `from_model` is a base model to fine-tune,
    and `rehearse` is part of its training data, for replay. `teacher` pseudo-labels the
    `unlabelled` texts, which join the training data; a zero-shot teacher chooses among `labels`.
    """
    base_model = None if from_model is None else ensure_model(from_model, threads=1)
    preset = resolve_preset(task, preset, encoder, base_model, rehearse)
    task_instance = TASKS[task]().select_variant(preset)
    check_capabilities(
        task, task_instance, has_base_model=base_model is not None, has_teacher=teacher is not None
    )

    overrides = [read_toml(Path(config)) if config else {}, settings or {}]
    if encoder is not None:
        overrides += [{task_instance.presets.load_properties(preset).encoder_setting: str(encoder)}]
    overrides += [] if minutes is None else [{"training.minutes": minutes}]
    base_manifest = base_model.file.manifest if base_model else None
    resolver = SettingsResolver(task_instance, preset, overrides, seed, base_manifest)
    task_settings = resolver.resolve({})  # Fail before any data is read.
    resolver.warn_unused_settings(task_settings, has_teacher=teacher is not None)
    check_trackers(trackers := [track] if isinstance(track, str) else list(track))

    sources = TrainingSources(
        {
            "train": normalize_training_sources(task_instance, data),
            "dev": normalize_sources([dev]),
            "rehearse": normalize_sources([rehearse]),
        },
        build_read_options(**reading),
        from_model,
        teacher,
        normalize_text_sources(unlabelled),
        unlabelled_column,
        None if labels is None else parse_label_descriptions(labels),
    )
    output_path = None if output is None else Path(output)
    if output_path and _is_main_process():
        protected_inputs = [*sources.get_protected_inputs(), config, encoder]
        check_output(output_path, protected_inputs, MODEL_KIND, force=force)
    run_options = RunOptions(get_runs_root(runs, output), {}, trackers, reuse, watch, output_path)
    request = TrainingRequest(
        task, task_instance, resolver, task_settings, sources, base_model, run_options, threads
    )
    if isinstance(task_instance, CustomTrainable):
        return train_custom(task_instance, request)
    return _train_network(request)


def _train_network(request: TrainingRequest) -> Model[Any]:
    task, resolver, sources = request.task, request.resolver, request.sources
    threads, root = resolve_thread_count(request.threads), request.run_options.root

    data = sources.load_data(request.task_name, task, request.base_model, request.settings, root)
    traits = data.get_traits()
    # Files named in the settings are checked now, since pseudo-labelling can take hours.
    records = [] if request.base_model else get_auxiliary_records(resolver.resolve(traits))
    if sources.teacher is not None:
        data.add_pseudo_labels(sources.teacher, request.settings, threads, root / "teachers")

    manifest = data.build_manifest(request.settings)
    settings = resolver.resolve(details := manifest.details | traits)
    final_fields = resolver.to_manifest_fields(settings) | {"data": manifest.data + records}
    manifest = manifest.model_copy(update=final_fields)
    gold, dev, replay = map(data.get_examples, sources.labelled)
    warn_before_training(task, data.datasets["train"], dev, manifest.labels)

    from dunnock.workflows.train.job import TrainingJob

    examples, extra_examples = (gold, data.pseudo_examples) if gold else (data.pseudo_examples, [])
    job = TrainingJob(
        task,
        settings,
        manifest,
        threads,
        request.base_model,
        extra_examples,
        data.stream,
        data.originals,
    )
    if not _is_main_process():
        return task.load_model(job.run_worker(examples, dev, replay), request.threads)
    run = job.run(request.describe_run(settings, details), examples, dev, replay)
    return request.load_trained_model(run)


def _is_main_process() -> bool:
    return get_world_size_and_rank()[1] == 0
