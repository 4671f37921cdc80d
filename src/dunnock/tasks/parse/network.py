"""The parser's PyTorch network."""

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.core.arrays import Array, Ints
from dunnock.nn.dropout import Dropout
from dunnock.nn.embeddings import WordEmbedding
from dunnock.nn.encoders import build_encoder
from dunnock.runtime.manifest import Manifest
from dunnock.tasks.parse.heads import count_categorical_rows, index_upos
from dunnock.tasks.parse.settings import ParseSettings
from dunnock.tasks.parse.step import CHILD_FEATURES, FIRST_LABEL_ROW, SLOTS
from dunnock.tasks.parse.transitions import MAX_PARTS, MOVE_COUNT
from dunnock.training.warm_start import map_indices


class ParseNetwork(nn.Module):
    """`forward` is the exported graph: it precomputes all per-pretoken, state-independent values.

    The other layers run in the kernels of `step.py` at inference, and here only in training.
    """

    def __init__(
        self, embedding: WordEmbedding, lexicon: Array, settings: ParseSettings, manifest: Manifest
    ) -> None:
        super().__init__()
        self.hidden = hidden = settings.parser.hidden
        self.register_buffer("lexicon", torch.tensor(lexicon))
        self.embedding = embedding
        self.encoder = build_encoder(self.embedding.width, settings.encoder)
        self.slots = nn.Linear(self.encoder.width, SLOTS * hidden, bias=False)
        self.edges = nn.Linear(self.encoder.width, 3 + MAX_PARTS)

        self.facts = nn.Embedding(count_categorical_rows(len(manifest.labels)), hidden)
        nn.init.normal_(self.facts.weight, std=0.02)
        self.dropout = Dropout(settings.parser.dropout)
        self.moves = nn.Linear(hidden, MOVE_COUNT)
        self.labels = nn.Linear(hidden, 2 * len(manifest.labels))
        self.upos = nn.Linear(hidden, len(index_upos(manifest.details["tags"])[0]))
        self.tags = nn.Linear(hidden, len(manifest.details["tags"]))

    def forward(self, types: Tensor, **features: Tensor) -> dict[str, Tensor]:
        """Return `slots` and `edges`.

        `edges` has 3 boundary logits (continues a word, starts a word, starts a sentence), followed
        by logits for the token's word count.
        """
        states = self.encoder(self.embedding(types, **features), types > 0)
        return {"slots": self.slots(states), "edges": self.edges(states)}

    def compute_hidden(self, slots: Tensor, features: Tensor, slot_count: int) -> Tensor:
        """Batched `step.compute_hidden`: map `features` [state, feature] to [state, hidden]."""
        rows, categorical = features[:, :slot_count], features[:, slot_count:]
        slot_vectors = slots.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)  # type: ignore[no-untyped-call]
        multi_hot = slots.new_zeros(len(features), len(self.facts.weight)).scatter_(
            1, categorical, 1
        )
        summed = (slot_vectors * (rows >= 0).unsqueeze(-1).to(slot_vectors.dtype)).sum(
            dim=1
        ) + multi_hot @ self.facts.weight
        hidden: Tensor = self.dropout(summed.relu())
        return hidden


def map_head_indices(base_manifest: Manifest, manifest: Manifest) -> dict[str, list[Ints]]:
    """Return, per layer, the new row index of each base model row after labels were added."""
    labels, tags = (
        map_indices(base_manifest.labels, manifest.labels),
        (base_manifest.details["tags"], manifest.details["tags"]),
    )
    child_rows = (
        FIRST_LABEL_ROW
        + np.append(0, labels + 1)[:, None] * CHILD_FEATURES
        + np.arange(CHILD_FEATURES)
    )
    return {
        "facts": [np.append(np.arange(FIRST_LABEL_ROW), child_rows)],
        "labels": [np.append(labels, labels + len(manifest.labels))],
        "upos": [map_indices(*(index_upos(tagset)[0] for tagset in tags))],
        "tags": [map_indices(*tags)],
    }
