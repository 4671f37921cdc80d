"""Builds the word vector models of an alignment."""

import numpy as np

from dunnock.core.arrays import Floats
from dunnock.runtime.manifest import Manifest
from dunnock.tasks.vectors.nearest import l2_normalize
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.text.word_keys import hash_entries


def map_vectors(model: WordVectors, matrix: Floats) -> WordVectors:
    """Apply `matrix` and normalize the word vectors to unit length.

    N-gram vectors are mapped too, so that out-of-vocabulary words are also in the shared space.
    """
    vectors, ngrams = model.matrix() @ matrix, model.table.get_ngrams()
    if ngrams:
        median_norm = np.median(np.linalg.norm(vectors, axis=1))
        ngrams = ngrams._replace(vectors=ngrams.vectors @ (matrix / median_norm))
    return WordVectors.from_arrays(
        model.words, l2_normalize(vectors), model.counts, ngrams, manifest=_merge_manifests(model)
    )


def merge_vectors(source: WordVectors, target: WordVectors) -> WordVectors:
    """Merge two vocabularies. A word in both gets the frequency-weighted mean of its vectors."""
    words = source.words + target.words
    frequencies = np.concatenate([model.counts / model.counts.sum() for model in (source, target)])
    _, first_indices, rows = np.unique(hash_entries(words), return_index=True, return_inverse=True)
    sums, totals = (
        np.zeros((len(first_indices), source.width), np.float32),
        np.bincount(rows, frequencies),
    )
    np.add.at(sums, rows, np.concatenate([source.matrix(), target.matrix()]) * frequencies[:, None])
    order = np.lexsort((first_indices, -totals))
    counts = totals[order] * (source.counts.sum() + target.counts.sum()) / 2
    spellings = [words[index] for index in first_indices[order]]
    return WordVectors.from_arrays(
        spellings, l2_normalize(sums[order]), counts, manifest=_merge_manifests(source, target)
    )


def _merge_manifests(*models: WordVectors) -> Manifest:
    """Keep data records and licences. Scores and settings do not apply to mapped vectors."""
    manifests = [model.file.manifest for model in models]
    return Manifest(
        task="vectors",
        preset="aligned",
        data=[record for manifest in manifests for record in manifest.data],
        licence="; ".join(
            dict.fromkeys(manifest.licence for manifest in manifests if manifest.licence)
        ),
    )
