"""The run lifecycle: open the directory, write the record and log to trackers."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dunnock.config.task_settings import strip_directories
from dunnock.core.errors import TrainingError
from dunnock.runs.directory import RunDirectory, open_run
from dunnock.runs.tracking import open_trackers
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.capabilities import MetricsCallback

ModelBuilder = Callable[[RunDirectory, MetricsCallback], tuple[ModelFile, dict[str, Any]]]
"""Returns the model file, and statistics for the run record that include "steps"."""


class RunOptions(NamedTuple):
    """Where a run is stored and logged. These options do not affect the model."""

    root: Path
    metadata: dict[str, Any]
    """Extra fields for the run record."""
    trackers: Sequence[str]
    reuse: bool
    watch: Callable[[dict[str, Any]], None] | None = None
    output: Path | None = None
    """Path for a copy of the model. Until it is written, the run keeps its checkpoints."""

    def add_metadata(self, **metadata: Any) -> RunOptions:
        return self._replace(metadata=self.metadata | metadata)


def execute_run(
    options: RunOptions, manifest: Manifest, identity: Sequence[Any], build_model: ModelBuilder
) -> RunDirectory:
    """Run `build_model`, resuming an unfinished run with the same `manifest` and `identity`."""
    start_time = time.monotonic()
    initial_record = manifest.model_dump(mode="json")
    reported_count = 0

    def record_metrics(history: list[dict[str, Any]]) -> None:
        nonlocal reported_count
        run.write_metrics(history)
        for metrics in history[reported_count:]:
            log_metrics(metrics, metrics["step"])
            if options.watch:
                options.watch(metrics)
        reported_count = len(history)

    with open_run(
        options.root, manifest.task, (initial_record, *identity), reuse=options.reuse
    ) as run:
        if run.is_finished:
            _write_output(ModelFile.read(run.model_path), run, options.output)
            return run
        with open_trackers(options.trackers, run.path, initial_record) as log_metrics:
            run.write_record(initial_record | options.metadata | {"status": "unfinished"})
            try:
                file, run_stats = build_model(run, record_metrics)
            except TrainingError as error:
                run.write_record(
                    initial_record | options.metadata | {"status": "failed", "error": str(error)}
                )
                raise
            # Only the run's record keeps local paths, since the model file is meant to be shared.
            shareable_file = file.replace_manifest(
                settings=strip_directories(file.manifest.settings)
            )
            shareable_file.write(run.model_path)
            _write_output(shareable_file, run, options.output)
            run_stats |= {
                "seconds": time.monotonic() - start_time,
                "size": run.model_path.stat().st_size,
            }
            log_metrics(file.manifest.scores | run_stats, run_stats["steps"])
        run_stats |= {"fingerprint": file.compute_fingerprint(), "status": "finished"}
        run.write_record(file.manifest.model_dump(mode="json") | options.metadata | run_stats)
        run.remove_checkpoints()
    return run


def _write_output(file: ModelFile, run: RunDirectory, output_path: Path | None) -> None:
    if output_path:
        run.archive_model(output_path)
        file.write(output_path)


def measure_texts_per_second(model: Model[Any], inputs: Sequence[Any]) -> float:
    # The first pass is a warm-up. Slow models stop early.
    for count in (10, 100, 2000):
        start = time.perf_counter()
        text_count = len(list(model.pipe(inputs[:count])))
        if (seconds := time.perf_counter() - start) > 0.5 and count > 10:
            break
    return text_count / seconds
