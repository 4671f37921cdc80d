"""Classifier inference, from texts to labels."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from dunnock.core.arrays import Array, Floats
from dunnock.core.errors import SettingsError
from dunnock.core.settings import Settings
from dunnock.decoding.softmax import apply_softmax_argmax
from dunnock.evaluation.calibration import sigmoid, softmax
from dunnock.runtime.model import ColumnarPredictor, Model, Result, ScoreOptions, round_scores
from dunnock.tasks.classify.calibration import apply_label_competition
from dunnock.tasks.classify.class_weights import compute_log_class_weights
from dunnock.tasks.classify.explain import explain_prediction
from dunnock.tasks.classify.ngram_scorer import NgramScorer
from dunnock.tasks.classify.results import Classification, MultiClassification, ScoredLabel
from dunnock.tasks.classify.settings import ClassifySettings

EXPLANATION_COST = 100


class ClassifyOptions(ScoreOptions):
    top_k: int = Field(default=0, ge=0, description="Add the most probable labels, as `top`.")
    explain: bool = Field(
        default=False, description="Add the words that contribute most to each label."
    )


class BaseClassifier[R: Result = Classification](Model[R]):
    """Returns a `Classification` per text, or a `MultiClassification` if `multi_label`."""

    Options = ClassifyOptions
    result_type: type[Result] = Classification
    pipeline_tag = "text-classification"
    _ngram_scorer: NgramScorer | None = None

    def prepare(self) -> None:
        manifest = self.file.manifest
        self._settings = settings = ClassifySettings.from_manifest(manifest.settings)
        self.multi_label: bool = manifest.details["multi_label"]
        if self.multi_label:
            self.result_type = MultiClassification
        self._label_names = np.array([*self.labels, None], object)
        self._scales, self._biases, self.label_thresholds = (
            np.broadcast_to(np.float32(manifest.calibration.get(name, default)), len(self.labels))
            for name, default in (("slope", 1), ("shift", 0), ("threshold", 0.5))
        )
        self._biases = self._biases + compute_log_class_weights(settings, manifest)
        self._competition_weight = float(manifest.calibration.get("rivalry", 0.0))
        self._scale = float(self._scales[0])

    def resolve_options(self, **options: Any) -> Settings:
        if options.get("explain") and self._ngram_scorer is None:
            raise SettingsError(
                "explain (--explain) requires an n-gram model: use the preset fast, embed or bow."
            )
        return super().resolve_options(**options)

    def estimate_option_cost(self, options: ClassifyOptions) -> int:
        return min(options.top_k, len(self.labels)) + EXPLANATION_COST * options.explain

    def decode_logits(
        self, texts: Sequence[str], logits: Floats, options: ClassifyOptions
    ) -> list[Any]:
        probabilities = logits
        decode = self._decode_multi_label if self.multi_label else self._decode_single_label
        results = decode(texts, probabilities, options.min_score)
        if options.top_k:
            top_labels = np.argsort(-probabilities, axis=1, kind="stable")[:, : options.top_k]
            text_indices = np.repeat(np.arange(len(texts)), top_labels.shape[1])
            for result, top in zip(
                results,
                self._group_scored_labels(probabilities, text_indices, top_labels.ravel()),
                strict=True,
            ):
                result.top = top
        if options.explain and self._ngram_scorer:
            for result in results:
                result.explanation = explain_prediction(
                    self._ngram_scorer, result.text, self._get_logit_directions(result)
                )
        return results

    def _decode_single_label(
        self, texts: Sequence[str], logits: Floats, min_score: float
    ) -> list[Any]:
        """Like `_decode_multi_label`, overwrite `logits` with calibrated probabilities."""
        labels, scores = self._select_best_labels(logits, min_score)
        # `strict=True` would add 2% to the latency of one text.
        return list(map(Classification, texts, labels, scores.tolist()))  # noqa: B912

    def _select_best_labels(self, logits: Floats, min_score: float) -> tuple[list[str], Array]:
        best, scores = np.empty(len(logits), np.int64), np.empty(len(logits))
        apply_softmax_argmax(logits, self._scale, self._biases, min_score, best, scores)
        return self._label_names[best].tolist(), scores

    def _decode_multi_label(
        self, texts: Sequence[str], logits: Floats, min_score: float
    ) -> list[Any]:
        logits[:] = probabilities = self._calibrate_multi_label(logits)
        text_indices, labels = np.nonzero(
            probabilities >= np.maximum(self.label_thresholds, min_score)
        )
        order = np.lexsort((-probabilities[text_indices, labels], text_indices))
        label_lists = self._group_scored_labels(probabilities, text_indices[order], labels[order])
        return list(map(MultiClassification, texts, label_lists, strict=True))

    def _calibrate_multi_label(self, logits: Floats) -> Floats:
        return sigmoid(
            apply_label_competition(logits, self._competition_weight) * self._scales + self._biases
        )

    def _group_scored_labels(
        self, probabilities: Floats, text_indices: Array, labels: Array
    ) -> list[list[ScoredLabel]]:
        """Group `labels` and their scores by the sorted `text_indices`."""
        scores = round_scores(probabilities[text_indices, labels]).tolist()
        scored = list(map(ScoredLabel, self._label_names[labels].tolist(), scores, strict=True))
        offsets = np.searchsorted(text_indices, np.arange(len(probabilities) + 1)).tolist()
        return [scored[start:end] for start, end in pairwise(offsets)]

    def _get_logit_directions(self, result: Any) -> dict[str, Floats]:
        """Return, per predicted label, the weights that map logits to its log-odds.

        For a single-label model, the log-odds are relative to the mean over all labels.
        """
        if self.multi_label:
            return {
                label: self._scales * (self._label_names[:-1] == label)
                for label, _ in result.labels
            }
        direction = self._scales * ((self._label_names[:-1] == result.label) - 1 / len(self.labels))
        return {} if result.label is None else {result.label: direction}


class Classifier[R: Result = Classification](BaseClassifier[R]):
    """For a type checker, a multi-label model is a `Classifier[MultiClassification]`."""

    batch_characters = 2**15

    def prepare(self) -> None:
        super().prepare()
        settings, graph = self._settings, self.graph
        if settings.model == "ngrams":
            self._ngram_scorer = NgramScorer(settings.ngrams, self.file.arrays, graph)
            self.compute_logits = self._ngram_scorer.compute_logits
        elif settings.pretrained.model:
            from dunnock.tasks.classify.subword_inputs import compute_encoder_logits
            from dunnock.text.subwords import SubwordTokenizer

            assert graph is not None
            splitter = SubwordTokenizer(self.file.arrays["splitter"])
            self.compute_logits = partial(compute_encoder_logits, splitter, graph)
        else:
            from dunnock.tasks.classify.word_inputs import WordInputs, compute_network_logits

            assert graph is not None
            inputs = WordInputs(settings, self.file.get_layer_arrays("embedding"))
            self.compute_logits = partial(compute_network_logits, inputs, graph)
        if self.compute_logits([""]).shape != (1, len(self.labels)):
            raise ValueError(
                f"the network's output size does not match the manifest's {len(self.labels)} labels"
            )

    def predict(self, texts: Sequence[str], options: ClassifyOptions) -> Sequence[Any]:
        return self.decode_logits(texts, self.compute_logits(texts), options)

    def get_columnar_predictor(self, options: ClassifyOptions) -> ColumnarPredictor | None:
        def predict_columns(texts: list[str]) -> dict[str, Any]:
            labels, scores = self._select_best_labels(self.compute_logits(texts), options.min_score)
            return {"text": texts, "label": labels, "score": scores}

        return None if self.multi_label or options.top_k or options.explain else predict_columns

    def predict_probabilities(self, texts: Sequence[str]) -> Floats:
        """Return calibrated probabilities [text, label]."""
        logits = self.compute_logits(texts)
        if self.multi_label:
            return self._calibrate_multi_label(logits)
        return softmax(logits * self._scales + self._biases)
