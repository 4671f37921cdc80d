"""Run a `PredictionJob` on Ray Data: a task reads each source, and actors predict its chunks.

Rows hold pickled values, because Arrow would change the types of input cells. Log messages and
errors are sent as rows too, so their order is the same as in a single process.
"""

import logging
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.errors import DunnockError
from dunnock.core.messages import log
from dunnock.core.registry import load_plugin
from dunnock.formats.writers.records import encode_batch
from dunnock.runtime.model import Model
from dunnock.workflows.predict.job import InputChunk, PredictionBatches, PredictionJob
from dunnock.workflows.predict.ray_cluster import connect_to_ray

MAX_RETRIES = 3
"""Ray's default is unlimited, so a text that crashes its worker would be retried forever."""
WORKERS_PER_READER = 2
Rows = dict[str, Any]


class _LogMessage(NamedTuple):
    level: int
    text: str


def run_on_ray(
    job: PredictionJob, model: Model[Any, Any], sources: Sequence[str], workers: int | None = None
) -> PredictionBatches:
    """Yield the same batches as `job.run`. All workers must see `sources` at the same paths."""
    # Ray reports worker crashes on standard output, which the caller uses for the records.
    with redirect_stdout(sys.stderr), connect_to_ray(workers) as worker_count:
        from ray.exceptions import RayError

        try:
            # Ray 2.61 deprecates the retry limits, but has no replacement yet.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                dataset = _build_dataset(job, model, sources, worker_count)
            for rows in dataset.iter_batches(batch_size=None):
                for value in _decode_rows(rows):
                    if isinstance(value, Exception):
                        raise value
                    if isinstance(value, _LogMessage):
                        log.log(value.level, "%s", value.text)
                    else:
                        yield value
        except RayError as error:
            raise DunnockError(f"The Ray job failed:\n{error}") from None


def _build_dataset(
    job: PredictionJob, model: Model[Any, Any], sources: Sequence[str], workers: int
) -> Any:
    import ray
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    dataset: Any = ray.data.from_items(
        [{"value": pickle.dumps([pair])} for pair in enumerate(sources)],
        override_num_blocks=len(sources),
    )
    context = dataset.context
    context.execution_options.preserve_order = True
    # One block per chunk, so that a file is spread over the workers.
    context.target_max_block_size = 1
    context.enable_progress_bars = context.print_on_execution_start = False
    plugins = tuple(
        str(Path(module.__file__ or "").resolve())
        for name, module in list(sys.modules.items())
        if name.startswith("dunnock_plugin_")
    )
    # The actors reserve every CPU. `num_cpus=0` also prevents Ray from fusing the two steps.
    chunks = dataset.map_batches(
        _read_chunks,
        fn_args=(job, plugins, Path.cwd()),
        batch_size=None,
        compute=ray.data.TaskPoolStrategy(size=max(workers // WORKERS_PER_READER, 1)),
        num_cpus=0,
        max_retries=MAX_RETRIES,
    )
    return chunks.map_batches(
        _PredictionActor,
        fn_constructor_args=(job, plugins, [ray.put(pickle.dumps(model))]),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        max_task_retries=MAX_RETRIES,
    )


def _read_chunks(
    rows: Rows, job: PredictionJob, plugins: tuple[str, ...], working_directory: Path
) -> Iterator[Rows]:
    for index, source in _decode_rows(rows):
        with _capture_logs() as handler:
            try:
                _load_plugins(plugins)
                # Messages then show paths as the user typed them.
                with chdir(working_directory):
                    for chunk in job.read_batches(source, index):
                        yield _encode_rows(*_drain_messages(handler), chunk)
                yield _encode_rows(*_drain_messages(handler), None)
            except (DunnockError, OSError) as error:
                yield _encode_rows(*_drain_messages(handler), error)


class _PredictionActor:
    def __init__(self, job: PredictionJob, plugins: tuple[str, ...], model: list[Any]) -> None:
        """`model` is an object reference in a list, so it is sent to each node only once."""
        import ray

        _load_plugins(plugins)  # First, since the model's class may come from one.
        self._job, self._model = job, pickle.loads(ray.get(model[0]))
        self._model.threads = 1

    def __call__(self, rows: Rows) -> Rows:
        return _encode_rows(
            *(output for value in _decode_rows(rows) for output in self._predict(value))
        )

    def _predict(self, value: Any) -> Iterator[Any]:
        if not isinstance(value, InputChunk):
            yield value
            return
        try:
            for records in self._job.predict_chunk(self._model, value):
                yield encode_batch(records, self._job.format)
        except DunnockError as error:
            yield error


@cache
def _load_plugins(paths: tuple[str, ...]) -> None:
    for path in paths:
        load_plugin(path)


@contextmanager
def _capture_logs() -> Iterator[BufferingHandler]:
    log.addHandler(handler := BufferingHandler(sys.maxsize))
    log.setLevel(logging.INFO)
    try:
        yield handler
    finally:
        log.removeHandler(handler)


def _drain_messages(handler: BufferingHandler) -> list[_LogMessage]:
    messages = [_LogMessage(record.levelno, record.getMessage()) for record in handler.buffer]
    handler.flush()
    return messages


def _encode_rows(*values: Any) -> Rows:
    return {"value": np.array([pickle.dumps(values)], object)}


def _decode_rows(rows: Rows) -> Iterator[Any]:
    return (value for row in rows["value"] for value in pickle.loads(row))
