"""A candidate error in a sentence."""

from typing import NamedTuple

RANDOM_MISSPELLING = "\0"
"""Placeholder for a misspelling of the span, which is sampled each time the edit is applied."""


class ErrorEdit(NamedTuple):
    """Replaces `text[start:end]` with one of `replacements`. `weight` is relative within `kind`."""

    start: int
    end: int
    replacements: tuple[str, ...]
    kind: str
    weight: float = 1.0


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
