"""Autoregressive networks, which generate text token by token.

Training uses the full-sequence `forward`. Each network is exported as three graphs. `start` returns
the per-sentence constants (`source.*`) and the per-hypothesis cache (`past.*`). `step` takes those
and a token, and returns `states` and the updated cache (`next.*`). `head` scores the states.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from dunnock.config.seq2seq import DecoderTaskSettings, LanguageModelSettings
from dunnock.config.task_settings import EncoderSettings
from dunnock.core.arrays import Arrays
from dunnock.nn.decoders import Decoder, DecoderOutput
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import build_encoder
from dunnock.nn.token_embeddings import CharacterCnnEmbedding, TiedTokenEmbedding
from dunnock.nn.transformer import create_padding_mask

Tensors = dict[str, Tensor]


class AutoregressiveNetwork(nn.Module):
    """`tables` are stored with the weights: the vocabulary and task-specific statistics."""

    decoder: Decoder

    def __init__(self, vocabulary_size: int, settings: DecoderTaskSettings, tables: Arrays) -> None:
        super().__init__()
        self.embedding = TiedTokenEmbedding(
            vocabulary_size, settings.decoder.width, settings.embedding
        )
        for name, array in tables.items():
            self.register_buffer(name, torch.tensor(array))

    @property
    def active_decoder(self) -> Decoder:
        return self.decoder

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(token_ids)
        return vectors

    def start(self, units: Tensor, **others: Tensor) -> Tensors:
        return flatten_caches("past", self.active_decoder.create_initial_caches(units))

    def step(self, units: Tensor, position: Tensor, **state: Tensor) -> Tensors:
        depth = len(self.decoder.layers)
        cross_caches, caches = (
            unflatten_caches("source", state, depth),
            unflatten_caches("past", state, depth),
        )
        cross_caches = [
            (*cross_cache, state["source.mask"]) if cross_cache else ()
            for cross_cache in cross_caches
        ]
        decoded = self.active_decoder(self.embed_tokens(units), cross_caches, caches, position)
        return self.build_outputs(decoded) | flatten_caches("next", decoded.caches)

    def head(self, states: Tensor, **others: Tensor) -> Tensors:
        return {"log_probabilities": self.embedding.compute_log_probabilities(states)}

    def build_outputs(self, decoded: DecoderOutput) -> Tensors:
        return {"states": self.embedding.narrow(decoded.states)}


class EncoderDecoder(AutoregressiveNetwork):
    def __init__(
        self,
        vocabulary_size: int,
        settings: DecoderTaskSettings,
        encoder: EncoderSettings,
        tables: Arrays,
    ) -> None:
        super().__init__(vocabulary_size, settings, tables)
        width, embedding = settings.decoder.width, settings.embedding
        self.source_embedding = (
            None if embedding.shared else TiedTokenEmbedding(vocabulary_size, width, embedding)
        )
        self.encoder = build_encoder(width, encoder)
        self.decoder = Decoder(settings.decoder, self.encoder.width)
        self.gate = nn.Linear(width, 1) if settings.decoder.copying else None

    def forward(self, source: Tensor, real: Tensor, units: Tensor) -> Tensors:
        return self.build_outputs(
            self.active_decoder(self.embed_tokens(units), self._encode_source(source, real))
        )

    def start(self, units: Tensor, **others: Tensor) -> Tensors:
        cross_caches = self._encode_source(units, others["real"])
        constants = flatten_caches("source", (cross_cache[:-1] for cross_cache in cross_caches)) | {
            "source.mask": cross_caches[0][-1]
        }
        return constants | super().start(units)

    def build_outputs(self, decoded: DecoderOutput) -> Tensors:
        """`copying` is the probability of copying the next token from the attended source."""
        assert decoded.attention is not None
        outputs = super().build_outputs(decoded) | {"attention": decoded.attention}
        if self.gate:
            logit = (decoded.states * self.gate.weight).sum(dim=-1) + self.gate.bias
            outputs["copying"] = logit.float().sigmoid()
        return outputs

    def _encode_source(self, source: Tensor, mask: Tensor) -> list[tuple[Tensor, ...]]:
        encoded = self.encoder((self.source_embedding or self.embedding)(source), mask)
        return self.active_decoder.build_cross_caches(encoded, create_padding_mask(mask))


class LanguageModelNetwork(AutoregressiveNetwork):
    """With `embedding.characters`, each token is given as its characters, on an extra axis."""

    def __init__(
        self, vocabulary_size: int, settings: LanguageModelSettings, tables: Arrays
    ) -> None:
        super().__init__(vocabulary_size, settings, tables)
        self.spelling = (
            CharacterCnnEmbedding(settings.decoder.width) if settings.embedding.characters else None
        )
        self.decoder = Decoder(settings.decoder)
        self.backward_decoder = Decoder(settings.decoder) if settings.backward else None
        self.dropout = Dropout(settings.decoder.dropout)

    def forward(self, units: Tensor, *, backward: bool = False) -> Tensors:
        decoder = self.backward_decoder if backward else self.decoder
        assert decoder is not None
        return self.build_outputs(decoder(self.embed_tokens(units)))

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        if self.spelling is None:
            return super().embed_tokens(token_ids)
        if self.training:  # Embed each distinct word of the batch once.
            letters, word_indices = torch.unique(
                token_ids.flatten(0, 1), dim=0, return_inverse=True
            )
            vectors = self.spelling(letters).index_select(0, word_indices)
        else:
            vectors = self.spelling(token_ids.flatten(0, 1))
        return self.embedding.apply_dropout(
            vectors.reshape(token_ids.shape[0], token_ids.shape[1], -1)
        )

    def build_outputs(self, decoded: DecoderOutput) -> Tensors:
        return super().build_outputs(decoded._replace(states=self.dropout(decoded.states)))


def flatten_caches(prefix: str, layers: Iterable[tuple[Tensor, ...]]) -> Tensors:
    return {
        f"{prefix}.{i}.{j}": tensor
        for i, cache in enumerate(layers)
        for j, tensor in enumerate(cache)
    }


def unflatten_caches(
    prefix: str, state: Mapping[str, Tensor], depth: int
) -> list[tuple[Tensor, ...]]:
    """The inverse of `flatten_caches`."""
    layers = [
        sorted(name for name in state if name.startswith(f"{prefix}.{i}.")) for i in range(depth)
    ]
    return [tuple(state[name] for name in names) for names in layers]
