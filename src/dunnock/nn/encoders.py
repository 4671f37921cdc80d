"""Encoders compute a contextual vector for each token.

An encoder is built from (input width, `EncoderSettings`) and has a `width`. It maps `states`
[batch, time, input width] and a `mask` [batch, time], False on padding, to [batch, time, width].
Padding must not affect the output at other positions.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dunnock.config.task_settings import EncoderSettings
from dunnock.core.registry import Registry
from dunnock.nn.dropout import Dropout
from dunnock.nn.reversing import create_reverser
from dunnock.nn.transformer import EncoderLayer, create_padding_mask, encode_positions

MIN_AUTOCAST_LSTM_WIDTH = 256
"""On a CPU, a narrower LSTM is no faster in 16 bits."""


class Encoder(nn.Module):
    width: int


LAYERS: Registry[Callable[[int, EncoderSettings], Encoder]] = Registry("layer")


def build_encoder(input_width: int, settings: EncoderSettings) -> Encoder:
    return LAYERS[settings.layer](input_width, settings)


def concatenate_window(states: Tensor, offsets: Sequence[int]) -> Tensor:
    """Concatenate, for each position, the vectors at `offsets` from it, with zero padding.

    A linear layer on the result is a convolution, in a form that has fast int8 kernels.
    """
    left_padding, right_padding = -min(offsets), max(offsets)
    padded = nn.functional.pad(states, (0, 0, left_padding, right_padding))
    return torch.cat(
        [padded[:, left_padding + offset : (offset - right_padding) or None] for offset in offsets],
        dim=-1,
    )


@LAYERS.register("none")
class IdentityEncoder(Encoder):
    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = input_width

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return states


@LAYERS.register("cnn")
class TrigramCNN(Encoder):
    """Residual maxout convolutions of kernel size 3, with dilations 1, 2, 4, 1, ..."""

    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = settings.width
        widths = [input_width] + [self.width] * (settings.depth - 1)
        self.filters = nn.ModuleList(nn.Linear(3 * width, 2 * self.width) for width in widths)
        self.norms = nn.ModuleList(nn.LayerNorm(self.width) for _ in widths)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        token_mask = mask.unsqueeze(-1).to(states.dtype)
        for layer_index, (filters, norm) in enumerate(zip(self.filters, self.norms, strict=True)):
            dilation = 2 ** (layer_index % 3)
            projected = filters(
                concatenate_window(states * token_mask, (-dilation, 0, dilation))
            )  # [batch, time, 2 width]
            update = self.dropout(norm(torch.maximum(*projected.split(self.width, dim=-1))))
            states = states + update if layer_index else update
        return states


@LAYERS.register("kim")
class KimCNN(Encoder):
    """Parallel convolutions of kernel sizes 3, 4 and 5 (Kim 2014), each with `width` filters."""

    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = 3 * settings.width
        self.windows = [range(-1, 2), range(-1, 3), range(-2, 3)]
        self.filters = nn.ModuleList(
            nn.Linear(len(window) * input_width, settings.width) for window in self.windows
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        states = states * mask.unsqueeze(-1).to(states.dtype)
        pairs = zip(self.filters, self.windows, strict=True)
        responses = [filters(concatenate_window(states, window)) for filters, window in pairs]
        return torch.cat(responses, dim=-1).relu()


class PositionalEncoder(Encoder):
    """Base class of residual encoders that add position encodings to their input."""

    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = width = settings.width
        self.adapt = nn.Linear(input_width, width) if input_width != width else nn.Identity()
        self.norm = nn.LayerNorm(width)

    def add_positions(self, states: Tensor) -> Tensor:
        x: Tensor = self.adapt(states)
        positions = torch.arange(x.shape[1], device=x.device)
        return x + encode_positions(positions, self.width).to(x.dtype)


@LAYERS.register("transformer")
class TransformerEncoder(PositionalEncoder):
    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__(input_width, settings)
        shape = settings.width, settings.heads, max(settings.expansion, 1), settings.dropout
        self.layers = nn.ModuleList(EncoderLayer(*shape) for _ in range(settings.depth))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        x, padding = self.add_positions(states), create_padding_mask(mask)
        for layer in self.layers:
            x = layer(x, padding)
        encoded: Tensor = self.norm(x)
        return encoded


@LAYERS.register("gated-cnn")
class GatedCNN(PositionalEncoder):
    """Gated linear units over windows of three tokens (Gehring and others 2017)."""

    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__(input_width, settings)
        width, layer_indices = self.width, range(settings.depth)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layer_indices)
        self.filters = nn.ModuleList(nn.Linear(3 * width, 2 * width) for _ in layer_indices)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        x = self.add_positions(states)
        token_mask = mask.unsqueeze(-1).to(x.dtype)
        for norm, filters in zip(self.norms, self.filters, strict=True):
            projected = filters(
                concatenate_window(norm(x) * token_mask, (-1, 0, 1))
            )  # [batch, time, 2 width]
            x = x + self.dropout(nn.functional.glu(projected))
        encoded: Tensor = self.norm(x)
        return encoded


@LAYERS.register("lstm")
class BiLSTM(Encoder):
    """Two LSTMs per layer. One gets reversed sequences, so padding comes last for both."""

    def __init__(self, input_width: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = 2 * settings.width
        widths = [input_width] + [self.width] * (settings.depth - 1)
        self.forwards = nn.ModuleList(nn.LSTM(width, settings.width) for width in widths)
        self.backwards = nn.ModuleList(nn.LSTM(width, settings.width) for width in widths)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        reverse = create_reverser(mask, time_first=True)
        # With inputs in [-1, 1], like its states, an LSTM needs no dynamic scales in int8.
        states = states.transpose(0, 1).float().tanh()  # [time, batch, width]
        use_autocast = (
            torch.is_autocast_enabled("cpu") and self.width >= 2 * MIN_AUTOCAST_LSTM_WIDTH
        )
        with torch.autocast("cpu", torch.get_autocast_dtype("cpu"), enabled=use_autocast):
            for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
                directions = (
                    forwards(states)[0],
                    reverse(backwards(reverse(states))[0]),
                )
                states = self.dropout(torch.cat(directions, dim=-1))
        return states.transpose(0, 1)
