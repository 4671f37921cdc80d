"""Muon (Jordan et al. 2024): momentum with orthogonalized matrix updates.

`torch.optim.Muon` always computes in bfloat16, which is many times slower on CPUs without it.
"""

import math
from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.95
ADAMW_UPDATE_RMS = 0.2
"""The typical RMS of an AdamW update. Matching it lets both use one learning rate."""


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        matrices: list[Tensor],
        *,
        learning_rate: float,
        weight_decay: float,
        dtype: torch.dtype,
    ) -> None:
        super().__init__([{"params": matrices}], {"lr": learning_rate, "peak": learning_rate})
        self.weight_decay, self.dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            stacked = gradients[0].new_empty(len(matrices), *shape, dtype=self.dtype)
            torch._foreach_copy_(stacked.unbind(), gradients)
            step_size = group["lr"] * ADAMW_UPDATE_RMS * math.sqrt(max(shape))
            torch._foreach_mul_(matrices, 1 - group["lr"] * self.weight_decay)
            torch._foreach_sub_(
                matrices, orthogonalize_matrices(stacked).float().unbind(), alpha=step_size
            )


def orthogonalize_matrices(x: Tensor) -> Tensor:
    """Move the singular values of each matrix towards 1 with four Newton-Schulz iterations."""
    is_tall = x.shape[1] > x.shape[2]
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = x.mT @ x if is_tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, *((x, factor) if is_tall else (factor, x)), beta=3.4445)
    return x
