"""Teachers that pseudo-label raw text: a dunnock model, patterns, or a Hugging Face model."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_truncated_list
from dunnock.formats.patterns import read_patterns
from dunnock.runtime.model import Model
from dunnock.tasks.capabilities import Distillable
from dunnock.tasks.task import TASKS, PseudoLabel
from dunnock.text.gazetteer import MAX_NAME_LENGTH, PhraseMatcher
from dunnock.text.pretokenizer import pretokenize

Matches = Sequence[tuple[int, int, Sequence[str]]]
_ZWJ_SUFFIX = re.compile("((?<=\u200d).[\ufe0f\U0001f3fb-\U0001f3ff]*\u200d?)*")


@dataclass(frozen=True)
class TeacherConfig:
    """The student's task and settings, which a teacher must match."""

    task: str
    multi_label: bool | None
    """None if the teacher may decide."""
    settings: TaskSettings
    threads: int
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """The description of each label, for a zero-shot classifier."""

    @property
    def label_format(self) -> str | None:
        return TASKS[self.task].pseudo_label_format


class Teacher(ABC):
    name: str
    labels: Sequence[str]
    identity: object
    """A JSON-serializable cache key that changes whenever the pseudo-labels would."""
    multi_label = False
    takes_labels = False
    may_lack_labels = False
    """True if the teacher may omit labels: a missing label is not a negative example."""

    @abstractmethod
    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        """Return a pseudo-label for each of `texts`, in the form that `Task.taught` reads."""


class ModelTeacher(Teacher):
    def __init__(self, model: Model[Any], name: str, teacher_config: TeacherConfig) -> None:
        if model.task != teacher_config.task:
            raise SettingsError(
                f"The teacher {name} is a {model.task} model, so it cannot teach "
                f"{teacher_config.task}."
            )
        self._model, self.name, self.labels = model, name, model.labels
        self.identity = model.file.compute_fingerprint()
        self.multi_label = model.file.manifest.details.get("multi_label", False)

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        task = TASKS[self._model.task]()
        assert isinstance(task, Distillable)
        return list(task.lessons(self._model, texts))


class PatternTeacher(Teacher):
    """Weak supervision by patterns. Matches are masked, or a classifier would learn only them."""

    def __init__(self, path: str | PathLike[str], teacher_config: TeacherConfig) -> None:
        if teacher_config.label_format not in ("labels", "spans"):
            raise SettingsError(
                f"Patterns can teach classify and tag, but not {teacher_config.task}."
            )
        pairs = read_patterns(path)
        self._finder, self._creates_spans = (
            PhraseMatcher(pairs),
            teacher_config.label_format == "spans",
        )
        if unusable := self._finder.skipped_names:
            raise DataError(
                f"{path}: {format_truncated_list(list(map(repr, unusable)))} can never match. "
                f"A pattern has from 1 to {MAX_NAME_LENGTH} tokens."
            )
        self.name, self.labels = Path(path).name, sorted({label for _, label in pairs})
        self.multi_label = bool(teacher_config.multi_label)
        self.may_lack_labels = not self._creates_spans and not self.multi_label
        self._spacing_keys = {_get_spacing_key(pattern) for pattern, _ in pairs}
        self.identity = json.dumps([sorted(pairs), teacher_config.task, self.multi_label])

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        create_label = self._create_span_label if self._creates_spans else self._create_class_label
        matches_by_text = map(
            self._filter_by_spacing, texts, self._finder.find_matches(texts), strict=True
        )
        return [
            create_label(text, matches) if matches else None
            for text, matches in zip(texts, matches_by_text, strict=True)
        ]

    def _filter_by_spacing(self, text: str, matches: Matches) -> Matches:
        """Drop matches whose spacing differs from the pattern, such as ":(" in "Options: (a)"."""
        phrases = (text[start:end] for start, end, _ in matches)
        return [
            match
            for match, phrase in zip(matches, phrases, strict=True)
            if len(phrase.split()) == 1 or _get_spacing_key(phrase) in self._spacing_keys
        ]

    def _create_span_label(self, text: str, matches: Matches) -> PseudoLabel:
        """Return the spans, or None if any match has several labels."""
        is_unambiguous = all(len(labels) == 1 for _, _, labels in matches)
        return (
            [[start, end, labels[0]] for start, end, labels in matches] if is_unambiguous else None
        )

    def _create_class_label(self, text: str, matches: Matches) -> PseudoLabel:
        votes = defaultdict[str, float](float)
        for _, _, labels in matches:
            for label in labels:
                votes[label] += 1 / (len(matches) * len(labels))
        selected_labels = list(votes) if self.multi_label else [max(votes, key=votes.__getitem__)]
        return {
            "labels": selected_labels,
            "probabilities": dict.fromkeys(votes, 1.0) if self.multi_label else votes,
            "hidden": [[start, _find_emoji_end(text, end)] for start, end, _ in matches],
        }


def _get_spacing_key(phrase: str) -> tuple[int, ...]:
    return len(phrase.split()), *pretokenize([phrase]).hashes.tolist()


def _find_emoji_end(text: str, end: int) -> int:
    """Extend `end` over a zero-width-joiner sequence, whose remainder would leak the label."""
    suffix = _ZWJ_SUFFIX.match(text, end)
    return suffix.end() if suffix else end
