"""The PyTorch network of the `correct` task.

Most of the output would repeat the input. The encoder therefore classifies all input words in
parallel, and the decoder generates only for the words that change.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from dunnock.core.arrays import Arrays
from dunnock.nn.autoregressive import (
    AutoregressiveNetwork,
    Tensors,
    flatten_caches,
    unflatten_caches,
)
from dunnock.nn.decoders import Decoder
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import build_encoder
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.tasks.correct.lexicon import SHAPE_COUNT, SIMILARITY_CLASS_COUNT
from dunnock.tasks.correct.settings import CorrectSettings


class CorrectionNetwork(AutoregressiveNetwork):
    """One low-rank embedding is shared by the encoder input and the decoder input and output."""

    def __init__(
        self,
        vocabulary_size: int,
        settings: CorrectSettings,
        tables: Arrays,
        pretrained: PretrainedEncoder | None,
    ) -> None:
        super().__init__(vocabulary_size, settings, tables)
        width, rank = settings.decoder.width, self.embedding.rank
        input_width = pretrained.width if pretrained else settings.encoder.width
        self.lift, self.shapes = (
            nn.Linear(rank, input_width),
            nn.Embedding(SHAPE_COUNT, input_width),
        )
        nn.init.zeros_(self.shapes.weight)
        self.pretrained = pretrained
        # Frozen: they hold the pretrained embeddings, also of tokens absent from training.
        if pretrained:
            self.embedding.table.requires_grad_(False)
            self.lift.requires_grad_(False)
        else:
            self.encoder = build_encoder(input_width, settings.encoder)
            nn.init.normal_(self.lift.weight)
        state_width = (pretrained or self.encoder).width
        self.marks, self.norm = nn.Embedding(SHAPE_COUNT, state_width), nn.LayerNorm(state_width)
        nn.init.normal_(self.marks.weight, std=0.2)
        self.gather = nn.Linear(4 * state_width, 2 * width)
        self.dropout = Dropout(settings.decoder.dropout)
        self.change = nn.Linear(2 * width, 1)
        nn.init.constant_(self.change.bias, -2.5)
        self.context = nn.Linear(2 * width + rank, width)
        self.decoder = Decoder(settings.decoder)
        self.aim, self.bonuses = nn.Linear(width, rank), nn.Linear(width, SIMILARITY_CLASS_COUNT)

    def forward(self, units: Tensor, shapes: Tensor, attended: Tensor, places: Tensor) -> Tensors:
        """Return, for each word, the `change` logit and the decoder's `context` vector."""
        vectors = self.embedding.table(units)
        x = self.lift(vectors) + self.shapes(shapes) * (0.3 if self.pretrained else 1)
        if self.pretrained:
            # A sentence encoder's top layer loses token identity, so average all layers.
            backbone = self.pretrained.model
            outputs = backbone(inputs_embeds=x, attention_mask=attended, output_hidden_states=True)
            states = sum(outputs.hidden_states) / len(outputs.hidden_states)
        else:
            states = self.encoder(x, attended > 0)
        states = self.norm(states + self.marks(shapes))
        context_states = nn.functional.embedding(places, states.flatten(0, 1)).flatten(1)
        hidden = self.dropout(self.gather(context_states).relu())  # [word, 2 width]
        word_embeddings = (
            nn.functional.embedding(places[:, 0], vectors.flatten(0, 1)) * self.embedding.rank**0.5
        )
        change = (hidden * self.change.weight).sum(dim=1) + self.change.bias
        return {
            "change": change,
            "context": self.context(torch.cat([hidden, word_embeddings.to(hidden)], 1)),
        }

    def decode_scripts(self, context: Tensor, token_ids: Tensor) -> Tensor:
        """Return the decoder states for full edit scripts [word, time]."""
        states: Tensor = self.decoder(self.embed_tokens(token_ids) + context[:, None]).states
        return states

    def start(self, units: Tensor, **others: Tensor) -> Tensors:
        return {"source.context": others["context"][:, None]} | super().start(units)

    def step(self, units: Tensor, position: Tensor, **state: Tensor) -> Tensors:
        pasts = unflatten_caches("past", state, len(self.decoder.layers))
        decoded = self.decoder(
            self.embed_tokens(units) + state["source.context"], (), pasts, position
        )
        return {"states": decoded.states} | flatten_caches("next", decoded.caches)

    def head(self, states: Tensor, **word: Tensor) -> Tensors:
        """Score [word, hypothesis, token], with a bonus for tokens spelled like the word."""
        logits = linear(self.aim(states), self.embedding.table.weight, self.embedding.bias)
        neighbor_ids, similarity_classes = (
            word[name][:, None].expand(-1, states.shape[1], -1)
            for name in ("neighbours", "likenesses")
        )
        bonuses = 4 * softplus(self.bonuses(states)).gather(2, similarity_classes)
        logits = logits.scatter(
            2, neighbor_ids, logits.gather(2, neighbor_ids) + bonuses.to(logits)
        )
        return {"log_probabilities": logits.log_softmax(dim=-1)}
