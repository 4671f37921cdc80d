"""Batch order across data shards and processes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dunnock.training.learner import Learner


class ShardLoader(NamedTuple):
    """Loads data that does not fit in memory. A learner starts with shard 0."""

    shard_count: int
    load: Callable[[int], Sequence[Any]]
    relative_size: float
    """The total data size divided by the size of shard 0."""


@dataclass
class BatchScheduler:
    """Groups batches into steps. A pass covers one shard, or one epoch without shards."""

    learner: Learner
    seed: int
    batches_per_step: int
    """The total over all processes."""
    shards: ShardLoader | None = None
    _loaded_shard: int = 0

    def count_steps_per_epoch(self) -> int:
        batch_count = len(self.learner.create_batches(np.random.default_rng(self.seed)))
        return math.ceil(
            batch_count * (self.shards.relative_size if self.shards else 1) / self.batches_per_step
        )

    def get_epoch(self, pass_index: int) -> int:
        return pass_index // (self.shards.shard_count if self.shards else 1)

    def create_steps(self, pass_index: int) -> list[list[Any]]:
        """Return the batches of each step in a pass. The last step is padded with the first
        batches.
        """
        if self.shards and self._loaded_shard != (
            shard_index := pass_index % self.shards.shard_count
        ):
            if not (examples := self.shards.load(shard_index)):
                return []
            self.learner.study(examples)
            self._loaded_shard = shard_index
        batches = self.learner.create_batches(np.random.default_rng([self.seed, pass_index]))
        return [
            [batches[i % len(batches)] for i in range(start, start + self.batches_per_step)]
            for start in range(0, len(batches), self.batches_per_step)
        ]
