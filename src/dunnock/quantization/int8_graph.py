"""Conversion of a float ONNX graph to int8 weights.

ONNX Runtime's dynamic quantization uses one scale per batch, so a prediction would depend on the
other texts. Here each activation row has its own scale, or the layer has a static one.
"""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dunnock.quantization.onnx_export import replace_repeated_field
from dunnock.runtime.weights import get_column_scales_name, get_scales_name

_RUNTIME_DOMAIN = "com.microsoft"


def find_matmul_weights(model: onnx.ModelProto) -> set[str]:
    """Return the names of linear and LSTM weights, which use integer matrix multiplication."""
    producers = _index_producers(model)
    linear = {name for node in model.graph.node if (name := _find_linear_weight(node, producers))}
    return linear.union(*(_find_lstm_weights(node, producers) for node in model.graph.node))


def quantize_graph(
    model: onnx.ModelProto,
    weights: Collection[str],
    smoothed: Collection[str] = (),
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> onnx.ModelProto:
    """Return a copy of `model` that expects the named `weights` in int8, with their scales.

    Weights in `smoothed` also have column factors. Weights with input `ranges` need two nodes
    instead of ten, which matters in decoder steps with few rows.
    """
    producers, builder = _index_producers(model), _GraphBuilder(smoothed)
    model = copy.deepcopy(model)
    if ranges:
        _fuse_biases(model, ranges.keys() & set(weights))
    for node in model.graph.node:
        if (
            (weight := _find_linear_weight(node, producers)) in weights
            and ranges
            and weight in ranges
        ):
            builder.add_static_matmul(node, weight, *ranges[weight])
        elif weight in weights:
            builder.add_dynamic_matmul(node, weight)
        elif (
            node.op_type == "Gather"
            and node.input[0] in weights
            and not _get_int_attribute(node, "axis")
        ):
            builder.add_gather(node)
        elif (pair := _find_lstm_weights(node, producers)) and all(
            name in weights for name in pair
        ):
            builder.add_lstm(node, *pair)
        else:  # The runtime constant-folds this dequantization at load time.
            node.input[:] = [
                builder.dequantize_weight(name) if name in weights else name for name in node.input
            ]
            builder.nodes.append(node)
    replace_repeated_field(
        model.graph.node,
        _remove_dead_nodes(builder.nodes, {value.name for value in model.graph.output}),
    )
    model.opset_import.append(helper.make_opsetid(_RUNTIME_DOMAIN, 1))
    return model


class _GraphBuilder:
    """Accumulates ONNX nodes. Each method returns the name of its output."""

    def __init__(self, smoothed: Collection[str]) -> None:
        self._smoothed = smoothed
        self._quantized_inputs: dict[tuple[str, bool], tuple[str, str]] = {}
        self.nodes: list[NodeProto] = []

    def add_node(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"int8/{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def add_constant(self, value: Any) -> str:
        return self.add_node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def apply_scales(self, integers: str, scales: str, output: str = "") -> str:
        floats = self.add_node("Cast", integers, to=TensorProto.FLOAT)
        return self.add_node(
            "Mul",
            floats,
            self.add_node("Unsqueeze", scales, self.add_constant([-1])),
            output=output,
        )

    def dequantize_rows(self, weight: str, integers: str, scales: str, output: str = "") -> str:
        """Dequantize the rows `integers` of `weight`, whose row scales are `scales`."""
        if weight not in self._smoothed:
            return self.apply_scales(integers, scales, output)
        rows = self.apply_scales(integers, scales)
        return self.add_node("Mul", rows, get_column_scales_name(weight), output=output)

    def dequantize_weight(self, weight: str) -> str:
        return self.dequantize_rows(weight, weight, get_scales_name(weight))

    def add_gather(self, node: NodeProto) -> str:
        """An embedding table has column factors if it is tied to a smoothed output layer."""
        table, rows = node.input
        scales = self.add_node("Gather", get_scales_name(table), rows)
        integers = self.add_node("Gather", table, rows)
        return self.dequantize_rows(table, integers, scales, node.output[0])

    def add_dynamic_matmul(self, node: NodeProto, weight: str) -> str:
        """x W' = s round(x / s) W', where s makes the largest magnitude in a row of x 127."""
        key, bias = (node.input[0], weight in self._smoothed), node.input[2:]
        if (
            key not in self._quantized_inputs
        ):  # Layers that share an input have the same factors too.
            x = self.add_node("Mul", key[0], get_column_scales_name(weight)) if key[1] else key[0]
            self._quantized_inputs[key] = self.quantize_rows(x)
        integers, scale = self._quantized_inputs[key]
        one, zero_point = self.add_constant(np.float32(1)), self.add_constant(np.uint8(128))
        operands = (
            integers,
            self.add_node("Transpose", weight),
            one,
            get_scales_name(weight),
            zero_point,
        )
        product = self.add_node("MatMulIntegerToFloat", *operands, domain=_RUNTIME_DOMAIN)
        if not bias:
            return self.add_node("Mul", product, scale, output=node.output[0])
        return self.add_node(
            "Add", self.add_node("Mul", product, scale), *bias, output=node.output[0]
        )

    def add_static_matmul(self, node: NodeProto, weight: str, low: float, high: float) -> str:
        """Like `add_dynamic_matmul`, with one scale for all rows of x in [`low`, `high`]."""
        step_size = max(high - low, 1e-6) / 255
        scale, zero_point = (
            self.add_constant(np.float32(step_size)),
            self.add_constant(np.uint8(round(-low / step_size))),
        )
        integers = self.add_node("QuantizeLinear", node.input[0], scale, zero_point)
        operands = (
            integers,
            self.add_node("Transpose", weight),
            scale,
            get_scales_name(weight),
            zero_point,
        )
        bias = ("", *node.input[2:]) if node.input[2:] else ()
        return self.add_node(
            "MatMulIntegerToFloat", *operands, *bias, domain=_RUNTIME_DOMAIN, output=node.output[0]
        )

    def quantize_rows(self, x: str) -> tuple[str, str]:
        """Return 128 + round(x / s), and s."""
        max_magnitude = self.add_node("ReduceMax", self.add_node("Abs", x), self.add_constant([-1]))
        max_magnitude = self.add_node("Max", max_magnitude, self.add_constant(np.float32(1e-12)))
        inverse = self.add_node("Div", self.add_constant(np.float32(127)), max_magnitude)
        one, zero_point = self.add_constant(np.float32(1)), self.add_constant(np.uint8(128))
        integers = self.add_node(
            "QuantizeLinear", self.add_node("Mul", x, inverse), one, zero_point
        )
        return integers, self.add_node("Reciprocal", inverse)

    def add_lstm(self, node: NodeProto, input_weight: str, state_weight: str) -> None:
        """Add an int8 LSTM with a fixed activation range, since the runtime scales per batch.

        The input gets two extra columns, 1 and -1, and the state two extra cells whose gates are
        saturated so that they hold those values. Their weights are zero.
        """
        size = _get_int_attribute(node, "hidden_size")
        x, _, _, bias, _, hidden, cell = node.input
        # PyTorch's gates are input, forget, cell, output. ONNX's are input, output, forget, cell.
        order = np.arange(4 * size).reshape(4, size)[[0, 3, 1, 2]]
        rows = self.add_constant(np.pad(order, ((0, 0), (0, 2)), constant_values=4 * size).ravel())
        matrices, scales = [], []
        for weight in (input_weight, state_weight):
            padded = self.add_node("Pad", weight, self.add_constant([0, 0, 1, 2]))
            matrix = self.add_node("Transpose", self.add_node("Gather", padded, rows))
            matrices.append(self.add_node("Unsqueeze", matrix, self.add_constant([0])))
            gate_scales = self.add_node(
                "Gather", self.append_values(get_scales_name(weight), 1), rows
            )
            zeros = self.add_constant(np.zeros((1, 4 * (size + 2)), np.int8))
            scales += [self.add_node("Unsqueeze", gate_scales, self.add_constant([0])), zeros]
        extra_biases = self.add_constant(
            np.array([[30, 30]] * 3 + [[30, -30]] + [[0, 0]] * 4, np.float32)
        )
        bias = self.add_node(
            "Concat",
            self.add_node("Reshape", bias, self.add_constant([8, size])),
            extra_biases,
            axis=1,
        )
        operands = (
            *(
                self.append_values(x, 1, -1),
                *matrices,
                self.add_node("Reshape", bias, self.add_constant([1, -1])),
                "",
            ),
            *(self.append_values(hidden, 1, -1), self.append_values(cell, 30, -30), "", *scales),
        )
        states = self.add_node(
            "DynamicQuantizeLSTM", *operands, hidden_size=size + 2, domain=_RUNTIME_DOMAIN
        )
        limits = (self.add_constant([value]) for value in (0, size, -1))
        self.add_node("Slice", states, *limits, output=node.output[0])

    def append_values(self, name: str, *values: float) -> str:
        """Append `values` along the last axis."""
        for value in values:
            pads, axes = self.add_constant([0, 1]), self.add_constant([-1])
            name = self.add_node("Pad", name, pads, self.add_constant(np.float32(value)), axes)
        return name


def _fuse_biases(model: onnx.ModelProto, weights: Collection[str]) -> None:
    """Replace each bias Add of a linear layer with a third input to its matrix product."""
    producers, merged = _index_producers(model), []
    for node in model.graph.node:
        product = producers.get(node.input[1]) if node.op_type == "Add" else None
        is_bias = product and node.input[0] not in producers and "bias" in node.input[0]
        if product and is_bias and _find_linear_weight(product, producers) in weights:
            product.input.append(node.input[0])
            product.output[0] = node.output[0]
        else:
            merged.append(node)
    replace_repeated_field(model.graph.node, merged)


def _index_producers(model: onnx.ModelProto) -> dict[str, NodeProto]:
    return {output: node for node in model.graph.node for output in node.output}


def _find_linear_weight(node: NodeProto, producers: dict[str, NodeProto]) -> str:
    """A linear layer is exported as a Gemm for a matrix, and else as a Transpose and a MatMul."""
    if node.op_type == "Gemm" and _get_int_attribute(node, "transB"):
        return str(node.input[1])
    producer = producers.get(node.input[1]) if node.op_type == "MatMul" else None
    return producer.input[0] if producer and producer.op_type == "Transpose" else ""


def _find_lstm_weights(node: NodeProto, producers: dict[str, NodeProto]) -> list[str]:
    """Trace a unidirectional LSTM's two weights back through the nodes that reorder their gates."""
    if node.op_type != "LSTM" or len(node.input) != 7 or node.input[4] or len(node.attribute) > 1:
        return []
    names = list(node.input[1:3])
    for i in range(2):
        while names[i] in producers and producers[names[i]].op_type in (
            "Unsqueeze",
            "Concat",
            "Slice",
        ):
            names[i] = producers[names[i]].input[0]
    return names


def _get_int_attribute(node: NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 0)


def _remove_dead_nodes(nodes: list[NodeProto], outputs: set[str]) -> list[NodeProto]:
    live_nodes = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            outputs = outputs.union(node.input)
            live_nodes.append(node)
    return live_nodes[::-1]
