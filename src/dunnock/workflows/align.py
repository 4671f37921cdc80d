"""`align`: maps two languages' word vectors into a shared space."""

from os import PathLike
from typing import Any

from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.datasets.download import locate_source
from dunnock.formats.dictionaries import read_dictionary
from dunnock.formats.options import build_read_options
from dunnock.formats.readers import Source
from dunnock.tasks.vectors.mapping.alignment import Alignment
from dunnock.tasks.vectors.mapping.verdict import MIN_WORDS
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.workflows.vector_files import load_vectors

VectorSource = WordVectors | str | PathLike[str]


def align(
    source: VectorSource,
    target: VectorSource,
    dictionary: Source | None = None,
    *,
    identical: bool = False,
    spelling: bool = True,
    words: int = 20_000,
    seed: int = 0,
    **reading: Any,
) -> Alignment:
    """Map `source` and `target` into a shared space, and match their `words` most frequent words.

    With `identical`, the only initialization is the words common to both vocabularies. Without
    `spelling`, orthographic similarity is ignored. `dictionary` is a file, pairs or a dict, and
    `reading` holds its read options.
    """
    if words < 2 or seed < 0:
        raise SettingsError(
            "words (--words) must be 2 or more and seed (--seed) 0 or more; got "
            f"words={words}, seed={seed}."
        )
    if identical and dictionary is not None:
        raise SettingsError(
            "dictionary (--dictionary) cannot be combined with identical (--identical)."
        )
    seed_dictionary = None if dictionary is None else load_dictionary(dictionary, **reading)
    source_model, target_model = (
        vectors if isinstance(vectors, WordVectors) else load_vectors(vectors)
        for vectors in (source, target)
    )
    if source_model.width != target_model.width:
        log.info(
            "The widths are %d and %d; the shared space uses the smaller.",
            source_model.width,
            target_model.width,
        )
    alignment = Alignment(
        source_model,
        target_model,
        seed_dictionary,
        identical=identical,
        spelling=spelling,
        words=words,
        seed=seed,
    )
    if alignment.verdict.words < MIN_WORDS:
        log.warning(
            "The alignment has failed: it requires at least %d words per language.", MIN_WORDS
        )
    elif not alignment.verdict.succeeded:
        log.warning(
            "The alignment has failed: the fit is barely better than from a random "
            "initialization. Train both models with the same settings on more text from one "
            "domain%s.",
            "" if seed_dictionary else ", or pass dictionary (--dictionary)",
        )
    return alignment


def load_dictionary(source: Source, **reading: Any) -> list[tuple[str, str]]:
    """Read word pairs from a file, a `dunnock data` name, a data frame or a dict."""
    located = locate_source(source) if isinstance(source, str) else source
    return read_dictionary(located, build_read_options(**reading))
