"""Fast CPU dropout. Sampling a float per element would take a tenth of a training step."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Uses one random byte per element, so `probability` is rounded to a multiple of 1/256."""

    def __init__(self, probability: float) -> None:
        super().__init__(probability)
        self.threshold = min(round(256 * probability), 255)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return values
        random_words = values.new_empty(-(-values.numel() // 8), dtype=torch.int64).random_(
            -(2**63), None
        )
        noise = random_words.view(torch.uint8)[: values.numel()].view(values.shape)
        # Computes `noise >= threshold`. Clamping is vectorized, and comparison is not.
        keep_mask = noise.clamp_(self.threshold - 1, self.threshold).sub_(self.threshold - 1)
        return values * keep_mask.to(values.dtype).mul_(256 / (256 - self.threshold))
