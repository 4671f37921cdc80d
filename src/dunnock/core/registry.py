"""Plug-in registries, which look up tasks, layers and readers by name."""

import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from os import PathLike
from pathlib import Path

from dunnock.core.errors import SettingsError, format_suggestion


class Registry[T]:
    """Objects of one `kind`, registered in code or by an entry point in `dunnock.<kind>s`."""

    def __init__(self, kind: str, built_in: dict[str, T] | None = None) -> None:
        self._kind = kind
        self._group = f"dunnock.{kind}s"
        self._entries = dict(built_in or {})

    def register(self, name: str) -> Callable[[T], T]:
        """Return a decorator that registers a class or function as `name`."""

        def decorator(value: T) -> T:
            self._entries[name] = value
            return value

        return decorator

    def list_names(self) -> list[str]:
        return sorted({*self._entries, *entry_points(group=self._group).names})

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            for entry_point in entry_points(group=self._group, name=name):
                self._entries[name] = entry_point.load()
        if name not in self._entries:
            raise SettingsError(
                f"There is no {self._kind} {name!r}. "
                f"{format_suggestion(name, self.list_names())} If it is a plug-in, install "
                "its package or import its module (--plugin FILE)."
            )
        return self._entries[name]


def load_plugin(path: str | PathLike[str]) -> None:
    """Import the Python file at `path`, so that the plug-ins it registers become available."""
    spec = spec_from_file_location(f"dunnock_plugin_{Path(path).stem}", path)
    if spec is None or spec.loader is None or not Path(path).is_file():
        raise SettingsError(f"The plug-in {path} is not a Python file.")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
