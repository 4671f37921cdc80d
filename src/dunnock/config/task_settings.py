"""Training settings shared by the tasks. They need no PyTorch, so inference code can read them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dunnock.core.settings import Settings, mark_unused

PATH_SETTINGS = ("gazetteer", "pretrained.model", "vectors.file", "vectors.encoder")
"""Settings whose value may be a local path."""


def strip_directories(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested `settings` with each local path reduced to its file name.

    A name such as "OWNER/MODEL" is unchanged, unless it exists on disk.
    """
    stripped = dict(settings)
    for key, value in settings.items():
        if isinstance(value, Mapping):
            stripped[key] = strip_directories(value, f"{prefix}{key}.")
        elif value and prefix + key in PATH_SETTINGS:
            path = Path(value)
            stripped[key] = path.name if path.is_absolute() or path.exists() else value
    return stripped


class TrainingSettings(Settings):
    epochs: int = Field(default=10, gt=0, description="Number of passes over the training data.")
    min_steps: int = Field(
        default=0,
        ge=0,
        description="Minimum optimizer steps: small data is repeated, for up to 300 epochs.",
    )
    max_steps: int = Field(default=0, ge=0, description="Maximum optimizer steps; 0 for no limit.")
    minutes: float | None = Field(
        default=None,
        gt=0,
        description="Time limit in minutes. The schedule is shortened to end within it.",
    )
    plan: tuple[tuple[int, int], ...] = Field(
        default=(),
        description="The [from step, total steps] pairs of a time-limited run, to reproduce it.",
    )
    batch_size: int = Field(default=64, gt=0, description="Maximum examples per batch.")
    batch_pieces: int = Field(default=8000, gt=0, description="Maximum tokens per batch.")
    accumulate: int = Field(
        default=1,
        gt=0,
        description="Gradient accumulation: batches per optimizer step in each process.",
    )
    optimizer: Literal["adamw", "muon"] = Field(
        default="adamw",
        description='With "muon", Muon updates the hidden weight matrices instead of AdamW.',
    )
    learning_rate: float = Field(default=0.003, gt=0, description="Peak learning rate.")
    embedding_rate: float = Field(
        default=0.03,
        gt=0,
        description="Peak learning rate of the embedding tables, which get sparse updates.",
    )
    embedding_update: Literal["adaptive", "plain"] = Field(
        default="adaptive",
        description='Embedding optimizer: "adaptive" is row-wise Adagrad, and "plain" is SGD.',
    )
    schedule: Literal["linear", "cosine", "inverse-sqrt", "constant"] = Field(
        default="linear", description="Learning rate schedule after the warm-up."
    )
    warmup: float = Field(
        default=0.03, ge=0, lt=1, description="Learning rate warm-up, as a fraction of the steps."
    )
    weight_decay: float = Field(default=0.01, ge=0, description="Weight decay coefficient.")
    clip: float = Field(
        default=1.0, gt=0, description="Gradient clipping: maximum norm of the dense gradients."
    )
    average: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Weight averaging: the moving average's window, as a fraction of the steps.",
    )
    evaluations: int = Field(
        default=10, gt=0, description="Number of evaluations on the dev (validation) set per run."
    )
    patience: int = Field(
        default=0,
        ge=0,
        description=(
            "Early stopping: evaluations without improvement before training stops; 0 disables it."
        ),
    )
    checkpoint_seconds: float = Field(
        default=30, ge=0, description="Checkpoint interval in seconds."
    )
    device: str = Field(default="auto", description='"cpu", "cuda", "cuda:1" or "auto".')
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto",
        description='Training precision. "auto" is mixed precision if the hardware supports it.',
    )


class EmbeddingSettings(Settings):
    width: int = Field(default=64, gt=0, description="Token embedding dimension.")
    most: int = Field(
        default=200_000,
        gt=0,
        description="Feature vocabulary size: only the most frequent features are kept.",
    )
    spelling: Literal["affixes", "characters", "none"] = Field(
        default="affixes",
        description="Subword features: hashed word shape and affixes, a character CNN, or none.",
    )
    pairs: bool = Field(
        default=False, description="Also embed the bigrams of a token with its neighbours."
    )
    feature_dropout: float = Field(
        default=0.0, ge=0, lt=1, description="Dropout probability of individual token features."
    )
    word_dropout: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Word dropout probability for a word seen once; lower for more frequent words.",
    )
    blanking: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Lexical dropout: probability of masking all word features but the shape.",
    )
    dropout: float = Field(default=0.2, ge=0, lt=1, description="Dropout on the embedding output.")


class LayerSettings(Settings):
    layer: str
    width: int = Field(default=128, gt=0, description="Hidden size; per direction for an LSTM.")
    depth: int = Field(default=4, gt=0, description="Number of layers.")
    heads: int = Field(
        default=4, gt=0, description="Number of attention heads, for layers with attention."
    )
    expansion: int = Field(
        default=4,
        ge=0,
        description="Feed-forward size as a multiple of the hidden size, for layers that have one.",
    )
    dropout: float = Field(
        default=0.2,
        ge=0,
        lt=1,
        description="Dropout probability. Increase it if the model overfits.",
    )
    options: dict[str, Any] = Field(default={}, description="Options for a plug-in layer.")


