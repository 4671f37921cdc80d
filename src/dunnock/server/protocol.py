"""Uvicorn's HTTP protocol, with a response's headers and body coalesced into one write.

Uvicorn writes them separately, and a socket write costs as much as a small model's prediction.
"""

import asyncio
from typing import Any, cast

from dunnock.server.connections import ConnectionLimitProtocol


class _HeaderBufferingTransport:
    """A transport that buffers the headers of a 200 response until the next write."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._pending_headers = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pending_headers and data.startswith(b"HTTP/1.1 200 "):
            self._pending_headers = data
        else:
            self._transport.write(self._pending_headers + data)
            self._pending_headers = b""

    def flush(self) -> None:
        if self._pending_headers:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class WriteCoalescingProtocol(ConnectionLimitProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._buffering_transport = _HeaderBufferingTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._buffering_transport))

    def on_response_complete(self) -> None:
        # A response to HEAD has no body write to flush its headers.
        self._buffering_transport.flush()
        super().on_response_complete()
