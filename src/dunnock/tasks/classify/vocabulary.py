"""Select a model's n-gram vocabulary and compute each n-gram's importance weight."""

from collections.abc import Iterator, Sequence

import numpy as np

from dunnock.core.arrays import Array, Arrays, Hashes, Ints, lengths_to_offsets
from dunnock.runtime.batching import batch_texts
from dunnock.tasks.classify.settings import NgramSettings
from dunnock.text.counting import count_values, merge_counts
from dunnock.text.hashing import KeyTable
from dunnock.text.ngrams import WORD, Ngrams, extract_ngrams

KIND_WEIGHTS = np.array([2.0, 1.0, 2.5, 1.5])
"""Weights of words, character n-grams, bigrams and skip-grams."""


def build_vocabulary(
    texts: Sequence[str],
    labels: Sequence[Sequence[int]],
    settings: NgramSettings,
    extra_keys: Hashes,
) -> Arrays:
    """Return `keys`, `counts` and `importance` of the most frequent n-grams and `extra_keys`."""
    most_frequent = count_values(
        (batch_ngrams.keys for _, batch_ngrams in _extract_ngram_batches(texts, settings)),
        settings.most,
    )
    keys, counts = merge_counts([most_frequent, (extra_keys, np.zeros(len(extra_keys)))])
    return _build_tables(keys, counts, _compute_importance(texts, labels, keys, settings))


def extend_vocabulary(base_arrays: Arrays, texts: Sequence[str], settings: NgramSettings) -> Arrays:
    """Add the most frequent n-grams of `texts` to the vocabulary in `base_arrays`.

    Existing n-grams keep their importance. New ones get the median, because the new data may have
    only one label.
    """
    most_frequent = count_values(
        (batch_ngrams.keys for _, batch_ngrams in _extract_ngram_batches(texts, settings)),
        settings.most,
    )
    base_keys, base_counts = base_arrays["keys"].view(np.uint64), base_arrays["counts"]
    keys, counts = merge_counts([most_frequent, (base_keys, base_counts)])
    importance = np.full(len(keys), np.median(base_arrays["importance"]))
    importance[np.searchsorted(keys, base_keys)] = base_arrays["importance"]
    return _build_tables(keys, counts, importance)


def _build_tables(keys: Hashes, counts: Ints, importance: Array) -> Arrays:
    statistics = {"counts": counts.astype(np.float32), "importance": importance.astype(np.float32)}
    return {"keys": keys.view(np.int64), **statistics}


def _compute_importance(
    texts: Sequence[str], labels: Sequence[Sequence[int]], keys: Hashes, settings: NgramSettings
) -> Array:
    """Return kind weight * sqrt(idf) * (KL(P(label|n-gram) || P(label)) + 0.01) ** selectivity."""
    if not settings.weighted:
        return np.ones(len(keys))

    kinds = np.full(len(keys), WORD)
    label_count = max(map(max, filter(None, labels))) + 2  # The last is for "no label".
    labels = [row or [label_count - 1] for row in labels]
    pairs, joint_counts = count_values(
        _generate_cooccurrences(texts, labels, label_count, keys, kinds, settings)
    )
    rows, columns = np.divmod(pairs, label_count)
    ngram_counts = np.bincount(rows, joint_counts, len(keys))
    label_priors = np.bincount(columns, joint_counts)[columns] / joint_counts.sum()

    # All labels that never co-occur with an n-gram have the same posterior-to-prior ratio.
    prior = settings.prior
    unseen_ratio = prior / (ngram_counts + prior)
    posteriors = (joint_counts + prior * label_priors) / (ngram_counts[rows] + prior)
    divergence = np.bincount(rows, posteriors * np.log(posteriors / label_priors), len(keys))
    divergence += (
        (1 - np.bincount(rows, label_priors, len(keys))) * unseen_ratio * np.log(unseen_ratio)
    )
    idf = 1 + np.log((1 + len(texts)) / (1 + np.clip(ngram_counts, 1, len(texts))))
    importance = KIND_WEIGHTS.take(kinds, mode="clip") * idf**0.5
    importance *= (np.maximum(divergence, 0) + 0.01) ** settings.selectivity
    return np.asarray(importance)


def _extract_ngram_batches(
    texts: Sequence[str], settings: NgramSettings
) -> Iterator[tuple[slice, Ngrams]]:
    start = 0
    for batch in batch_texts(texts, 2**18):
        yield slice(start, start := start + len(batch)), extract_ngrams(batch, settings.shape)


def _generate_cooccurrences(
    texts: Sequence[str],
    labels: Sequence[Sequence[int]],
    label_count: int,
    keys: Hashes,
    kinds: Ints,
    settings: NgramSettings,
) -> Iterator[Ints]:
    """Yield row * `label_count` + label per n-gram occurrence, and fill `kinds` in place."""
    key_table = KeyTable.from_keys(keys)
    for text_slice, batch_ngrams in _extract_ngram_batches(texts, settings):
        rows = key_table.find_indices(batch_ngrams.keys)
        kinds[rows[rows >= 0]] = batch_ngrams.kinds[rows >= 0]
        text_indices = np.repeat(
            np.arange(len(batch_ngrams.offsets) - 1), [len(row) for row in labels[text_slice]]
        )
        lengths = np.diff(batch_ngrams.offsets)[text_indices]
        occurrences = np.arange(lengths.sum())
        occurrences += np.repeat(
            batch_ngrams.offsets[text_indices] - lengths_to_offsets(lengths)[:-1], lengths
        )
        pairs = rows[occurrences] * label_count + np.repeat(
            np.concatenate(labels[text_slice]), lengths
        )
        yield pairs[pairs >= 0]
