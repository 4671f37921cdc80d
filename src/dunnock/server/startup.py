"""Server start-up: validates the options, loads the models and runs uvicorn."""

import os
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import uvicorn

from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.runtime.model import Model
from dunnock.server.app import create_app
from dunnock.server.guard import is_loopback
from dunnock.server.protocol import WriteCoalescingProtocol
from dunnock.server.settings import ServeSettings
from dunnock.workflows.loading import load

API_KEY_VARIABLE = "DUNNOCK_API_KEY"
_EXTENSION_ORIGIN_PATTERN = r"(app|(chrome|moz|safari-web)-extension)://[A-Za-z0-9.-]+"


def serve(
    paths: Sequence[str],
    *,
    host: str,
    port: int,
    no_key: bool,
    runs: Path | None,
    threads: int | None,
    **limits: Any,
) -> None:
    """Serve until a shutdown signal arrives and the requests in progress have completed."""
    key = os.environ.get(API_KEY_VARIABLE, "").strip() or None
    if not (is_loopback(host) or key or no_key):
        raise SettingsError(
            f"Listening on {host or 'all interfaces'} without a key exposes the models to the "
            f"network. Set {API_KEY_VARIABLE}, or give --no-key to disable authentication."
        )
    if not paths and runs is None:
        raise SettingsError(
            "There is nothing to serve. Pass a model, or set runs (--runs) to a run directory."
        )
    if runs is not None and not runs.is_dir():
        raise SettingsError(
            f"The run directory {runs} (--runs) does not exist or is not a directory."
        )
    settings = ServeSettings.build(limits, {"api_key": key, "is_local": is_loopback(host)})
    _check_origins(settings.origins)
    paths_by_name = _index_paths_by_name(paths)
    models = {
        name: load(path, threads=threads, may_map=False) for name, path in paths_by_name.items()
    }
    server = create_server(models, settings, runs)
    with _listen(host, port) as listener:
        url_host = f"[{host}]" if ":" in host else host
        log.info(
            "Serving %s, %s, at http://%s:%d",
            ", ".join(models) or runs,
            "with a key" if key else "with no key",
            url_host,
            listener.getsockname()[1],
        )
        server.run([listener])


def create_server(
    models: Mapping[str, Model[Any]], settings: ServeSettings, run_root: Path | None
) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(models, settings, run_root),
        access_log=False,  # A URL can contain user text.
        http=WriteCoalescingProtocol,
        log_config=None,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=round(settings.timeout) + 1,
    )
    return uvicorn.Server(config)


def _index_paths_by_name(paths: Sequence[str]) -> dict[str, str]:
    paths_by_name: dict[str, str] = {}
    for path in paths:
        if (name := Path(path).stem) in paths_by_name:
            raise SettingsError(
                f"{paths_by_name[name]} and {path} would both be {name!r} in the API. "
                "Rename one of the model files."
            )
        if re.search(r"[{}?#%]", name):
            raise SettingsError(
                f"The model name {name!r} is not a valid URL path segment. Rename {path}."
            )
        paths_by_name[name] = path
    return paths_by_name


def _check_origins(origins: Sequence[str]) -> None:
    for origin in origins:
        if not re.fullmatch(rf"https?://[a-z0-9.\[\]:-]+|{_EXTENSION_ORIGIN_PATTERN}", origin):
            raise SettingsError(
                f"{origin!r} is not an origin. Write it like https://app.example, or "
                "chrome-extension://ID."
            )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {cause}. Change host (--host) or port (--port)."
        ) from None
