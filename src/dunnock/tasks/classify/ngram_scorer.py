"""N-gram classifier inference as Numba kernels, because it is too little work for a graph call.

logits = head(sum of importance * row, over the text's n-grams) / |importances| + bias
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from dunnock.core.arrays import Array, Arrays, Floats, Hashes, Ints
from dunnock.core.jit import kernel, vector_kernel
from dunnock.runtime.graph import Graph
from dunnock.runtime.weights import dequantize, get_rows_and_scales
from dunnock.tasks.classify.settings import NgramSettings
from dunnock.text.characters import Characters, encode_characters
from dunnock.text.hashing import KeyTable, find_keys, get_bucket
from dunnock.text.ngrams import (
    MAX_KEYS_PER_WORD,
    NgramConfig,
    Ngrams,
    extract_ngrams,
    hash_word_pairs,
    mask_first_occurrences,
    write_word_keys,
)
from dunnock.text.pretokenizer import find_pretokens

CACHE_FLOATS = 2**22


class NgramVocabulary:
    """A model's n-grams: their sorted hash `keys`, and the `importance` weight of each."""

    def __init__(self, keys: Array, importance: Floats) -> None:
        self.keys, self.importance = keys.view(np.uint64), importance
        self.table = KeyTable.from_keys(keys)

    def look_up_ngrams(self, text_ngrams: Ngrams) -> tuple[Arrays, Ints]:
        """Return the network's inputs, and the indices of the in-vocabulary `text_ngrams`."""
        rows = self.table.find_indices(text_ngrams.keys)
        known_indices = np.flatnonzero(rows >= 0)
        return {
            "rows": rows[known_indices],
            "bounds": np.searchsorted(known_indices, text_ngrams.offsets),
        }, known_indices


