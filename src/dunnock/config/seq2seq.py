"""Settings shared by the tasks that generate text."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from dunnock.config.task_settings import LayerSettings, TaskSettings, VectorSettings
from dunnock.core.settings import Settings, mark_unused


class VocabularySettings(Settings):
    units: Literal["subwords", "words"] = Field(
        default="subwords",
        description=(
            'Tokenization: "subwords" can encode any text; "words" maps rare words to the '
            "unknown token."
        ),
    )
    size: int = Field(default=16_000, ge=300, le=65_000, description="Maximum vocabulary size.")
    least_count: int = Field(
        default=24,
        ge=2,
        description="Minimum token frequency, so small data gets a smaller vocabulary.",
    )
    longest: int = Field(
        default=200, ge=8, le=2000, description="Maximum sequence length in tokens."
    )


class TokenEmbeddingSettings(Settings):
    width: int | None = Field(
        default=None,
        gt=0,
        description="Embedding dimension. A value below decoder.width factorizes the embedding.",
    )
    shared: bool = Field(default=True, description="Share (tie) the source and target embeddings.")
    characters: bool = Field(
        default=False,
        description="For lm: embed each token with a character CNN and highway layers.",
    )
    word_dropout: float = Field(
        default=0.0, ge=0, lt=1, description="Dropout probability of whole input tokens."
    )
    dropout: float = Field(default=0.1, ge=0, lt=1, description="Dropout on the embedding output.")


class DecoderSettings(LayerSettings):
    layer: str = Field(
        default="transformer",
        description='Decoder architecture: "transformer", "lstm", "gated-cnn" or a plug-in.',
    )
    attention: Literal["multiplicative", "additive", "none"] = Field(
        default="multiplicative",
        description=(
            'Cross-attention type. With "none", the decoder gets only the mean of the '
            "encoder output."
        ),
    )
    attending: int | None = Field(
        default=None,
        gt=0,
        description="Number of layers with cross-attention, counted from the bottom.",
    )
    recurrent_dropout: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="DropConnect probability for an LSTM's hidden-to-hidden weights.",
    )
    copying: bool = Field(
        default=False,
        description="Copy mechanism (pointer-generator): the decoder can copy a source token.",
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if self.layer in ("transformer", "gated-cnn"):
            yield "recurrent_dropout", f'the layer is "{self.layer}"'
        if self.layer in ("lstm", "gated-cnn") and self.attention != "multiplicative":
            yield "heads", f'the attention is "{self.attention}"'


class InitialVectorSettings(Settings):
    file: str | None = Field(
        default=None, description=VectorSettings.model_fields["file"].description
    )


class DecoderTaskSettings(TaskSettings):
    vectors: InitialVectorSettings = InitialVectorSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    embedding: TokenEmbeddingSettings = TokenEmbeddingSettings()
    decoder: DecoderSettings = DecoderSettings()
    label_smoothing: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Label smoothing: probability mass that is spread over the whole vocabulary.",
    )

    def find_unused_source_settings(self) -> Iterator[tuple[str, str]]:
        attention_keys = ["decoder.attention", "decoder.attending", "decoder.copying"]
        attention_keys += ["decoder.heads"] * (self.decoder.layer in ("lstm", "gated-cnn"))
        return mark_unused("the decoder attends to no source", "embedding.shared", *attention_keys)


class LanguageModelSettings(DecoderTaskSettings):
    joining: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Probability of concatenating a training text with the next one.",
    )
    backward: bool = Field(
        default=False,
        description="Also train a backward language model, which improves its use as an encoder.",
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        yield from super().find_unused_settings()
        yield from self.find_unused_source_settings()

    @model_validator(mode="after")
    def _reject_copying(self) -> Self:
        if self.decoder.copying:
            raise ValueError("decoder.copying needs a source to copy from")
        return self
