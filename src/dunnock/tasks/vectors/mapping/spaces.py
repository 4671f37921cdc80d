"""Each language's vector space, and the two linear maps that align paired vectors."""

from typing import NamedTuple, Self

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.tasks.vectors.nearest import l2_normalize

RIDGE = 0.1
"""A fraction of the mean variance. Without it, whitening amplifies directions that a small set of
pairs does not span.
"""
REWEIGHTING = 0.5
"""On each side, a shared direction is scaled by this power of its correlation."""


class Pairs(NamedTuple):
    """Word `source[i]` translates to word `target[i]`. A repeated pair has more weight."""

    source: Ints
    target: Ints

    @classmethod
    def from_rows(cls, rows: list[tuple[int, int]]) -> Self:
        return cls(*np.array(rows, np.int64).reshape(-1, 2).T)

    @classmethod
    def concatenate(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, selection: Array) -> Self:
        return type(self)(self.source[selection], self.target[selection])

    @property
    def size(self) -> int:
        return len(self.source)


class VectorSpace(NamedTuple):
    """The words of one language, in descending order of frequency."""

    words: list[str]
    frequencies: Floats
    """Relative frequencies in the corpus."""
    centring: Floats
    """[width, width]. Projects out the mean direction, which encodes only word frequency."""
    rows: Floats
    """[word, width]: centred, and of unit length."""

    @classmethod
    def from_vectors(cls, words: list[str], vectors: Floats, counts: Floats) -> Self:
        # Subtracting the mean works equally well, but is not linear and so would not apply to
        # n-grams.
        mean_direction = l2_normalize(l2_normalize(vectors).mean(axis=0))
        centring = np.eye(len(mean_direction), dtype=np.float32) - np.outer(
            mean_direction, mean_direction
        )
        return cls(words, counts / counts.sum(), centring, l2_normalize(vectors @ centring))


def fit_linear_maps(source: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the maps that bring each row of `source` close to the same row of `target`.

    Both are whitened, rotated onto each other, re-weighted by the correlation of each direction,
    and de-whitened. The shared space has the smaller of the two widths.
    """
    source, target = (rows * np.sqrt(weights)[:, None] for rows in (source, target))
    (source_whitening, source_inverse), (target_whitening, target_inverse) = map(
        _compute_whitening, (source, target)
    )
    left, correlations, right = np.linalg.svd(
        source_whitening @ (source.T @ target) @ target_whitening, full_matrices=False
    )
    scales = correlations**REWEIGHTING
    return (
        source_whitening @ (left * scales) @ (left.T @ source_inverse @ left),
        target_whitening @ (right.T * scales) @ (right @ target_inverse @ right.T),
    )


def _compute_whitening(rows: Floats) -> tuple[Array, Array]:
    """Return the whitening matrix of `rows` and its inverse."""
    variances, components = np.linalg.eigh(rows.T @ rows)
    deviations = np.sqrt(np.maximum(variances, 0) + RIDGE * variances.mean() + np.float32(1e-12))
    return (components / deviations) @ components.T, (components * deviations) @ components.T
