"""A predicted label paired with the expected one, for both classification and spans."""

from typing import NamedTuple


class Decision(NamedTuple):
    """A match, a confusion, a false positive (no `expected`) or negative (no `predicted`)."""

    example: int
    expected: str | None
    predicted: str | None
    score: float = 0.0
    """The model's probability that `predicted` is correct."""
    span: tuple[int, int] | None = None
    """Character offsets in the example's text, or None for the whole text."""
