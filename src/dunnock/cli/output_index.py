"""Records of written outputs, used to detect modified files and to remove stale ones."""

import hashlib
import json
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from dunnock.core.files import OutputKind, atomic_write, attach_error_path, compute_sha256
from dunnock.core.messages import log

INDEX_NAME = ".dunnock-outputs"
CACHE_VARIABLE = "DUNNOCK_CACHE"


def record_digest(path: Path, kind: OutputKind) -> None:
    """Store the digest of the output at `path` in the user cache."""
    if path.is_file():  # A named pipe cannot be read back.
        with suppress(OSError):
            statement = "INSERT OR REPLACE INTO digests VALUES (?, ?, ?)"
            _execute_statement(statement, path, kind[0], compute_sha256(path))


def apply_recorded_digest(path: Path, kind: OutputKind) -> OutputKind:
    """Return `kind`, with its content check overridden by the digests recorded for `path`.

    A file that dunnock once wrote at another path, such as a restored copy, is not modified.
    """
    if not path.is_file():
        return kind
    statement = (
        "SELECT path_hash = ?1, kind, sha256 = ?2 FROM digests WHERE path_hash = ?1 OR sha256 = ?2"
    )
    rows = _execute_statement(statement, path, compute_sha256(path))
    if (True, kind[0], True) in rows:
        return kind[0], lambda _: True
    if rows and not any(has_same_digest for _, _, has_same_digest in rows):
        return "the unmodified output of the last run", lambda _: False
    return kind


def _execute_statement(statement: str, path: Path, *values: str) -> list[Any]:
    """Return the result rows, or none if the database is unavailable."""
    import sqlite3

    from platformdirs import user_cache_path

    directory = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("dunnock")).expanduser()
    path_hash = hashlib.sha256(os.fsencode(path.resolve())).digest()
    with suppress(OSError, sqlite3.Error):  # A read-only home directory must not fail a command.
        directory.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(directory / "outputs.sqlite", autocommit=True)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute(
                "CREATE TABLE IF NOT EXISTS digests "
                "(path_hash, kind, sha256, PRIMARY KEY (path_hash, sha256))"
            )
            return connection.execute(statement, (path_hash, *values)).fetchall()
    return []


class _Entry(NamedTuple):
    """`output` and `input_root` are relative to the output directory, `input` to `input_root`."""

    output: str
    input_root: str
    input: str
    sha256: str

    def serialize(self) -> bytes:
        """The line break comes first, to end a line that a killed process left incomplete."""
        return b"\n" + json.dumps(self._asdict()).encode()


class OutputIndex:
    """Each output is appended as it is written, so an interrupted run is recorded too."""

    def __init__(self, output_directory: Path, input_root: Path) -> None:
        self._directory = output_directory
        self._path = output_directory / INDEX_NAME
        self._input_root = input_root
        self._relative_root = os.path.relpath(input_root.resolve(), output_directory.resolve())

    def add_output(self, output_path: Path, input_path: Path) -> None:
        if not output_path.is_file():  # A named pipe cannot be read back.
            return
        entry = _Entry(
            output_path.relative_to(self._directory).as_posix(),
            self._relative_root,
            input_path.relative_to(self._input_root).as_posix(),
            compute_sha256(output_path),
        )
        with attach_error_path(self._path), self._path.open("ab") as stream:
            stream.write(entry.serialize())

    def remove_stale_outputs(self) -> None:
        """Remove the unmodified outputs of files that have been deleted from this input root."""
        current_entries = []
        for entry in self._read_entries():
            is_same_root = entry.input_root == self._relative_root
            if is_same_root and not (self._input_root / entry.input).exists():
                self._remove_output(entry)
            else:
                current_entries.append(entry)
        with atomic_write(self._path) as stream:
            stream.writelines(entry.serialize() for entry in current_entries)

    def _read_entries(self) -> list[_Entry]:
        entries = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, TypeError):  # A line may be empty or incomplete.
                entry = _Entry(**json.loads(line))
                entries[entry.output] = entry
        return list(entries.values())

    def _remove_output(self, entry: _Entry) -> None:
        path = self._directory / entry.output
        if not path.is_file() or not path.resolve().is_relative_to(self._directory.resolve()):
            return
        if compute_sha256(path) != entry.sha256:
            log.warning("%s has no input any more, but was modified, so it is kept.", path)
            return
        path.unlink()
        log.info("Removed %s, whose input has been deleted.", path)
        with suppress(OSError):  # Stops at the first directory that is not empty.
            for parent in Path(entry.output).parents[:-1]:
                (self._directory / parent).rmdir()
