"""Uvicorn's request parsing, with a header size limit and without protocol upgrades."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from dunnock.server.languagetool.routes import PATH_PREFIX
from dunnock.server.responses import HttpError

MAX_HEADER_BYTES = 2**16
"""Limit for the request line and headers together, and for the trailers of a chunked body."""


class ParsingProtocol(HttpToolsProtocol):
    url = b""
    received_bytes = 0
    _header_bytes = 0
    """Bytes fed to the parser since it last reported complete headers or body data."""
    _is_rejected = False

    def data_received(self, data: bytes | memoryview) -> None:
        self.received_bytes += len(data)
        while data and not self._is_rejected:
            # The parser buffers an incomplete header without limit, so it gets bounded chunks.
            capacity = MAX_HEADER_BYTES - self._header_bytes
            chunk, data = data[:capacity], data[capacity:]
            self._header_bytes += len(chunk)
            try:
                self.parser.feed_data(chunk)
            except HttpParserError:
                self.reject_request(HttpError(400, "The request is not valid HTTP."))
            except HttpParserUpgrade as upgrade:
                if not self._has_upgrade_header():  # CONNECT, which has no body.
                    return
                data = b"".join([self._decline_upgrade(), chunk[upgrade.args[0] :], data])
            if self._header_bytes >= MAX_HEADER_BYTES and not self._is_rejected:
                detail = f"The URL and headers exceed {MAX_HEADER_BYTES} bytes. Send texts by POST."
                self.reject_request(HttpError(431, detail))

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self._has_upgrade_header():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self._has_upgrade_header():
            super().on_message_complete()

    def has_active_request(self) -> bool:
        """Return whether a request has complete headers and an incomplete response."""
        return self.cycle is not None and not self.cycle.response_complete

    def has_unanswered_partial_request(self) -> bool:
        """Return whether part of a request has arrived, and no response to it has started."""
        if self._is_rejected or self.scope is None:
            return False
        is_in_headers = self.cycle is None or self.cycle.scope is not self.scope
        return is_in_headers or (self.cycle.more_body and not self.cycle.response_started)

    def reject_request(self, error: HttpError) -> None:
        """Send `error` as the connection's last response, and discard all further input."""
        self._is_rejected = True
        headers, body = error.encode(is_plain=self.url.startswith(PATH_PREFIX.encode()))
        headers += [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]
        self.transport.write(STATUS_LINE[error.status] + _encode_headers(headers) + body)
        if self.has_active_request():
            self.cycle.disconnected = True
            self.transport.close()
        else:  # Closing with unread input would reset the connection before the client reads.
            self.transport.write_eof()

    def _has_upgrade_header(self) -> bool:
        return self.parser.should_upgrade() and b"upgrade" in dict(self.headers)

    def _decline_upgrade(self) -> bytes:
        """Return the request line and headers without `Upgrade`, to be parsed again.

        Java's client offers HTTP/2 by default, and the parser skips the body of such a request.
        The parser is replaced, because it ignores all input after a request without keep-alive.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        headers = [header for header in self.headers if header[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n" % (method, self.url, version) + _encode_headers(headers)


def _encode_headers(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n"
