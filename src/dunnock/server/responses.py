"""Responses and HTTP errors in raw ASGI, which has much less overhead than a framework."""

import traceback
from collections.abc import Iterable

import orjson
from starlette.types import Send

from dunnock.core.messages import log

JSON_CONTENT_TYPE = (b"content-type", b"application/json")
TEXT_CONTENT_TYPE = (b"content-type", b"text/plain; charset=utf-8")


class HttpError(Exception):
    """An error response. `detail` states the cause and the fix, and never includes input text."""

    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail

    def encode(self, *, is_plain: bool) -> tuple[list[tuple[bytes, bytes]], bytes]:
        """Return the response headers and the body.

        `is_plain` is for LanguageTool's clients, some of which treat any JSON as a success.
        """
        extra_headers = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
        detail = self.detail.encode(errors="replace")
        body = b"Error: " + detail if is_plain else orjson.dumps({"detail": detail.decode()})
        return [
            TEXT_CONTENT_TYPE if is_plain else JSON_CONTENT_TYPE,
            *extra_headers.get(self.status, ()),
        ], body

    async def send(self, send: Send, *, is_plain: bool = False) -> None:
        headers, body = self.encode(is_plain=is_plain)
        await send_response(send, body, self.status, headers)


def to_http_error(model_name: str, error: BaseException) -> HttpError:
    """Return `error` if it is an HttpError. Otherwise log it and return a 500 error.

    Only the type and the traceback are logged, because the message may contain input text.
    """
    if isinstance(error, HttpError):
        return error
    stack_trace = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s:\n%s", model_name, type(error).__name__, stack_trace)
    return HttpError(500, "The model raised an exception. See the server log for the traceback.")


async def send_response(
    send: Send,
    body: bytes,
    status: int = 200,
    headers: Iterable[tuple[bytes, bytes]] = (JSON_CONTENT_TYPE,),
) -> None:
    all_headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": all_headers})
    await send({"type": "http.response.body", "body": body})
