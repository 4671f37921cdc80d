"""The settings of `classify`."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from dunnock.config.task_settings import EncoderTaskSettings
from dunnock.core.errors import SettingsError
from dunnock.core.settings import Settings, mark_unused
from dunnock.text.ngrams import MAX_NGRAM_LENGTH, NgramConfig


class NgramSettings(Settings):
    shortest: int = Field(default=2, ge=1, description="Minimum character n-gram length.")
    longest: int = Field(
        default=5,
        ge=0,
        le=MAX_NGRAM_LENGTH,
        description="Maximum character n-gram length; 0 for none.",
    )
    reach: int = Field(
        default=2,
        ge=0,
        le=8,
        description="Number of preceding words paired with each word; 1 for bigrams.",
    )
    weighted: bool = Field(
        default=True, description="Weight n-grams by inverse frequency and label association."
    )
    selectivity: float = Field(
        default=0.25, ge=0, description="Exponent of an n-gram's label association in its weight."
    )
    prior: float = Field(
        default=2.0, gt=0, description="Pseudo-count that smooths an n-gram's label distribution."
    )
    most: int = Field(default=300_000, gt=0, description="Maximum number of n-grams, by frequency.")
    width: int = Field(
        default=128, gt=0, description="Maximum row width; more labels use a low-rank projection."
    )
    dropout: float = Field(default=0.2, ge=0, lt=1, description="N-gram dropout rate.")

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if 0 < self.longest < self.shortest:
            raise SettingsError(
                f"ngrams.shortest={self.shortest} must not exceed ngrams.longest={self.longest}."
            )
        return self

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if not self.weighted:
            yield from mark_unused("n-grams are not weighted", "selectivity", "prior")

    @property
    def shape(self) -> NgramConfig:
        return NgramConfig(self.shortest, self.longest, self.reach)


class HeadSettings(Settings):
    pooling: Literal["mean", "max", "attention"] = Field(
        default="mean", description="How token vectors are pooled into one vector."
    )
    by_sentence: bool = Field(
        default=False, description="Encode and pool each sentence, and then the sentences."
    )
    hidden: int = Field(default=0, ge=0, description="Size of a hidden layer; 0 for none.")
    dropout: float = Field(
        default=0.3, ge=0, lt=1, description="Dropout rate of the pooled text vector."
    )


class ClassifySettings(EncoderTaskSettings):
    model: Literal["ngrams", "network"] = Field(
        default="ngrams", description="Sum n-grams, or use the embedding, encoder and head."
    )
    class_weights: Literal["none", "balanced"] | dict[str, PositiveFloat] = Field(
        default="none", description='"balanced" for inverse label frequency; or {label = weight}.'
    )
    multi_label: bool | None = Field(
        default=None, description="Whether a text may have several labels; inferred by default."
    )
    margin: float = Field(
        default=0.0, ge=0, description="Training margin by which the gold label's logit must lead."
    )
    rare_label_boost: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Multi-label: weight a label's examples by its relative rarity to this power.",
    )
    ngrams: NgramSettings = NgramSettings()
    head: HeadSettings = HeadSettings()

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if self.model == "ngrams":
            yield from mark_unused("this preset sums n-grams", "embedding", "encoder", "head")
        else:
            yield "ngrams", "this preset has a network, and no n-grams"
        if self.pretrained.model:
            yield from mark_unused("a pretrained encoder reads the text", "embedding", "vectors")
        yield from super().find_unused_settings()

    @model_validator(mode="after")
    def _validate_encoder(self) -> Self:
        if self.pretrained.model and (self.model == "ngrams" or self.head.by_sentence):
            raise SettingsError(
                "This preset has no place for a pretrained encoder: pretrained.model "
                "requires model=network and head.by_sentence=false. Use the preset best."
            )
        return self
