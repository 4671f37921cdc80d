"""Scores are bit for bit the same alone and in a batch."""

import random
from pathlib import Path

import numpy as np
import pytest
import samples

import dunnock
from dunnock.runtime.graph_rewrite import rewrite_pooling

STORED_DIRECTORY = Path(__file__).parent.parent / "stored"


def create_documents(task, count=120):
    """Documents that differ in their number of sentences and in the sentences' lengths."""
    rng = random.Random(0)
    words = " ".join(samples.generate_texts(task, 100, seed=0)).split()

    def create_sentence():
        return " ".join(rng.choices(words, k=rng.randint(1, rng.choice([5, 50])))).capitalize()

    return [". ".join(create_sentence() for _ in range(rng.randint(1, 6))) for _ in range(count)]


def assert_batch_invariant(model):
    texts = [*create_documents(model.task), *samples.EDGE_CASE_TEXTS]
    assert list(model.pipe(texts)) == list(map(model, texts))
    for member in getattr(model, "members", [model]) if model.task == "classify" else ():
        expected = np.concatenate([member.compute_logits([text]) for text in texts])
        np.testing.assert_array_equal(member.compute_logits(texts), expected)


@pytest.mark.parametrize("name", ["han", "cascade"])
def test_stored_classifier_is_batch_invariant(name):
    assert_batch_invariant(dunnock.load(STORED_DIRECTORY / f"format-1-classify-{name}.dunnock"))


@pytest.mark.parametrize("name", ["han", "cascade"])
def test_rewritten_pooling_matches_the_stored_graph(name, monkeypatch):
    path, texts = (
        STORED_DIRECTORY / f"format-1-classify-{name}.dunnock",
        create_documents("classify"),
    )
    scores = [result.score for result in dunnock.load(path).pipe(texts)]
    monkeypatch.setattr("dunnock.runtime.graph.rewrite_pooling", bytes)
    expected = [result.score for result in dunnock.load(path).pipe(texts)]
    assert scores == pytest.approx(expected, abs=1e-5)


def test_attention_pooling_is_batch_invariant_without_a_rewrite(get_model_path):
    model = dunnock.load(get_model_path("classify", "han"))
    graph = model.file.graphs["network"].onnx
    assert rewrite_pooling(graph) == graph
    assert_batch_invariant(model)


@pytest.mark.parametrize(("task", "preset"), [("classify", "han"), ("tag", "ma-hovy")])
def test_ensemble_is_batch_invariant(get_model_path, task, preset):
    dev_path = samples.write_jsonl(Path("dev.jsonl"), task, samples.DATA[task](60, seed=9))
    members = get_model_path(task), get_model_path(task, preset)
    assert_batch_invariant(dunnock.cascade(*members, dev=dev_path, ensemble=True))
