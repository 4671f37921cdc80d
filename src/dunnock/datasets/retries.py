"""The retry policy for downloads."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import IncompleteRead
from urllib.error import HTTPError

from dunnock.core.messages import log

MAX_ATTEMPTS = 4
MAX_RETRY_SECONDS = 60
RETRY_STATUSES = (429, 500, 502, 503, 504)


def call_with_retries[T](download: Callable[[], T], name: str) -> T:
    """Call `download` again after each transient error, and raise the last error unchanged."""
    for attempt in range(1, MAX_ATTEMPTS):
        try:
            return download()
        except Exception as error:
            delay = _get_retry_delay(error, backoff=2.0 ** (attempt - 1))
            if delay is None or delay > MAX_RETRY_SECONDS:
                raise
            log.warning("Downloading %s failed. Retrying in %.0f s.", name, delay)
            time.sleep(delay)
    return download()


def _get_retry_delay(error: Exception, backoff: float) -> float | None:
    """Return the seconds to wait before the next attempt, or None if `error` is not transient."""
    if isinstance(error, IncompleteRead | ConnectionResetError):
        return backoff
    if isinstance(error, HTTPError):
        status, retry_after = error.code, error.headers.get("Retry-After", "")
    elif response := getattr(error.__cause__, "response", None):  # The hub reports a cache miss.
        status, retry_after = response.status_code, response.headers.get("Retry-After", "")
    else:
        return None
    if status not in RETRY_STATUSES:
        return None
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(retry_after)
        # HTTP dates are in UTC, even in the asctime format, which has no time zone.
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return backoff
