"""Model cascades: a member runs only where the mean of earlier members has low confidence."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.runtime.model import Model, Prediction

UNREACHABLE_THRESHOLD = 2.0
"""A threshold that no confidence reaches."""


class CascadeSegments(NamedTuple):
    """The segments of `texts`, in order. Each exits the cascade independently."""

    texts: Sequence[str]
    text_indices: Ints
    offsets: Ints
    """The start offset of each segment in its text."""
    row_offsets: Ints
    """Segment i has the probability rows `row_offsets[i]:row_offsets[i + 1]`, at least one."""
    layout: Any = None
    """Task-specific data."""


class Cascade[R: Prediction](Model[R]):
    """Base class for cascades. Probabilities have the shape [row, class]."""

    Member: ClassVar[type[Model[Any]]]
    # Large, so that the few low-confidence texts still form a full batch.
    batch_characters = 2**17

    def prepare(self) -> None:
        self.members = [self.Member(file, threads=1) for file in self.file.members]
        self.thresholds = list(map(float, self.file.manifest.details["cascade"]["thresholds"]))
        if len(self.thresholds) != len(self.members) - 1:
            raise ValueError(
                f"details.cascade.thresholds has {len(self.thresholds)} values for "
                f"{len(self.members)} member models"
            )
        if any(member.labels != self.labels for member in self.members):
            raise ValueError("the member models differ in their labels")
        super().prepare()

    @abstractmethod
    def split_inputs(self, texts: Sequence[str]) -> CascadeSegments: ...

    @abstractmethod
    def predict_member(
        self, member: Any, segments: CascadeSegments, segment_indices: Ints
    ) -> Floats:
        """Return the probabilities from `member` for `segment_indices`, which is not empty."""

    @abstractmethod
    def decode_probabilities(
        self, segments: CascadeSegments, probabilities: Floats, options: Any
    ) -> Sequence[R]: ...

    def compute_row_confidence(self, probabilities: Floats) -> Array:
        """Return the margin between the two highest probabilities of each row."""
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return np.asarray(first - second)

    def compute_confidence(self, segments: CascadeSegments, probabilities: Floats) -> Array:
        """Return the minimum row confidence of each segment."""
        return np.minimum.reduceat(
            self.compute_row_confidence(probabilities), segments.row_offsets[:-1]
        )

    def predict(self, texts: Sequence[str], options: Any) -> Sequence[R]:
        segments = self.split_inputs(texts)
        if not len(segments.text_indices):
            return self.members[0].predict(texts, options)
        is_active = np.ones(len(segments.text_indices), bool)
        probabilities = self.predict_member(self.members[0], segments, np.flatnonzero(is_active))
        stages = zip(self.members[1:], self.thresholds, strict=True)
        for member_count, (member, threshold) in enumerate(stages, 2):
            is_active &= self.compute_confidence(segments, probabilities) < threshold
            if not is_active.any():
                break
            rows = is_active.repeat(np.diff(segments.row_offsets))
            member_probabilities = self.predict_member(member, segments, np.flatnonzero(is_active))
            probabilities[rows] += (member_probabilities - probabilities[rows]) / np.float32(
                member_count
            )
        return self.decode_probabilities(segments, probabilities, options)
