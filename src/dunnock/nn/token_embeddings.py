"""Token embeddings and the tied output layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from dunnock.config.seq2seq import TokenEmbeddingSettings
from dunnock.nn.dropout import Dropout
from dunnock.nn.encoders import concatenate_window

CHUNK_ROWS = 512
"""Rows of logits per chunk, sized to fit in the CPU cache."""


class TiedTokenEmbedding(nn.Module):
    """Tied input and output embeddings, with two projections if `rank` differs from `width`."""

    def __init__(self, vocabulary_size: int, width: int, settings: TokenEmbeddingSettings) -> None:
        super().__init__()
        self.rank = rank = settings.width or width
        self.table = nn.Embedding(vocabulary_size, rank)
        nn.init.normal_(self.table.weight, std=0.5 / math.sqrt(rank))
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.widen = nn.Linear(rank, width, bias=False) if rank != width else nn.Identity()
        self.narrow = nn.Linear(width, rank, bias=False) if rank != width else nn.Identity()
        self.word_dropout, self.dropout = Dropout(settings.word_dropout), Dropout(settings.dropout)

    def forward(self, units: Tensor) -> Tensor:
        """x = sqrt(d) E[token]"""
        return self.apply_dropout(self.widen(self.table(units) * math.sqrt(self.rank)))

    def apply_dropout(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        # Halves the memory traffic of all later operations.
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        output: Tensor = self.dropout(x * self.word_dropout(torch.ones_like(x[..., :1])))
        return output

    def compute_log_probabilities(self, states: Tensor) -> Tensor:
        """log P(token) = log softmax(h E' + b), for `states` h already projected by `narrow`"""
        return linear(states, self.table.weight, self.bias).float().log_softmax(dim=-1)

    def compute_log_likelihoods(self, states: Tensor, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's log probability of its target token, and its mean over all tokens."""
        table, bias = self.table.weight, self.bias
        log_likelihoods: Tensor = _LogLikelihoodFunction.apply(states, table, bias, token_ids)
        # Log probabilities have the same differences as logits, and the mean logit is the logit of
        # the mean embedding.
        logit_margin = (states * (self.table(token_ids) - table.mean(dim=0))).sum(dim=1)
        return log_likelihoods, log_likelihoods - (logit_margin + bias[token_ids] - bias.mean())


class _LogLikelihoodFunction(torch.autograd.Function):
    """d log p(token) / d logits = one-hot - p, so only p is saved, in the matmul dtype.

    Autograd would traverse five such matrices in float32, which is slower than the matmuls.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, table: Tensor, bias: Tensor, token_ids: Tensor) -> Tensor:
        device = states.device.type
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            states, table, bias = (x.to(dtype) for x in (states, table, bias))
        p = states.new_empty(len(states), len(table))
        for start in range(0, len(states), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            torch.softmax(linear(states[rows], table, bias), dim=1, out=p[rows])
        target_indices = torch.arange(len(p), device=p.device), token_ids
        target_probabilities = p[target_indices].float()
        p[target_indices] = (target_probabilities - 1).to(p.dtype)
        ctx.save_for_backward(states, table, p)
        return (target_probabilities + 1e-30).log()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        states, table, errors = ctx.saved_tensors
        factors = -grad_outputs[0][:, None].to(table.dtype)
        bias_gradient = (factors.T @ errors)[0]
        return factors * (errors @ table), errors.T @ (factors * states), bias_gradient, None


class CharacterCnnEmbedding(nn.Module):
    """Embed a word from its bytes: convolutions, max pooling and highway layers.

    See Kim and others 2016.
    """

    CHARACTER_WIDTH = 16

    def __init__(self, width: int) -> None:
        super().__init__()
        self.letters = nn.Embedding(256, self.CHARACTER_WIDTH, padding_idx=0)
        self.windows = [range(2), range(-1, 2), range(-1, 3), range(-2, 3)]
        self.filters = nn.ModuleList(
            nn.Linear(len(window) * self.CHARACTER_WIDTH, (width + i) // len(self.windows))
            for i, window in enumerate(self.windows)
        )
        self.highways = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(2))
        self.width, self.norm = width, nn.LayerNorm(width)

    def forward(self, letters: Tensor) -> Tensor:
        """Map `letters` [word, character] (byte value + 1, or 0 for padding) to [word, width]."""
        embedded, pairs = self.letters(letters), zip(self.filters, self.windows, strict=True)
        responses = [filters(concatenate_window(embedded, window)) for filters, window in pairs]
        x = torch.cat([response.max(dim=1).values for response in responses], dim=-1).tanh()
        for highway in self.highways:
            # x <- t relu(x W_h) + (1 - t) x, where the gate t is initially near 0
            transformed, gate = highway(x).split(self.width, dim=-1)
            x = x + (gate - 2).sigmoid() * (transformed.relu() - x)
        normed: Tensor = self.norm(x)
        return normed
