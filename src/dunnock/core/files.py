"""Atomic file writes, and validation of output paths."""

import hashlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from dunnock.core.errors import SettingsError

_PARTIAL_SUFFIX = ".dunnock.partial"
_STALE_SECONDS = 24 * 3600

type OutputKind = tuple[str, Callable[[Path], bool]]
"""A name for error messages, and a predicate that is true for a file of that kind."""


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` after it is written and synced."""
    # A pipe or a device must be written in place.
    if path.exists() and not path.is_file():
        with attach_error_path(path), path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    prefix = f".{os.fsencode(target.name)[:200].decode(errors='ignore')}."
    _remove_stale_files(target.parent, prefix)
    with (
        attach_error_path(path),
        _open_partial_file(target.parent, prefix) as (partial_path, stream),
    ):
        with stream:
            if target.exists():
                shutil.copymode(target, partial_path)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial_path.replace(target)


@contextmanager
def attach_error_path(path: Path | str) -> Iterator[None]:
    """Set the filename of an OSError to `path` if it has none or names a temporary file.

    A failed write, as on a full disk, does not report its file.
    """
    try:
        yield
    except OSError as error:
        if error.errno and (
            error.filename is None or str(error.filename).endswith(_PARTIAL_SUFFIX)
        ):
            error.filename = str(path)
        raise


@contextmanager
def _open_partial_file(directory: Path, prefix: str) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a hidden temporary file, which is locked while in use and is deleted on exit."""
    with ExitStack() as stack:
        while True:
            partial_path = directory / f"{prefix}{secrets.token_hex(4)}{_PARTIAL_SUFFIX}"
            stream = stack.enter_context(partial_path.open("xb"))
            stack.callback(partial_path.unlink, missing_ok=True)
            # Without lock support, no file is considered stale.
            with suppress(OSError):
                stack.enter_context(_lock_file(partial_path, wait=True))
            # Otherwise, another process deleted it before it was locked.
            if partial_path.exists():
                break
        yield partial_path, stream


@contextmanager
def _lock_file(path: Path, *, wait: bool) -> Iterator[None]:
    # Windows cannot delete an open file, which has the same effect.
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        with path.open("r+b", buffering=0) as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield


def _remove_stale_files(directory: Path, prefix: str) -> None:
    """Delete unlocked temporary files that start with `prefix` or are older than a day.

    Other files get that grace period, because a network file system may not show the locks of
    another machine.
    """
    for partial_path in _list_partial_files(directory):
        with suppress(OSError):
            if (
                partial_path.name.startswith(prefix)
                or time.time() - partial_path.stat().st_mtime > _STALE_SECONDS
            ):
                with _lock_file(partial_path, wait=False):
                    partial_path.unlink()


@lru_cache(256)
def _list_partial_files(directory: Path) -> list[Path]:
    """Cached per process, or writing many files to one directory would take quadratic time."""
    with suppress(OSError):
        names = os.listdir(directory)  # noqa: PTH208
        return [
            directory / name for name in names if name[0] == "." and name.endswith(_PARTIAL_SUFFIX)
        ]
    return []


def check_output(
    path: Path,
    inputs: Iterable[object],
    kind: OutputKind | None = None,
    *,
    force: bool | None = None,
) -> None:
    """Raise SettingsError if `path` is not writable or must not be overwritten.

    It must not be one of the `inputs`, even with `force`, and must pass `check_replaceable`.
    """
    if path.is_dir():
        raise SettingsError(f"{path} is a directory. Specify an output file.")
    if not path.parent.is_dir():
        raise SettingsError(f"Cannot write {path}: there is no directory {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SettingsError(f"Cannot write {path}: permission denied. Choose another path.")
    check_not_input(path, inputs)
    if kind:
        check_replaceable(path, kind, force=force)


def check_not_input(path: Path, inputs: Iterable[object]) -> None:
    files = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    if path.is_file() and any(file.exists() and path.samefile(file) for file in files):
        raise SettingsError(f"{path} is an input, so it is not replaced. Choose another name.")


def check_replaceable(path: Path, kind: OutputKind, *, force: bool | None = None) -> None:
    """The overwrite policy: a file is replaced only if it is empty or of `kind`, or by `force`.

    `force` is None for a caller that has no such option.
    """
    name, matches = kind
    if force or not path.is_file() or not path.stat().st_size or matches(path):
        return
    alternative = "" if force is None else ", or replace it with --force (force=True in Python)"
    raise SettingsError(
        f"{path} is not {name}, so it is not replaced. Choose another name{alternative}."
    )


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
