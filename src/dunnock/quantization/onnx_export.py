"""Export of a PyTorch network to an ONNX graph that references its weights by name."""

import copy
import io
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from dunnock.core.arrays import Arrays
from dunnock.quantization.export_spec import get_graph_function
from dunnock.runtime.graph import NETWORK, StoredGraph

OPSET = 18


def trace_network(
    network: nn.Module,
    inputs: Arrays,
    graph_name: str = NETWORK,
    dynamic_axes: Mapping[str, Collection[int]] | None = None,
) -> onnx.ModelProto:
    """Return the graph of `network`, with its weights as inputs under their PyTorch names.

    `inputs` and `dynamic_axes` are the fields of a `GraphSpec`.
    """
    dynamic_axes = dynamic_axes or {}
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    outputs = list(get_graph_function(network, graph_name)(**tensors))
    stream = io.BytesIO()
    with warnings.catch_warnings():
        # The parity check supersedes tracer warnings.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _PositionalWrapper(network, graph_name, list(inputs)).eval(),
            tuple(tensors.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={
                name: {axis: f"{name}_{axis}" for axis in dynamic_axes.get(name, range(array.ndim))}
                for name, array in inputs.items()
            },
            opset_version=OPSET,
            # With PyTorch 2.16, dynamo=True takes 5 s instead of 0.2 s of CPU time to export a
            # two-layer encoder of width 128. Its int8 transformer is within 3% in speed, but
            # `quantize_graph` does not match its LSTM nodes, which then run in float and take 1.5
            # (32 texts) to 2.5 (one text) times as long.
            dynamo=False,
            export_params=False,
            do_constant_folding=False,  # It would rename the weights that it transposes.
        )
    model = onnx.load_from_string(stream.getvalue())
    for value in model.graph.input:
        value.name = value.name.removeprefix(_PositionalWrapper.PREFIX)
    for node in model.graph.node:
        node.input[:] = [name.removeprefix(_PositionalWrapper.PREFIX) for name in node.input]
        node.name = node.doc_string = ""
    return model


def add_external_initializers(model: onnx.ModelProto, arrays: Arrays) -> StoredGraph:
    """Declare the `arrays` that the graph uses as external initializers, supplied at load time."""
    graph = model.graph
    replace_repeated_field(
        graph.input, [value for value in graph.input if value.name not in arrays]
    )
    used_names = sorted({name for node in graph.node for name in node.input if name in arrays})
    for name in used_names:
        array = arrays[name]
        tensor = graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=f"arrays/{name}")
    return StoredGraph(model.SerializeToString(), used_names)


def replace_repeated_field(field: Any, messages: Iterable[Any]) -> None:
    """Replace the contents of a repeated protobuf `field`, which does not support assignment."""
    copies = [copy.deepcopy(message) for message in messages]
    del field[:]
    field.extend(copies)


class _PositionalWrapper(nn.Module):
    PREFIX = "network."

    def __init__(self, network: nn.Module, graph_name: str, names: list[str]) -> None:
        super().__init__()
        self.network, self.part, self.names = network, graph_name, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named_inputs = dict(zip(self.names, inputs, strict=True))
        return tuple(get_graph_function(self.network, self.part)(**named_inputs).values())
