"""Generative replay, which limits forgetting without the base model's training data.

Distilling on the new texts is not enough, because they may all have a new label. The base model
stores its feature counts, so it can label synthetic texts sampled from those counts.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.core.arrays import Array, Ints
from dunnock.nn.transformer import MASK_VALUE


class Replay:
    def __init__(self, network: nn.Module, counts: Array, rows: Ints, labels: Ints) -> None:
        """`network` has the base model's weights; `rows` and `labels` are their new indices."""
        self._teacher = copy.deepcopy(network).eval().requires_grad_(False)
        self._cumulative_counts, self._rows, self._labels = counts.cumsum(dtype=float), rows, labels

    def sample_rows(self, count: int) -> Ints:
        """Sample `count` rows of base model features in proportion to their frequency."""
        samples = torch.rand(count, dtype=torch.float64).numpy() * self._cumulative_counts[-1]
        return np.asarray(
            self._rows.take(np.searchsorted(self._cumulative_counts, samples), mode="clip")
        )

    def compute_teacher_logits(self, inputs: dict[str, Tensor]) -> Tensor:
        """Return the base model's logits, with the new labels masked."""
        base_logits: Tensor = self._teacher.to(inputs["rows"].device)(**inputs)["logits"].float()
        logits = torch.full_like(base_logits, MASK_VALUE)
        logits[:, self._labels] = base_logits[:, self._labels]
        return logits
