"""Word embeddings from hashed features, a character CNN and pretrained models."""

import torch
from torch import Tensor, nn

from dunnock.config.task_settings import EmbeddingSettings
from dunnock.core.arrays import Arrays
from dunnock.nn.bags import SparseEmbeddingBag
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import concatenate_window
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.text.word_features import GAZETTEER, LETTER_BUCKET_COUNT, WORD

CHARACTER_WIDTH = 30


class CharacterCNN(nn.Module):
    """A trigram convolution over a word's characters, followed by max pooling."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.letters = nn.Embedding(LETTER_BUCKET_COUNT, CHARACTER_WIDTH, padding_idx=0)
        self.filters = nn.Linear(3 * CHARACTER_WIDTH, width)

    def forward(self, letters: Tensor) -> Tensor:
        """Map `letters` [word, character], where 0 is padding, to [word, width]."""
        responses: Tensor = self.filters(concatenate_window(self.letters(letters), (-1, 0, 1)))
        return responses.amax(dim=1)


class WordEmbedding(nn.Module):
    """Sum the feature embeddings of a pretoken into one vector.

    `tables` holds the word feature tables. Pretrained vectors are frozen: a word's trainable row
    learns a residual. The state of a `pretrained` encoder at the pretoken's first subword is
    concatenated.
    """

    counts: Tensor
    vectors: Tensor

    def __init__(
        self,
        settings: EmbeddingSettings,
        tables: Arrays,
        pretrained: PretrainedEncoder | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.width = settings.width
        self.table = SparseEmbeddingBag(len(tables["keys"]) + 1, settings.width, init_std=0.02)
        nn.init.zeros_(self.table.weight[0])
        for name, array in tables.items():
            self.register_buffer(name, torch.tensor(array))
        if "vectors" in tables:
            self.project = nn.Linear(self.vectors.shape[1], settings.width, bias=False)
        if settings.spelling == "characters":
            self.spelling = CharacterCNN(settings.width)
        self.norm = nn.LayerNorm(settings.width)
        self.dropout = Dropout(settings.dropout)
        self.pretrained = pretrained
        if pretrained:
            self.width += pretrained.width
            self.sharing = nn.Parameter(torch.zeros(pretrained.width))

    def forward(self, types: Tensor, rows: Tensor, **features: Tensor) -> Tensor:
        """Map `types` [batch, time] to [batch, time, width]. `WordFeatures` builds the inputs."""
        embeddings = self._embed_types(
            types, rows, features.get("letters"), features.get("vectors")
        )
        if self.pretrained is None:
            return embeddings
        states = self.pretrained(features["subwords"], features["attended"]).flatten(0, 1)
        subword_states = nn.functional.embedding(features["places"], states)
        subword_states = subword_states + features["shared"].unsqueeze(-1).float() * self.sharing
        return torch.cat([embeddings, self.dropout(subword_states)], dim=-1)

    def _embed_types(
        self, types: Tensor, rows: Tensor, letters: Tensor | None, vectors: Tensor | None
    ) -> Tensor:
        extras = []  # [type, width] each
        if letters is not None:
            extras.append(self.spelling(letters))
        if vectors is not None:
            extras.append(self.project(self.vectors[vectors]))
        if not self.training:
            type_embeddings: Tensor = self.norm(sum(extras, self.table.weight[rows].sum(dim=1)))
            return type_embeddings[types]
        type_indices = types.flatten()
        summed = sum(
            (extra.index_select(0, type_indices) for extra in extras),
            self._sum_with_dropout(rows[type_indices]),
        )
        output: Tensor = self.dropout(self.norm(summed))
        return output.unflatten(0, types.shape)  # type: ignore[no-any-return,no-untyped-call]

    def _sum_with_dropout(self, rows: Tensor) -> Tensor:
        """Sum `rows` [token, column] with feature dropout, to generalize to unseen words.

        Each token loses all lexical features below a random frequency threshold, which simulates an
        unseen word.
        """
        settings = self.settings
        random_values = torch.rand(len(rows), rows.shape[1] + 2, device=rows.device)
        keep_mask = (rows > 0) & (random_values[:, 2:] >= settings.feature_dropout)
        keep_mask[:, GAZETTEER] = rows[:, GAZETTEER] > 0
        odds = settings.word_dropout / (1 - settings.word_dropout)
        keep_mask[:, WORD:] &= random_values[:, :1] >= odds / (
            odds + self.counts[rows[:, WORD:]].sqrt()
        )
        keep_mask[:, WORD:] &= random_values[:, 1:2] >= settings.blanking
        offsets = nn.functional.pad(keep_mask.sum(dim=1).cumsum(dim=0), (1, 0))
        kept_rows = rows[keep_mask]
        summed: Tensor = self.table(
            kept_rows, torch.ones_like(kept_rows, dtype=torch.float32), offsets
        )
        return summed
