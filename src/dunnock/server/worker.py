"""Runs one model for concurrent clients. The request's size selects one of three modes.

- Inline: a tiny request runs on the event loop, because dispatch to a thread would take longer.
- Batched: a typical request is batched with the other queued requests when a thread becomes idle.
- Streamed: a very large request runs in chunks on a dedicated thread, so it blocks no batch.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from dunnock.core.settings import Settings
from dunnock.formats.writers.records import Record, encode_columns_jsonl, iter_json_chunks, to_json
from dunnock.runtime.batching import batch_inputs
from dunnock.runtime.capabilities import DependencyParser
from dunnock.runtime.model import Model
from dunnock.server.metrics import Metrics
from dunnock.server.responses import to_http_error
from dunnock.text.modality import TEXT
from dunnock.text.tokens import Tokens
from dunnock.workflows.predict.job import LAZY_RECORD_THRESHOLD, needs_lazy_records

INLINE_SECONDS, BATCH_SECONDS, STREAMING_SECONDS = 60e-6, 0.05, 0.5
CHARACTERS_PER_TOKEN = 4
DRAWING_COST_FACTOR = 5
THREAD_NAME_PREFIX = "dunnock-worker"
MIN_COLUMNAR_TEXTS = 24
"""The columnar predictor is no faster for fewer inputs."""
_EXTRA_WARMUP_TEXTS = (
    "We didn't get 2 parcels from Oslo, so please call Ada today. ",
    Tokens(["a"]),
    "a " * 2000,
)
"""A text of typical length for timing, and texts that compile further kernels."""


class ResponseLayout:
    """Formats a response body as JSON list items between the bytes `head` and `tail`."""

    head, tail = b'{"results":[', b"]}"

    def build_items(self, records: list[Record], first_index: int) -> list[Record]:
        """Return the items for `records`, which start at the request's text `first_index`."""
        return records

    def encode_body(self, records: list[Record]) -> bytes:
        return self.wrap_items(self.encode_items(records, 0))

    def encode_items(self, records: list[Record], first_index: int) -> bytes:
        return to_json(self.build_items(records, first_index))[1:-1]

    def wrap_items(self, items: bytes) -> bytes:
        return self.head + items + self.tail


class InferenceRequest(NamedTuple):
    inputs: list[Any]
    options: Settings
    drawing: bool
    token_count: int

    cost_factor: float = 1
    """The factor by which the options multiply the cost of the inputs."""
    layout: ResponseLayout = ResponseLayout()


