"""Settings of the `vectors` task."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from dunnock.core.settings import Settings, mark_unused

MAX_WORDS = 2**26


class VectorTrainingSettings(Settings):
    epochs: int = Field(
        default=0,
        ge=0,
        description="Passes over the training data. For vectors, 0 depends on corpus size.",
    )
    minutes: float | None = Field(
        default=None, gt=0, description="Shorten the schedule so that it ends within this time."
    )
    learning_rate: float = Field(default=0.025, gt=0, description="The optimizer's peak rate.")
    falling: float = Field(
        default=1,
        gt=0,
        le=1,
        description="Final fraction of the steps over which word2vec's learning rate decays.",
    )
    checkpoint_seconds: float = Field(default=60, ge=0, description="Time between checkpoints.")


class NgramSettings(Settings):
    most: int = Field(
        default=0,
        ge=0,
        description="Number of most frequent character n-grams to learn vectors for.",
    )
    shortest: int = Field(default=3, gt=0, description="Minimum n-gram length in characters.")
    longest: int = Field(default=6, gt=0, le=20, description="Maximum n-gram length in characters.")


class VectorSettings(Settings):
    method: Literal["skipgram", "cbow", "glove", "ppmi"] = Field(
        default="skipgram", description="Word vector training algorithm; set by the preset."
    )
    width: int = Field(default=100, gt=0, le=1024, description="Word vector dimension.")
    window: int = Field(
        default=5, gt=0, le=100, description="Context window size, in words on each side."
    )
    negatives: int = Field(
        default=5, gt=0, le=100, description="Negative samples per positive example."
    )
    draws: int = Field(
        default=1,
        gt=0,
        le=8,
        description="Draw this many times `negatives` samples, each weighted 1 / draws.",
    )
    least_count: int = Field(default=5, gt=0, description="Minimum frequency of a vocabulary word.")
    most_words: int = Field(
        default=2_000_000,
        gt=1,
        le=MAX_WORDS,
        description="Maximum vocabulary size; the most frequent words are kept.",
    )
    sample: float = Field(
        default=1e-3,
        ge=0,
        lt=1,
        description="Subsample words above this relative frequency; 0 keeps all.",
    )
    int8: bool = Field(default=True, description="Store vectors as int8 instead of float32.")
    ngrams: NgramSettings = NgramSettings()
    training: VectorTrainingSettings = VectorTrainingSettings()
    licence: str = Field(default="", description="The model's licence, recorded in its file.")

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if self.method in ("glove", "ppmi"):
            yield from mark_unused(
                f"{self.method} does not use negative sampling", "negatives", "draws"
            )
            yield "training.falling", f"{self.method} has no learning rate decay"
        if self.method == "ppmi":
            yield "training.learning_rate", "ppmi does not use gradient descent"
        if not self.ngrams.most:
            yield from mark_unused("ngrams.most is 0", "ngrams.shortest", "ngrams.longest")

    @model_validator(mode="after")
    def _check_ngrams(self) -> Self:
        if self.ngrams.most and self.method not in ("skipgram", "cbow"):
            raise ValueError(f"ngrams.most requires method skipgram or cbow, not {self.method}")
        if self.ngrams.shortest > self.ngrams.longest:
            raise ValueError(
                f"ngrams.shortest ({self.ngrams.shortest}) exceeds ngrams.longest "
                f"({self.ngrams.longest})"
            )
        return self
