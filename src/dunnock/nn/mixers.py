"""Mixers: the causal token-mixing sublayers of a decoder.

`forward` maps a full sequence [batch, time, width] to the same shape, without access to later
positions. `step` computes one more position of each hypothesis [sentence, beam, width] from its
cache, `past`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import glu, linear

from dunnock.config.seq2seq import DecoderSettings
from dunnock.core.registry import Registry
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import concatenate_window
from dunnock.nn.transformer import SelfAttention, compute_attention, create_causal_mask

DecoderCache = tuple[Tensor, ...]
"""Self-attention or recurrent state. Each tensor is [sentence, beam, ...]."""


class Mixer(nn.Module, ABC):
    needs_positions = True
    first_past: list[tuple[int, ...]]
    """The shapes, for one hypothesis, of the zero tensors of the initial cache."""

    @abstractmethod
    def step(self, x: Tensor, past: DecoderCache) -> tuple[Tensor, DecoderCache]: ...


MIXERS: Registry[Callable[[DecoderSettings], Mixer]] = Registry("mixer")


@MIXERS.register("transformer")
class CausalSelfAttention(Mixer):
    """The cache holds the previous keys and values. `step` needs no causal mask."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.attention = SelfAttention(settings.width, settings.heads)
        self.first_past = [(settings.heads, 0, self.attention.head_size)] * 2

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention(x, create_causal_mask(torch.arange(x.shape[1], device=x.device)))
        return y

    def step(self, x: Tensor, past: DecoderCache) -> tuple[Tensor, DecoderCache]:
        attention = self.attention
        projected = attention.project(x)
        projected = projected.reshape(
            projected.shape[0], projected.shape[1], 3 * attention.heads, 1, attention.head_size
        )
        # [sentence, beam, head, 1, size]
        query, key, value = projected.split(attention.heads, dim=2)
        keys, values = torch.cat([past[0], key], dim=3), torch.cat([past[1], value], dim=3)
        context, _ = compute_attention(query, keys, values)
        context = context.reshape(context.shape[0], context.shape[1], -1)
        return attention.output(context), (keys, values)


@MIXERS.register("lstm")
class LstmMixer(Mixer):
    """As in `BiLSTM`, tanh bounds the input, so int8 quantization needs no dynamic scale."""

    needs_positions = False

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.width = settings.width
        self.lstm = nn.LSTM(self.width, self.width, batch_first=True)
        # LSTM states are small relative to the residual stream.
        self.norm = nn.LayerNorm(self.width)
        self.dropout = Dropout(settings.recurrent_dropout)
        self.first_past = [(self.width,)] * 2

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.dropout.p:  # Weight dropout (Merity and others 2018).
            weights = {"weight_hh_l0": self.dropout(self.lstm.weight_hh_l0)}
            states, _ = functional_call(self.lstm, weights, x.tanh())
        else:
            states, _ = self.lstm(x.tanh())
        y: Tensor = self.norm(states)
        return y

    def step(self, x: Tensor, past: DecoderCache) -> tuple[Tensor, DecoderCache]:
        (hidden, cell), (input_weight, hidden_weight, bias, hidden_bias) = (
            past,
            self.lstm.parameters(),
        )
        gates = linear(x.tanh(), input_weight, bias) + linear(hidden, hidden_weight, hidden_bias)
        input_gate, forget_gate, candidate, output_gate = torch.split(gates, self.width, dim=-1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        hidden = output_gate.sigmoid() * cell.tanh()
        return self.norm(hidden), (hidden, cell)


@MIXERS.register("gated-cnn")
class CausalConvolution(Mixer):
    """A gated linear unit over a position and the previous two (Gehring and others 2017)."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.filters = nn.Linear(3 * settings.width, 2 * settings.width)
        self.first_past = [(settings.width,)] * 2

    def forward(self, x: Tensor) -> Tensor:
        return glu(self.filters(concatenate_window(x, (-2, -1, 0))))

    def step(self, x: Tensor, past: DecoderCache) -> tuple[Tensor, DecoderCache]:
        return glu(self.filters(torch.cat([*past, x], dim=-1))), (past[1], x)
