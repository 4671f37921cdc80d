"""Hugging Face encoders, compared with the outputs of the transformers library."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import encoders
import numpy as np
import pytest
import samples
import torch
import transformers

import dunnock
from dunnock.config.task_settings import PretrainedSettings
from dunnock.quantization.calibration import compute_column_factors
from dunnock.quantization.int8_graph import quantize_graph
from dunnock.quantization.onnx_export import add_external_initializers, trace_network
from dunnock.runtime.graph import OnnxGraph
from dunnock.runtime.weights import dequantize, quantize
from dunnock.text.subwords import SubwordTokenizer
from dunnock.training.encoders import describe_encoder, load_encoder

ARCHITECTURES = {
    "bert": {},
    "roberta": {},
    "mpnet": {},
    "distilbert": {"hidden_dim": 96},
    "electra": {"embedding_size": 16},
    "albert": {"embedding_size": 16},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": "p2c|c2p"},
    "modernbert": {"local_attention": 4, "cls_token_id": 0, "sep_token_id": 2},
    "t5": {"d_kv": 24, "d_ff": 96},
}


class EncoderWrapper(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, subwords, attended):
        return {"states": self.encoder(subwords, attended)}


def export_int8_graph(network, subword_tokenizer, columns=()):
    columns, ids = dict(columns), np.full(4, 5)
    arrays = {name: value.numpy() for name, value in network.state_dict().items()}
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    for name in matrices:
        arrays |= quantize(name, arrays[name], for_matmul=True, column_scales=columns.get(name))
    graph = trace_network(
        network, subword_tokenizer.build_inputs(ids, np.array([0, 0]), np.array([4, 2]))
    )
    return OnnxGraph(
        add_external_initializers(quantize_graph(graph, matrices, columns), arrays), arrays
    )


def encode_texts(subword_tokenizer, texts):
    ids, offsets, _, _ = subword_tokenizer.tokenize(texts)
    return subword_tokenizer.build_inputs(ids, offsets[:-1], np.diff(offsets))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_int8_encoders_match_transformers(architecture):
    directory = encoders.get_model_directory(architecture, **ARCHITECTURES[architecture])
    settings = PretrainedSettings(model=directory)
    description = describe_encoder(settings)
    subword_tokenizer, network = (
        SubwordTokenizer(description),
        EncoderWrapper(load_encoder(settings)).eval(),
    )
    texts = ["my parcel", "please help with the invoice today " * 5, "why"]
    states = export_int8_graph(network, subword_tokenizer)(encode_texts(subword_tokenizer, texts))[
        "states"
    ]

    reference_model = transformers.AutoModel.from_pretrained(directory)
    reference_model = reference_model.get_encoder() if architecture == "t5" else reference_model
    for text, actual in zip(texts, states, strict=True):
        ids = torch.tensor([encoders.build_tokenizer("wordpiece")(text)["input_ids"]])
        expected = reference_model(input_ids=ids)[0][0].detach().numpy()
        assert abs(actual[: len(expected)] - expected).mean() < 0.05 * abs(expected).mean()
    assert (
        load_encoder(settings, description).state_dict().keys()
        == network.encoder.state_dict().keys()
    )


def test_column_factors_reduce_the_error_from_outlier_columns():
    model, tokenizer = encoders.build_model(initializer_range=0.1)
    for name, weight in model.named_parameters():
        if name.endswith("LayerNorm.bias"):
            weight.data[7] = 60
        elif weight.ndim == 2 and "layer" in name and weight.shape[1] == 48:
            weight.data[:, 7] /= 60
    settings = PretrainedSettings(model=encoders.save_model("outlying", model, tokenizer))
    subword_tokenizer, network = (
        SubwordTokenizer(describe_encoder(settings)),
        EncoderWrapper(load_encoder(settings)).eval(),
    )
    rows = encode_texts(subword_tokenizer, ["please help with the invoice today"])
    inputs = {name: torch.tensor(array) for name, array in rows.items()}
    with torch.no_grad():
        expected = network(**inputs)["states"].numpy()
        columns = compute_column_factors(network, lambda: network(**inputs))
    plain_error, smoothed_error = (
        abs(
            export_int8_graph(network, subword_tokenizer, factors)(rows)["states"] - expected
        ).mean()
        for factors in ({}, columns)
    )
    assert smoothed_error < plain_error / 2


def find_changed_layers(model):
    original, prefix = encoders.build_model()[0].state_dict(), "pretrained.model."
    arrays = model.file.arrays
    return {
        name.split(".")[2] if name.startswith("encoder") else "embeddings"
        for stored in arrays
        if (name := stored.partition(prefix)[2]) in original and arrays[stored].ndim == 2
        if abs(dequantize(arrays, stored) - original[name].numpy()).max() > 0.002
    }


@pytest.mark.parametrize("task", ["classify", "tag"])
@pytest.mark.parametrize(
    ("settings", "layers"), [({"frozen": True}, set()), ({"tuned": 0.5}, {"1"})], ids=str
)
def test_only_the_chosen_layers_learn(task, settings, layers):
    model = samples.train(task, preset="best", settings={"pretrained": settings})
    assert find_changed_layers(model) == layers
    assert model.file.manifest.scores["score"] > 0.8


@pytest.mark.parametrize("task", samples.LABELLING)
def test_fine_tuning_needs_only_the_saved_model(task):
    shutil.copytree(encoders.get_model_directory("roberta", "bytes"), "own")
    first = samples.train(task, preset="best", settings={"pretrained.model": "own"})
    shutil.rmtree("own")
    frozen_training = {"learning_rate": 1e-9, "embedding_rate": 1e-9, "max_steps": 2}
    settings = {"training": frozen_training, "pretrained.learning_rate": 1e-9, "refit_below": 0}
    second = dunnock.train(task, samples.DATA[task](), from_model=first, settings=settings)
    test = samples.DATA[task](100, seed=1)
    before, after = (dunnock.evaluate(model, test).score for model in (first, second))
    assert after == pytest.approx(before, abs=0.03)
    assert before > 0.6


@pytest.mark.parametrize("task", samples.LABELLING)
def test_a_text_of_many_windows_is_read_to_its_end(task, get_model_path):
    model = dunnock.load(get_model_path(task, "best"))
    text = "this is very good. " * 300 + "x" * 5000 + " to Oslo refund invoice"
    result = model(text)
    samples.assert_valid_result(result, text)
    if task == "classify":
        assert result.score != model(text[:-7]).score
    elif task == "tag":
        assert "Oslo" in [span.text for span in result.spans]


def test_old_labels_survive_learning_a_new_one_alone():
    old, new = (
        [p for p in samples.generate_tickets(240) if (p[1] == "login") == x] for x in (False, True)
    )
    first = samples.train("classify", old, preset="best")
    second = dunnock.train("classify", new, from_model=first, threads=1)
    recalls = [
        row.recall for row in dunnock.evaluate(second, samples.generate_tickets(seed=1)).per_label
    ]
    assert min(recalls) > 0.6


def test_embed_generalizes_to_unseen_words():
    model, tokenizer = encoders.build_model()
    table = model.embeddings.word_embeddings.weight.data
    for words in samples.TOPICS.values():
        token_ids = tokenizer.convert_tokens_to_ids(words)
        table[token_ids] = table[token_ids[0]] + 0.2 * table[token_ids]
    directory = encoders.save_model("knowing", model, tokenizer)
    data = [
        pair
        for pair in samples.generate_tickets(400)
        if not {"receipt", "shipment", "captcha"} & set(pair[0].split())
    ]
    trained = dunnock.train(
        "classify", data, preset="embed", encoder=directory, settings={"ngrams.longest": 0}
    )
    results = trained.pipe(["receipt", "shipment", "captcha"])
    assert [(result.label, result.score > 0.6) for result in results] == [
        (label, True) for label in samples.TOPICS
    ]
    assert not trained.file.graphs


@pytest.mark.parametrize(
    ("task", "text", "expected"),
    [
        ("classify", "where is the parcel that you sent", "all-mpnet-base-v2"),
        ("classify", "wo ist mein Paket", "paraphrase-multilingual-MiniLM-L12-v2"),
        ("tag", "where is the parcel that you sent", "/roberta-base"),
        ("tag", "gói hàng của tôi đâu", "/xlm-roberta-base"),
    ],
)
def test_best_chooses_an_encoder_by_the_language(task, text, expected, monkeypatch):
    def fail_download(name):
        raise dunnock.SettingsError(name)

    monkeypatch.setattr("dunnock.datasets.hub._download_snapshot", fail_download)
    targets = ["a", "b"] if task == "classify" else [[(0, 2, "X")], []]
    with pytest.raises(dunnock.SettingsError, match=expected):
        dunnock.train(task, [(text, target) for target in targets], preset="best")


def test_remote_code_is_never_executed():
    shutil.copytree(encoders.get_model_directory(), "custom")
    config = json.loads(Path("custom/config.json").read_text())
    code = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    Path("custom/config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": code})
    )
    Path("custom/own.py").write_text("open('ran', 'w')")
    with pytest.raises(dunnock.SettingsError, match="requires custom code"):
        dunnock.train("classify", samples.generate_tickets(), encoder="custom")
    assert not Path("ran").exists()
    assert not Path("dunnock-runs").exists()


@pytest.mark.parametrize(
    ("removed", "message"),
    [("model.safetensors", "needs config.json"), ("tokenizer*", "tokenizer")],
)
def test_an_incomplete_model_directory_is_rejected(removed, message):
    shutil.copytree(encoders.get_model_directory(), "half", ignore=shutil.ignore_patterns(removed))
    with pytest.raises(dunnock.SettingsError, match=message):
        dunnock.train("classify", samples.generate_tickets(), encoder="half")


def test_an_unusable_encoder_option_is_rejected():
    with pytest.raises(dunnock.SettingsError, match="no place for a pretrained encoder"):
        dunnock.train(
            "classify",
            samples.generate_tickets(),
            preset="fast",
            encoder=encoders.get_model_directory(),
        )
    with pytest.raises(dunnock.SettingsError, match="neither a model's folder nor a name"):
        dunnock.train("classify", samples.generate_tickets(), encoder="./no/such/folder")


class EmptyHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_an_unknown_model_and_a_network_failure_have_distinct_errors(monkeypatch, tmp_path, cli):
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        monkeypatch.setattr(
            "huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{hub.server_port}"
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        command = (
            "train",
            "classify",
            samples.write_data_file("classify"),
            "-o",
            "m",
            "--encoder",
            "a/b",
        )
        unknown = cli(*command)
        hub.shutdown()
    assert (unknown.status, "has no model of that name" in unknown.err) == (2, True)
    offline = cli(*command)
    assert (offline.status, "Check the network" in offline.err) == (2, True)
    assert not Path("dunnock-runs").exists()
