"""Export of an `ExportSpec` to int8 arrays and ONNX graphs, with a parity check."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Arrays
from dunnock.quantization.calibration import compute_column_factors, compute_input_ranges
from dunnock.quantization.export_spec import ExportSpec, get_state_arrays, run_as_graph
from dunnock.quantization.parity import FLOAT_TOLERANCE, ParityGraph, create_parity_error
from dunnock.runtime.graph import StoredGraph, open_graphs
from dunnock.runtime.weights import quantize

MIN_QUANTIZED_SIZE = 2048


class ExportedNetwork(NamedTuple):
    """The `arrays` and `graphs` of a `ModelFile`."""

    arrays: Arrays
    graphs: dict[str, StoredGraph]


class NetworkExporter:
    """Calibrates and traces once, then quantizes any subset of `matrix_names`.

    The `onnx` package is slow to import, so it is imported only for a spec that has graphs.
    """

    def __init__(self, spec: ExportSpec) -> None:
        self.spec, network = spec, spec.network.eval()
        self._reference = partial(run_as_graph, network)
        run_calibration = partial(spec.run_calibration, self._reference)
        self._column_factors: Arrays = {}
        self._input_ranges: dict[str, tuple[float, float]] = {}
        if spec.uses_static_quantization:
            self._input_ranges = compute_input_ranges(network, run_calibration)
        else:
            self._column_factors = compute_column_factors(
                network, run_calibration, spec.smoothing_width
            )
        self._graphs = {}
        self._matmul_weights: set[str] = set()
        for graph_name, graph_spec in spec.graphs.items():
            from dunnock.quantization.int8_graph import find_matmul_weights
            from dunnock.quantization.onnx_export import trace_network

            self._graphs[graph_name] = trace_network(
                network, graph_spec.sample_inputs, graph_name, graph_spec.dynamic_axes
            )
            self._matmul_weights |= find_matmul_weights(self._graphs[graph_name])
        used_names = {
            name
            for model in self._graphs.values()
            for node in model.graph.node
            for name in node.input
        }
        self._arrays = {
            name: array
            for name, array in get_state_arrays(network).items()
            if spec.stores_unused_arrays or name in used_names
        }
        self.matrix_names = [
            name
            for name, array in self._arrays.items()
            if array.ndim == 2 and array.dtype == np.float32 and array.size >= MIN_QUANTIZED_SIZE
        ]

    def quantize_network(self, kept_in_float: Collection[str] = ()) -> ExportedNetwork:
        """Return the network with all large matrices in int8, except `kept_in_float`."""
        quantized = [name for name in self.matrix_names if name not in kept_in_float]
        arrays, graphs = dict(self._arrays), {}
        for name in quantized:
            arrays |= quantize(
                name,
                arrays[name],
                for_matmul=name in self._matmul_weights,
                column_scales=self._column_factors.get(name),
            )
        for graph_name, graph in self._graphs.items():
            from dunnock.quantization.int8_graph import quantize_graph
            from dunnock.quantization.onnx_export import add_external_initializers

            int8_graph = quantize_graph(graph, quantized, self._column_factors, self._input_ranges)
            graphs[graph_name] = add_external_initializers(int8_graph, arrays)
        return ExportedNetwork(arrays, graphs)

    def measure_errors(self, exported: ExportedNetwork) -> dict[tuple[str, str], float]:
        """Return the `ParityGraph.errors` of `exported` on the sample and calibration inputs."""
        if (graph := open_graphs(exported.graphs, exported.arrays)) is None:
            return {}
        parity_graph = ParityGraph(self._reference, graph)
        self.spec.run_samples(parity_graph)  # Calibration may not call every graph.
        if self.spec.feed_calibration_inputs:
            self.spec.feed_calibration_inputs(parity_graph)
        return parity_graph.errors

    def check_parity(self) -> None:
        """Raise `TrainingError` if an output of the float export differs from PyTorch's."""
        errors = self.measure_errors(self.quantize_network(self.matrix_names))
        for (graph_name, output_name), error in errors.items():
            if error > FLOAT_TOLERANCE:
                raise create_parity_error(
                    f"output {output_name!r} of graph {graph_name!r} has a relative error of "
                    f"{error:.2g}, and the tolerance is {FLOAT_TOLERANCE}"
                )
