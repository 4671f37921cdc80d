"""Base class of the model routes: admission control, timeouts, metrics and disconnects."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache
from typing import NamedTuple

from starlette.types import Receive, Scope, Send

from dunnock.server.metrics import Metrics
from dunnock.server.responses import JSON_CONTENT_TYPE, HttpError, send_response, to_http_error
from dunnock.server.settings import MAX_BUFFERED_BODIES, ServeSettings
from dunnock.server.shared_timeout import SharedTimeout
from dunnock.server.worker import InferenceRequest, Worker

OK, CLIENT_CLOSED_REQUEST, GATEWAY_TIMEOUT = 200, 499, 504
RESPONSE_BUFFER_BYTES = 2**20
"""Bytes of a response that are buffered, so that an early failure can still set the status."""
WRITE_TIMEOUT = 10
"""Seconds that a client has to read one buffer. Other streamed requests wait meanwhile."""
SMALL_BODY_BYTES = 2**16
_QUEUE_FULL_MESSAGE = "The queue is full. Try again shortly."


class AdmissionController:
    """Limits the requests in progress and the memory of their bodies, across all models."""

    def __init__(self, settings: ServeSettings) -> None:
        self.request_count = self.buffered_bytes = 0
        self._max_requests, self._max_bytes = (
            settings.queue,
            MAX_BUFFERED_BODIES * settings.max_body_bytes,
        )

    def check_memory(self, body_size: int) -> None:
        """Reject a large body while the buffered bodies exceed their memory limit."""
        if body_size > SMALL_BODY_BYTES and self.buffered_bytes > self._max_bytes:
            raise HttpError(503, _QUEUE_FULL_MESSAGE)

    def add_request(self) -> None:
        """Count a request whose body is complete, so that slow senders cannot fill the queue."""
        if self.request_count >= self._max_requests:
            raise HttpError(503, _QUEUE_FULL_MESSAGE)
        self.request_count += 1


class ParsedRequest(NamedTuple):
    worker: Worker
    request: InferenceRequest
    timeout: float


class Route(ABC):
    """A route that runs a model.

    An error raised before the model is selected is counted in the metrics of `default_worker`.
    """

    has_plain_errors = False

    def __init__(
        self,
        default_worker: Worker,
        settings: ServeSettings,
        admission: AdmissionController,
        metrics: Metrics,
    ) -> None:
        self._default_worker, self._admission = default_worker, admission
        self._timeout, self._max_bytes = settings.timeout, settings.max_body_bytes
        self._receive_timeout = SharedTimeout(settings.timeout)
        self._too_large_message = (
            f"The request body exceeds the limit of {settings.max_body:g} MB (--max-body). "
            "Split the request."
        )
        self._get_latency_histogram = cache(metrics.request_seconds.labels)

    @abstractmethod
    async def parse_request(self, scope: Scope, body: bytearray) -> ParsedRequest:
        """Parse `body` into an inference request and select its worker, or raise HttpError."""

    async def __call__(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        start_time, body, worker = time.perf_counter(), bytearray(), self._default_worker
        is_queued = False
        try:
            await self._receive_body(body, int(headers.get(b"content-length", 0)), receive)
            self._admission.add_request()
            is_queued = True
            worker, request, timeout = await self.parse_request(scope, body)
            while not worker.is_warm:
                if worker.has_failed or time.perf_counter() - start_time > timeout:
                    raise HttpError(503, "The model has not warmed up. See /health and /ready.")
                await asyncio.sleep(0.02)
            if request.token_count <= worker.max_inline_tokens:
                await send_response(send, worker.run_inline(request))
                status = OK
            else:
                remaining_seconds = timeout - (time.perf_counter() - start_time)
                status = await self._respond_with_timeout(
                    worker, request, remaining_seconds, receive, send
                )
        except Exception as error:
            http_error = to_http_error(worker.name, error)
            if (status := http_error.status) != CLIENT_CLOSED_REQUEST:
                await http_error.send(send, is_plain=self.has_plain_errors)
        finally:
            self._admission.request_count -= is_queued
            self._admission.buffered_bytes -= len(body)
        self._get_latency_histogram(worker.name, status).observe(time.perf_counter() - start_time)

    async def _receive_body(self, body: bytearray, content_length: int, receive: Receive) -> None:
        try:
            task = self._receive_timeout.start_timeout()
            try:
                self._check_body_size(content_length)
                has_more_body = True
                while has_more_body:
                    if (message := await receive())["type"] != "http.request":
                        raise HttpError(CLIENT_CLOSED_REQUEST, "")
                    chunk, has_more_body = message.get("body", b""), message.get("more_body", False)
                    body += chunk
                    self._admission.buffered_bytes += len(chunk)
                    self._check_body_size(max(content_length, len(body)))
            finally:
                self._receive_timeout.stop_timeout(task)
        except TimeoutError:
            raise HttpError(408, "The request took too long to arrive.") from None

    def _check_body_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise HttpError(413, self._too_large_message)
        self._admission.check_memory(size)

    async def _respond_with_timeout(
        self,
        worker: Worker,
        request: InferenceRequest,
        timeout: float,
        receive: Receive,
        send: Send,
    ) -> int:
        stream = _ResponseStream(send)
        is_streamed = request.token_count > worker.streaming_threshold
        prediction = asyncio.ensure_future(
            self._stream_response(worker, request, stream)
            if is_streamed
            else worker.enqueue_request(request)
        )
        # The only remaining ASGI event is `http.disconnect`.
        disconnect = asyncio.ensure_future(receive())
        try:
            done, _ = await asyncio.wait(
                (prediction, disconnect), timeout=timeout, return_when="FIRST_COMPLETED"
            )
        finally:
            prediction.cancel()
            disconnect.cancel()
        if prediction not in done:
            http_error = HttpError(
                CLIENT_CLOSED_REQUEST if done else GATEWAY_TIMEOUT, "The request timed out."
            )
        elif error := prediction.exception():
            http_error = to_http_error(worker.name, error)
        else:
            if not stream.has_started:
                await send_response(send, prediction.result())
            return OK
        # The status has been sent, so the response can only be aborted.
        if stream.has_started:
            return http_error.status
        raise http_error

    async def _stream_response(
        self, worker: Worker, request: InferenceRequest, stream: _ResponseStream
    ) -> bytes:
        """Stream the body if it exceeds `RESPONSE_BUFFER_BYTES`. Otherwise return it unsent."""
        buffer = bytearray()
        async with aclosing(worker.stream_response(request)) as chunks:
            async for chunk in chunks:
                buffer += chunk
                while len(buffer) > RESPONSE_BUFFER_BYTES:
                    await stream.write(bytes(buffer[:RESPONSE_BUFFER_BYTES]), more_body=True)
                    del buffer[:RESPONSE_BUFFER_BYTES]
        if stream.has_started:
            await stream.write(bytes(buffer), more_body=False)
        return bytes(buffer)


class _ResponseStream:
    def __init__(self, send: Send) -> None:
        self._send, self.has_started = send, False

    async def write(self, chunk: bytes, *, more_body: bool) -> None:
        if not self.has_started:
            self.has_started = True
            await self._send(
                {"type": "http.response.start", "status": OK, "headers": [JSON_CONTENT_TYPE]}
            )
        try:
            async with asyncio.timeout(WRITE_TIMEOUT):
                await self._send(
                    {"type": "http.response.body", "body": chunk, "more_body": more_body}
                )
        except TimeoutError:
            raise HttpError(CLIENT_CLOSED_REQUEST, "") from None
