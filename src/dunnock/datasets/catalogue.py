"""The catalogue of named data sets and their local paths."""

import os
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from dunnock.core.errors import SettingsError, format_suggestion


class DataFile(NamedTuple):
    name: str
    url: str
    checksum: str
    """`sha256:HEX` or `md5:HEX`, of the bytes under `name`, before any further `.gz`."""


class DataSet(NamedTuple):
    name: str
    task: str
    description: str
    licence: str
    credit: str
    files: tuple[DataFile, ...]

    @property
    def folder(self) -> Path:
        return data_folder() / self.name

    def find(self, file: DataFile) -> Path | None:
        """Return the local copy of `file`, gzipped or plain, if there is one."""
        candidates = (self.folder / f"{file.name}.gz", self.folder / file.name)
        return next(filter(Path.is_file, candidates), None)


@cache
def catalogue() -> dict[str, DataSet]:
    """Return every known data set under its name."""
    entries = tomllib.loads((files(__package__) / "catalogue.toml").read_text(encoding="utf-8"))
    return {
        name: DataSet(name, files=tuple(DataFile(**file) for file in entry.pop("files")), **entry)
        for name, entry in entries.items()
    }


def get_data_set(name: str) -> DataSet:
    if name not in catalogue():
        raise SettingsError(
            f"There is no data set {name!r}. {format_suggestion(name, catalogue())}"
        )
    return catalogue()[name]


def data_folder() -> Path:
    """Return the directory in `DUNNOCK_DATA`, or else one in the user's cache."""
    directory = os.environ.get("DUNNOCK_DATA")
    return Path(directory).expanduser() if directory else user_cache_path("dunnock") / "data"


def is_present(name: str) -> bool:
    """Return whether all files of the data set `name` exist locally, without reading them."""
    data_set = get_data_set(name)
    return all(map(data_set.find, data_set.files))
