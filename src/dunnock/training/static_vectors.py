"""Static word vectors for initialization, read from a file or distilled from an encoder."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.config.task_settings import PretrainedSettings, TrainingSettings, VectorSettings
from dunnock.core.arrays import Floats, Hashes
from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, log
from dunnock.datasets.download import locate_source
from dunnock.formats.word_vectors import read_vectors
from dunnock.nn.pooling import MeanPooler
from dunnock.nn.token_embeddings import TiedTokenEmbedding
from dunnock.runtime.model_file import ModelFile, is_model_name
from dunnock.runtime.word_table import WordTable
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.subwords import SubwordTokenizer
from dunnock.text.vocabulary import Vocabulary

MAX_WORD_LENGTH = 40


def load_vectors(
    settings: VectorSettings, texts: Sequence[str], training_settings: TrainingSettings
) -> tuple[Hashes, Floats]:
    """Return sorted keys and their vectors, scaled to unit variance, for a model of `texts`."""
    by_key = (
        _read_vectors_by_key(settings, texts)
        if settings.file
        else _distill_vectors(settings, texts, training_settings)
    )
    keys = sorted(by_key)
    vectors = np.stack([by_key[key] for key in keys])
    return np.array(keys, np.uint64), vectors / max(vectors.std(), np.float32(1e-6))


def initialize_token_embeddings(network: nn.Module, vocabulary: Vocabulary, file: str) -> None:
    """Initialize whole-word token embeddings from `file`, rotated and scaled to each table."""
    spellings = [spelling.decode(errors="replace") for spelling in vocabulary.token_bytes]
    by_key = _read_vectors_by_key(VectorSettings(file=file, most=0), spellings)
    token_vectors = {
        token_id: by_key[key]
        for token_id, key in _find_single_pretokens(spellings)
        if key in by_key and spellings[token_id].startswith(" ")
    }
    vectors = np.array(list(token_vectors.values()), ndmin=2)
    left, singular_values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    for module in network.modules():
        if isinstance(module, TiedTokenEmbedding) and len(token_vectors) > 1:
            table, components = module.table.weight.data, (left * singular_values)[:, : module.rank]
            rotated = torch.tensor(components) @ nn.init.orthogonal_(
                torch.empty(components.shape[1], module.rank)
            )
            # Keep part of the random initialization to distinguish "The" from "the".
            rows = list(token_vectors)
            table[rows] = table[rows] / 2 + rotated * table.std() / rotated.std().clamp(1e-9)


def _read_vectors_by_key(settings: VectorSettings, texts: Sequence[str]) -> dict[int, Floats]:
    """Return vectors by key. Among case variants such as "Paris" and "paris", keep the first."""
    assert settings.file is not None
    training_keys = set(pretokenize(texts).hashes.tolist())
    entries, vectors = _read_entries(Path(locate_source(settings.file))), dict[int, Floats]()
    while chunk := list(islice(entries, 10_000)):
        for index, key in _find_single_pretokens([token for token, _ in chunk]):
            if len(vectors) < settings.most or key in training_keys:
                vectors.setdefault(key, chunk[index][1])
    if not (covered_count := len(training_keys & vectors.keys())):
        raise DataError(f"{settings.file} has none of the training words. Check its language.")
    log.info(
        "%s has vectors for %d of %d training words.",
        settings.file,
        covered_count,
        len(training_keys),
    )
    return vectors


def _read_entries(path: Path) -> Iterator[tuple[str, Floats]]:
    if not is_model_name(path):
        return read_vectors(path)
    file = ModelFile.read(path)
    if file.manifest.task != "vectors":
        raise DataError(f"{path} is a {file.manifest.task} model; expected word vectors.")
    return WordTable(file.arrays).iter_entries()


def _distill_vectors(
    settings: VectorSettings, texts: Sequence[str], training_settings: TrainingSettings
) -> dict[int, Floats]:
    """Encode each word of the encoder's vocabulary and of `texts` as a separate sentence."""
    from dunnock.training.encoders import describe_encoder, load_encoder
    from dunnock.training.sentence_vectors import encode_windows

    encoder_settings = PretrainedSettings(model=settings.encoder, frozen=True)
    splitter, words = SubwordTokenizer(describe_encoder(encoder_settings)), dict[int, str]()
    for spellings in (
        splitter.decode_vocabulary(settings.most),
        _find_frequent_words(texts, settings.most),
    ):
        for index, key in _find_single_pretokens(spellings):
            words.setdefault(key, spellings[index][:MAX_WORD_LENGTH])
    log.info(
        "Distilling vectors for %s from %s.", format_count(len(words), "word"), settings.encoder
    )
    ids, offsets, _, _ = splitter.tokenize(list(words.values()))
    lengths = np.minimum(np.diff(offsets), splitter.max_length)
    encoder = load_encoder(encoder_settings)

    def pool_states(subwords: Tensor, attended: Tensor) -> Tensor:
        return MeanPooler(encoder.width).forward(encoder(subwords, attended), attended > 0)

    vectors = encode_windows(
        encoder, pool_states, splitter, ids, offsets[:-1], lengths, training_settings
    ).numpy()
    return dict(zip(words, vectors - vectors.mean(axis=0), strict=True))


def _find_frequent_words(texts: Sequence[str], max_count: int) -> list[str]:
    pretokens, joined_text = pretokenize(texts), "".join(texts)
    _, first_indices, counts = np.unique(pretokens.hashes, return_index=True, return_counts=True)
    selected_indices = first_indices[np.argsort(-counts, kind="stable")[:max_count]]
    return list(
        map(
            joined_text.__getitem__,
            map(
                slice,
                pretokens.starts[selected_indices],
                pretokens.ends[selected_indices],
                strict=True,
            ),
        )
    )


def _find_single_pretokens(spellings: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the index and the key of each spelling that is a single pretoken."""
    pretokens = pretokenize(spellings)
    indices = np.flatnonzero(np.diff(pretokens.offsets) == 1)
    return zip(indices.tolist(), pretokens.hashes[pretokens.offsets[indices]].tolist(), strict=True)
