"""The `dunnock` command. The commands import the library only when they run."""

import errno
import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from dunnock.cli import (
    cascade,
    check,
    corrupt,
    data,
    evaluate,
    export,
    generate,
    info,
    match,
    predict,
    prefixes,
    runs,
    serve,
    train,
    tune,
    vectors,
)
from dunnock.core.errors import DunnockError
from dunnock.core.messages import log
from dunnock.core.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(train.train, predict.predict, generate.generate, evaluate.evaluate, check.check, info.info),
    *(tune.tune, cascade.cascade, serve.serve, runs.runs, match.match, data.data),
    *(export.export, corrupt.corrupt, prefixes.prefixes),
):
    app.command()(command)
app.add_typer(vectors.app, name="vectors")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dunnock {VERSION}")
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train a small, fast model on your own text. Get one file that runs on any CPU."""


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run the CLI. A user error prints its cause and exits with status 2, without a traceback."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each CPU.
    # Raise SystemExit on SIGTERM, so that cleanup code runs.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    log.handlers[:] = [_StderrHandler()]
    is_quiet = os.environ.get("RANK", "0") != "0" and "MASTER_ADDR" in os.environ
    # In a distributed run, only rank 0 logs.
    log.setLevel(logging.ERROR if is_quiet else logging.INFO)
    try:
        app(arguments, prog_name="dunnock")
    except DunnockError as error:
        _exit_with_error(str(error))
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free disk space and rerun the command." * is_disk_full
        _exit_with_error(f"{error.filename or 'I/O error'}: {error.strerror or error}.{advice}")


def run() -> None:
    """The entry point. Garbage collection during imports would take a fifth of the run time."""
    _reopen_closed_streams()
    gc.set_threshold(20_000)
    try:
        main()
    finally:
        # Skips the final collection. Triton, which PyTorch imports, would report that as a leak.
        if "triton" not in sys.modules:
            gc.freeze()


def _reopen_closed_streams() -> None:
    """Point closed standard descriptors at the null device.

    Otherwise `print(file=None)` writes messages to standard output, and the next file to be opened
    becomes descriptor 2 and receives the messages of native libraries.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or os.fdopen(0, closefd=False)
    sys.stderr = sys.stderr or os.fdopen(2, "w", errors="backslashreplace", closefd=False)


def _exit_with_error(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
