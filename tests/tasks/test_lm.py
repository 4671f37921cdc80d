import json
import math
from pathlib import Path

import numpy as np
import pytest
import samples
import torch

import dunnock
from dunnock.config.task_settings import PretrainedSettings
from dunnock.training.encoders import load_encoder

TEXTS = samples.generate_texts("lm", 20, seed=1)


@pytest.fixture
def model(get_model_path):
    return dunnock.load(get_model_path("lm"), threads=1)


@pytest.mark.parametrize("preset", ["fast", "transformer", "char-cnn"])
def test_log_prob_matches_the_full_forward_pass(get_model_path, preset):
    model = dunnock.load(get_model_path("lm", preset))
    encoder = load_encoder(PretrainedSettings(model=str(get_model_path("lm", preset)))).eval()
    for text in ("my parcel and courier are about delivery", "my parcel are"):
        token_ids = torch.tensor([0, *model.vocabulary.encode([" " + text])[0], 0])
        states = encoder.model(encoder.inputs[token_ids[None, :-1]])["states"][0]
        scores = encoder.model.head(states * model.file.manifest.calibration["sharpness"])[
            "log_probabilities"
        ]
        expected = scores[torch.arange(len(scores)), token_ids[1:]].sum().item()
        assert model(text).log_prob == pytest.approx(expected, rel=0.03)
        assert model(f"  {text.replace(' ', chr(10))} ").log_prob == model(text).log_prob


def test_perplexity_is_per_word_and_lower_is_better(model, get_model_path, cli):
    Path("test.txt").write_text("\n\n".join(TEXTS))
    scores = json.loads(
        cli("evaluate", get_model_path("lm"), "test.txt", "--json", "--report", "r.html").out
    )
    total = sum(result.log_prob for result in model.pipe(TEXTS))
    assert scores["perplexity"] == pytest.approx(math.exp(-total / (8 * len(TEXTS))))
    assert f"{scores['perplexity']:.1f}</b>" in Path("r.html").read_text()

    samples.train("lm", settings={"training.min_steps": 3}, output="weak.dunnock")
    samples.train("lm", settings={"training.min_steps": 30}, output="better.dunnock")
    assert cli("evaluate", "better.dunnock", "test.txt", "--against", "weak.dunnock").status == 0
    assert cli("evaluate", "weak.dunnock", "test.txt", "--against", "better.dunnock").status == 1
    first, second = (row["score"] for row in json.loads(cli("runs", "--json").out))
    assert 1 < first < second


@pytest.mark.parametrize("preset", ["word", "char-cnn"])
def test_unknown_word_score_includes_its_byte_probabilities(get_model_path, preset):
    model = dunnock.load(get_model_path("lm", preset))
    known, short, long = (
        model(f"my {word}").log_prob for word in ("parcel", "pace", "pacepacepacepace")
    )
    assert known > short > long + 20


def test_a_long_text_is_scored_to_its_end_in_windows(model):
    sizes = np.array([100, 200, 400, 800])
    log_probs = np.array([model("my parcel " * size).log_prob for size in sizes]) / sizes
    assert log_probs == pytest.approx(log_probs[0], rel=0.05)


def test_running_perplexity_uses_the_previous_line_as_context():
    lines = [{"text": f"about {topic}"} for _ in range(100) for topic in samples.TOPICS]
    model = samples.train("lm", lines, dev=lines[:30], settings={"joining": 0.8})
    scores = dunnock.evaluate(model, lines[:60]).scores
    assert scores["running_perplexity"] < 1.15 < 3 ** (1 / 3) < scores["perplexity"]


def test_a_prefix_is_completed(model, get_model_path, cli):
    assert model.generate("my parcel and courier") == "my parcel and courier are about delivery"
    assert model.generate("my refund and charge are ") == "my refund and charge are about billing"
    assert model.generate("my refund and inv") == "my refund and invoice are about billing"
    result = model("my refund and charge", complete=True, max_length=1)
    assert (result.completion, result.truncated) == (" are", True)

    lines = cli("generate", get_model_path("lm"), "my", "my parcel", "--count", 6).out.splitlines()
    assert lines[:6] == [model.generate("my", temperature=1, seed=seed) for seed in range(6)]
    assert len(set(lines[:6])) > 2
    assert all(line.startswith("my parcel") for line in lines[6:])
    assert "Use `dunnock predict`" in cli("generate", get_model_path("classify"), "my").err


def test_encoder_has_the_language_model_weights_and_is_bidirectional():
    encoder = load_encoder(
        PretrainedSettings(model=samples.get_language_model_path(), frozen=True)
    ).eval()
    rows = torch.tensor([[0, 50, 60, 70, 0, 0], [0, 50, 60, 80, 0, 0], [0, 50, 60, 70, 0, 99]])
    states, half = encoder(rows, (torch.arange(6) < 5).expand(3, -1).long()), encoder.width // 2
    torch.testing.assert_close(states[0, :5], states[2, :5])
    torch.testing.assert_close(states[0, :3, :half], states[1, :3, :half])
    assert not torch.allclose(states[0, 2, half:], states[1, 2, half:], atol=1e-3)
    stored = dunnock.load(samples.get_language_model_path()).file.arrays[
        "backward_decoder.norm.weight"
    ]
    assert np.array_equal(encoder.model.backward_decoder.norm.weight, stored)


def test_model_with_lm_encoder_is_self_contained(get_model_path):
    Path("own.dunnock").write_bytes(get_model_path("lm", "char-cnn").read_bytes())
    tiny = samples.get_tiny_settings("tag")
    base_model = dunnock.train(
        "tag", samples.generate_trips(), encoder="own.dunnock", settings=tiny, threads=1
    )
    Path("own.dunnock").unlink()
    fine_tuned = dunnock.train(
        "tag", samples.generate_trips(), from_model=base_model, settings={"training.max_steps": 2}
    )
    assert (fine_tuned.file.manifest.preset, samples.compute_test_score(fine_tuned) > 0.9) == (
        "elmo",
        True,
    )
    with pytest.raises(dunnock.SettingsError, match="is a tag model"):
        dunnock.train("tag", samples.generate_trips(), encoder=get_model_path("tag"))
    with pytest.raises(dunnock.SettingsError, match="needs a language model"):
        dunnock.train("tag", samples.generate_trips(), preset="elmo")
