"""The result types of classifiers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from dunnock.runtime.model import Result


class ScoredLabel(NamedTuple):
    label: str
    score: float


class Evidence(NamedTuple):
    """A word and its contribution to the log-odds of `label`."""

    start: int
    end: int
    text: str
    label: str
    weight: float


@dataclass(slots=True)
class Classification(Result):
    """A single-label prediction. `label` is None if `score` is below `min_score`."""

    label: str | None
    score: float
    top: list[ScoredLabel] | None = None
    explanation: list[Evidence] | None = None

    def record(self) -> dict[str, Any]:
        return _add_optional_fields(
            {"text": self.text, "label": self.label, "score": self.score}, self
        )

    def line(self) -> str:
        return self.label or ""


@dataclass(slots=True)
class MultiClassification(Result):
    """A multi-label prediction: every label that reaches its threshold, by descending score."""

    labels: list[ScoredLabel]
    top: list[ScoredLabel] | None = None
    explanation: list[Evidence] | None = None

    def record(self) -> dict[str, Any]:
        labels = [{"label": label, "score": score} for label, score in self.labels]
        return _add_optional_fields({"text": self.text, "labels": labels}, self)

    def line(self) -> str:
        return ",".join(label for label, _ in self.labels)


def _add_optional_fields(
    record: dict[str, Any], result: Classification | MultiClassification
) -> dict[str, Any]:
    if result.top is not None:
        record["top"] = [item._asdict() for item in result.top]
    if result.explanation is not None:
        record["explanation"] = [item._asdict() for item in result.explanation]
    return record
