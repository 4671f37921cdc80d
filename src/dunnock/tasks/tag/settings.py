"""The settings of `tag`."""

from pydantic import Field

from dunnock.config.task_settings import EncoderTaskSettings


class TagSettings(EncoderTaskSettings):
    gazetteer: str | None = Field(
        default=None,
        description="File of known names, one per line, each followed by a tab and its type.",
    )
    joining: float = Field(
        default=0.2,
        ge=0,
        le=1,
        description="Probability of concatenating a training text with the next, as in a document.",
    )