class EncoderSettings(LayerSettings):
    layer: str = Field(
        default="cnn",
        description=(
            'Encoder architecture: "cnn", "lstm", "transformer", "gated-cnn", "kim", "none" '
            "or a plug-in."
        ),
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        unused_by_layer = {
            "transformer": (),
            **dict.fromkeys(("cnn", "lstm", "gated-cnn"), ("heads", "expansion")),
            "kim": ("heads", "expansion", "depth", "dropout"),
            "none": ("heads", "expansion", "depth", "dropout", "width"),
        }
        if self.layer in unused_by_layer:
            yield from mark_unused(
                f'the layer is "{self.layer}"', "options", *unused_by_layer[self.layer]
            )


class PretrainedSettings(Settings):
    model: str | None = Field(
        default=None,
        description="Pretrained encoder: a Hugging Face name or directory, or an lm model file.",
    )
    frozen: bool = Field(default=False, description="Freeze the encoder's weights.")
    tuned: float = Field(
        default=0.75,
        gt=0,
        le=1,
        description="Fraction of the encoder's layers to fine-tune, counted from the top.",
    )
    learning_rate: float = Field(
        default=1e-4,
        gt=0,
        description=(
            "Peak learning rate of the top layer at hidden size 768; scaled up for smaller sizes."
        ),
    )
    lowest_rate: float = Field(
        default=0.3,
        gt=0,
        le=1,
        description=(
            "Layer-wise learning rate decay: the lowest layer's fraction of the top layer's rate."
        ),
    )
    window: int = Field(
        default=256,
        ge=16,
        description="Maximum sequence length in subwords. Longer texts are split into windows.",
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        fine_tuning_keys = "tuned", "learning_rate", "lowest_rate"
        if not self.model:
            yield from mark_unused(
                "encoder (--encoder) is not set", "frozen", "window", *fine_tuning_keys
            )
        elif self.frozen:
            yield from mark_unused("the encoder is frozen", *fine_tuning_keys)


class VectorSettings(Settings):
    file: str | None = Field(
        default=None,
        description=(
            "Pretrained word vectors: a vectors model, a word2vec or GloVe file, or a name "
            "from `dunnock data`."
        ),
    )
    encoder: str | None = Field(
        default=None,
        description=(
            "A Hugging Face sentence encoder to distil static vectors from, instead of a file."
        ),
    )
    most: int = Field(
        default=50_000,
        ge=0,
        description="Vocabulary limit: keep the first N vectors, and those of all training words.",
    )

    def find_unused_settings(self) -> Iterator[tuple[str, str]]:
        if self.file:
            yield "encoder", "the vectors come from a file"
        elif not self.encoder:
            yield "most", "no vectors are named"


class DistillationSettings(Settings):
    gold_share: float = Field(
        default=0.25,
        ge=0,
        lt=1,
        description=(
            "Distillation: oversample the labelled data, up to ten times, to this fraction "
            "of all data."
        ),
    )
    hypothesis: str = Field(
        default="This text is about {}.",
        pattern=r"^[^{}]*\{\}[^{}]*$",
        description="Hypothesis template for a zero-shot (NLI) teacher, with {} for the label.",
    )
    prompt: str = Field(
        default="",
        description=(
            'Input prefix for a Hugging Face translation teacher: "translate English to German: ".'
        ),
    )
    backwards: bool = Field(
        default=False,
        description="Back-translation: the teacher translates target texts into sources.",
    )


class TaskSettings(Settings):
    """Base class of every task's settings."""

    training: TrainingSettings = TrainingSettings()
    teaching: DistillationSettings = DistillationSettings()
    held_out: float = Field(
        default=0.1,
        ge=0,
        le=0.5,
        description="Validation split: fraction of the data held out if no dev set is given.",
    )
    split_version: Literal[1, 2] = Field(
        default=2,
        description=(
            "Version of the dev split. Version 1 holds out no rare labels, and reproduces "
            "older runs."
        ),
    )
    refit_below: int = Field(
        default=0,
        ge=0,
        description=(
            "Retrain on train plus the held-out dev data if the data has fewer characters "
            "than this."
        ),
    )
    stream_above: float = Field(
        default=64,
        gt=0,
        description=(
            "Stream training files larger than this many megabytes instead of loading them "
            "into memory."
        ),
    )
    rehearsal: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description=(
            "Replay weight with from_model (--from): the weight of the base model's "
            "predictions relative to the new data."
        ),
    )
    licence: str = Field(default="", description="The model's licence, recorded in its file.")


class EncoderTaskSettings(TaskSettings):
    """Settings of a task whose network embeds a text's pretokens and encodes them."""

    cross_validate_below: int = Field(
        default=0,
        ge=0,
        description=(
            "Before a refit, cross-validate the score if fewer examples than this are held out."
        ),
    )
    vectors: VectorSettings = VectorSettings()
    pretrained: PretrainedSettings = PretrainedSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    encoder: EncoderSettings = EncoderSettings()
