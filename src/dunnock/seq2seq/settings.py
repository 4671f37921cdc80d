"""Sequence-to-sequence settings and generation options."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from dunnock.config.seq2seq import DecoderTaskSettings
from dunnock.config.task_settings import EncoderSettings
from dunnock.core.settings import Settings
from dunnock.decoding.beam_search import LogitsProcessor
from dunnock.decoding.logits_processors import create_sampling_processor

MAX_BEAM_SIZE = 32


class UnsupervisedSettings(Settings):
    languages: tuple[str, str] | None = Field(
        default=None,
        description=(
            "Language names for the preset unsupervised; by default, taken from the file names."
        ),
    )
    separate_decoders: bool = Field(
        default=False,
        description="Use one decoder per language instead of a shared, language-conditioned one.",
    )
    vector_width: int = Field(
        default=64, gt=1, le=1024, description="Dimension of the aligned word vectors."
    )
    word_by_word: float = Field(
        default=0.15,
        ge=0,
        le=1,
        description=(
            "Fraction of the steps that use word-by-word translation, before back-translation."
        ),
    )
    denoising: float = Field(
        default=0.1,
        ge=0,
        lt=1,
        description="Initial fraction of denoising batches; it decays to 0.",
    )
    dropping: float = Field(
        default=0.1, ge=0, lt=1, description="Probability that the noise drops a word."
    )
    shuffling: int = Field(
        default=3, ge=0, description="Maximum distance that the noise moves a word."
    )


class Seq2SeqSettings(DecoderTaskSettings):
    encoder: EncoderSettings = EncoderSettings(layer="transformer")
    unsupervised: UnsupervisedSettings = UnsupervisedSettings()
    beam: int = Field(default=4, ge=1, le=MAX_BEAM_SIZE, description="Default beam size.")
    shortlist: bool = Field(
        default=False,
        description=(
            "Use the lexical shortlist by default, if its coverage of the dev set is sufficient."
        ),
    )
    keep: bool | None = Field(
        default=None,
        description=(
            "Copy addresses, code and numbers verbatim; by default, if the training data does."
        ),
    )
    by_sentence: bool | None = Field(
        default=None,
        description="Split paragraphs into sentences; by default, inferred from the training data.",
    )

    @model_validator(mode="after")
    def _validate_architecture(self) -> Self:
        if self.vocabulary.units == "words" or self.embedding.characters:
            raise ValueError("vocabulary.units='words' and embedding.characters are for lm only")
        if self.decoder.copying and self.decoder.attention == "none":
            raise ValueError(
                "decoder.copying needs attention: set decoder.attention to a value other "
                "than 'none'"
            )
        return self


class GenerationOptions(Settings):
    beam: int | None = Field(
        default=None, ge=1, le=MAX_BEAM_SIZE, description="Beam size; 1 is greedy decoding."
    )
    length_penalty: float = Field(
        default=1.0, ge=0, le=4, description="Higher values favour longer output."
    )
    max_length: int | None = Field(
        default=None, ge=1, le=4000, description="Maximum output tokens per sentence."
    )
    temperature: float | None = Field(
        default=None, ge=0.01, le=10, description="Sampling temperature; higher is more random."
    )
    top_p: float = Field(
        default=1.0,
        gt=0,
        le=1,
        description="Nucleus sampling: the probability mass to sample from.",
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="Random seed for sampling.")

    @model_validator(mode="after")
    def _validate_sampling(self) -> Self:
        if self.is_sampling and (self.beam or 1) > 1:
            raise ValueError(
                "temperature (--temperature) and top_p (--top-p) sample without a beam: "
                "remove them or set beam (--beam) to 1"
            )
        return self

    def create_logits_processor(self, inputs: Sequence[Sequence[int]]) -> LogitsProcessor | None:
        if not self.is_sampling:
            return None
        return create_sampling_processor(
            inputs, temperature=self.temperature or 1, top_p=self.top_p, seed=self.seed
        )

    @property
    def is_sampling(self) -> bool:
        return self.temperature is not None or self.top_p < 1
