"""The example and dataset types that readers return to tasks."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

from dunnock.core.modality import Modality
from dunnock.formats.options import ReadOptions
from dunnock.text.modality import TEXT


class SourceLocation(NamedTuple):
    """A source name and a 1-based line number."""

    source: str
    line: int

    def __str__(self) -> str:
        return f"{self.source}:{self.line}"


class Example[I](ABC):
    """An input with its annotations. Examples of one `group`, such as a document, share a split.

    A media example should hold a reference to its samples, which `get_input` returns.
    """

    __slots__ = ()
    modality: ClassVar[Modality[Any]]
    place: SourceLocation
    group: str | None

    @abstractmethod
    def get_input(self) -> I:
        """Return what the model is called with."""

    def get_size(self) -> int:
        return self.modality.get_size(self.get_input())

    def compute_duplicate_key(self) -> str:
        """The key is empty for a blank input."""
        return self.modality.compute_duplicate_key(self.get_input())

    def get_hashed_content(self) -> list[Any]:
        """Return JSON values for the data hash: the input's digest and every annotation field."""
        value = self.get_input()
        annotations = [
            getattr(self, field.name)
            for field in fields(self)  # type: ignore[arg-type]
            if field.name not in ("place", "group") and getattr(self, field.name) is not value
        ]
        return [self.modality.compute_digest(value).hex(), *annotations]


@dataclass(frozen=True, slots=True)
class TextExample(Example[str]):
    modality: ClassVar[Modality[str]] = TEXT
    text: str
    place: SourceLocation
    group: str | None

    def get_input(self) -> str:
        return self.text

    def get_hashed_content(self) -> list[Any]:
        """Stored runs and models hold hashes of these values, so they must not change."""
        target = (
            sorted(self.labels)
            if isinstance(self, LabelledText)
            else getattr(self, "spans", getattr(self, "target", None))
        )
        return [self.text, getattr(self.text, "offsets", None), target]


@dataclass(frozen=True, slots=True)
class LabelledText(TextExample):
    labels: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SoftLabeledText(LabelledText):
    """A pseudo-labelled text, with the teacher's `probabilities` for the retained labels."""

    probabilities: Mapping[str, float]


class LabelledSpan(NamedTuple):
    """The `label` of `text[start:end]`, with offsets in code points."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class TaggedText(TextExample):
    """`spans` are sorted and do not overlap. `text` is `Tokens` if the file gave tokens."""

    spans: tuple[LabelledSpan, ...]


@dataclass(frozen=True, slots=True)
class TextPair(TextExample):
    """A source `text` and its `target` sequence."""

    target: str


@dataclass(frozen=True, slots=True)
class CleanText(TextPair):
    """A correct sentence with `target == text`. Correction training injects errors into it."""


@dataclass(frozen=True)
class Dataset[E: Example[Any]]:
    """The examples of one source, and the read `options` to save in a model trained on them."""

    name: str
    examples: list[E]
    sha256: str
    options: ReadOptions
    named_label_ids: frozenset[int] = frozenset()
    ungrouped_labels: frozenset[str] = frozenset()
    """The labels before `label_map`. Used with `named_label_ids` to detect unused label rules."""


def compute_content_hash(examples: Sequence[Example[Any]]) -> str:
    """Return the SHA-256 of the inputs, targets and grouping, ignoring location and file format."""
    digest = hashlib.sha256()
    group_ids: dict[str | None, int] = {None: 0}
    for example in examples:
        group = group_ids.setdefault(example.group, len(group_ids))
        digest.update(json.dumps([*example.get_hashed_content(), group]).encode())
    return digest.hexdigest()
