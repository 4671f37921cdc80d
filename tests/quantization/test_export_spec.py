"""Export without a learner, and the parity check on output arrays."""

import math

import numpy as np
import pytest
import torch

from dunnock import TrainingError
from dunnock.quantization.export_spec import ExportSpec, GraphSpec
from dunnock.quantization.exporter import NetworkExporter
from dunnock.quantization.parity import compute_relative_error
from dunnock.runtime.graph import NETWORK


class VectorNetwork(torch.nn.Module):
    """Returns vectors, so it has no label decision."""

    def __init__(self, transform=lambda vectors: vectors):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.unused = torch.nn.Linear(64, 64), torch.nn.Linear(2, 2)
        self.transform = transform

    def forward(self, x):
        return {"vectors": self.transform(self.layer(x))}


def create_inputs(row_count):
    return {"x": np.random.default_rng(row_count).normal(size=(row_count, 64)).astype(np.float32)}


def create_exporter(network, dynamic_axes=None, **options):
    graphs = {NETWORK: GraphSpec(create_inputs(2), dynamic_axes or {})}
    spec = ExportSpec(network, graphs, lambda graph: graph(create_inputs(5)), **options)
    return NetworkExporter(spec)


@pytest.mark.parametrize("is_static", [False, True])
def test_a_network_is_exported_without_a_learner(is_static):
    exporter = create_exporter(VectorNetwork(), uses_static_quantization=is_static)
    exporter.check_parity()
    exported = exporter.quantize_network()
    assert exported.arrays["layer.weight"].dtype == np.int8
    assert 0 < exporter.measure_errors(exported)[NETWORK, "vectors"] < 0.05


@pytest.mark.parametrize("is_stored", [False, True])
def test_unused_arrays_are_stored_on_request(is_stored):
    exported = create_exporter(VectorNetwork(), stores_unused_arrays=is_stored).quantize_network()
    assert ("unused.weight" in exported.arrays) == is_stored


@pytest.mark.parametrize(
    "transform",
    [lambda x: x if len(x) == 2 else 1.01 * x, lambda x: x[: len(x)]],
    ids=["values", "shape"],
)
def test_parity_fails_for_an_output_without_decisions(transform):
    with pytest.raises(TrainingError, match="output 'vectors' of graph 'network'"):
        create_exporter(VectorNetwork(transform)).check_parity()


def test_parity_fails_if_a_fixed_axis_varies():
    with pytest.raises(TrainingError, match=r"fails on inputs with shapes \{'x': \(5, 64\)\}"):
        create_exporter(VectorNetwork(), {"x": [1]}).check_parity()


@pytest.mark.parametrize("dynamic_axes", [{"y": [0]}, {"x": [2]}])
def test_unknown_dynamic_axes_are_rejected(dynamic_axes):
    with pytest.raises(ValueError, match="dynamic_axes"):
        GraphSpec(create_inputs(2), dynamic_axes)


@pytest.mark.parametrize(
    ("expected", "actual", "error"),
    [
        ([], [], 0),
        ([0, 0], [0, 0], 0),
        ([-math.inf, 1], [-math.inf, 1], 0),
        ([-math.inf, 1], [0, 1], math.inf),
        ([1, 1], [1, math.nan], math.inf),
        ([-1e30, 1], [-1e30, 3], 0.5**0.5),
        ([1e-3], [2e-3], 0.5),
    ],
)
def test_relative_error(expected, actual, error):
    assert compute_relative_error(np.array(expected), np.array(actual)) == pytest.approx(error)
