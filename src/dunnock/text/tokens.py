"""A pre-tokenized text."""

from collections.abc import Iterable
from typing import Self

from dunnock.core.errors import DataError


class Tokens(str):
    """A `str` with token offsets, accepted wherever a text is.

    `Tokens(["New York", "is", "big"])` is the tokens joined by spaces. If the original `text` is
    passed, the tokens are located in it, in order.
    """

    offsets: list[tuple[int, int]]

    def __new__(cls, tokens: Iterable[str], text: str | None = None) -> Self:
        if isinstance(tokens, str):
            raise DataError(
                "tokens must be a list of strings, not a single string. Use Tokens(text.split())."
            )
        tokens = list(tokens)
        if not all(isinstance(token, str) for token in tokens):
            raise DataError(f"tokens must be a list of strings, not {tokens!r:.60}.")
        self = super().__new__(cls, " ".join(tokens) if text is None else text)
        self.offsets = []
        end = 0
        for token in tokens:
            start = self.find(token, end)
            if start < 0:
                raise DataError(f"the token {token!r} is not in the text {self[:60]!r}")
            end = start + len(token)
            self.offsets.append((start, end))
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[list[str], str]]:
        return type(self), ([self[start:end] for start, end in self.offsets], str(self))
