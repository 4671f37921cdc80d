"""A cascade of classifiers with one exit decision per text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.evaluation.calibration import logit, sigmoid
from dunnock.runtime.cascade import Cascade, CascadeSegments
from dunnock.tasks.classify.predictor import BaseClassifier, Classifier, ClassifyOptions


class ClassifierCascade(Cascade[Any], BaseClassifier[Any]):
    Member = Classifier
    members: list[Classifier]  # type: ignore[assignment]

    def prepare(self) -> None:
        super().prepare()
        self.label_thresholds = np.mean(
            [member.label_thresholds for member in self.members], axis=0
        )

    def split_inputs(self, texts: Sequence[str]) -> CascadeSegments:
        offsets = np.arange(len(texts) + 1)
        return CascadeSegments(texts, offsets[:-1], np.zeros(len(texts), np.int64), offsets)

    def predict_member(
        self, member: Classifier, segments: CascadeSegments, segment_indices: Ints
    ) -> Floats:
        all_selected = len(segment_indices) == len(segments.texts)
        return member.predict_probabilities(
            segments.texts if all_selected else [segments.texts[i] for i in segment_indices]
        )

    def compute_row_confidence(self, probabilities: Floats) -> Array:
        """Return each row's confidence. If multi-label, use the label nearest its threshold."""
        if not self.multi_label:
            return super().compute_row_confidence(probabilities)
        return sigmoid(abs(_to_log_odds(probabilities) - logit(self.label_thresholds)).min(axis=1))

    def decode_probabilities(
        self, segments: CascadeSegments, probabilities: Floats, options: ClassifyOptions
    ) -> Sequence[Any]:
        logits = (
            _to_log_odds(probabilities)
            if self.multi_label
            else np.log(probabilities + np.float32(1e-12))
        )
        return self.decode_logits(segments.texts, logits, options)


def _to_log_odds(probabilities: Floats) -> Floats:
    return logit(probabilities.astype(np.float64)).astype(np.float32)
