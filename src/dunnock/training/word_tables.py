"""Construction of the lookup tables for word features."""

from collections.abc import Callable, Sequence

import numpy as np

from dunnock.config.task_settings import EncoderTaskSettings
from dunnock.core.arrays import Arrays, Hashes, Ints
from dunnock.formats.gazetteer import read_gazetteer
from dunnock.nn.embeddings import WordEmbedding
from dunnock.runtime.model_file import ModelFile
from dunnock.runtime.weights import dequantize
from dunnock.text.counting import count_values, merge_counts
from dunnock.text.gazetteer import compile_gazetteer
from dunnock.text.ranges import batch_by_length, split_windows
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer
from dunnock.training.static_vectors import load_vectors

_BATCH_SIZE = 2**18
_TABLE_NAMES = ("keys", "counts", "vector_keys", "gazetteer_keys", "gazetteer_codes", "splitter")


def build_word_tables(
    texts: Sequence[str],
    settings: EncoderTaskSettings,
    gazetteer: str | None = None,
    *,
    base_model: ModelFile | None = None,
    transform: Callable[[AnnotatedPreTokens], AnnotatedPreTokens] = lambda words: words,
) -> tuple[Arrays, AnnotatedPreTokens]:
    """Return the tables for `WordEmbedding` and `WordFeatures`, and `texts` as words.

    All tables of `base_model` are kept, and only new features are added.
    """
    tables: Arrays = {"keys": np.empty(0, np.int64), "counts": np.zeros(1, np.float32)}
    if base_model:
        stored = base_model.get_layer_arrays("embedding")
        tables = {name: stored[name] for name in _TABLE_NAMES if name in stored}
        tables |= {"vectors": dequantize(stored, "vectors")} if "vectors" in stored else {}
    elif gazetteer:
        names = compile_gazetteer(read_gazetteer(gazetteer))
        tables["gazetteer_keys"], tables["gazetteer_codes"] = names
    if settings.pretrained.model and not base_model:
        from dunnock.training.encoders import describe_encoder

        tables["splitter"] = describe_encoder(settings.pretrained)
    features = WordFeaturizer(settings.embedding, tables)
    words = transform(features.annotate(texts, at_tokens=True))
    _, starts, lengths = split_windows(words.pretokens.offsets, _BATCH_SIZE)
    groups = batch_by_length(lengths, _BATCH_SIZE, _BATCH_SIZE)
    keys, counts = count_values(
        (_extract_feature_keys(features, words, starts[group], lengths[group]) for group in groups),
        settings.embedding.most,
    )
    keys, counts = merge_counts(
        [(keys, counts), (tables["keys"].view(np.uint64), tables["counts"][1:])]
    )
    tables |= {"keys": keys.view(np.int64), "counts": np.r_[0, counts].astype(np.float32)}
    if (settings.vectors.file or settings.vectors.encoder) and not base_model:
        keys, values = load_vectors(settings.vectors, texts, settings.training)
        tables |= {"vector_keys": keys.view(np.int64), "vectors": np.pad(values, ((1, 0), (0, 0)))}
    return tables, words


def build_word_embedding(
    tables: Arrays, settings: EncoderTaskSettings, base_model: ModelFile | None
) -> WordEmbedding:
    """Build the layer for `tables`. With `base_model`, the encoder's weights are not loaded."""
    encoder = None
    if settings.pretrained.model:
        from dunnock.training.encoders import load_encoder

        encoder = load_encoder(settings.pretrained, tables["splitter"] if base_model else None)
    return WordEmbedding(settings.embedding, tables, encoder)


def _extract_feature_keys(
    features: WordFeaturizer, words: AnnotatedPreTokens, starts: Ints, lengths: Ints
) -> Hashes:
    types, _, keys = features.assign_types(words, starts, lengths)
    used_keys = keys[types[types > 0] - 1]
    return used_keys[used_keys > 0]
