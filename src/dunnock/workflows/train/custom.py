"""The run of a task that fits its model by itself."""

from typing import Any

from dunnock.formats.options import ReadOptions
from dunnock.runs.directory import RunDirectory
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import ModelFile
from dunnock.runtime.threads import get_world_size_and_rank, resolve_thread_count
from dunnock.tasks.capabilities import CustomTrainable, MetricsCallback
from dunnock.workflows.sources import collect_examples, create_data_record
from dunnock.workflows.train.manifest_builder import get_versions
from dunnock.workflows.train.request import TrainingRequest
from dunnock.workflows.train.run_lifecycle import execute_run, measure_texts_per_second


def train_custom(task: CustomTrainable, request: TrainingRequest) -> Model[Any]:
    """Under a launcher, rank 0 trains and the other processes wait for its model."""
    if get_world_size_and_rank()[0] == 1:
        return request.load_trained_model(_run_training(task, request))
    from dunnock.training.distributed import ProcessGroup

    processes = ProcessGroup()
    if not processes.is_main_process:
        file = ModelFile.from_bytes(processes.broadcast_bytes())
        return request.task.load_model(file, request.threads)
    run = _run_training(task, request)
    processes.broadcast_bytes(run.model_path.read_bytes())
    return request.load_trained_model(run)


def _run_training(task: CustomTrainable, request: TrainingRequest) -> RunDirectory:
    sources, run_options = request.sources, request.describe_run(request.settings, {})
    dev = [request.task.read(source, ReadOptions(), None) for source in sources.labelled["dev"]]
    training = task.prepare_training(
        sources.labelled["train"],
        sources.options,
        request.settings,
        run_options.root,
        resolve_thread_count(request.threads),
    )
    records = [
        create_data_record(dataset, "train").model_copy(update={"examples": example_count})
        for dataset, example_count in training.datasets
    ]
    manifest = Manifest(
        task=request.task_name,
        data=records + [create_data_record(dataset, "dev") for dataset in dev],
        reading=training.saved_options.model_dump(mode="json", exclude_defaults=True),
        versions=get_versions("numpy", "numba"),
        **request.resolver.to_manifest_fields(request.settings),
    )

    def build_model(
        run: RunDirectory, record_metrics: MetricsCallback
    ) -> tuple[ModelFile, dict[str, Any]]:
        file, steps = training.fit(manifest, run.get_checkpoint_path("fit", "npz"), record_metrics)
        if dev:
            file = file.replace_manifest(scores=task.score_dev(file, collect_examples(dev)))
        speed = measure_texts_per_second(request.task.load_model(file, 1), training.sample_inputs)
        hardware = {"device": "cpu", "precision": "float32"}
        return file, hardware | {"steps": steps, "best_step": steps, "texts_per_second": speed}

    return execute_run(
        run_options.add_metadata(threads=training.threads), manifest, (), build_model
    )
