"""Make the pooling in a stored ONNX graph independent of the batch.

ONNX Runtime's ReduceSum rounds by the shape of its input. A graph that pools with it is given the
CumSum and Gather that `nn/pooling.py` exports. Prediction does not require the `onnx` package, so
the nodes are serialized here; the field numbers are those of onnx.proto.
"""

import re

_POOLING_NODE = re.compile(
    rb"\n.(?P<input>/[\w/.]+/pooler/Mul\w+)\n.(?P<axis>[\w/.:]+)"
    rb"\x12.(?P<output>/[\w/.]+/pooler/ReduceSum_output_0)",
    re.DOTALL,
)
"""The two inputs and the output at the start of a NodeProto."""
_AXIS_ONE = b"\x0a\x04axis\x18\x01\xa0\x01\x02"
"""AttributeProto(name="axis", i=1, type=INT)."""
_SCALAR_MINUS_ONE = b"\x10\x07\x4a\x08" + b"\xff" * 8
"""TensorProto(data_type=INT64, raw_data=-1), without its name."""


def rewrite_pooling(model: bytes) -> bytes:
    """Protobuf merges a repeated `graph` field, and ONNX Runtime sorts the nodes on loading."""
    for node in list(_POOLING_NODE.finditer(model)):
        output = node["output"]
        sums, index = output + b"/sums", output + b"/index"
        cumulative_sum = _encode_node(b"CumSum", [node["input"], node["axis"]], sums)
        last_step = _encode_node(b"Gather", [sums, index], output) + _encode_field(5, _AXIS_ONE)
        graph = _encode_field(1, cumulative_sum) + _encode_field(1, last_step)
        graph += _encode_field(5, _SCALAR_MINUS_ONE + _encode_field(8, index))
        # The ReduceSum's output gets an unused name of equal length, so no length prefix changes.
        model = model[: node.end() - 1] + b"x" + model[node.end() :] + _encode_field(7, graph)
    return model


def _encode_node(operator: bytes, inputs: list[bytes], output: bytes) -> bytes:
    encoded_inputs = b"".join(_encode_field(1, name) for name in inputs)
    return encoded_inputs + _encode_field(2, output) + _encode_field(4, operator)


def _encode_field(field_number: int, payload: bytes) -> bytes:
    """A length-delimited field: its tag, its length as a varint, and its payload."""
    header, length = [field_number << 3 | 2], len(payload)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload
