"""Loaders for the word lists in `data/`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def _read_data_file(name: str) -> str:
    return (files("dunnock.tasks.correct.error_generation") / "data" / name).read_text("utf-8")


@cache
def read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(_read_data_file(f"{name}.toml"))


def read_entries(name: str) -> list[str]:
    """Return the entries of `name`.txt, which are separated by semicolons and line breaks."""
    lines = [
        line for line in _read_data_file(f"{name}.txt").splitlines() if not line.startswith("#")
    ]
    return [entry.strip() for line in lines for entry in line.split(";") if entry.strip()]


@cache
def read_substitutions(name: str) -> dict[str, tuple[str, ...]]:
    """Parse entries of the form `correct > error, error`. A repeated error is twice as likely."""
    entries = (entry.partition(">") for entry in read_entries(name))
    return {
        correct.strip(): tuple(map(str.strip, replacements.split(",")))
        for correct, _, replacements in entries
    }


@cache
def get_word_class(name: str) -> frozenset[str]:
    return frozenset(read_toml("word_classes")[name].split())
