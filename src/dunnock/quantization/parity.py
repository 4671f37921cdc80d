"""Comparison of the output arrays of an exported graph with those of its PyTorch network."""

import math

import numpy as np

from dunnock.core.arrays import Array, Arrays
from dunnock.core.errors import ModelFileError, TrainingError
from dunnock.runtime.graph import NETWORK, Graph

FLOAT_TOLERANCE = 1e-3
"""The maximum `compute_relative_error` between PyTorch and the float export."""


class ParityGraph:
    """Runs both graphs on each input, records their difference and returns the reference's outputs.

    A decoder therefore follows the reference's tokens, and errors do not accumulate over steps.
    """

    def __init__(self, reference: Graph, exported: Graph) -> None:
        self._reference, self._exported = reference, exported
        self.errors: dict[tuple[str, str], float] = {}
        """The maximum `compute_relative_error` over all calls, by (graph name, output name)."""

    def __call__(self, inputs: Arrays, graph_name: str = NETWORK, /) -> Arrays:
        expected = self._reference(inputs, graph_name)
        try:
            actual = self._exported(inputs, graph_name)
        except ModelFileError as error:
            shapes = {name: array.shape for name, array in inputs.items()}
            raise create_parity_error(
                f"graph {graph_name!r} fails on inputs with shapes {shapes}"
            ) from error
        for name, array in expected.items():
            difference = compute_relative_error(array, actual[name]) if name in actual else math.inf
            self.errors[graph_name, name] = max(difference, self.errors.get((graph_name, name), 0))
        return expected


def compute_relative_error(expected: Array, actual: Array) -> float:
    """Return the root mean square of |actual - expected| / (|expected| + scale).

    `scale` is the mean magnitude of `expected`, at most 1, so that neither values near zero nor
    mask values such as -1e30 dominate. The result is infinite if the shapes or the non-finite
    values differ.
    """
    if expected.shape != actual.shape:
        return math.inf
    if not (is_finite := np.isfinite(expected)).all():
        if not np.array_equal(expected[~is_finite], actual[~is_finite], equal_nan=True):
            return math.inf
        expected, actual = expected[is_finite], actual[is_finite]
    if not expected.size:
        return 0.0
    expected = expected.astype(np.float64)
    magnitudes = np.abs(expected)
    errors = (actual - expected) / (magnitudes + np.clip(magnitudes.mean(), 1e-6, 1))
    error = math.sqrt(np.square(errors).mean())
    return math.inf if math.isnan(error) else error


def create_parity_error(difference: str) -> TrainingError:
    return TrainingError(
        f"The exported network does not match the trained network: {difference}. A layer whose "
        "Python control flow depends on the shape or the values of its input cannot be traced; use "
        "tensor operations instead."
    )
