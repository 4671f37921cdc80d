"""Presets: TOML files of settings, which may extend each other and depend on the data."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dunnock.core.errors import SettingsError, format_suggestion
from dunnock.core.settings import Settings, read_toml

DEFAULT_PRESET = "fast"
"""Every task has it. Without a file of that name, it selects the default settings."""
_RESERVED_TABLES = ("search", "preset")


class PresetProperties(Settings):
    """The `[preset]` table, which says how the shared workflows treat a preset."""

    task_variant: str | None = None
    """A subclass of the task that trains this preset, as "MODULE:CLASS"."""
    encoder_setting: str = "pretrained.model"
    """The setting that `encoder` (--encoder) assigns."""
    required_encoder: str | None = None
    """What `encoder` must be, if the preset has no default one."""
    unused_settings: tuple[str, ...] = ()
    tuning_error: str | None = None
    """Why `tune` refuses the preset."""


class Presets:
    def __init__(self, directories: Iterable[Path]) -> None:
        """A preset in a later one of `directories` replaces one of the same name."""
        self.paths = {
            path.stem: path
            for directory in directories
            for path in sorted(directory.glob("*.toml"))
        }

    def load_layers(self, name: str, details: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return a preset's settings: its own keys, then each `[when.DETAIL]` true in `details`.

        The layers of a preset that it `extends` come first.
        """
        return [
            {key: value for key, value in layer.items() if key not in _RESERVED_TABLES}
            for layer in self._read_layers(name, details)
        ]

    def load_search_tables(self, name: str) -> list[dict[str, Any]]:
        """Return a preset's `[search]` table, after those of the presets that it extends."""
        return [layer["search"] for layer in self._read_layers(name, {}) if "search" in layer]

    def load_properties(self, name: str) -> PresetProperties:
        layers = self._read_layers(name, {})
        return PresetProperties.build(*(layer.get("preset", {}) for layer in layers))

    def _read_layers(self, name: str, details: Mapping[str, Any]) -> list[dict[str, Any]]:
        if name not in (names := {*self.paths, DEFAULT_PRESET}):
            raise SettingsError(f"There is no preset {name!r}. {format_suggestion(name, names)}")
        base = read_toml(self.paths[name]) if name in self.paths else {}
        conditional = base.pop("when", {})
        inherited = self._read_layers(base.pop("extends"), details) if "extends" in base else []
        return [
            *inherited,
            base,
            *(layer for key, layer in conditional.items() if details.get(key)),
        ]
