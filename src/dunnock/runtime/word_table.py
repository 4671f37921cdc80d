"""The word vector table of a model file. Opening it reads no vector."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Arrays, Floats, Hashes, Ints, lengths_to_offsets
from dunnock.core.errors import ModelFileError
from dunnock.core.jit import vector_kernel
from dunnock.runtime.weights import get_rows_and_scales, quantize
from dunnock.text.characters import Characters
from dunnock.text.hashing import KeyTable
from dunnock.text.word_keys import hash_character_ngrams, hash_entries

BATCH_SIZE = 2**14
"""Rows per batch."""
_INT64_ARRAYS = ("spelling_bounds", "keys", "key_rows", "ngram_keys", "lengths")
_DTYPES = {
    "spellings": ("int8",),
    **dict.fromkeys(("vectors", "ngrams"), ("int8", "float32")),
    **dict.fromkeys(("vectors.scales", "ngrams.scales", "norms", "counts"), ("float32",)),
    **dict.fromkeys(_INT64_ARRAYS, ("int64",)),
}


class Ngrams(NamedTuple):
    """Character n-gram vectors, used to infer vectors for out-of-vocabulary words."""

    keys: Hashes
    """Sorted."""
    vectors: Floats
    lengths: tuple[int, int]
    """The minimum and maximum n-gram length."""


def build_table_arrays(
    words: Sequence[str],
    vectors: Floats,
    counts: Array | None = None,
    ngrams: Ngrams | None = None,
    *,
    int8: bool = True,
) -> Arrays:
    """Return the arrays of a `WordTable`.

    `words` are in descending frequency. Without `counts`, they are estimated by Zipf's law.
    """
    encoded_words = [word.encode(errors="surrogatepass") for word in words]
    key_batches = (
        hash_entries(words[start : start + BATCH_SIZE])
        for start in range(0, len(words), BATCH_SIZE)
    )
    keys = np.concatenate(list(key_batches))
    order = np.argsort(keys, kind="stable")
    if counts is None:
        counts = len(words) / np.arange(1, len(words) + 1)
    arrays: Arrays = {
        "spellings": np.frombuffer(b"".join(encoded_words), np.int8),
        "spelling_bounds": lengths_to_offsets(np.fromiter(map(len, encoded_words), np.int64)),
        "keys": keys[order].view(np.int64),
        "key_rows": order,
        "counts": counts.astype(np.float32),
    }
    matrices = {"vectors": vectors}
    if ngrams is not None:
        matrices["ngrams"] = ngrams.vectors
        arrays |= {"ngram_keys": ngrams.keys.view(np.int64), "lengths": np.array(ngrams.lengths)}
    for name, matrix in matrices.items():
        arrays |= quantize(name, matrix) if int8 else {name: np.ascontiguousarray(matrix)}
    stored = arrays["vectors"]
    return arrays | {"norms": np.sqrt(np.einsum("ij,ij->i", stored, stored, dtype=np.float32))}


class WordTable:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.stored, self.scales = get_rows_and_scales(arrays, "vectors")
        self.counts, self.norms = arrays["counts"], arrays["norms"]
        """`norms` are those of the stored rows, before scaling."""
        self.size, self.width = self.stored.shape
        self.has_ngrams = "ngrams" in arrays
        self._validate_arrays()
        self._keys = KeyTable.from_keys(arrays["keys"])

    def _validate_arrays(self) -> None:
        """Validate shapes, dtypes and row indices, because the kernels have no bounds checks."""
        arrays, rows = self._arrays, self._arrays["key_rows"]
        per_word_arrays = self.scales, self.counts, self.norms, arrays["keys"], rows
        is_valid = {array.shape for array in (*per_word_arrays, arrays["spelling_bounds"][1:])} == {
            (self.size,)
        }
        is_valid &= arrays["spellings"].ndim == 1
        is_valid &= all(
            arrays[name].dtype in dtypes for name, dtypes in _DTYPES.items() if name in arrays
        )
        if self.has_ngrams:
            ngrams, scales = get_rows_and_scales(arrays, "ngrams")
            min_length, max_length = arrays["lengths"].tolist()
            is_valid &= (
                ngrams.shape == (*arrays["ngram_keys"].shape, self.width) and ngrams.ndim == 2
            )
            is_valid &= scales.shape == ngrams.shape[:1] and 0 < min_length <= max_length < 100
        if not is_valid or not 0 <= rows.min() <= rows.max() < self.size:
            raise ValueError("the shapes, dtypes or indices of its word table do not fit together")

    def get_word(self, row: int) -> str:
        start, end = self._arrays["spelling_bounds"][row : row + 2]
        return _decode_word(self._arrays["spellings"][start:end].tobytes())

    @cached_property
    def words(self) -> list[str]:
        word_bytes = self._arrays["spellings"].tobytes()
        offsets = pairwise(self._arrays["spelling_bounds"].tolist())
        return [_decode_word(word_bytes[start:end]) for start, end in offsets]

    def get_vectors(self, rows: Ints | slice) -> Floats:
        return np.multiply(self.stored[rows], self.scales[rows, None], dtype=np.float32)

    def iter_entries(self) -> Iterator[tuple[str, Floats]]:
        for start in range(0, self.size, BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            yield from zip(self.words[rows], self.get_vectors(rows), strict=True)

    def find(self, keys: Hashes) -> Ints:
        """Return the row of the most frequent word for each key, or -1."""
        indices = self._keys.find_indices(keys)
        return np.where((indices < 0) | (keys == 0), -1, self._arrays["key_rows"][indices])

    def find_case_variants(self, words: Sequence[str]) -> list[list[int]]:
        """Return the rows that differ from each word at most in case; an exact match first."""
        keys, query_keys = self._keys.keys[: self.size], hash_entries(words)
        starts, ends = (
            np.searchsorted(keys, query_keys, side).tolist() for side in ("left", "right")
        )
        variants = []
        for word, start, end in zip(words, starts, ends, strict=True):
            rows = self._arrays["key_rows"][start:end].tolist()
            variants.append(
                sorted(rows, key=lambda row: self.get_word(row) != word) if rows[1:] else rows
            )
        return variants

    def get_ngrams(self) -> Ngrams | None:
        if not self.has_ngrams:
            return None
        stored, scales = get_rows_and_scales(self._arrays, "ngrams")
        keys, (min_length, max_length) = (
            self._arrays["ngram_keys"],
            self._arrays["lengths"].tolist(),
        )
        return Ngrams(keys.view(np.uint64), stored * scales[:, None], (min_length, max_length))

    def infer_oov_vectors(self, characters: Characters, starts: Ints, ends: Ints) -> Floats:
        """Return the mean of each word's known n-grams; zeros if it has none."""
        if not self.has_ngrams:
            return np.zeros((len(starts), self.width), np.float32)
        keys, offsets = hash_character_ngrams(
            characters, starts, ends, *self._arrays["lengths"].tolist()
        )
        rows = self._ngram_keys.find_indices(keys)
        weights = (rows >= 0).astype(np.float32)
        return compute_means(
            *compute_weighted_sums(
                *get_rows_and_scales(self._arrays, "ngrams"), rows, weights, offsets
            )
        )

    @cached_property
    def _ngram_keys(self) -> KeyTable:
        return KeyTable.from_keys(self._arrays["ngram_keys"])


def _decode_word(word_bytes: bytes) -> str:
    """Decode one word. Validating all words at load time would require reading them all."""
    try:
        return word_bytes.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise ModelFileError("The words of this model are damaged. Copy it again.") from None


@vector_kernel
def compute_weighted_sums(
    stored: Array, scales: Floats, rows: Ints, weights: Floats, offsets: Ints
) -> tuple[Floats, Floats]:
    """Return the weighted sum and total weight of each group of `rows`, skipping negative rows."""
    sums = np.zeros((len(offsets) - 1, stored.shape[1]), np.float32)
    totals = np.zeros(len(sums), np.float32)
    for group in range(len(sums)):
        for index in range(offsets[group], offsets[group + 1]):
            row = rows[index]
            if row >= 0:
                totals[group] += weights[index]
                weight = weights[index] * scales[row]
                for column in range(stored.shape[1]):
                    sums[group, column] += weight * np.float32(stored[row, column])
    return sums, totals


def compute_means(sums: Floats, totals: Floats) -> Floats:
    return np.asarray(sums / np.where(totals > 0, totals, 1)[:, None], np.float32)
