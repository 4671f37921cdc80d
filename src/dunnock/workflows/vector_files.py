"""Loads word vectors from word2vec and GloVe files, and plots words in two dimensions."""

from collections.abc import Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.datasets.download import locate_source
from dunnock.datasets.hub import is_hub_address
from dunnock.formats.word_vectors import read_vectors
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import is_model_name
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.workflows.loading import load


def load_vectors(
    path: str | PathLike[str],
    *,
    most: int | None = None,
    int8: bool = False,
    threads: int | None = None,
    may_map: bool = False,
) -> WordVectors:
    """Load a `vectors` model, or read the first `most` words of a word2vec or GloVe file."""
    if most is not None and most < 1:
        raise SettingsError(f"most (--most) must be 1 or more, not {most}.")
    if is_hub_address(str(path)) or is_model_name(path):
        if most is not None:
            raise SettingsError(
                f"{path} is a model file, which is always loaded in full. Remove most (--most)."
            )
        model = load(path, threads=threads, may_map=may_map)
        if not isinstance(model, WordVectors):
            raise SettingsError(f"{path} is a {model.task} model; expected a vectors model.")
        return model
    words, duplicates, values = dict[str, None](), [], bytearray()
    for word, vector in islice(read_vectors(locate_source(str(path))), most):
        if word in words:
            duplicates.append(repr(word[:40]))
        else:
            words[word] = None
            values += vector.data
    if not words:
        raise DataError(f"{path} holds no word vectors. Pass a word2vec or GloVe file.")
    matrix = np.frombuffer(values, np.float32).reshape(len(words), -1)
    log.info("Read %s: %s of width %d.", path, format_count(len(words), "vector"), matrix.shape[1])
    if duplicates:
        log.warning(
            "%s has duplicate words; the first vector of each is used: %s.",
            path,
            format_truncated_list(duplicates),
        )
    manifest = Manifest(task="vectors", details={"source": Path(path).name}, preset="imported")
    return WordVectors.from_arrays(
        list(words), matrix, int8=int8, manifest=manifest, threads=threads
    )


def render_word_plot(
    model: WordVectors, words: Sequence[str], neighbour_count: int, title: str
) -> str:
    """Return an HTML page that plots `words`, each with `neighbour_count` neighbours.

    If `words` is empty, plot frequent words.
    """
    from dunnock.evaluation.report.markup import render_tag
    from dunnock.evaluation.report.page import render_page
    from dunnock.evaluation.report.vectors import render_word_map
    from dunnock.tasks.vectors.nearest import l2_normalize

    groups = {word: group for group, word in enumerate(words)}
    for group, neighbours in enumerate(
        model.neighbours_of(words, neighbour_count) if words and neighbour_count else []
    ):
        groups |= {word: group for word, _ in neighbours if word not in groups}
    if not words:  # Skip the most frequent words, which are uninformative.
        frequent = [word for word in model.words[:1000] if word.isalpha()] or model.words[:1000]
        groups = dict.fromkeys(frequent[len(frequent) // 10 :][:200], 0)
    vectors = l2_normalize(model.vectors(list(groups)))
    plot = render_word_map(
        list(groups), vectors, list(groups.values()), query_count=len(set(words))
    )
    subtitle = f"{len(groups):,} of {format_count(len(model), 'word')} · {model.width} numbers each"
    header = render_tag("header", render_tag("h1", title), render_tag("p.note", subtitle))
    return render_page(title, header, render_tag("main", plot), footer_note="")
