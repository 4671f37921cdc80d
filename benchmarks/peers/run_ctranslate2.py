"""CTranslate2 in int8, with a dunnock Transformer's weights. Timings include tokenization."""

from pathlib import Path

import ctranslate2
import numpy as np
from protocol import dispatch_job, measure_throughput
from tokenizers import Tokenizer, decoders

EOS_TOKEN, UNKNOWN_TOKEN = " 0", " 1"


def convert_model(directory, heads, depths):
    """`directory` contains weights.npz, tokenizer.json and optionally vmap.txt."""
    directory = Path(directory)
    weights = np.load(directory / "weights.npz")
    spec = ctranslate2.specs.TransformerSpec.from_config(tuple(depths), heads)

    def copy_weights(layer, name, weight_attribute="weight", bias_attribute="bias"):
        setattr(layer, weight_attribute, weights[f"{name}.weight"])
        setattr(layer, bias_attribute, weights[f"{name}.bias"])

    def copy_sublayer(sublayer, norm, module_name, *names):
        copy_weights(sublayer.layer_norm, norm, "gamma", "beta")
        layers = (
            sublayer.linear
            if hasattr(sublayer, "linear")
            else [sublayer.linear_0, sublayer.linear_1]
        )
        for layer, name in zip(layers, names, strict=True):
            copy_weights(layer, f"{module_name}.{name}")

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights["positions"]
        copy_weights(stack.layer_norm, f"{side}.norm", "gamma", "beta")
        for depth, layer in enumerate(stack.layer):
            prefix = f"{side}.layers.{depth}"
            norm, module_name = (
                ("attention", "attention") if side == "encoder" else ("mixer", "mixer.attention")
            )
            copy_sublayer(
                layer.self_attention,
                f"{prefix}.{norm}_norm",
                f"{prefix}.{module_name}",
                "project",
                "output",
            )
            copy_sublayer(layer.ffn, f"{prefix}.feed_norm", f"{prefix}.feed", "widen", "narrow")
            if side == "decoder":
                copy_sublayer(
                    layer.attention,
                    f"{prefix}.attention_norm",
                    f"{prefix}.attention",
                    "query",
                    "project",
                    "output",
                )
    table = weights["embedding.table.weight"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    spec.decoder.projection.weight, spec.decoder.projection.bias = table, weights["embedding.bias"]

    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokens = [tokenizer.id_to_token(token_id) for token_id in range(len(table))]
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    config = spec.config
    config.bos_token = config.eos_token = config.decoder_start_token = EOS_TOKEN
    config.unk_token, config.add_source_eos = UNKNOWN_TOKEN, True
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(directory))


def open_translator(model, beam, shortlist):
    translator = ctranslate2.Translator(model, compute_type="int8", intra_threads=1)
    tokenizer = Tokenizer.from_file(f"{model}/tokenizer.json")
    decoder = decoders.ByteLevel()

    def translate(texts, batch=64):
        encoded = tokenizer.encode_batch([" " + text for text in texts], add_special_tokens=False)
        results = translator.translate_batch(
            [encoding.tokens for encoding in encoded],
            beam_size=beam,
            max_batch_size=batch,
            use_vmap=shortlist,
        )
        return [decoder.decode(result.hypotheses[0]).strip() for result in results]

    return translate


def translate_texts(model, texts, beam, shortlist=False):
    return open_translator(model, beam, shortlist)(texts)


def measure_speed(model, texts, beam, batch, shortlist=False, single_call_count=500):
    translate = open_translator(model, beam, shortlist)
    return measure_throughput(
        texts,
        predict_batch=lambda texts: translate(texts, batch),
        predict_one=lambda text: translate([text]),
        single_call_count=single_call_count,
    )


dispatch_job(convert=convert_model, translations=translate_texts, time=measure_speed)
