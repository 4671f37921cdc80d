"""`dunnock serve`."""

import os
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dunnock.cli.options import Threads, with_shared_options
from dunnock.core.errors import require_modules


@with_shared_options()
def serve(
    models: Annotated[
        list[str] | None,
        Argument(metavar="MODEL...", help="Model files; each is served under its file stem."),
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Address to bind.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="Port; 0 selects a free one.")] = 8000,
    no_key: Annotated[
        bool, Option("--no-key", help="Allow a non-loopback host without DUNNOCK_API_KEY.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="CORS origin of a site or extension to allow. Repeatable."),
    ] = None,
    language: Annotated[
        list[str] | None,
        Option(metavar="MODEL=CODE", help="A corrector's language, for editors. Repeatable."),
    ] = None,
    runs: Annotated[
        Path | None, Option(metavar="DIR", help="Runs directory to show live in the web UI.")
    ] = None,
    max_body: Annotated[
        float | None, Option(metavar="MB", help="Maximum request body size. Default: 5.")
    ] = None,
    queue: Annotated[
        int | None, Option(metavar="N", help="Maximum concurrent requests. Default: 1024.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Request timeout. Default: 60.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Serve models over an HTTP API, with a web UI to try them."""
    require_modules("fastapi", "uvicorn", "prometheus_client", extra="serve", purpose="Serving")
    from dunnock.server import startup
    from dunnock.server.worker import THREAD_NAME_PREFIX

    user_options = {
        "max_body": max_body,
        "queue": queue,
        "timeout": timeout,
        "origins": allow_origin,
    }
    limits: dict[str, Any] = {
        name: value for name, value in user_options.items() if value is not None
    }
    pairs = (assignment.rpartition("=") for assignment in language or [])
    limits["languages"] = {name: code for name, _, code in pairs}
    # SIGTERM is raised again after the shutdown.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        startup.serve(
            models or [], host=host, port=port, no_key=no_key, runs=runs, threads=threads, **limits
        )
    # Every request has had its response. A worker thread may still be in a model call for one that
    # timed out. That call cannot be interrupted, and a normal exit would join the thread.
    if any(thread.name.startswith(THREAD_NAME_PREFIX) for thread in threading.enumerate()):
        os._exit(0)
