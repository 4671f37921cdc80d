"""The `unsupervised` preset: a standard training job on monolingual sentences instead of pairs."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dunnock.core.messages import log
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.tasks.task import DataIssue
from dunnock.tasks.translate.predictor import Translator
from dunnock.tasks.translate.task import Translate
from dunnock.tasks.translate.unsupervised.initialization import Initialization
from dunnock.tasks.translate.unsupervised.round_trips import score_round_trips
from dunnock.tasks.translate.unsupervised.texts import (
    group_by_language,
    infer_language_names,
    read_corpora,
    validate_corpora,
)
from dunnock.tasks.translate.unsupervised.words import MonolingualCorpus

if TYPE_CHECKING:
    from dunnock.training.learner import Learner


class UnsupervisedTranslate(Translate):
    """The translation task for a single job. Each example is a `Sentence`."""

    trains_on_raw_text = True
    from_scratch_error = (
        "The preset unsupervised trains from scratch on two monolingual texts. Remove "
        "from_model (--from) and teacher (--teacher). To add pairs, train on them with "
        "this model as the teacher."
    )
    _training_sources: Sequence[Source] = ()
    _initialization: Initialization

    def read_jointly(self, sources: Sequence[Source], options: ReadOptions) -> list[Dataset[Any]]:
        """The training sources, which are read first, name the languages."""
        self._training_sources = self._training_sources or sources
        return [
            replace(dataset, options=ReadOptions()) for dataset in read_corpora(sources, options)
        ]

    def get_strata(self, example: Any) -> Sequence[str]:
        return [str(example.language)]

    def validate_examples(self, examples: Sequence[Any]) -> Iterator[DataIssue]:
        """The checks of pairs do not apply. `create_learner` validates the corpora."""
        return iter(())

    def infer_metadata(
        self, examples: Sequence[Any], settings: Seq2SeqSettings, base_details: Mapping[str, Any]
    ) -> dict[str, Any]:
        names = infer_language_names(self._training_sources, settings.unsupervised.languages)
        return super().infer_metadata(examples, settings, base_details) | {"languages": names}

    def create_learner(
        self,
        examples: Sequence[Any],
        settings: Seq2SeqSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.translate.unsupervised.learner import UnsupervisedLearner

        start_time, names = time.monotonic(), manifest.details["languages"]
        languages = [
            MonolingualCorpus([sentence.text for sentence in sentences])
            for sentences in group_by_language(examples)
        ]
        validate_corpora(languages, names)
        self._initialization = Initialization(languages, names, settings, manifest.seed)
        learner = UnsupervisedLearner(examples, self._initialization, settings, manifest)
        learner.setup_seconds = time.monotonic() - start_time
        if learner.setup_seconds > 30 * (settings.training.minutes or math.inf):
            log.warning(
                "The word-by-word initialization used over half of the time limit. Increase "
                "minutes (--minutes)."
            )
        return learner

    def fit_calibration(self, model: Translator, examples: Sequence[Any]) -> dict[str, Any]:
        """Return the configured shortlist: there are no references to tune it on."""
        return {"shortlist": Seq2SeqSettings.from_manifest(model.file.manifest.settings).shortlist}

    def evaluate(self, model: Translator, examples: Sequence[Any]) -> Evaluation:
        def translate(texts: Sequence[str], into: int) -> Iterator[tuple[str, float]]:
            results = model.pipe(texts, into=model.languages[into], beam=1)
            return ((result.translation, result.score) for result in results)

        return score_round_trips(examples, translate, self._initialization.languages)

    def evaluate_baseline(
        self, train: Sequence[Any], dev: Sequence[Any], model: Translator
    ) -> tuple[str, Evaluation]:
        def translate(texts: Sequence[str], into: int) -> Iterator[tuple[str, float]]:
            return ((line, 1.0) for line in self._initialization.translators[into].translate(texts))

        return "translating word by word", score_round_trips(
            dev, translate, self._initialization.languages
        )
