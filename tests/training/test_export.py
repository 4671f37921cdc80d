"""Export tests, with plug-in layers designed to fail quantization or tracing."""

import numpy as np
import pytest
import samples
import torch

import dunnock
from dunnock.nn.encoders import LAYERS, Encoder
from dunnock.quantization.int8_graph import quantize_graph
from dunnock.quantization.onnx_export import add_external_initializers, trace_network
from dunnock.runtime.graph import OnnxGraph
from dunnock.runtime.weights import dequantize, quantize


class LinearNetwork(torch.nn.Linear):
    def forward(self, x):
        return {"y": super().forward(x)}


@pytest.mark.parametrize("shape", [(5, 40), (2, 5, 40)])
def test_the_int8_product_has_a_scale_for_each_row(shape):
    torch.manual_seed(0)
    layer = LinearNetwork(40, 30)
    x = (torch.randn(shape) * torch.tensor([[0], [1e-3], [1], [10], [1e3]])).numpy()
    arrays = {"bias": layer.bias.numpy(force=True)}
    arrays |= quantize("weight", layer.weight.numpy(force=True), for_matmul=True)
    graph = add_external_initializers(
        quantize_graph(trace_network(layer, {"x": x}), ["weight"]), arrays
    )

    scales = np.maximum(abs(x).max(axis=-1, keepdims=True), 1e-12) / 127
    expected = np.rint(x / scales) * scales @ dequantize(arrays, "weight").T + arrays["bias"]
    np.testing.assert_allclose(OnnxGraph(graph, arrays)({"x": x})["y"], expected, 1e-3, 1e-4)


class LstmNetwork(torch.nn.LSTM):
    def forward(self, x):
        return {"y": super().forward(x)[0]}


def test_the_int8_lstm_is_near_float_and_ignores_its_batch():
    torch.manual_seed(0)
    layer = LstmNetwork(24, 30)
    x = (torch.randn(200, 6, 24).tanh() * torch.linspace(0.1, 1, 6)[:, None]).numpy()
    arrays = {name: weight.numpy(force=True) for name, weight in layer.state_dict().items()}
    names = ["weight_ih_l0", "weight_hh_l0"]
    for name in names:
        arrays |= quantize(name, arrays[name], for_matmul=True)
    model = quantize_graph(trace_network(layer, {"x": x}), names)
    assert "LSTM" not in {node.op_type for node in model.graph.node}

    graph = OnnxGraph(add_external_initializers(model, arrays), arrays)
    batch_outputs = graph({"x": x})["y"]
    np.testing.assert_allclose(batch_outputs, layer(torch.tensor(x))["y"].detach(), atol=0.01)
    for row in range(6):
        assert np.array_equal(graph({"x": x[:50, [row]]})["y"], batch_outputs[:50, [row]])


@LAYERS.register("outlier")
class Outlier(Encoder):
    """Its second layer has one outlier input, so int8 rounds the other inputs to zero."""

    def __init__(self, input_width, settings):
        super().__init__()
        self.width = 64
        self.sturdy, self.fragile = torch.nn.Linear(input_width, 64), torch.nn.Linear(65, 64)

    def forward(self, states, mask):
        hidden = self.sturdy(states)
        huge = torch.full_like(hidden[..., :1], 1e4)
        padded, blank = (torch.cat([x, huge], dim=-1) for x in (hidden, 0 * hidden))
        return self.fragile(padded) - self.fragile(blank)


def test_only_the_sensitive_layer_stays_in_float(cli):
    settings = {"encoder.layer": "outlier", "training.clip": 1e9}
    model = samples.train("classify", preset="mlp", settings=settings, output="model.dunnock")
    assert model.file.manifest.kept_in_float == ["words.encoder.fragile.weight"]
    assert model.file.arrays["words.encoder.sturdy.weight"].dtype == np.int8
    assert model.file.manifest.scores["score"] > 0.9
    assert "kept in float" in cli("info", "model.dunnock").out


@LAYERS.register("untraceable")
class Untraceable(Encoder):
    def __init__(self, input_width, settings):
        super().__init__()
        self.width = input_width

    def forward(self, states, mask):
        return -states if len(states) == 2 else states


def test_an_export_that_differs_from_the_network_is_rejected():
    with pytest.raises(dunnock.TrainingError, match="does not match the trained network"):
        samples.train("classify", preset="mlp", settings={"encoder.layer": "untraceable"})