class WordCache(threading.local):
    """A thread-local, direct-mapped cache of each recent word's summed n-gram rows."""

    def __init__(self, width: int) -> None:
        slot_count = min(CACHE_FLOATS // width, 2**18)
        self.arrays = np.zeros(slot_count, np.uint64), np.empty((slot_count, width + 1), np.float32)


class NgramScorer:
    def __init__(self, settings: NgramSettings, arrays: Arrays, graph: Graph | None) -> None:
        self.shape, self._graph = settings.shape, graph
        self.vocabulary = NgramVocabulary(arrays["keys"], importance := arrays["importance"])
        self.rows, self.scales = get_rows_and_scales(arrays, "table.weight")
        self.head = dequantize(arrays, "head.weight") if "head.weight" in arrays else None
        self._bias = arrays["bias"]
        row_count, width = self.rows.shape
        if any(array.shape != (row_count,) for array in (arrays["keys"], importance, self.scales)):
            raise ValueError(
                "the arrays keys, importance and table.weight differ in size: expected "
                f"{row_count} rows"
            )
        if (len(self._bias), width) != ((width, width) if self.head is None else self.head.shape):
            raise ValueError(
                f"bias has shape {self._bias.shape}, which does not match table.weight of "
                f"shape {self.rows.shape} or head.weight"
            )
        factors = np.stack([importance * self.scales, importance**2], axis=1)
        rows = self.rows.view()
        # Match arrays loaded from a file: Numba would compile again for a writeable array.
        rows.flags.writeable = False
        self._kernel_arguments: tuple[Any, ...] = (
            *self.shape,
            *self.vocabulary.table,
            factors,
            rows,
        )
        self._cache = WordCache(width)

    def compute_logits(self, texts: Sequence[str]) -> Floats:
        if self._graph is not None:
            return self._graph(
                self.vocabulary.look_up_ngrams(extract_ngrams(texts, self.shape))[0]
            )["logits"]
        sums = np.empty((len(texts), self.rows.shape[1]), np.float32)
        _sum_ngram_rows(
            *encode_characters(texts), sums, *self._cache.arrays, *self._kernel_arguments
        )
        if self.head is not None:
            sums = _apply_head(sums, self.head)
        sums += self._bias
        return sums


@kernel
def _sum_ngram_rows(
    characters: Characters,
    text_starts: Ints,
    sums: Floats,
    cached_words: Hashes,
    cached_sums: Floats,
    min_length: int,
    max_length: int,
    pair_window: int,
    keys: Hashes,
    directory: Array,
    factors: Floats,
    rows: Array,
) -> None:
    """Fill `sums` [text, width]. Flat arguments minimize Numba's call overhead."""
    shape, width = NgramConfig(min_length, max_length, pair_window), rows.shape[1]
    offsets, starts, ends, words = find_pretokens(characters, text_starts)
    is_new = mask_first_occurrences(words, offsets)
    pairs, pair_offsets = hash_word_pairs(words, offsets, pair_window)
    pair_rows = np.empty(len(pairs), np.int64)
    find_keys(pairs, keys, directory, pair_rows)
    _remove_unknown(pairs, pair_rows, pair_offsets)
    is_new_pair = mask_first_occurrences(pairs[: pair_offsets[-1]], pair_offsets)

    word_ngram_keys, word_ngram_rows = (
        np.empty(MAX_KEYS_PER_WORD, np.uint64),
        np.empty(MAX_KEYS_PER_WORD, np.int64),
    )
    new_pretokens, total = np.empty(len(words), np.int64), np.empty(width + 1, np.float32)
    for text_index in range(len(sums)):
        for column in range(width + 1):
            total[column] = 0
        # Collect the first occurrences in advance to avoid an unpredictable branch.
        new_count = 0
        for pretoken in range(offsets[text_index], offsets[text_index + 1]):
            new_pretokens[new_count] = pretoken
            new_count += is_new[pretoken]
        for pretoken in new_pretokens[:new_count]:
            word = words[pretoken]
            slot = get_bucket(word, len(cached_words))
            if cached_words[slot] != word:
                count = write_word_keys(
                    characters, starts[pretoken], ends[pretoken], word, shape, word_ngram_keys
                )
                find_keys(word_ngram_keys[:count], keys, directory, word_ngram_rows)
                cached_words[slot] = word
                for column in range(width + 1):
                    cached_sums[slot, column] = 0
                _add_rows(word_ngram_rows[:count], factors, rows, cached_sums[slot])
            for column in range(width + 1):
                total[column] += cached_sums[slot, column]
        for pair in range(pair_offsets[text_index], pair_offsets[text_index + 1]):
            if not is_new_pair[pair]:
                pair_rows[pair] = -1
        _add_rows(
            pair_rows[pair_offsets[text_index] : pair_offsets[text_index + 1]], factors, rows, total
        )
        scale = np.float32(1 / np.sqrt(total[width] + 1e-12))
        for column in range(width):
            sums[text_index, column] = total[column] * scale


@kernel
def _remove_unknown(keys: Hashes, rows: Ints, offsets: Ints) -> None:
    """Remove, in place, the entries where `rows` is -1, and update `offsets`."""
    kept_count = start = np.uint64(0)
    for text_index in range(1, len(offsets)):
        end = np.uint64(offsets[text_index])
        for i in range(start, end):
            keys[kept_count], rows[kept_count] = keys[i], rows[i]
            kept_count += np.uint64(rows[i] >= 0)
        start, offsets[text_index] = end, kept_count


@kernel
def _add_rows(row_indices: Ints, factors: Floats, rows: Array, total: Floats) -> None:
    """Add the weighted rows at `row_indices` to `total`.

    `factors` has each row's weight and squared importance; `total[-1]` accumulates the latter.
    """
    width, squares = rows.shape[1], np.float32(0)
    for i in range(len(row_indices)):
        if row_indices[i] >= 0:
            row = np.uint64(row_indices[i])
            weight = factors[row, 0]
            squares += factors[row, 1]
            for column in range(width):
                total[column] += weight * np.float32(rows[row, column])
    total[width] += squares


@vector_kernel
def _apply_head(vectors: Floats, head: Floats) -> Floats:
    """Return `vectors @ head.T`. BLAS has batch-dependent rounding and its own thread pool."""
    products = np.empty((len(vectors), len(head)), np.float32)
    for text_index in range(len(vectors)):
        for label in range(len(head)):
            total = np.float32(0)
            for column in range(head.shape[1]):
                total += vectors[text_index, column] * head[label, column]
            products[text_index, label] = total
    return products
