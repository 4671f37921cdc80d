"""Typed settings, each declared once with its type, default and description."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from dunnock.core.errors import SettingsError, format_suggestion


class Settings(BaseModel):
    """A group of settings. A field that is itself `Settings` is a section: `training.epochs`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def build(cls, *layers: Mapping[str, Any]) -> Self:
        """Validate `layers` of nested or dotted keys. Later layers override earlier ones."""
        merged: dict[str, Any] = {}
        for layer in layers:
            for key, value in layer.items():
                for name in reversed(key.split(".")):
                    value = {name: value}
                merged = _merge_nested(merged, value)
        try:
            return cls.model_validate(merged)
        except ValidationError as error:
            raise SettingsError(cls._format_validation_error(error.errors()[0])) from None

    @classmethod
    def from_manifest(cls, values: Mapping[str, Any]) -> Self:
        """Parse a model file's settings, ignoring keys that this release does not define."""
        return cls.model_validate(values, extra="ignore")

    @classmethod
    def iter_fields(cls) -> Iterator[tuple[str, FieldInfo]]:
        """Yield (dotted key, field) for every setting."""
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                yield from (
                    (f"{name}.{key}", nested_field)
                    for key, nested_field in field.annotation.iter_fields()
                )
            else:
                yield name, field

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        """Yield (key, reason) for each setting or section that has no effect given the others."""
        for name, section in self:
            if isinstance(section, Settings):
                yield from (
                    (f"{name}.{key}", reason) for key, reason in section.find_unused_settings()
                )

    @classmethod
    def _format_validation_error(cls, error: Mapping[str, Any]) -> str:
        # For a value that matches no member of a union, `loc` ends with a member's type.
        key = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
        # Raised by a model validator.
        if error["type"] == "value_error" and not key:
            return f"These settings conflict: {error['ctx']['error']}."
        if error["type"] != "extra_forbidden":
            return f"{key} cannot be {error['input']!r}: {error['msg']}."
        # An unknown section.
        if isinstance(error["input"], dict) and error["input"]:
            key += f".{next(iter(error['input']))}"
        known_keys = [name for name, _ in cls.iter_fields()]
        suffix_matches = [name for name in known_keys if name.endswith(f".{key}")]
        return (
            f"There is no setting {key!r}. {format_suggestion(key, suffix_matches or known_keys)}"
        )


def mark_unused(reason: str, *keys: str) -> Iterator[tuple[str, str]]:
    """Yield (key, `reason`) for each of `keys`, for `Settings.find_unused_settings`."""
    return ((key, reason) for key in keys)


def _merge_nested(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _merge_nested(old.get(key), value) for key, value in new.items()}}
    return new


def flatten_settings(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) for each leaf of `nested`."""
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_toml(path: Path) -> dict[str, Any]:
    """Read a preset or a user's settings file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None


def format_toml_lines(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield `settings` as TOML with dotted keys. JSON numbers, strings and lists are valid TOML."""
    for key, value in settings.items():
        name = key if key.isidentifier() and key.isascii() else json.dumps(key, ensure_ascii=False)
        if isinstance(value, Mapping):
            yield from format_toml_lines(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {json.dumps(value, ensure_ascii=False)}"


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is parsed as TOML if it is valid, and is otherwise a string."""
    key, equals, value = assignment.partition("=")
    if not equals:
        raise SettingsError(f"{assignment!r} has no value. Write a setting as KEY=VALUE.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value
