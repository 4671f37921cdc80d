"""The `vectors` task. It has no network, and trains by kernels."""

import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import log
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.word_vectors import WordVectorEvaluation
from dunnock.formats.examples import Dataset
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.vector_benchmarks import Question, read_questions
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.capabilities import CustomTraining
from dunnock.tasks.task import DataIssue, Task
from dunnock.tasks.vectors.nearest import l2_normalize
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.tasks.vectors.settings import VectorSettings

MIN_COVERAGE = 0.9


class Vectors(Task[Question, VectorSettings, WordVectors]):
    """Its examples are evaluation questions; training reads a corpus instead."""

    settings = VectorSettings
    model = WordVectors
    trains_on_raw_text = True
    from_scratch_error = (
        "Word vectors do not support from_model, teacher or unlabelled. Remove them (--from, "
        "--teacher, --unlabelled), and train on the old and new corpora together."
    )

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[Question]:
        return read_questions(source, options)

    def prepare_training(
        self,
        sources: Sequence[Source],
        options: ReadOptions,
        settings: VectorSettings,
        scratch_directory: Path,
        threads: int,
    ) -> CustomTraining:
        from dunnock.tasks.vectors.training import prepare_training

        return prepare_training(sources, options, settings, scratch_directory, threads)

    def score_dev(self, file: ModelFile, dev: Sequence[Question]) -> dict[str, Any]:
        try:
            evaluation = self.evaluate(WordVectors(file, threads=1), dev)
        except DataError as error:  # It must not discard hours of training.
            log.warning("The model has no score. %s", error)
            return {}
        if (coverage := evaluation.scores["coverage"]) < MIN_COVERAGE:
            log.warning(
                "Only %s of the dev questions have vectors and are scored.", f"{coverage:.1%}"
            )
        return evaluation.to_dict() | {"baseline": ["chance", 0.0], "on": "dev"}

    def check_sources(
        self, sources: Sequence[Source], options: ReadOptions
    ) -> tuple[int, list[DataIssue]]:
        from dunnock.tasks.vectors.corpus_summary import CorpusSummary

        summary = CorpusSummary.from_sources(sources, options, Path(tempfile.gettempdir()))
        issues = list(summary.find_issues())
        try:
            summary.build_vocabulary(self.settings())
        except DataError as error:
            issues = [DataIssue("cannot train", str(error))]
        return sum(text_count for _, text_count in summary.datasets), issues

    def get_target_key(self, example: Question) -> Hashable:
        return example.similarity

    def evaluate(self, model: WordVectors, examples: Sequence[Question]) -> WordVectorEvaluation:
        words = list(dict.fromkeys(chain.from_iterable(example.words for example in examples)))
        vectors, has_vector = model.look_up_vectors(words)
        unit_vectors = {
            word: vector
            for word, vector, is_known in zip(words, l2_normalize(vectors), has_vector, strict=True)
            if is_known
        }
        rows = dict(zip(words, model.table.find_case_variants(words), strict=True))
        covered = [
            i
            for i, example in enumerate(examples)
            if all(word in unit_vectors for word in example.words)
        ]
        predicted, decisions = np.full(len(examples), np.nan), []
        for i in (i for i in covered if examples[i].similarity is not None):
            predicted[i] = np.dot(*map(unit_vectors.__getitem__, examples[i].words))
        analogy_indices = [
            i for i in covered if examples[i].similarity is None and rows[examples[i].words[3]]
        ]
        answers = (
            model.solve_analogies([examples[i].words[:3] for i in analogy_indices], 1)
            if analogy_indices
            else []
        )
        for i, candidates in zip(analogy_indices, answers, strict=True):
            expected, answer = examples[i].words[3], candidates[0].word if candidates else None
            predicted[i] = answer in [model.table.get_word(row) for row in rows[expected]]
            decisions.append(Decision(i, expected, expected if predicted[i] else answer))
        if np.isnan(predicted).all():
            raise DataError(
                f"No question in {examples[0].place.source} has vectors for all its words. "
                "Check the file's language, or train on more text."
            )
        gold_similarities = np.array([example.similarity for example in examples], float)
        metric = "accuracy" if np.isnan(gold_similarities).all() else "spearman"
        metric = (
            "mean_score"
            if 0 < np.isnan(gold_similarities).sum() < len(gold_similarities)
            else metric
        )
        return WordVectorEvaluation(
            metric, examples, decisions, expected=gold_similarities, predicted=predicted
        )

    def evaluate_baseline(
        self, train: Sequence[Any], dev: Sequence[Question], model: WordVectors
    ) -> tuple[str, Evaluation]:
        evaluation = self.evaluate(model, dev)
        return "chance", replace(evaluation, predicted=evaluation.predicted * 0)
