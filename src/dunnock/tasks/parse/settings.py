"""The settings of `parse`."""

from pydantic import Field

from dunnock.config.task_settings import EncoderTaskSettings
from dunnock.core.settings import Settings


class ParserSettings(Settings):
    joint: bool = Field(
        default=True, description="Segment while parsing; if false, segment first and then parse."
    )
    hidden: int = Field(
        default=128, gt=0, description="Size of the hidden layer that scores moves."
    )
    dropout: float = Field(
        default=0.15, ge=0, lt=1, description="Dropout rate of that hidden layer."
    )
    exploration: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Probability of following an incorrect move in training.",
    )
    joining: float = Field(
        default=0.75,
        ge=0,
        lt=1,
        description="Probability of concatenating a training sentence with the next.",
    )
    fragments: float = Field(
        default=0.07,
        ge=0,
        le=1,
        description="Phrases added as separate training examples, per sentence.",
    )
    lower_case: float = Field(
        default=0.05, ge=0, le=1, description="Fraction of training batches that are lowercased."
    )


class ParseSettings(EncoderTaskSettings):
    parser: ParserSettings = ParserSettings()
