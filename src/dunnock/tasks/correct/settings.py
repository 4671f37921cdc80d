"""The settings of `correct`."""

from collections.abc import Iterator

from pydantic import Field

from dunnock.config.seq2seq import DecoderTaskSettings
from dunnock.config.task_settings import EncoderSettings, PretrainedSettings
from dunnock.core.settings import mark_unused


class CorrectSettings(DecoderTaskSettings):
    pretrained: PretrainedSettings = PretrainedSettings()
    encoder: EncoderSettings = EncoderSettings(layer="transformer")
    mistake_rate: float = Field(
        default=0.1,
        ge=0,
        le=0.5,
        description="Synthetic errors injected into clean text, per word.",
    )
    prefixes: float = Field(
        default=0.15, ge=0, le=1, description="Probability of truncating a training sentence."
    )
    min_score: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description=(
            "Minimum score of a suggested edit. By default it is tuned on the real pairs in "
            "dev, or is 0.5."
        ),
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if self.pretrained.model:
            yield from mark_unused("a pretrained encoder reads the text", "encoder", "vectors")
        yield from mark_unused(
            "a corrector has no such part", "embedding.characters", "label_smoothing"
        )
        yield from self.find_unused_source_settings()
        yield from super().find_unused_settings()
