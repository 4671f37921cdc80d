"""The three PyTorch classifier networks: n-gram, word-level and pretrained subword."""

import torch
from torch import Tensor, nn

from dunnock.core.arrays import Array, Arrays, Floats, Ints
from dunnock.nn.bags import SparseEmbeddingBag, sum_bags
from dunnock.nn.dropout import Dropout
from dunnock.nn.embeddings import WordEmbedding
from dunnock.nn.encoders import build_encoder
from dunnock.nn.pooling import POOLERS
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.tasks.classify.settings import ClassifySettings, HeadSettings


class NgramNetwork(nn.Module):
    """A linear bag-of-n-grams model: each n-gram has a row with one weight per label.

    If `width` is less than `label_count`, a linear head projects the rows to the labels.
    """

    importance: Tensor
    vectors: Tensor
    vector_rows: Tensor

    def __init__(self, tables: Arrays, label_count: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.width = Dropout(dropout), width
        for name, array in tables.items():
            self.register_buffer(name, torch.tensor(array))
        self.table = SparseEmbeddingBag(len(tables["keys"]), width)
        self.head: nn.Module = nn.Identity()
        if label_count > self.width:
            self.head = nn.Linear(self.width, label_count, bias=False)
            nn.init.orthogonal_(self.head.weight, gain=(label_count / self.width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(label_count))
        self.project: nn.Linear | None = None

    def attach_vectors(self, vectors: Floats, rows: Ints) -> None:
        """Add a learned projection of the pretrained `vectors` to the words at `rows`."""
        vector_indices = torch.zeros_like(self.importance, dtype=torch.int64)
        vector_indices[rows] = torch.arange(1, len(rows) + 1)
        padded = nn.functional.pad(torch.tensor(vectors), (0, 0, 1, 0))
        self.register_buffer("vector_rows", vector_indices, persistent=False)
        self.register_buffer("vectors", padded, persistent=False)
        self.project = nn.Linear(vectors.shape[1], self.width, bias=False)
        nn.init.zeros_(self.project.weight)

    @torch.no_grad()
    def merge_vectors(self) -> None:
        """Fold the linear projection into the table, so the vectors add no inference cost."""
        if self.project is not None:
            self.table.weight.add_(self.project(self.vectors)[self.vector_rows])
            self.project = None

    def forward(self, rows: Tensor, bounds: Tensor) -> dict[str, Tensor]:
        """Text i has the n-grams `rows[bounds[i]:bounds[i + 1]]`."""
        weights = self.importance.index_select(0, rows)
        norms = torch.segment_reduce(weights.square(), "sum", offsets=bounds).sqrt()  # [text]
        weights = self.dropout(weights)
        sums = self.table(rows, weights, bounds)  # [text, width]
        if self.project is not None:
            vector_sums = sum_bags(self.vectors, self.vector_rows[rows], weights, bounds)
            sums = sums + self.project(vector_sums)
        return {"logits": self.head(sums / norms.clamp(min=1e-6)[:, None]) + self.bias}


class PooledEncoder(nn.Module):
    """An encoder and a pooler: from [batch, time, width] to [batch, `width`]."""

    def __init__(self, width: int, settings: ClassifySettings) -> None:
        super().__init__()
        self.encoder = build_encoder(width, settings.encoder)
        self.width = self.encoder.width
        self.pooler = POOLERS[settings.head.pooling](self.width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        pooled: Tensor = self.pooler(self.encoder(states, mask), mask)
        return pooled


class WordNetwork(nn.Module):
    """Embeds pretokens, pools them (per sentence first if `head.by_sentence`) and classifies."""

    def __init__(self, tables: Arrays, label_count: int, settings: ClassifySettings) -> None:
        super().__init__()
        self.embedding = WordEmbedding(settings.embedding, tables)
        self.words = PooledEncoder(self.embedding.width, settings)
        width = self.words.width
        if settings.head.by_sentence:
            self.sentences = PooledEncoder(width, settings)
            width = self.sentences.width
        self.head = _build_head(width, label_count, settings.head)

    def forward(
        self, types: Tensor, sentences: Tensor | None = None, **features: Tensor
    ) -> dict[str, Tensor]:
        vectors = self.words(self.embedding(types, **features), types > 0)
        if sentences is not None:
            sentence_vectors = nn.functional.embedding((sentences - 1).clamp(min=0), vectors)
            vectors = self.sentences(sentence_vectors, sentences > 0)  # [text, width]
        return {"logits": self.head(vectors)}


class SubwordNetwork(nn.Module):
    """Like `WordNetwork`, with a pretrained encoder instead of the embedding."""

    centre: Tensor
    typical: Tensor
    """Each label's mean vector (class prototype). It is used only in later fine-tuning."""
    VECTOR_NORM = 16

    def __init__(
        self,
        pretrained: PretrainedEncoder,
        splitter: Array,
        label_count: int,
        settings: ClassifySettings,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.words = PooledEncoder(pretrained.width, settings)
        self.head = _build_head(self.words.width, label_count, settings.head)
        self.register_buffer("splitter", torch.tensor(splitter))
        self.register_buffer("centre", torch.zeros(self.words.width))
        self.register_buffer("typical", torch.zeros(label_count, self.words.width))

    def encode_pooled(self, subwords: Tensor, attended: Tensor) -> Tensor:
        vectors: Tensor = self.words(self.pretrained(subwords, attended), attended > 0)
        return vectors

    def standardize_vectors(self, vectors: Tensor) -> Tensor:
        """Centre `vectors` and scale them to VECTOR_NORM, so one preset suits all encoders."""
        return self.VECTOR_NORM * nn.functional.normalize(vectors - self.centre, dim=1)

    def classify_vectors(self, vectors: Tensor) -> Tensor:
        logits: Tensor = self.head(self.standardize_vectors(vectors))
        return logits

    def forward(self, subwords: Tensor, attended: Tensor) -> dict[str, Tensor]:
        return {"logits": self.classify_vectors(self.encode_pooled(subwords, attended))}


def _build_head(width: int, label_count: int, settings: HeadSettings) -> nn.Sequential:
    return nn.Sequential(
        *([nn.Linear(width, settings.hidden), nn.ReLU()] if settings.hidden else []),
        Dropout(settings.dropout),
        nn.Linear(settings.hidden or width, label_count),
    )
