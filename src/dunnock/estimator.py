"""`classify` as a scikit-learn estimator."""

import tempfile
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from dunnock.core.arrays import Array
from dunnock.core.errors import DataError
from dunnock.workflows.train.api import train


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for raw texts.

    `y` is one label per text or a binary indicator matrix. The arguments are those of
    `dunnock.train`. After `fit`, `model_` is the dunnock model.
    """

    def __init__(
        self,
        preset: str | None = None,
        *,
        encoder: str | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.preset, self.encoder, self.settings = preset, encoder, settings
        self.random_state, self.threads = random_state, threads

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        texts = _to_texts(X)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        self.multi_label_ = type_of_target(y) == "multilabel-indicator"
        if self.multi_label_:
            indicators = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            self.classes_, rows = (
                np.arange(indicators.shape[1]),
                list(map(np.flatnonzero, indicators)),
            )
        else:
            self.classes_, class_indices = np.unique(
                column_or_1d(y, warn=True), return_inverse=True
            )
            rows = list(class_indices[:, None])
        self._label_names = _get_label_names(self.classes_)
        pairs = [
            (text, [self._label_names[i] for i in row])
            for text, row in zip(texts, rows, strict=True)
        ]
        # A grid search would otherwise leave hundreds of run directories.
        with tempfile.TemporaryDirectory() as runs:
            self.model_ = train(
                "classify",
                pairs,
                preset=self.preset,
                encoder=self.encoder,
                settings={"multi_label": self.multi_label_, **(self.settings or {})},
                seed=_resolve_seed(self.random_state),
                threads=self.threads,
                runs=runs,
            )
        self.model_.run = None
        return self

    def predict(self, X: Any) -> Array:  # noqa: N803
        check_is_fitted(self)
        results = self.model_.pipe(_to_texts(X))
        if self.multi_label_:
            return (self._build_score_matrix(result.labels for result in results) > 0).astype(
                np.int64
            )
        column_indices = {name: i for i, name in enumerate(self._label_names)}
        return np.asarray(self.classes_[[column_indices[result.label] for result in results]])

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        check_is_fitted(self)
        results = self.model_.pipe(_to_texts(X), top_k=len(self._label_names))
        scores = self._build_score_matrix(result.top for result in results)
        return scores if self.multi_label_ else scores / scores.sum(axis=1, keepdims=True)

    def _build_score_matrix(self, label_scores: Iterable[Any]) -> Array:
        rows = [
            [scores.get(name, 0.0) for name in self._label_names]
            for scores in map(dict, label_scores)
        ]
        return np.array(rows).reshape(-1, len(self._label_names))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags


def _to_texts(data: Any) -> list[str]:
    """Convert `data` to texts, joining columns as `--text-column` does. Missing cells are empty."""
    if isinstance(data, str):
        raise DataError("The estimator takes many texts: a list, a column, or a table of texts.")
    cells = np.asarray(data if hasattr(data, "__len__") else list(data), object)
    rows = cells[:, None] if cells.ndim == 1 else cells
    for cell in rows.flat:
        if not isinstance(cell, str) and str(cell) not in ("None", "nan", "<NA>"):
            raise DataError(
                f"The estimator takes raw texts, not {type(cell).__name__}: {cell!r:.60}."
            )
    return ["\n".join(cell for cell in row if isinstance(cell, str) and cell) for row in rows]


def _resolve_seed(state: Any) -> int:
    return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))


def _get_label_names(classes: Array) -> list[str]:
    """Return `classes` as strings, prefixed with their index if the reader would merge any."""
    names = list(map(str, classes.tolist()))
    are_plain = all(name and name == name.strip() for name in names)
    if are_plain and len({name.lower() for name in names}) == len(names):
        return names
    return [f"{index} {name}".strip() for index, name in enumerate(names)]
