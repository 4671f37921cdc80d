"""A linear-chain CRF over tags, which shares its dynamic programs with decoding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.core.arrays import Ints, Mask
from dunnock.decoding.crf import MASKED_SCORE, compute_negative_log_likelihood


class CRF(nn.Module):
    """Only transitions set in `allowed` [from tag, to tag] have nonzero probability."""

    def __init__(self, allowed: Mask) -> None:
        super().__init__()
        self.allowed = allowed
        self.transitions = nn.Parameter(torch.zeros(allowed.shape))

    def compute_loss(self, emissions: Tensor, offsets: Ints, path: Ints) -> Tensor:
        """Sum -log P(`path`) over the sequences in `emissions` [position, tag]; none is empty."""
        loss: Tensor = _NegativeLogLikelihoodFunction.apply(
            emissions.float(), self.transitions, self.allowed, offsets, path
        )
        return loss


class _NegativeLogLikelihoodFunction(torch.autograd.Function):
    """One compiled call instead of a loop of small tensor operations per position."""

    @staticmethod
    def forward(
        ctx: Any, emissions: Tensor, transitions: Tensor, allowed: Mask, offsets: Ints, path: Ints
    ) -> Tensor:
        masked_transitions = np.where(
            allowed, transitions.numpy(force=True), np.float32(MASKED_SCORE)
        )
        with np.errstate(all="ignore"):  # The training loop reports a loss that is not finite.
            loss, *gradients = compute_negative_log_likelihood(
                emissions.numpy(force=True), offsets, masked_transitions, path
            )
        ctx.save_for_backward(*(torch.from_numpy(gradient).to(emissions) for gradient in gradients))
        return torch.tensor(loss, dtype=torch.float64).to(emissions)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad_outputs[0] * gradient for gradient in ctx.saved_tensors), None, None, None
