"""Decoder layers: a causal mixer, cross-attention and a feed-forward block.

Any mixer can be combined with any attention. Without a source, the decoder is a language model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dunnock.config.seq2seq import DecoderSettings
from dunnock.nn.attention import build_attention
from dunnock.nn.dropout import Dropout
from dunnock.nn.mixers import MIXERS, DecoderCache
from dunnock.nn.transformer import FeedForward, encode_positions

CrossAttentionCache = tuple[Tensor, ...]
"""One layer's source keys, values and mask; empty if the layer has no cross-attention."""


class DecoderOutput(NamedTuple):
    states: Tensor
    attention: Tensor | None
    """The weights [batch, head, time, source] of the last cross-attention layer."""
    caches: list[DecoderCache]
    hidden_states: list[Tensor]
    """The output of each layer."""


class DecoderLayer(nn.Module):
    """x <- x + sublayer(norm(x)), for the mixer, cross-attention and feed-forward block in turn"""

    def __init__(self, settings: DecoderSettings, source_width: int) -> None:
        super().__init__()
        width = settings.width
        self.mixer_norm, self.mixer = nn.LayerNorm(width), MIXERS[settings.layer](settings)
        self.has_cross_attention, self.has_feed_forward = source_width > 0, settings.expansion > 0
        if self.has_cross_attention:
            self.attention_norm = nn.LayerNorm(width)
            self.attention = build_attention(source_width, settings)
        if self.has_feed_forward:
            self.feed_norm, self.feed = nn.LayerNorm(width), FeedForward(width, settings.expansion)
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, x: Tensor, cross_cache: CrossAttentionCache, cache: DecoderCache
    ) -> tuple[Tensor, Tensor | None, DecoderCache]:
        normed, weights = self.mixer_norm(x), None
        mixed, cache = self.mixer.step(normed, cache) if cache else (self.mixer(normed), cache)
        x = x + self.dropout(mixed)
        if self.has_cross_attention:
            context, weights = self.attention(self.attention_norm(x), *cross_cache)
            x = x + self.dropout(context)
        if self.has_feed_forward:
            x = x + self.dropout(self.feed(self.feed_norm(x)))
        return x, weights, cache


class Decoder(nn.Module):
    def __init__(self, settings: DecoderSettings, source_width: int = 0) -> None:
        super().__init__()
        self.width, cross_attention_depth = settings.width, settings.attending or settings.depth
        self._layers = [
            DecoderLayer(settings, source_width if layer_index < cross_attention_depth else 0)
            for layer_index in range(settings.depth)
        ]
        self.layers = nn.ModuleList(self._layers)
        self.norm = nn.LayerNorm(self.width)

    def build_cross_caches(self, source: Tensor, mask: Tensor) -> list[CrossAttentionCache]:
        return [
            (*layer.attention.project_source(source), mask) if layer.has_cross_attention else ()
            for layer in self._layers
        ]

    def create_initial_caches(self, reference: Tensor) -> list[DecoderCache]:
        """Return zero caches for one hypothesis per row of `reference`."""
        return [
            tuple(
                torch.zeros(reference.shape[0], 1, *shape, device=reference.device)
                for shape in layer.mixer.first_past
            )
            for layer in self._layers
        ]

    def forward(
        self,
        x: Tensor,
        cross_caches: Sequence[CrossAttentionCache] = (),
        caches: Sequence[DecoderCache] = (),
        position: Tensor | None = None,
    ) -> DecoderOutput:
        """Decode full sequences [batch, time, width].

        With `caches`, decode one `position` of the hypotheses [sentence, beam, width] instead.
        Cross-attention treats both alike: the hypotheses of a beam share a source, as do the
        positions of a sequence.
        """
        if self._layers[0].mixer.needs_positions:
            positions = torch.arange(x.shape[1], device=x.device) if position is None else position
            x = x + encode_positions(positions, self.width).to(x.dtype)
        attention, next_caches, outputs, empty_caches = None, [], [], [()] * len(self._layers)
        for layer, cross_cache, cache in zip(
            self._layers, cross_caches or empty_caches, caches or empty_caches, strict=True
        ):
            x, weights, next_cache = layer(x, cross_cache, cache)
            attention = attention if weights is None else weights
            next_caches.append(next_cache)
            outputs.append(x)
        return DecoderOutput(self.norm(x), attention, next_caches, outputs)
