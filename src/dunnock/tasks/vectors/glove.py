"""GloVe (Pennington, Socher and Manning, 2014): fits dot products to log co-occurrence counts."""

import numpy as np

from dunnock.core.arrays import Array, Floats
from dunnock.core.jit import inner_kernel
from dunnock.core.simd import Table, as_matrix, as_table, dot, load, prefetch, store
from dunnock.tasks.vectors.cooccurrence import Cooccurrences
from dunnock.tasks.vectors.method import VectorMethod

SATURATION_COUNT, WEIGHT_EXPONENT = 10, 0.75
"""GloVe's x_max and alpha: a pair's weight is `min(count / x_max, 1) ** alpha`."""
PREFETCH_DISTANCE = 8


class Glove(VectorMethod):
    """The table holds all word vectors, followed by all context vectors."""

    def initialize(self, rng: np.random.Generator) -> None:
        weights = 1 / np.arange(1, self.settings.window + 1, dtype=np.float32)
        self._cooccurrences = Cooccurrences(self.vocabulary, weights, self.seed, self.threads)
        self.job_count, row_count = self._cooccurrences.shard_count, 2 * self.vocabulary_size
        self._vectors = as_table(
            (rng.random((row_count, self.width), np.float32) - 0.5) / self.width
        )
        self.state = {
            "vectors": self._vectors["row"],
            "biases": np.zeros(row_count, np.float32),
            "squares": np.ones((row_count, 2), np.float32),
        }

    def run_job(self, job: int, progress: float, rng: np.random.Generator) -> tuple[float, int]:
        words, contexts, counts = self._cooccurrences.load_shard(job)
        order = rng.permutation(len(words))
        pairs, counts = (
            np.stack([words[order], self.vocabulary_size + contexts[order]], 1),
            counts[order],
        )
        weights = np.minimum(counts / SATURATION_COUNT, 1) ** WEIGHT_EXPONENT
        learning_rate = self.settings.training.learning_rate
        biases, squared_gradients = self.state["biases"], self.state["squares"]
        loss = _fit_pairs(
            pairs,
            np.log(counts),
            weights,
            self._vectors,
            biases,
            squared_gradients,
            learning_rate,
            self.width,
        )
        return loss, len(pairs)

    def get_vectors(self) -> tuple[Floats, None]:
        matrix = as_matrix(self._vectors, self.width)
        return matrix[: self.vocabulary_size] + matrix[self.vocabulary_size :], None


@inner_kernel
def _fit_pairs(
    pairs: Array,
    log_counts: Floats,
    weights: Array,
    vectors: Table,
    biases: Floats,
    squared_gradients: Floats,
    learning_rate: float,
    width: int,
) -> float:
    """Take one AdaGrad step per pair and return the summed loss.

    `squared_gradients` holds the accumulators: [row, (vector, bias)].
    """
    loss = 0.0
    for index in range(len(pairs)):
        if index + PREFETCH_DISTANCE < len(pairs):
            prefetch(vectors, pairs[index + PREFETCH_DISTANCE, 0])
            prefetch(vectors, pairs[index + PREFETCH_DISTANCE, 1])
        i, j = pairs[index, 0], pairs[index, 1]
        word, context = load(vectors, i), load(vectors, j)
        residual = dot(word, context) + biases[i] + biases[j] - log_counts[index]
        error = weights[index] * residual
        loss += error * residual
        for row, vector, other in ((i, word, context), (j, context, word)):
            step = np.float32(learning_rate) * error
            store(vectors, row, vector - other * (step / np.sqrt(squared_gradients[row, 0])))
            biases[row] -= step / np.sqrt(squared_gradients[row, 1])
            squared_gradients[row, 0] += step * step * dot(other, other) / width
            squared_gradients[row, 1] += step * step
    return loss
