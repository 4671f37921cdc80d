"""Word vector queries: text embeddings, nearest neighbours, similarities and analogies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from dunnock.core.arrays import Array, Floats, Ints, lengths_to_offsets
from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_truncated_list, log
from dunnock.core.settings import Settings
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import ColumnarPredictor, Model, Result, round_scores
from dunnock.runtime.model_file import ModelFile
from dunnock.runtime.threads import map_in_order
from dunnock.runtime.word_table import (
    Ngrams,
    WordTable,
    build_table_arrays,
    compute_means,
    compute_weighted_sums,
)
from dunnock.tasks.vectors.nearest import find_nearest, l2_normalize
from dunnock.text.modality import TEXT
from dunnock.text.pretokenizer import PreTokens, pretokenize
from dunnock.text.word_keys import hash_texts, merge_pretokens

SIF_SMOOTHING = 1e-3
"""In a text embedding, a word with this relative frequency has half the weight of a rare word."""
QUERY_BATCH_SIZE = 2048
"""Number of queries processed at a time."""
_UNKNOWN, _COVERED = -1, -2


class UnknownWordError(DataError, KeyError):
    __str__ = DataError.__str__


class Neighbour(NamedTuple):
    word: str
    similarity: float


@dataclass(slots=True, eq=False)
class Embedding(Result):
    vector: Floats
    neighbours: list[Neighbour] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Embedding) and self.record() == other.record()

    def record(self) -> dict[str, Any]:
        # Without rounding, a float32 converted to float64 would print with sixteen digits.
        record = {"text": self.text, "vector": self.vector.astype(float).round(7).tolist()}
        if self.neighbours is None:
            return record
        return record | {"neighbours": [neighbour._asdict() for neighbour in self.neighbours]}

    def line(self) -> str:
        return " ".join(map(str, self.record()["vector"]))


class VectorOptions(Settings):
    top_k: int = Field(default=0, ge=0, le=1000, description="Also return this many nearest words.")


class WordVectors(Model[Embedding]):
    """Looks a word up by exact spelling, then case-insensitively, then by its n-grams."""

    Options = VectorOptions
    result_type = Embedding
    pipeline_tag = "feature-extraction"
    batch_characters, first_batch_size = 2**17, 256

    @classmethod
    def from_arrays(
        cls,
        words: Sequence[str],
        vectors: Floats,
        counts: Array | None = None,
        ngrams: Ngrams | None = None,
        *,
        int8: bool = True,
        manifest: Manifest | None = None,
        threads: int | None = None,
    ) -> Self:
        """Build a model from `words`, in descending order of frequency, and their `vectors`."""
        if np.ndim(vectors) != 2 or not 0 < len(words) == len(vectors):
            raise DataError(
                f"vectors has shape {np.shape(vectors)}; expected a matrix with one row for "
                f"each of the {len(words):,} words, and at least one word."
            )
        arrays = build_table_arrays(
            words, np.asarray(vectors, np.float32), counts, ngrams, int8=int8
        )
        manifest = manifest or Manifest(task="vectors")
        details = manifest.details | {"words": len(words), "width": np.shape(vectors)[1]}
        file = ModelFile(manifest, arrays, is_mapped=True).replace_manifest(details=details)
        file = file.replace_manifest(kept_in_float=[] if int8 else ["vectors"])
        return cls(file, threads=threads)

    def prepare(self) -> None:
        self.table = WordTable(self.file.arrays)
        self.counts, self.width = self.table.counts, self.table.width

    @property
    def words(self) -> list[str]:
        """The vocabulary, in descending order of frequency."""
        return self.table.words

    def matrix(self, first: int | None = None) -> Floats:
        """Return the vectors of the `first` most frequent words, or of all words if it is None."""
        return self.table.get_vectors(slice(first))

    def __len__(self) -> int:
        return int(self.table.size)

    def __contains__(self, word: object) -> bool:
        """Return whether `word` is in the vocabulary, ignoring n-gram fallback."""
        return isinstance(word, str) and bool(self.table.find_case_variants([word])[0])

    def __getitem__(self, word: str) -> Floats:
        return np.asarray(self.vectors([word])[0])

    # Otherwise Python would iterate by calling `__getitem__(0)`, `__getitem__(1)`, ...
    __iter__ = None

    def __repr__(self) -> str:
        return f"<dunnock vectors model, {len(self):,} words of {self.width} numbers>"

    def predict(self, texts: Sequence[str], options: VectorOptions) -> list[Embedding]:
        vectors, unknown_fractions = self._embed_texts(texts)
        if not options.top_k:
            return list(map(Embedding, texts, vectors, strict=True))
        # Search one text at a time: a matrix product's rounding depends on its shape.
        queries = zip(
            vectors, self.table.find_case_variants(texts), unknown_fractions < 1, strict=True
        )
        neighbours = (
            self.nearest(vector, options.top_k, [rows])[0] if has_vector else []
            for vector, rows, has_vector in queries
        )
        return list(map(Embedding, texts, vectors, neighbours, strict=True))

    def get_columnar_predictor(self, options: VectorOptions) -> ColumnarPredictor | None:
        def predict_columns(texts: list[str]) -> dict[str, Any]:
            return {"text": texts, "vector": self._embed_texts(texts)[0]}

        return None if options.top_k else predict_columns

    def estimate_option_cost(self, options: VectorOptions) -> int:
        return int(self.width + (options.top_k and options.top_k + self.table.stored.size // 500))

    def vectors(self, words: Sequence[str]) -> Floats:
        """Return a vector for each word or phrase. Raise `UnknownWordError` if one has none."""
        words = [words] if isinstance(words, str) else words
        vectors, has_vector = self.look_up_vectors(words)
        if not has_vector.all():
            raise UnknownWordError(
                f"There is no vector for {words[int(has_vector.argmin())][:60]!r}. Check its "
                "spelling, or train with preset='subword' (--preset subword), which covers "
                "out-of-vocabulary words."
            )
        phrases = " ".join(word for word in words if len(word.split()) > 1)
        phrase_words = list(dict.fromkeys(re.findall(r"\w+", phrases)))
        if phrase_words and (
            unknown_words := list(compress(phrase_words, self._embed_texts(phrase_words)[1] == 1))
        ):
            log.warning(
                "Ignored out-of-vocabulary words: %s.",
                format_truncated_list([repr(word[:60]) for word in unknown_words]),
            )
        return vectors

    def look_up_vectors(self, words: Sequence[str]) -> tuple[Floats, Array]:
        """Return the vectors of `words` and a mask of those that have one.

        A phrase has a vector if any of its words does.
        """
        for word in words:
            TEXT.convert_value(word)
        vectors, unknown_fractions = self._embed_texts(words)
        is_phrase = np.array([len(word.split()) > 1 for word in words], bool)
        return vectors, (unknown_fractions < 1) & (is_phrase | (unknown_fractions == 0))

    def similarity(self, one: str, other: str) -> float:
        """Return the cosine similarity of two words or texts."""
        first, second = l2_normalize(self.vectors([one, other]))
        return float(np.clip(first @ second, -1, 1))

    def neighbours(self, word: str, count: int = 10) -> list[Neighbour]:
        return self.neighbours_of([word], count)[0]

    def neighbours_of(self, words: Iterable[str], count: int = 10) -> list[list[Neighbour]]:
        """Return the neighbours of each of `words`. Batching is much faster per word."""
        words = [words] if isinstance(words, str) else list(words)
        return self.nearest(self.vectors(words), count, self._get_query_rows(words))

    def analogy(self, one: str, other: str, third: str, count: int = 10) -> list[Neighbour]:
        """Return the `count` best answers to "`one` is to `other` as `third` is to what?" """
        return self.solve_analogies([(one, other, third)], count)[0]

    def solve_analogies(
        self, questions: Sequence[Sequence[str]], count: int
    ) -> list[list[Neighbour]]:
        words = list(chain.from_iterable(questions))
        unit_vectors, variants = l2_normalize(self.vectors(words)), self._get_query_rows(words)
        excluded_rows = [
            list(chain(*variants[index : index + 3])) for index in range(0, len(words), 3)
        ]
        return self.nearest(
            unit_vectors[1::3] - unit_vectors[::3] + unit_vectors[2::3], count, excluded_rows
        )

    def nearest(
        self, vectors: Floats, count: int = 10, without: Sequence[Sequence[int]] = ()
    ) -> list[list[Neighbour]]:
        """Return the `count` nearest words to each of `vectors`.

        `without` lists the row indices to exclude for each vector.
        """
        if count < 1:
            raise SettingsError(f"count (the number of neighbours) must be 1 or more, not {count}.")
        vectors, table = np.atleast_2d(np.asarray(vectors, np.float32)), self.table
        if vectors.shape[1:] != (self.width,) or not np.isfinite(vectors).all():
            raise DataError(
                f"vectors must be finite and have shape (n, {self.width}); got shape "
                f"{vectors.shape}."
            )
        max_excluded = max(map(len, without), default=0)
        excluded_sets = map(set, without or [()] * len(vectors))

        def search_batch(batch: Floats) -> Iterable[tuple[list[int], list[float]]]:
            rows, cosines = find_nearest(batch, table.stored, count + max_excluded, table.norms)
            return zip(rows.tolist(), round_scores(cosines.clip(-1, 1)).tolist(), strict=True)

        batch_count = max(
            min(self.threads, len(vectors) // 100), len(vectors) // QUERY_BATCH_SIZE, 1
        )
        results = chain(
            *map_in_order(search_batch, np.array_split(vectors, batch_count), self.threads)
        )
        return [
            [
                Neighbour(table.get_word(row), cosine)
                for row, cosine in zip(*result, strict=True)
                if row not in excluded
            ][:count]
            for result, excluded in zip(results, excluded_sets, strict=True)
        ]

    def _get_query_rows(self, words: Sequence[str]) -> list[list[int]]:
        """Return the rows of each word's case variants.

        For a phrase that is not in the vocabulary, return those of its words.
        """
        query_rows = self.table.find_case_variants(words)
        if all(query_rows):
            return query_rows
        phrase_indices = [index for index, word_rows in enumerate(query_rows) if not word_rows]
        pretokens = pretokenize(texts := [words[index] for index in phrase_indices])
        rows = self._find_rows(texts, pretokens)
        known_indices = np.flatnonzero(rows >= 0)
        text_indices = np.searchsorted(pretokens.offsets, known_indices, "right") - 1
        word_variants = self.table.find_case_variants(
            list(map(self.table.get_word, rows[known_indices]))
        )
        for text_index, variants in zip(text_indices, word_variants, strict=True):
            query_rows[phrase_indices[text_index]] += variants
        return query_rows

    @cached_property
    def _weights(self) -> Floats:
        """Smooth inverse frequency (Arora, Liang and Ma, 2017)."""
        return np.asarray(
            SIF_SMOOTHING / (SIF_SMOOTHING + self.counts / self.counts.sum()), np.float32
        )

    def _embed_texts(self, texts: Sequence[str]) -> tuple[Floats, Floats]:
        """Return each text's weighted mean word vector and its fraction of unknown words."""
        pretokens, table = pretokenize(texts), self.table
        rows = self._find_rows(texts, pretokens)
        weights = self._weights[np.maximum(rows, 0)]
        sums, totals = compute_weighted_sums(
            table.stored, table.scales, rows, weights, pretokens.offsets
        )
        unknown_indices = np.flatnonzero(rows == _UNKNOWN)
        for start in range(0, len(unknown_indices) * table.has_ngrams, QUERY_BATCH_SIZE):
            batch = unknown_indices[start : start + QUERY_BATCH_SIZE]
            ngram_vectors = table.infer_oov_vectors(
                pretokens.characters, pretokens.starts[batch], pretokens.ends[batch]
            )
            text_indices, has_vector = (
                np.searchsorted(pretokens.offsets, batch, "right") - 1,
                ngram_vectors.any(axis=1),
            )
            np.add.at(sums, text_indices, ngram_vectors)
            np.add.at(totals, text_indices, has_vector)
            rows[batch[has_vector]] = _COVERED
        unknown_counts, lengths = (
            np.diff(lengths_to_offsets(rows == _UNKNOWN)[pretokens.offsets]),
            np.diff(pretokens.offsets),
        )
        return compute_means(sums, totals), np.where(
            lengths, unknown_counts / np.maximum(lengths, 1), 1
        )

    def _find_rows(self, texts: Sequence[str], pretokens: PreTokens) -> Ints:
        """Return a table row for each pretoken.

        If a whole token or text is in the vocabulary, its first pretoken gets its row and the rest
        get `_COVERED`.
        """
        table, tokens = self.table, merge_pretokens(pretokens)
        rows = table.find(pretokens.hashes)
        text_rows = table.find(hash_texts(pretokens))
        entry_indices = np.flatnonzero(text_rows >= 0).tolist()
        if entry_indices:
            text_rows[entry_indices] = [
                variants[0]
                for variants in table.find_case_variants([texts[i] for i in entry_indices])
            ]
        token_offsets = np.r_[np.searchsorted(pretokens.starts, tokens.starts), len(rows)]
        for entry_rows, offsets in (
            (table.find(tokens.hashes), token_offsets),
            (text_rows, pretokens.offsets),
        ):
            rows[np.repeat(entry_rows >= 0, np.diff(offsets))] = _COVERED
            rows[offsets[:-1][entry_rows >= 0]] = entry_rows[entry_rows >= 0]
        return rows
