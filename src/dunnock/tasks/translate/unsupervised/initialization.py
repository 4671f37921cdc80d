"""Trains and aligns word vectors for two corpora, and builds word-by-word translators from them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.core.messages import log
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.tasks.translate.unsupervised.word_by_word import CANDIDATE_COUNT, WordByWordTranslator
from dunnock.tasks.translate.unsupervised.words import MonolingualCorpus
from dunnock.tasks.vectors.corpus import Corpus, Vocabulary
from dunnock.tasks.vectors.mapping.alignment import Alignment
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.tasks.vectors.settings import VectorSettings
from dunnock.tasks.vectors.trainer import METHODS, VectorTrainer

MIN_COUNT, MAX_WORDS = 3, 20_000
"""Words outside these limits have no initial translation and are copied."""
VECTOR_TIME_FRACTION = 0.15
"""The maximum fraction of `training.minutes` spent on each language's vectors."""


class Initialization:
    """Both languages' aligned `vectors`; `translators[i]` translates into language i."""

    def __init__(
        self,
        languages: Sequence[MonolingualCorpus],
        names: Sequence[str],
        settings: Seq2SeqSettings,
        seed: int,
    ) -> None:
        log.info("Learning word vectors for %s and %s, and aligning them.", *names)
        self.languages = first, second = languages
        vector_settings = _build_vector_settings(settings)
        first_vectors, second_vectors = (
            _train_vectors(language, vector_settings, seed) for language in languages
        )
        alignment = Alignment(
            first_vectors,
            second_vectors,
            None,
            identical=False,
            spelling=True,
            words=MAX_WORDS,
            seed=seed,
        )
        if not alignment.verdict.succeeded:
            raise DataError(
                f"The words of {names[0]} and {names[1]} cannot be aligned: their "
                "distributions in the two corpora differ too much. Add text from the same "
                "domain in both languages."
            )
        self.vectors = alignment.source, alignment.target
        self.translators = (
            WordByWordTranslator(
                second, first, alignment.dictionary(CANDIDATE_COUNT, reverse=True)
            ),
            WordByWordTranslator(first, second, alignment.dictionary(CANDIDATE_COUNT)),
        )


def _build_vector_settings(settings: Seq2SeqSettings) -> VectorSettings:
    width, minutes = settings.unsupervised.vector_width, settings.training.minutes
    timing = {"training.minutes": minutes and VECTOR_TIME_FRACTION * minutes}
    sizes = {"width": width, "least_count": MIN_COUNT, "most_words": MAX_WORDS}
    return VectorSettings.build(sizes, timing)


def _train_vectors(
    language: MonolingualCorpus, vector_settings: VectorSettings, seed: int
) -> WordVectors:
    """Train on one thread, so that a resumed run gets the same initialization."""
    with tempfile.TemporaryDirectory() as directory:
        corpus = Corpus(Path(directory))
        corpus.add_texts([" ".join(line) for line in language.iter_lines()], tokenized=True)
        corpus.finish_source()
        vocabulary = Vocabulary(
            corpus, vector_settings.least_count, vector_settings.most_words, vector_settings.sample
        )
        method = METHODS[vector_settings.method](vocabulary, vector_settings, seed, 1)
        VectorTrainer(method, Path(directory) / "vectors.npz").run(lambda history: None)
    return WordVectors.from_arrays(
        vocabulary.words, method.get_vectors()[0], vocabulary.counts, threads=1
    )
