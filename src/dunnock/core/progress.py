"""A progress bar on standard error, shown only if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float | None, str], None]]:
    """Yield a callback `update(completed, total, status)`. `total` is None if it is unknown."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda completed, total, status: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(title, total=None)
        yield lambda completed, total, status: bar.update(
            task_id, completed=completed, total=total, description=f"{title} {status}"
        )
