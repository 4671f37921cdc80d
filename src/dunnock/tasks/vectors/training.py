"""Training of the `vectors` task, which does not require PyTorch."""

from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, log
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.capabilities import CustomTraining, MetricsCallback
from dunnock.tasks.vectors.corpus_summary import SMALL_CORPUS_WORDS, CorpusSummary
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.tasks.vectors.settings import VectorSettings
from dunnock.tasks.vectors.trainer import METHODS, VectorTrainer


def prepare_training(
    sources: Sequence[Source],
    options: ReadOptions,
    settings: VectorSettings,
    scratch_directory: Path,
    threads: int,
) -> CustomTraining:
    summary = CorpusSummary.from_sources(sources, options, scratch_directory)
    vocabulary, word_count = summary.build_vocabulary(settings), summary.corpus.word_count
    for issue in summary.find_issues():
        log.warning("%s", issue)
    # Training takes seconds, and one thread makes it deterministic for a given seed.
    if word_count < SMALL_CORPUS_WORDS:
        threads = 1

    def fit(
        manifest: Manifest, checkpoint_path: Path, record_metrics: MetricsCallback
    ) -> tuple[ModelFile, int]:
        log.info(
            "Training on %s, for %s.",
            format_count(word_count, "word"),
            format_count(len(vocabulary.words), "vector"),
        )
        with threadpool_limits(threads):
            method = METHODS[settings.method](vocabulary, settings, manifest.seed, threads)
            trainer = VectorTrainer(method, checkpoint_path)
            trainer.run(record_metrics)
            vectors, ngrams = method.get_vectors()
        if not vectors.any():
            raise DataError(
                "No words co-occur more often than by chance, so every vector is zero. Add "
                "text, or set sample to 0 (--set sample=0)."
            )
        arrays = vocabulary.words, vectors, vocabulary.counts, ngrams
        model = WordVectors.from_arrays(*arrays, int8=settings.int8, manifest=manifest, threads=1)
        return model.file, trainer.step

    saved_options = ReadOptions(text_columns=options.text_columns)
    return CustomTraining(summary.datasets, saved_options, threads, summary.sample_texts, fit)
