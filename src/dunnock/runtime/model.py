"""Base classes for trained models and their predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, cast

import numpy as np
from pydantic import Field
from pydantic.fields import FieldInfo

from dunnock.core.arrays import Array
from dunnock.core.errors import DataError, SettingsError
from dunnock.core.files import check_replaceable
from dunnock.core.forking import fork_guard
from dunnock.core.modality import Modality
from dunnock.core.settings import Settings
from dunnock.runtime.batching import batch_inputs
from dunnock.runtime.graph import Graph, open_graphs
from dunnock.runtime.model_file import MODEL_KIND, ModelFile
from dunnock.runtime.threads import map_in_order, resolve_thread_count
from dunnock.text.modality import TEXT


def round_scores(scores: Array) -> Array:
    """Round `scores` to six decimals; further digits only lengthen the output."""
    return np.rint(scores.astype(np.float64) * 1e6) / 1e6


class Prediction(Protocol):
    """What a model returns for one input."""

    def record(self) -> dict[str, Any]: ...

    def line(self) -> str: ...


@dataclass(slots=True)
class BaseResult:
    """A prediction whose record consists of its dataclass fields."""

    def record(self) -> dict[str, Any]:
        """Return the prediction as the dict that `dunnock predict` writes."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def line(self) -> str:
        """Return the prediction without its text, as `--format text` writes it."""
        return "\t".join(str(value) for name, value in self.record().items() if name != "text")


@dataclass(slots=True)
class Result(BaseResult):
    """A model's prediction for one `text`."""

    text: str


class ScoreOptions(Settings):
    min_score: float = Field(
        default=0.0, ge=0, le=1, description="Drop predictions that score below this."
    )


ColumnarPredictor = Callable[[list[Any]], dict[str, Any]]
"""Maps a batch of inputs to a column of values for each record field."""


class _OptionsClass(Protocol):
    """A subclass of `Settings`. Unlike `type[Settings]`, it accepts any keyword argument."""

    def __call__(self, *args: Any, **options: Any) -> Settings: ...

    def build(self, *layers: Mapping[str, Any]) -> Settings: ...

    def iter_fields(self) -> Iterator[tuple[str, FieldInfo]]: ...


class _HasOptions[**P](Protocol):
    """Binds `P` to the fields of a model's `Options`, which types its keyword arguments."""

    @property
    def Options(self) -> Callable[P, Settings]: ...  # noqa: N802


class Model[R: Prediction, I = str](ABC):
    """A task's feature extraction and decoding around a network. Maps an input `I` to an `R`.

    The network is loaded from `file` unless `graph` is passed. Training passes the live PyTorch
    network, so that evaluation during training uses the same code as inference.
    """

    Options: ClassVar[_OptionsClass] = Settings
    input_modality: ClassVar[Modality[Any]] = TEXT
    """Converts and sizes inputs. Its `convert_value` must accept a value that it has returned."""
    result_type: type[Prediction] = BaseResult
    """The class of the results. `prepare` may replace it, if it depends on the model file."""
    batch_characters: ClassVar[int] = 2**16
    """The target size of a batch, in the unit of `input_modality.get_size`."""
    first_batch_size: ClassVar[int] = 16
    """Inputs in the first batch. Small, unless small batches are slow, to limit read-ahead."""
    pipeline_tag: ClassVar[str | None] = None
    """The Hugging Face Hub's name for the task, for the model card."""
    run: Path | None = None
    """The run directory, if the model has just been trained."""

    def __init__(
        self, file: ModelFile, *, threads: int | None = None, graph: Graph | None = None
    ) -> None:
        self.file = file
        self.task = file.manifest.task
        self.labels = file.manifest.labels
        self.threads = resolve_thread_count(threads)
        with fork_guard.lock:
            self.graph = graph or open_graphs(file.graphs, file.arrays)
            self._default_options = self.Options()
            self.prepare()

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, threads: int | None = None, may_map: bool = False
    ) -> Self:
        """Call `dunnock.load`, and check that the model is a `cls` or a cascade of them."""
        import dunnock  # Only the task registry, in a higher layer, knows a file's model class.

        model = dunnock.load(path, threads=threads, may_map=may_map)
        if not (isinstance(model, cls) or issubclass(getattr(model, "Member", object), cls)):
            raise SettingsError(f"{path} is a {model.task} model; expected a {cls.__name__}.")
        return cast(Self, model)

    def prepare(self) -> None:  # noqa: B027
        """Initialize from `self.file`. Raise ValueError if its contents are inconsistent."""

    @abstractmethod
    def predict(self, inputs: Sequence[I], options: Any, /) -> Sequence[R]:
        """Predict one batch. Must be thread-safe."""

    def with_calibration(self, calibration: dict[str, Any]) -> Self:
        file = self.file.replace_manifest(calibration=calibration)
        return type(self)(file, threads=self.threads, graph=self.graph)

    def with_default_options(self, **options: Any) -> Self:
        """Return a copy that uses `options` for calls that pass no options."""
        model = self.with_calibration(self.file.manifest.calibration)
        model._default_options = self.resolve_options(**options)
        return model

    def resolve_options(self, **options: Any) -> Settings:
        return self.Options.build(options) if options else self._default_options

    if TYPE_CHECKING:

        def __call__[**P](self: _HasOptions[P], text: I, *_: P.args, **options: P.kwargs) -> R:
            """Return the prediction for one input."""

        def pipe[**P](
            self: _HasOptions[P], texts: Iterable[I], *_: P.args, **options: P.kwargs
        ) -> Iterator[R]:
            """Yield the prediction for each input in order."""

    else:

        def __call__(self, text: I, **options: Any) -> R:
            """Return the prediction for `text`, which is one value of `input_modality`."""
            if not (isinstance(text, str) and self.input_modality is TEXT):
                text = self.input_modality.convert_value(text)
            resolved_options = self.resolve_options(**options) if options else self._default_options
            with fork_guard.lock:
                return self.predict([text], resolved_options)[0]

        def pipe(self, texts: Iterable[I], **options: Any) -> Iterator[R]:
            """Yield the prediction for each of `texts` in order, running batches lazily."""
            if isinstance(texts, str) or hasattr(texts, "columns"):
                raise DataError(
                    "pipe takes many texts: an iterable of str, such as one column. "
                    "For a single text, call model(text)."
                    if self.input_modality is TEXT
                    else "pipe takes an iterable of inputs. For a single input, call model(value)."
                )
            resolved_options = self.resolve_options(**options)
            return chain.from_iterable(
                self.map_batches(lambda batch: self.predict(batch, resolved_options), texts)
            )

    def map_batches[T](self, predict: Callable[[list[I]], T], inputs: Iterable[I]) -> Iterator[T]:
        def predict_batch(batch: list[I]) -> T:
            with fork_guard.lock:
                return predict(batch)

        batches = batch_inputs(
            inputs, self.input_modality, self.batch_characters, self.first_batch_size
        )
        return map_in_order(predict_batch, batches, self.threads)

    def get_columnar_predictor(self, options: Any) -> ColumnarPredictor | None:
        """Return a columnar fast path, if creating a result per text would dominate the time."""
        return None

    def estimate_option_cost(self, options: Any) -> int:
        """Return the extra cost that `options` add per text, in tokens."""
        return 0

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the model file. Only `force` replaces an existing file that is not a model."""
        check_replaceable(Path(path), MODEL_KIND, force=force)
        self.file.write(Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), threads=self.threads), (self.file,)

    def __repr__(self) -> str:
        return f"<dunnock {self.task} model{f', {len(self.labels)} labels' * bool(self.labels)}>"
