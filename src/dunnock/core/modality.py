"""What shared code needs to know about a kind of model input, such as text or audio."""

from pathlib import Path
from typing import Protocol


class Modality[T](Protocol):
    def convert_value(self, value: object, base_directory: Path | None = None) -> T:
        """Convert a Python argument, a table cell or a JSON value. Raise `DataError` if invalid.

        A relative path in `value` is relative to `base_directory`.
        """
        ...

    def get_size(self, value: T) -> int:
        """Return the cost of `value` for batching and streaming, on the scale of characters."""
        ...

    def compute_digest(self, value: T) -> bytes:
        """Return bytes that differ whenever the model's input would, for the data hash."""
        ...

    def compute_duplicate_key(self, value: T) -> str:
        """Return a key that is equal for values that must not be on both sides of a dev split."""
        ...

    def create_warmup_values(self) -> list[T]:
        """Return inputs whose prediction compiles a model's kernels."""
        ...
