"""Exceptions for errors that a user can fix. The CLI prints them without a traceback."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class DunnockError(Exception):
    """Base class of dunnock's exceptions. The message states the cause and the fix."""


class DataError(DunnockError):
    """Input data is unreadable, or invalid for the operation."""


class SettingsError(DunnockError):
    """A setting, option or name is unknown or out of range."""


class ModelFileError(DunnockError):
    """A model file is corrupt, is not a dunnock model, or has a newer format version."""


class TrainingError(DunnockError):
    """Training cannot continue."""


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest match to `name`, or all `choices` if none is close."""
    choices = sorted(choices)
    if matches := get_close_matches(name, choices, n=1, cutoff=0.6 if len(choices) > 1 else 0):
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def require_modules(*modules: str, extra: str, purpose: str) -> None:
    """Raise DunnockError with the install command for `extra` if any of `modules` is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise DunnockError(
            f"{purpose} needs {', '.join(missing)}, from the extra [{extra}]. "
            f"Install it with:\n{format_install_command(*_get_extra_requirements(extra))}"
        )


def format_install_command(*requirements: str) -> str:
    """Return a command for `sys.executable`: `pip` on PATH may be another environment's."""
    if find_spec("pip") is None:  # Environments created by uv have no pip.
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def _get_extra_requirements(extra: str) -> list[str]:
    """Return the requirements of `extra`, so that they can be installed directly.

    The original wheel or clone may no longer exist, and installing `dunnock[extra]` could download
    an unrelated package of that name.
    """
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    return [
        str(requirement).partition(";")[0]
        for requirement in map(Requirement, requires("dunnock") or ())
        if requirement.marker and requirement.marker.evaluate({"extra": extra})
    ]
