"""SVD of positive pointwise mutual information, tuned as in Levy, Goldberg and Dagan (2015).

The PPMI matrix M is never held in memory. Each epoch multiplies a thin matrix by M or its transpose
and orthonormalizes it, so that it converges to M's top singular vectors (subspace iteration; Halko
and others, 2011).
"""

import numpy as np

from dunnock.core.arrays import Array, Floats
from dunnock.core.jit import inner_kernel
from dunnock.core.simd import Table, as_matrix, as_table, create_table, load, prefetch, store
from dunnock.runtime.threads import map_in_order
from dunnock.tasks.vectors.cooccurrence import Cooccurrences
from dunnock.tasks.vectors.method import VectorMethod

SMOOTHING = 0.75
"""Exponent of the context counts, which reduces PMI's bias towards rare contexts."""
OVERSAMPLING = 0.25
"""Extra dimensions in the subspace, as a fraction of `width`."""
PREFETCH_DISTANCE = 8


class Ppmi(VectorMethod):
    """An epoch's jobs multiply by M; `end_epoch` multiplies by its transpose."""

    can_stop_mid_epoch = False

    def initialize(self, rng: np.random.Generator) -> None:
        weights = np.linspace(1, 0, self.settings.window, endpoint=False, dtype=np.float32)
        self._cooccurrences = Cooccurrences(self.vocabulary, weights, self.seed, self.threads)
        totals = (
            sum(
                np.bincount(shard.words, shard.counts, self.vocabulary_size)
                for shard in self._cooccurrences
            )
            + 1e-9
        )
        smoothed = np.asarray(totals) ** SMOOTHING
        self._log_word_counts = np.log(totals).astype(np.float32)
        self._log_context_probabilities = np.log(smoothed / smoothed.sum()).astype(np.float32)
        self.job_count, self._subspace_width = (
            self._cooccurrences.shard_count,
            self.width + 8 + int(OVERSAMPLING * self.width),
        )
        self._contexts = as_table(
            rng.standard_normal((self.vocabulary_size, self._subspace_width), np.float32)
        )
        self._words = create_table(self.vocabulary_size, self._subspace_width)
        self.state = {"contexts": self._contexts["row"], "words": self._words["row"]}

    def run_job(self, job: int, progress: float, rng: np.random.Generator) -> tuple[float, int]:
        self._multiply_shard(
            job, self._words, self._contexts, self._log_word_counts, self._log_context_probabilities
        )
        return 0.0, 0

    def end_epoch(self) -> None:
        def multiply_transposed(job: int) -> None:
            self._multiply_shard(
                job,
                self._contexts,
                self._words,
                self._log_context_probabilities,
                self._log_word_counts,
            )

        self._orthonormalize(self._words)
        list(map_in_order(multiply_transposed, range(self.job_count), self.threads))
        singular_values, directions = self._orthonormalize(self._contexts)
        words = as_matrix(self._words, self._subspace_width)
        words[:] = words @ (directions * np.sqrt(singular_values))

    def get_vectors(self) -> tuple[Floats, None]:
        return as_matrix(self._words, self.width), None

    def _multiply_shard(
        self, job: int, output: Table, operand: Table, row_offsets: Floats, column_offsets: Floats
    ) -> None:
        rows, columns, counts = self._cooccurrences.load_shard(job)
        values = np.log(counts) - row_offsets[rows] - column_offsets[columns]
        output["row"][job :: self.job_count] = 0
        is_positive = values > 0
        _add_products(output, operand, rows[is_positive], columns[is_positive], values[is_positive])

    def _orthonormalize(self, table: Table) -> tuple[Floats, Floats]:
        """Orthonormalize `table` in place.

        Return its singular values in descending order, and its right singular vectors.
        """
        matrix = as_matrix(table, self._subspace_width)
        blocks = (part.astype(np.float64) for part in np.array_split(matrix, 64))
        eigenvalues, directions = np.linalg.eigh(sum(part.T @ part for part in blocks))
        eigenvalues, directions = eigenvalues[::-1], directions[:, ::-1]
        is_nonzero = eigenvalues > 1e-10 * eigenvalues[0]  # A small vocabulary has low rank.
        singular_values = np.sqrt(np.where(is_nonzero, eigenvalues, 1))
        matrix[:] = matrix @ (directions * is_nonzero / singular_values).astype(np.float32)
        return (singular_values * is_nonzero).astype(np.float32), directions.astype(np.float32)


@inner_kernel
def _add_products(
    output: Table, operand: Table, rows: Array, columns: Array, values: Floats
) -> None:
    for index in range(len(rows)):
        prefetch(operand, columns[min(index + PREFETCH_DISTANCE, len(rows) - 1)])
        store(
            output,
            rows[index],
            load(output, rows[index]) + load(operand, columns[index]) * values[index],
        )
