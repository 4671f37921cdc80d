"""Resolves data set names to verified files, downloading missing ones."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.core.files import atomic_write
from dunnock.core.messages import log
from dunnock.datasets.catalogue import DataFile, DataSet, catalogue, get_data_set


def fetch(name: str) -> list[Path]:
    """Return all the files of the data set `name`."""
    data_set = get_data_set(name)
    return _fetch_files(data_set, data_set.files)


def resolve(source: str) -> Path | None:
    """Return the file for `SET/FILE` or a single-file `SET`, or None if it is unknown."""
    name, _, file_name = source.partition("/")
    if data_set := catalogue().get(name):
        matches = [file for file in data_set.files if file_name in ("", file.name)]
        if len(matches) == 1:
            return _fetch_files(data_set, matches)[0]
    return None


def locate_source(source: str) -> str | Path:
    """Resolve `source` through the catalogue, unless a local file has that name."""
    return source if os.path.exists(source) else resolve(source) or source  # noqa: PTH110


def _fetch_files(data_set: DataSet, files: Sequence[DataFile]) -> list[Path]:
    log.info("%s. Licence: %s. Credit: %s.", data_set.name, data_set.licence, data_set.credit)
    return [_find_verified_copy(data_set, file) or _download_file(data_set, file) for file in files]


def _find_verified_copy(data_set: DataSet, file: DataFile) -> Path | None:
    path = data_set.find(file)
    if path and not _has_checksum(path, file.checksum, decompress=path.name != file.name):
        raise DataError(
            f"{path} has the wrong checksum, so it is damaged or was edited. "
            "Move or delete it, and it will be downloaded again."
        )
    return path


def _has_checksum(path: Path, checksum: str, *, decompress: bool) -> bool:
    algorithm, _, digest = checksum.partition(":")
    try:
        with gzip.open(path) if decompress else path.open("rb") as stream:
            return hashlib.file_digest(stream, algorithm).hexdigest() == digest
    except gzip.BadGzipFile, EOFError, zlib.error:
        return False


def _download_file(data_set: DataSet, file: DataFile) -> Path:
    """Download `file` unchanged. It is renamed to its final path only if its checksum matches."""
    # Imported here, because every command that reads data loads this module.
    from dunnock.datasets.transfer import download_url

    is_compressed = file.url.endswith(".gz") and not file.name.endswith(".gz")
    path = data_set.folder / (f"{file.name}.gz" if is_compressed else file.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as stream:
            download_url(file.url, stream, path)
            stream.flush()
            if not _has_checksum(Path(stream.name), file.checksum, decompress=is_compressed):
                raise DataError(
                    f"What came from {file.url} has the wrong checksum, so it was not kept. "
                    "Try again. If it stays wrong, a proxy or the source has changed the file."
                )
    except OSError as error:
        raise DataError(
            f"Cannot write {path}: {error.strerror}. Set DUNNOCK_DATA to a writable directory "
            "with enough free space."
        ) from None
    return path
