"""Reversal of padded sequences."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def create_reverser(mask: Tensor, *, time_first: bool = False) -> Callable[[Tensor], Tensor]:
    """Return a function that reverses each sequence and keeps its padding at the end.

    `mask` [batch, time] is False on padding. The function takes [batch, time, width], or [time,
    batch, width] if `time_first` is set.
    """
    batch, time = mask.shape
    steps = torch.arange(time, device=mask.device)[:, None]
    rows = torch.arange(batch, device=mask.device)
    mirrored = torch.where(mask.T, mask.sum(dim=1) - 1 - steps, steps)  # [time, batch]
    order = mirrored * batch + rows if time_first else (mirrored + rows * time).T
    return lambda states: nn.functional.embedding(order, states.flatten(0, 1))
