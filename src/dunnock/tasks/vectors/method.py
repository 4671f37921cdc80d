"""The base class of word vector algorithms, which split an epoch into jobs for any thread."""

from abc import ABC, abstractmethod

import numpy as np

from dunnock.core.arrays import Arrays, Floats
from dunnock.runtime.word_table import Ngrams
from dunnock.tasks.vectors.corpus import Vocabulary
from dunnock.tasks.vectors.settings import VectorSettings


class VectorMethod(ABC):
    job_count: int
    """Number of jobs per epoch."""
    state: Arrays
    """All arrays that jobs update in place. A checkpoint stores them."""
    can_stop_mid_epoch = True
    """Whether the vectors are usable if training stops within an epoch."""

    def __init__(
        self, vocabulary: Vocabulary, settings: VectorSettings, seed: int, threads: int
    ) -> None:
        self.vocabulary, self.settings, self.seed = vocabulary, settings, seed
        self.threads, self.vocabulary_size, self.width = (
            threads,
            len(vocabulary.words),
            settings.width,
        )
        self.initialize(np.random.default_rng(seed))

    @abstractmethod
    def initialize(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def run_job(self, job: int, progress: float, rng: np.random.Generator) -> tuple[float, int]:
        """Return the summed loss and its number of terms. `progress` ranges from 0 to 1."""

    def end_epoch(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def get_vectors(self) -> tuple[Floats, Ngrams | None]: ...
