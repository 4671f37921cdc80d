"""Timeouts for stalled clients, and a limit on open connections.

Each connection inspects its own state once a second, so a request starts no timer.
"""

import asyncio
import heapq
import os
import sys
import time
from typing import Literal, cast

from dunnock.server.parsing import ParsingProtocol
from dunnock.server.responses import HttpError

CHECK_INTERVAL = 1.0
CLIENT_TIMEOUT = 10.0
"""Seconds that a client has to start a request, to finish its headers, or to read more output."""
MIN_BODY_RATE = 1000
"""Bytes per second that a body must average, after a grace period of `CLIENT_TIMEOUT`."""
RESERVED_DESCRIPTORS = 64
MAX_CONNECTIONS = (
    2**14 if sys.platform == "win32" else max(os.sysconf("SC_OPEN_MAX") - RESERVED_DESCRIPTORS, 16)
)

type Phase = Literal["headers", "body", "processing", "response"]


class ConnectionLimitProtocol(ParsingProtocol):
    """Closes a connection whose client stalls, and evicts such connections at `MAX_CONNECTIONS`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open_time = time.monotonic()
        self._last_state: object = None
        self._phase_start_bytes = 0
        # Counted in checks, so that time during which the event loop was blocked is excluded.
        self._phase_seconds = 0.0
        self._timer = self.loop.call_later(CHECK_INTERVAL, self._check_progress)
        if len(self.connections) > MAX_CONNECTIONS:
            self._evict_connections()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        """Skip uvicorn's per-request keep-alive timer, which `_check_progress` replaces."""
        if self.pipeline:
            super().on_response_complete()  # Starts the next request, and no timer.
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def _update_phase(self) -> Phase:
        """Return the current phase, and reset `_phase_seconds` if the connection has progressed."""
        phase: Phase
        if unsent_bytes := self.transport.get_write_buffer_size():
            phase = "response"
        elif not self.has_active_request():
            # Includes idle time, and the rest of a rejected request's body.
            phase = "headers"
        elif self.cycle.more_body and not self.pipeline:
            phase = "body"
        else:
            phase = "processing"
        state = phase, self.cycle, self.has_unanswered_partial_request(), unsent_bytes
        if state != self._last_state:
            self._last_state, self._phase_seconds = state, 0.0
            self._phase_start_bytes = self.received_bytes
        return phase

    def _check_progress(self) -> None:
        self._timer = self.loop.call_later(CHECK_INTERVAL, self._check_progress)
        phase, timeout = self._update_phase(), CLIENT_TIMEOUT
        self._phase_seconds += CHECK_INTERVAL
        if phase == "body":
            timeout += (self.received_bytes - self._phase_start_bytes) / MIN_BODY_RATE
        if phase == "processing" or self._phase_seconds < timeout:
            return
        if phase != "response" and self.has_unanswered_partial_request():
            self.reject_request(HttpError(408, "The request took too long to arrive."))
            self.transport.close()
        else:
            self.transport.abort()  # `close` would wait for the client to read the write buffer.

    def _evict_connections(self) -> None:
        """Abort the connections that have waited longest for their clients.

        The scan visits every connection, so it frees a sixteenth of the limit at once. The new
        connection is itself aborted only if all others have a request in the "processing" phase.
        """
        connections = cast(set[ConnectionLimitProtocol], self.connections)
        candidates = [
            other
            for other in connections
            if other is not self and other._update_phase() != "processing"
        ]
        longest_waiting = heapq.nlargest(
            MAX_CONNECTIONS // 16 + 1,
            candidates,
            key=lambda other: (other._phase_seconds, -other._open_time),
        )
        for connection in longest_waiting or [self]:
            connections.discard(connection)  # `connection_lost` runs in a later loop iteration.
            connection.transport.abort()