class Worker:
    def __init__(self, name: str, model: Model[Any, Any], metrics: Metrics) -> None:
        self.name, self.model, self.is_warm = name, model, False
        self.has_failed = False
        self._is_text = model.input_modality is TEXT
        self._get_size = len if self._is_text else model.input_modality.get_size
        self._streaming_lock = asyncio.Lock()
        self.max_inline_tokens = self.max_batch_tokens = self.streaming_threshold = 0
        """Size thresholds of the three modes, in tokens. `warm_up` sets them."""
        self._pool = ThreadPoolExecutor(model.threads, THREAD_NAME_PREFIX)
        self._streaming_pool = ThreadPoolExecutor(1, THREAD_NAME_PREFIX)
        self._queue: deque[tuple[InferenceRequest, asyncio.Future[bytes]]] = deque()
        self._idle_thread_count = model.threads
        self._text_counter, self._batch_size_histogram = (
            metrics.text_count.labels(name),
            metrics.batch_sizes.labels(name),
        )

    def create_request(
        self, inputs: list[Any], options: Settings, drawing: bool = False
    ) -> InferenceRequest:
        """Estimate tokens from input size: tokenizing would be half of a small model's cost."""
        token_count = sum(map(self._get_size, inputs)) // CHARACTERS_PER_TOKEN + len(inputs)
        if not ((option_cost := self.model.estimate_option_cost(options)) or drawing):
            return InferenceRequest(inputs, options, drawing, token_count)
        total_cost = token_count * (DRAWING_COST_FACTOR if drawing else 1) + option_cost * len(
            inputs
        )
        return InferenceRequest(
            inputs, options, drawing, total_cost, total_cost / max(token_count, 1)
        )

    def warm_up(self) -> None:
        """Compile the kernels, and time the model to set the size thresholds."""
        options = self.model.resolve_options()
        values = self.model.input_modality.create_warmup_values()
        if self._is_text:
            values = [*_EXTRA_WARMUP_TEXTS, *values]
        single_request, batch_request = (
            self.create_request(values[:1] * count, options) for count in (1, 16)
        )
        for model in (self.model, *getattr(self.model, "members", ())):
            list(model.pipe(values))
        if columnar_predictor := self.model.get_columnar_predictor(options):
            encode_columns_jsonl(columnar_predictor(values[:1]))
        slowest = getattr(self.model, "members", [self.model])[-1]
        single_seconds, batch_seconds = (
            _measure_seconds(partial(slowest.predict, request.inputs, options))
            for request in (single_request, batch_request)
        )
        tokens_per_second = batch_request.token_count / batch_seconds
        self.max_inline_tokens = (
            int((INLINE_SECONDS - single_seconds) * tokens_per_second) + single_request.token_count
            if single_seconds < INLINE_SECONDS
            else -1
        )
        self.max_batch_tokens = int(
            min(
                BATCH_SECONDS * tokens_per_second,
                self.model.batch_characters / CHARACTERS_PER_TOKEN,
            )
        )
        self.streaming_threshold = int(
            min(STREAMING_SECONDS * tokens_per_second, LAZY_RECORD_THRESHOLD / CHARACTERS_PER_TOKEN)
        )
        self.is_warm = True

    def close(self) -> None:
        for pool in (self._pool, self._streaming_pool):
            pool.shutdown(wait=False, cancel_futures=True)

    def run_inline(self, request: InferenceRequest) -> bytes:
        return request.layout.encode_body(self._predict_records(request.inputs, request))

    def enqueue_request(self, request: InferenceRequest) -> asyncio.Future[bytes]:
        """Queue `request` for batching. Cancelling the future before its batch starts drops it."""
        future = asyncio.get_running_loop().create_future()
        self._queue.append((request, future))
        future.add_done_callback(partial(self._remove_if_cancelled, request))
        asyncio.get_running_loop().call_soon(self._start_batches)
        return future

    async def stream_response(self, request: InferenceRequest) -> AsyncGenerator[bytes]:
        """Yield the body in chunks, which may be empty. Prediction stops when iteration stops."""
        chunks, run_in_executor = (
            self._generate_chunks(request),
            asyncio.get_running_loop().run_in_executor,
        )
        # Serialized, because interleaved requests could all time out.
        async with self._streaming_lock:
            while (
                chunk := await run_in_executor(self._streaming_pool, next, chunks, None)
            ) is not None:
                yield chunk

    def _remove_if_cancelled(
        self, request: InferenceRequest, future: asyncio.Future[bytes]
    ) -> None:
        if future.cancelled():
            self._queue = deque(pair for pair in self._queue if pair[1] is not future)

    def _start_batches(self) -> None:
        while self._queue and self._idle_thread_count:
            first_request, token_count = self._queue[0][0], 0
            batch: list[tuple[InferenceRequest, asyncio.Future[bytes]]] = []
            while self._queue and (
                not batch or token_count + self._queue[0][0].token_count <= self.max_batch_tokens
            ):
                request, future = self._queue[0]
                if (request.options, request.drawing) != (
                    first_request.options,
                    first_request.drawing,
                ):
                    break
                self._queue.popleft()
                if not future.done():
                    batch.append((request, future))
                    token_count += request.token_count
            if batch:
                self._idle_thread_count -= 1
                requests, futures = zip(*batch, strict=True)
                batch_future = asyncio.get_running_loop().run_in_executor(
                    self._pool, self._run_batch, requests
                )
                batch_future.add_done_callback(partial(self._complete_futures, futures))

    def _complete_futures(
        self, futures: Sequence[asyncio.Future[bytes]], batch_future: asyncio.Future[Any]
    ) -> None:
        self._idle_thread_count += 1
        error = None if batch_future.cancelled() else batch_future.exception()
        http_error = error and to_http_error(self.name, error)
        for index, future in enumerate(futures):
            if future.done() or batch_future.cancelled():
                future.cancel()
            elif http_error:
                future.set_exception(http_error)
            else:
                future.set_result(batch_future.result()[index])
        self._start_batches()

    def _run_batch(self, requests: Sequence[InferenceRequest]) -> list[bytes]:
        inputs = [text for request in requests for text in request.inputs]
        self._batch_size_histogram.observe(len(inputs))
        if len(requests) == 1:
            return [requests[0].layout.wrap_items(self._predict_json_items(inputs, requests[0], 0))]
        records = iter(self._predict_records(inputs, requests[0]))
        return [
            request.layout.encode_body(list(islice(records, len(request.inputs))))
            for request in requests
        ]

    def _predict_json_items(
        self, inputs: list[Any], request: InferenceRequest, first_index: int
    ) -> bytes:
        """Return the JSON list items, without brackets, for `inputs` starting at `first_index`."""
        is_plain = (
            len(inputs) >= MIN_COLUMNAR_TEXTS
            and type(request.layout) is ResponseLayout
            and not request.drawing
        )
        if is_plain and (columnar_predictor := self.model.get_columnar_predictor(request.options)):
            self._text_counter.inc(len(inputs))
            return encode_columns_jsonl(columnar_predictor(inputs), end=b",")[:-1]
        return request.layout.encode_items(self._predict_records(inputs, request), first_index)

    def _predict_records(self, inputs: list[Any], request: InferenceRequest) -> list[Record]:
        self._text_counter.inc(len(inputs))
        results = self.model.predict(inputs, request.options) if inputs else []
        if request.drawing and results and hasattr(results[0], "svg"):
            return [result.record() | {"svg": result.svg()} for result in results]
        return [result.record() for result in results]

    def _generate_chunks(self, request: InferenceRequest) -> Iterator[bytes]:
        yield request.layout.head
        separator, first_index = b"", 0
        # A slow model needs large chunks, so that it can batch inputs of similar length.
        chunk_characters = min(
            self.streaming_threshold * CHARACTERS_PER_TOKEN, self.model.batch_characters
        )
        target_size = int(chunk_characters / request.cost_factor) + 1
        for inputs in batch_inputs(request.inputs, self.model.input_modality, target_size):
            # Very large parse trees are not drawn.
            is_drawn = request.drawing and not isinstance(self.model, DependencyParser)
            if needs_lazy_records(self.model, inputs) and not is_drawn:
                self._text_counter.inc(len(inputs))
                options = request.options.model_dump()
                for text in inputs:
                    yield separator
                    yield from _join_into_chunks(
                        iter_json_chunks(self.model.create_lazy_record(text, **options))
                    )
                    separator = b","
            elif items := self._predict_json_items(inputs, request, first_index):
                yield separator + items
                separator = b","
            else:
                yield b""  # The request can be cancelled only between chunks.
            first_index += len(inputs)
        yield request.layout.tail


def _join_into_chunks(parts: Iterator[bytes]) -> Iterator[bytes]:
    while chunk := b"".join(islice(parts, 200)):
        yield chunk


def _measure_seconds(function: partial[Any]) -> float:
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)
