"""Skip-gram and CBOW (Mikolov and others, 2013), with n-grams as Bojanowski and others (2017)."""

from collections.abc import Iterator, Sequence

import numpy as np

from dunnock.core.arrays import Array, Floats, Hashes, Ints, lengths_to_offsets
from dunnock.core.simd import as_matrix, create_table
from dunnock.runtime.word_table import BATCH_SIZE, Ngrams, compute_means, compute_weighted_sums
from dunnock.tasks.vectors.corpus import BLOCK_SIZE
from dunnock.tasks.vectors.method import VectorMethod
from dunnock.tasks.vectors.settings import NgramSettings
from dunnock.tasks.vectors.windows import ThreadBuffers, Weights, train_block
from dunnock.text.characters import encode_characters
from dunnock.text.counting import count_values
from dunnock.text.hashing import KeyTable
from dunnock.text.word_keys import hash_character_ngrams

SMOOTHING = 0.75
"""Negative samples are drawn in proportion to word counts raised to this power."""
MIN_RATE_FRACTION = 0.004
"""The final learning rate, as a fraction of the initial one."""
MAX_UNSCALED_WINDOW = 20
"""Skip-gram applies a window's updates together. Wider windows would overshoot, so their learning
rate is scaled down.
"""


class Word2Vec(VectorMethod):
    def initialize(self, rng: np.random.Generator) -> None:
        self.job_count = len(self.vocabulary.corpus.blocks)
        self._ngram_keys, parts, offsets = _build_word_parts(
            self.vocabulary.words, self.settings.ngrams
        )
        inputs = create_table(self.vocabulary_size + len(self._ngram_keys), self.width)
        for start in range(0, len(inputs), BATCH_SIZE):
            batch = as_matrix(inputs[start : start + BATCH_SIZE], self.width)
            batch[:] = (2 * rng.random(batch.shape, np.float32) - 1) / self.width
        self._weights = Weights(
            inputs, create_table(self.vocabulary_size, self.width), parts, offsets
        )
        self.state = {"inputs": inputs["row"], "outputs": self._weights.outputs["row"]}

        self._negative_count = self.settings.negatives * self.settings.draws
        # Each block takes a slice of this shuffled table, so negative sampling costs nothing per
        # word.
        cumulative_weights = np.cumsum(self.vocabulary.counts**SMOOTHING)
        length = max(40 * self.vocabulary_size, 8 * BLOCK_SIZE * self._negative_count)
        repeats = np.diff(
            np.rint(cumulative_weights * length / cumulative_weights[-1]).astype(np.int64),
            prepend=0,
        )
        self._negatives = np.repeat(np.arange(self.vocabulary_size, dtype=np.int32), repeats)
        rng.shuffle(self._negatives)

    def run_job(self, job: int, progress: float, rng: np.random.Generator) -> tuple[float, int]:
        settings, window = self.settings, self.settings.window
        words, line_offsets = self.vocabulary.sample_block(job, rng)
        sample_count = len(words) * self._negative_count
        start = rng.integers(len(self._negatives) - sample_count)
        negatives = self._negatives[start : start + sample_count].reshape(-1, self._negative_count)
        window_sizes = rng.integers(1, window + 1, len(words), np.int32)
        decay = (1 - progress) / settings.training.falling
        learning_rate = settings.training.learning_rate * float(
            np.clip(decay, MIN_RATE_FRACTION, 1)
        )
        learning_rate *= (
            min(MAX_UNSCALED_WINDOW / window, 1) ** 2 if settings.method == "skipgram" else 1
        )
        ring_size, target_count = 2 ** (2 * window).bit_length(), self._negative_count + 1
        buffers = ThreadBuffers(
            ring=create_table(ring_size, self.width),
            initial_ring=create_table(ring_size, self.width),
            context=np.zeros(ring_size, np.int32),
            targets=np.zeros(target_count, np.int32),
            old_targets=create_table(target_count, self.width),
            errors=np.zeros((ring_size, target_count), np.float32),
            negative_weight=np.float32(1 / settings.draws),
        )
        is_cbow = settings.method == "cbow"
        return train_block(
            words,
            line_offsets,
            window_sizes,
            negatives,
            self._weights,
            buffers,
            window,
            learning_rate,
            is_cbow,
        )

    def get_vectors(self) -> tuple[Floats, Ngrams | None]:
        inputs, _, parts, offsets = self._weights
        matrix, settings = as_matrix(inputs, self.width), self.settings.ngrams
        if not len(self._ngram_keys):
            return matrix, None
        ones = np.ones(max(len(parts), len(matrix)), np.float32)
        vectors = compute_means(*compute_weighted_sums(matrix, ones, parts, ones, offsets))
        lengths = settings.shortest, settings.longest
        return vectors, Ngrams(self._ngram_keys, matrix[self.vocabulary_size :], lengths)


def _build_word_parts(words: Sequence[str], settings: NgramSettings) -> tuple[Hashes, Array, Array]:
    """Return the n-gram keys, each word's input rows, and the offsets of those rows.

    A word's own row precedes its n-gram rows.
    """
    word_rows = np.arange(len(words), dtype=np.int32)
    if not settings.most:
        return np.empty(0, np.uint64), word_rows, np.arange(len(words) + 1)

    def iter_ngram_batches() -> Iterator[tuple[Hashes, Ints]]:
        for start in range(0, len(words), BATCH_SIZE):
            characters, word_offsets = encode_characters(words[start : start + BATCH_SIZE])
            yield hash_character_ngrams(
                characters, word_offsets[:-1], word_offsets[1:], settings.shortest, settings.longest
            )

    keys, counts = count_values(
        (batch_keys for batch_keys, _ in iter_ngram_batches()), settings.most
    )
    # An n-gram of a single word would duplicate that word's own row.
    keys = keys[counts > 1]
    table, rows, lengths = KeyTable.from_keys(keys), [], []
    for batch_keys, offsets in iter_ngram_batches():
        ngram_rows = table.find_indices(batch_keys)
        rows.append((len(words) + ngram_rows[ngram_rows >= 0]).astype(np.int32))
        lengths.append(np.diff(lengths_to_offsets(ngram_rows >= 0)[offsets]))
    offsets = lengths_to_offsets(np.concatenate(lengths))
    parts = np.insert(np.concatenate(rows), offsets[:-1], word_rows)
    return keys, parts, offsets + np.arange(len(offsets))
