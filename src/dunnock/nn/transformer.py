"""The Transformer (Vaswani and others 2017), with pre-layer normalization."""

import math

import torch
from torch import Tensor, nn

from dunnock.core.errors import SettingsError
from dunnock.nn.dropout import Dropout

MASK_VALUE = -1e4
"""Added to a score, it gives an attention weight of exactly 0. Unlike -inf, it cannot cause NaN."""


def encode_positions(positions: Tensor, width: int) -> Tensor:
    """PE(p) = [sin(p w_0), sin(p w_1), ..., cos(p w_0), cos(p w_1), ...]"""
    # w_i = 10000 ^ (-2 i / width)
    frequencies = 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions.unsqueeze(-1) * frequencies  # [time, width / 2]
    return torch.cat([angles.sin(), angles.cos()], dim=-1)[:, :width]


def create_padding_mask(token_mask: Tensor) -> Tensor:
    """M[j] = MASK_VALUE if position j is padding, else 0"""
    return torch.where(token_mask, 0.0, MASK_VALUE)[:, None, None]  # [batch, 1, 1, key]


def create_causal_mask(positions: Tensor) -> Tensor:
    """M[i, j] = 0 if j <= i, else MASK_VALUE"""
    return torch.where(positions <= positions[:, None], 0.0, MASK_VALUE)  # [query, key]


def compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """A = softmax(Q K' / sqrt(d) + M). Return A V and A."""
    scores = queries @ keys.transpose(-1, -2) / math.sqrt(int(keys.shape[-1]))  # [..., query, key]
    if mask is not None:
        scores = scores + mask.to(scores.dtype)
    weights = scores.softmax(dim=-1)
    return weights @ values, weights


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, time, width] -> [batch, head, time, width / heads]"""
    return x.reshape(x.shape[0], x.shape[1], heads, -1).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """[batch, head, time, width / heads] -> [batch, time, width]"""
    x = x.transpose(1, 2)
    return x.reshape(x.shape[0], x.shape[1], -1)


class SelfAttention(nn.Module):
    """y = [head_1, ..., head_h] W_o, where head_i = Attention(x W_qi, x W_ki, x W_vi)"""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, compute_head_size(width, heads)
        self.project = nn.Linear(width, 3 * width)  # Fused W_q, W_k and W_v
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        projected = split_heads(self.project(x), 3 * self.heads)
        queries, keys, values = torch.split(projected, self.heads, dim=1)
        context, _ = compute_attention(queries, keys, values, mask)
        y: Tensor = self.output(join_heads(context))
        return y


class CrossAttention(nn.Module):
    """Multi-head attention whose keys and values are computed once from the encoder output."""

    def __init__(self, width: int, source_width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, compute_head_size(width, heads)
        self.query = nn.Linear(width, width)
        self.project = nn.Linear(source_width, 2 * width)  # W_k and W_v
        self.output = nn.Linear(width, width)

    def project_source(self, source: Tensor) -> tuple[Tensor, Tensor]:
        projected = split_heads(self.project(source), 2 * self.heads)
        keys, values = torch.split(projected, self.heads, dim=1)
        return keys, values

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        context, weights = compute_attention(
            split_heads(self.query(x), self.heads), keys, values, mask
        )
        return self.output(join_heads(context)), weights


class FeedForward(nn.Module):
    """y = max(0, x W_1 + b_1) W_2 + b_2"""

    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.widen = nn.Linear(width, expansion * width)
        self.narrow = nn.Linear(expansion * width, width)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.narrow(self.widen(x).relu())
        return y


class EncoderLayer(nn.Module):
    """x <- x + SelfAttention(norm(x)), and then x <- x + FeedForward(norm(x))"""

    def __init__(self, width: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.attention = nn.LayerNorm(width), SelfAttention(width, heads)
        self.feed_norm, self.feed = nn.LayerNorm(width), FeedForward(width, expansion)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), mask))
        y: Tensor = x + self.dropout(self.feed(self.feed_norm(x)))
        return y


def compute_head_size(width: int, heads: int) -> int:
    if width % heads:
        raise SettingsError(
            f"width={width} is not divisible by heads={heads}. Change width or heads."
        )
    return width // heads
