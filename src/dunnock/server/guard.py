"""Access control: checks of the API key and of the Host and Origin headers."""

import hmac
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from dunnock.server.responses import HttpError
from dunnock.server.settings import ServeSettings

_CROSS_ORIGIN_MESSAGE = (
    "Cross-origin requests from a page or a browser extension require an entry in origins "
    "(--allow-origin)."
)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessGuard:
    def __init__(self, settings: ServeSettings) -> None:
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else b""
        self._origins = {origin.encode() for origin in settings.origins}
        self._checks_host = settings.is_local and not self._key

    def check_request(self, headers: Mapping[bytes, bytes], *, needs_key: bool) -> None:
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        # DNS rebinding: a page whose host name resolves to 127.0.0.1 would be same-origin.
        if self._checks_host and not _is_loopback_host_header(host):
            raise HttpError(
                403,
                (
                    "Without DUNNOCK_API_KEY, the Host header must be localhost or a "
                    "loopback address."
                ),
            )
        is_cross_origin = origin is not None and origin.partition(b"://")[2] != host
        if is_cross_origin and origin not in self._origins:
            raise HttpError(403, _CROSS_ORIGIN_MESSAGE)
        if needs_key and self._key and not self.is_authorized(get_credentials(headers, b"bearer")):
            prefix = "Invalid API key. " * bool(get_credentials(headers, b"bearer"))
            raise HttpError(401, f"{prefix}Send the API key, as `Authorization: Bearer KEY`.")

    def is_authorized(self, *keys: bytes) -> bool:
        return not self._key or any(hmac.compare_digest(key, self._key) for key in keys)


def get_credentials(headers: Mapping[bytes, bytes], scheme: bytes) -> bytes:
    header_scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    return credentials if header_scheme.lower() == scheme else b""


def reject_cross_site_embedding(headers: Mapping[bytes, bytes]) -> None:
    """Protect a GET that runs a model: cross-site images, scripts and links send no Origin."""
    is_cross_origin = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    if is_cross_origin and b"origin" not in headers:
        raise HttpError(403, _CROSS_ORIGIN_MESSAGE)


@lru_cache(16)
def _is_loopback_host_header(host: bytes) -> bool:
    name, colon, port = host.decode("latin-1").rpartition(":")
    return is_loopback(name if colon and port.isdecimal() else name + colon + port)
