"""The metadata of a model file."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from dunnock.core.errors import SettingsError

FORMAT = 1
"""The format version. It covers the file layout and text normalization, splitting and hashing."""


class DataRecord(BaseModel):
    """Identifies a training or evaluation file, without any of its text."""

    name: str
    role: str
    examples: int = 0
    sha256: str
    licence: str = ""


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    task: str
    labels: list[str] = []
    label_counts: list[int] = []
    """How often each label occurs in the training data."""
    details: dict[str, Any] = {}
    """Task-specific metadata inferred from the data, such as whether it is multi-label."""
    calibration: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    kept_in_float: list[str] = []
    """Weights stored as float32 because int8 quantization reduced the score too much."""
    preset: str = ""
    settings: dict[str, Any] = {}
    reading: dict[str, Any] = {}
    """The saved read options: the columns and label rules of the training data."""
    data: list[DataRecord] = []
    seed: int = 0
    versions: dict[str, str] = {}
    licence: str = ""

    def check_not_training_data(self, output: Path) -> None:
        if output.is_file() and any(record.name == output.name for record in self.data):
            raise SettingsError(
                f"{output} has the name of a file that the model learned from, so it is not "
                "replaced. Choose another name, or set force=True (--force)."
            )
