"""Export of a tiny random Whisper: a float input with fixed axes, two graphs and tied weights."""

import numpy as np
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from dunnock.quantization.export_spec import ExportSpec, GraphSpec
from dunnock.quantization.exporter import NetworkExporter

WIDTH, MEL_COUNT, FRAME_COUNT, VOCABULARY_SIZE = 48, 8, 20, 100


class WhisperNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 2 * WIDTH}
        config = WhisperConfig(
            **{f"{part}_{key}": sizes[key] for part in ("encoder", "decoder") for key in sizes},
            **{f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "decoder_start")},
            d_model=WIDTH,
            num_mel_bins=MEL_COUNT,
            max_source_positions=FRAME_COUNT // 2,
            vocab_size=VOCABULARY_SIZE,
            begin_suppress_tokens=None,
            attn_implementation="eager",
        )
        self.whisper = WhisperForConditionalGeneration(config)
        # An outlier column gives the tied embedding table column factors far from 1.
        self.whisper.model.decoder.layer_norm.weight.data[0] = 30

    def encode(self, features):
        return {"states": self.whisper.model.encoder(features)[0]}

    def decode(self, token_ids, states):
        # Without a mask or a cache, transformers calls `torch.diff`, which cannot be exported.
        outputs = self.whisper(
            decoder_input_ids=token_ids,
            decoder_attention_mask=torch.ones_like(token_ids),
            encoder_outputs=(states,),
            use_cache=False,
        )
        return {"logits": outputs.logits}


def test_whisper_is_exported_to_int8_with_parity():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)

    def create_features(batch_size):
        return rng.standard_normal((batch_size, MEL_COUNT, FRAME_COUNT), np.float32)

    def feed_calibration_inputs(graph):
        states = graph({"features": create_features(3)}, "encode")
        graph({"token_ids": rng.integers(VOCABULARY_SIZE, size=(3, 9))} | states, "decode")

    decoder_inputs = {
        "token_ids": np.arange(1, 9).reshape(2, 4),
        "states": rng.standard_normal((2, FRAME_COUNT // 2, WIDTH), np.float32),
    }
    graphs = {
        "encode": GraphSpec({"features": create_features(2)}, {"features": [0]}),
        "decode": GraphSpec(decoder_inputs, {"states": [0]}),
    }
    exporter = NetworkExporter(
        ExportSpec(WhisperNetwork(), graphs, feed_calibration_inputs, smoothing_width=WIDTH)
    )
    exporter.check_parity()

    exported = exporter.quantize_network()
    (table_name,) = (
        name for name, array in exported.arrays.items() if array.shape == (VOCABULARY_SIZE, WIDTH)
    )
    assert exported.arrays[table_name].dtype == np.int8
    assert exported.arrays[f"{table_name}.columns"].min() < 0.5
    errors = exporter.measure_errors(exported)
    assert errors.keys() == {("encode", "states"), ("decode", "logits")}
    assert max(errors.values()) < 0.05, errors
