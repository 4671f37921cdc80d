"""Text as a model input."""

import hashlib
import json
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.core.modality import Modality


class TextModality:
    def convert_value(self, value: object, base_directory: Path | None = None) -> str:
        if not isinstance(value, str):
            raise DataError(
                f"A text must be a string, not {type(value).__name__}: {value!r:.60}. Pass one "
                "text to model(text) and several to model.pipe(texts); replace missing values "
                "with an empty string."
            )
        return value

    def get_size(self, value: str) -> int:
        return len(value)

    def compute_digest(self, value: str) -> bytes:
        """The token offsets of a `Tokens` count too."""
        serialized = json.dumps([value, getattr(value, "offsets", None)])
        return hashlib.sha256(serialized.encode()).digest()

    def compute_duplicate_key(self, value: str) -> str:
        """Ignore letter case and whitespace."""
        return " ".join(value.casefold().split())

    def create_warmup_values(self) -> list[str]:
        return ["Ada bought a bicycle in Oslo.", ""]


TEXT: Modality[str] = TextModality()
