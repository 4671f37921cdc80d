"""Load a model from a path, a hub URL or the name of a bundled model."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from dunnock.core.errors import DataError, ModelFileError
from dunnock.core.forking import fork_guard
from dunnock.datasets.hub import fetch_model_file, is_hub_address
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import (
    CORRUPTION_ERRORS,
    ModelFile,
    create_corruption_error,
    find_model,
    is_model_file,
)
from dunnock.tasks.task import TASKS

if TYPE_CHECKING:
    from dunnock.tasks.correct.predictor import Corrector
    from dunnock.tasks.parse.predictor import Parser

_MIN_VECTOR_WIDTH = 8
"""A file with fewer numbers per word is probably another kind of table."""


@overload
def load(path: Literal["en"], *, threads: int | None = None, may_map: bool = False) -> Parser: ...
@overload
def load(
    path: Literal["en-grammar"], *, threads: int | None = None, may_map: bool = False
) -> Corrector: ...
@overload
def load(
    path: str | PathLike[str], *, threads: int | None = None, may_map: bool = False
) -> Model[Any, Any]: ...
def load(
    path: str | PathLike[str], *, threads: int | None = None, may_map: bool = False
) -> Model[Any, Any]:
    """Load a model file, "hf://OWNER/REPO/FILE", or "en".

    `pipe` uses up to `threads`; by default, one for each CPU. With `may_map`, word vectors are
    memory-mapped instead of read, and their file must not be overwritten in place while in use.
    """
    path = locate_model(path)
    with fork_guard.lock:
        file = ModelFile.read(path, may_map=may_map)
        task = TASKS[file.manifest.task]()
        try:
            return task.load_model(file, threads)
        except CORRUPTION_ERRORS as error:
            raise create_corruption_error(path, error) from None


def get_model_class(task: str) -> type[Model[Any, Any]]:
    model_class: type[Model[Any, Any]] = TASKS[task].model
    return model_class


def locate_model(name: str | PathLike[str]) -> Path:
    path = fetch_model_file(str(name)) if is_hub_address(str(name)) else find_model(name)
    if path.is_file() and not is_model_file(path) and _is_word_vector_file(path):
        raise ModelFileError(
            f"{path} is not a dunnock model, but word vectors. Convert it: dunnock vectors "
            f"import {path} -o MODEL.dunnock"
        )
    return path


def _is_word_vector_file(path: Path) -> bool:
    from dunnock.formats.word_vectors import read_vectors

    with suppress(DataError):
        for _, vector in read_vectors(path):
            return len(vector) >= _MIN_VECTOR_WIDTH
    return False


def ensure_model(
    model: Model[Any, Any] | str | PathLike[str], threads: int | None = None
) -> Model[Any, Any]:
    return model if isinstance(model, Model) else load(model, threads=threads)
