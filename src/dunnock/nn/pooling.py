"""Poolers reduce `states` [batch, time, width] to [batch, width]. `mask` is False on padding.

A row that has only padding gives zeros.
"""

from torch import Tensor, nn

from dunnock.nn.transformer import MASK_VALUE


def _sum_over_time(values: Tensor, *, training: bool) -> Tensor:
    """In ONNX Runtime, ReduceSum's rounding depends on the batch shape; CumSum's does not."""
    return values.sum(dim=1) if training else values.cumsum(dim=1)[:, -1]


class MeanPooler(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        token_mask = mask.unsqueeze(-1).float()
        total = _sum_over_time(states * token_mask, training=self.training)
        return total / token_mask.sum(dim=1).clamp(min=1)


class MaxPooler(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        maxima = states.masked_fill(~mask.unsqueeze(-1), MASK_VALUE).amax(dim=1)
        return maxima * mask[:, :1].to(states.dtype)


class AttentionPooler(nn.Module):
    """A mean weighted by softmax(u . tanh(W h + b)), as in Yang and others (2016)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.query = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        token_mask = mask.unsqueeze(-1)  # [batch, time, 1]
        scores = self.query(self.hidden(states).tanh()).masked_fill(~token_mask, MASK_VALUE)
        weights: Tensor = scores.softmax(dim=1) * token_mask.to(states.dtype)
        return _sum_over_time(weights * states, training=self.training)


POOLERS = {"mean": MeanPooler, "max": MaxPooler, "attention": AttentionPooler}
