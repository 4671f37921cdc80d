"""HTTP downloads with a progress bar and bounded retries."""

import shutil
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from ssl import SSLError
from typing import BinaryIO
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from rich.console import Console
from rich.progress import wrap_file

from dunnock.core.errors import DataError
from dunnock.core.messages import log
from dunnock.datasets.retries import call_with_retries

TIMEOUT_SECONDS = 30.0


def download_url(url: str, stream: BinaryIO, destination: Path) -> None:
    """Write the body of `url` to the seekable `stream`. `destination` is for messages only."""
    log.info("Downloading %s", url)
    try:
        call_with_retries(lambda: _copy_response(url, stream, destination.name), url)
    except (URLError, HTTPException, ConnectionError, TimeoutError, SSLError) as error:
        raise DataError(
            f"Cannot download {url}: {_describe_error(error)}. Try again later, check the network "
            f"and HTTPS_PROXY, or get the file another way and save it as {destination}"
        ) from error


def _copy_response(url: str, stream: BinaryIO, description: str) -> None:
    stream.seek(0)
    stream.truncate()
    console = Console(stderr=True)
    with (
        urlopen(url, timeout=TIMEOUT_SECONDS) as response,
        wrap_file(
            response,
            total=response.length or 0,
            description=description,
            console=console,
            disable=not console.is_terminal,
        ) as body,
    ):
        shutil.copyfileobj(body, stream)
        # `read(size)` does not raise if the connection closes before Content-Length is reached.
        if response.length:
            raise IncompleteRead(b"", response.length)


def _describe_error(error: Exception) -> str:
    match error:
        case HTTPError() if retry_after := error.headers.get("Retry-After"):
            return f"{error} (Retry-After: {retry_after})"
        case HTTPError():
            return str(error)
        case URLError():
            return str(error.reason)
        case IncompleteRead():
            missing = f", with {error.expected:,} bytes missing" if error.expected else ""
            return f"the connection closed before the end of the file{missing}"
    return f"{type(error).__name__}: {error}"
