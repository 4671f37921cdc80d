"""What only some models can do. Shared code tests for these, never for a task's name."""

from annotationlib import Format
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Protocol, get_origin, get_type_hints, runtime_checkable

from dunnock.runtime.model import Model
from dunnock.runtime.word_table import WordTable


@runtime_checkable
class DependencyParser(Protocol):
    """Returns `Doc`s that have a `conllu` method, and can annotate a treebank's own words."""

    def annotate(self, docs: Iterable[Any]) -> Iterator[Any]: ...

    def sections(self, text: str, **options: Any) -> Iterator[tuple[int, Any]]: ...


@runtime_checkable
class LazyPredictor(Protocol):
    """Predicts a very long text in bounded memory."""

    def create_lazy_record(self, text: str, **options: Any) -> dict[str, Any]:
        """Return a record whose last field is an iterator, computed while it is serialized."""
        ...


@runtime_checkable
class TextGenerator(Protocol):
    """Has the option `complete`, which adds a `completion` to each result."""

    def generate(self, prefix: str = "", **options: Any) -> str: ...


@runtime_checkable
class WordVectorLookup(Protocol):
    table: WordTable


def get_record_fields(result_type: type) -> dict[str, Any]:
    """Return the type of each field of `record()`.

    These are the annotations of `result_type`, or of its `record_type` attribute if it has one.
    """
    record_type = getattr(result_type, "record_type", result_type)
    hints = get_type_hints(record_type, format=Format.FORWARDREF)
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


def is_corrector(model: Model[Any, Any]) -> bool:
    return get_record_fields(model.result_type).keys() >= {"corrected", "edits"}
