import random

import numpy as np
import pytest
import samples
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import dunnock
from dunnock.evaluation.calibration import fit_inverse_temperature, fit_platt_scaling
from dunnock.formats.examples import LabelledText, SourceLocation
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.classify.learner import NgramLearner
from dunnock.tasks.classify.predictor import Classifier
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.tasks.task import TASKS


def create_multi_label_pairs(count, seed):
    rng, pairs = random.Random(seed), []
    for _ in range(count):
        labels = rng.sample(sorted(samples.TOPICS), rng.randint(0, 2))
        words = [
            *rng.sample(samples.FILLER, 4),
            *(rng.choice(samples.TOPICS[label]) for label in labels),
        ]
        pairs.append((" ".join(words), labels))
    return pairs


def create_noisy_pairs(count, seed, keep_rates=(1, 1, 1)):
    """Return tickets whose label is resampled with probability 0.3."""
    rng = random.Random(seed)
    keep_rate = dict(zip(sorted(samples.TOPICS), keep_rates, strict=True))
    pairs = [
        (text, rng.choice(sorted(keep_rate)) if rng.random() < 0.3 else label)
        for text, label in samples.generate_tickets(count, seed)
    ]
    return [pair for pair in pairs if rng.random() < keep_rate[pair[1]]]


@pytest.mark.parametrize("width", [2, 128])
def test_kernel_matches_the_network(width):
    settings = ClassifySettings.build({"ngrams.width": width})
    manifest = Manifest(
        task="classify",
        labels=sorted(samples.TOPICS),
        label_counts=[50, 50, 50],
        details={"multi_label": False},
        settings=settings.model_dump(),
    )
    examples = [
        LabelledText(text, SourceLocation("", 1), None, (label,))
        for text, label in samples.generate_tickets()
    ]
    learner = NgramLearner(examples, settings, manifest)
    learner.network.eval()
    for parameter in learner.network.parameters():
        parameter.data.normal_()
    file = ModelFile(manifest, learner.get_arrays())
    texts = [example.text for example in examples] + [
        "",
        "parcels unseen my my",
        "is not " * 900,
        "y" * 99,
    ]
    expected = Classifier(file, graph=learner.run_as_graph).compute_logits(texts)
    np.testing.assert_allclose(
        Classifier(file).compute_logits(texts), expected, rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("preset", ["fast", "mlp"])
def test_multi_label_is_inferred_from_the_data(preset):
    model = samples.train("classify", create_multi_label_pairs(400, 0), preset=preset)
    evaluation = dunnock.evaluate(model, create_multi_label_pairs(100, 1))
    assert (evaluation.metric, evaluation.score > 0.9) == ("macro_f1", True)
    both, neither = model.pipe(["help with my parcel invoice", "this is very good"], top_k=3)
    assert {label for label, _ in both.labels} == {"billing", "delivery"}
    assert both.labels == both.top[:2]
    assert neither.labels == []
    assert len(set(model.file.manifest.calibration["threshold"])) > 1


def test_top_k_is_a_sorted_distribution(get_model_path):
    result = dunnock.load(get_model_path("classify"))("invoice parcel", top_k=9)
    scores = [score for _, score in result.top]
    assert result.top[0] == (result.label, result.score)
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) == pytest.approx(1, abs=1e-4)


def test_scores_are_calibrated():
    model = samples.train("classify", create_noisy_pairs(1500, 0))
    assert dunnock.evaluate(model, create_noisy_pairs(3000, 1)).scores["calibration_error"] < 0.08


def test_calibration_matches_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    logits = 4 * rng.normal(size=(3000, 4))
    gold = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    best = minimize_scalar(lambda s: -log_softmax(s * logits, axis=1)[range(3000), gold].sum())
    assert fit_inverse_temperature(logits, gold) == pytest.approx(best.x, rel=0.01)
    reference = LogisticRegression(C=1e9).fit(logits[:, :1], gold == 0)
    expected = reference.coef_.item(), reference.intercept_.item()
    assert fit_platt_scaling(logits[:, 0], gold == 0) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("weights", ["balanced", {"login": 20}])
def test_class_weights_raise_a_rare_labels_recall(weights):
    skewed, test = create_noisy_pairs(1200, 0, (1, 1, 0.03)), create_noisy_pairs(600, 1)
    plain, weighted = (
        dunnock.evaluate(
            samples.train("classify", skewed, settings={"class_weights": class_weights}), test
        )
        for class_weights in ("none", weights)
    )
    assert weighted.per_label[2].recall > plain.per_label[2].recall + 0.1


def test_explanation_ranks_the_decisive_word_first_and_sums_to_the_log_odds(get_model_path):
    model = dunnock.load(get_model_path("classify"))
    text = "🙂 Why hasn't my PARCEL come"
    result = model(text, explain=True)
    first = result.explanation[0]
    assert (first.text, first.label, text[first.start : first.end]) == (
        "PARCEL",
        "delivery",
        "PARCEL",
    )
    assert model("", explain=True).explanation == []

    (evidence,) = model("courier", explain=True).explanation
    logits = model.compute_logits(["courier"])[0] - model.file.arrays["bias"]
    log_odds = model.file.manifest.calibration["slope"] * (logits[1] - logits.mean())
    assert evidence.weight == pytest.approx(log_odds, abs=1e-3)


def test_a_network_cannot_explain(get_model_path):
    with pytest.raises(dunnock.SettingsError, match="fast, embed or bow"):
        dunnock.load(get_model_path("classify", "mlp"))("parcel", explain=True)


def test_scripts_without_spaces():
    def create_pairs(count, seed):
        rng, topics = random.Random(seed), {"a": ["快递", "ขนส่ง"], "b": ["递快", "ส่งขน"]}
        return [
            (
                "".join(
                    [
                        *rng.choices("我的了是不", k=3),
                        rng.choice(topics[label]),
                        *rng.choices("吗呢啊", k=3),
                    ]
                ),
                label,
            )
            for label in rng.choices("ab", k=count)
        ]

    assert (
        dunnock.evaluate(
            samples.train("classify", create_pairs(200, 0)), create_pairs(100, 1)
        ).score
        > 0.97
    )


@pytest.mark.parametrize(
    "preset", sorted(TASKS["classify"]().presets.paths.keys() - {"best", "elmo"})
)
def test_word_vectors_generalize_to_unseen_words(tmp_path, preset):
    rng = np.random.default_rng(0)
    words = {
        label: [f"{n}" for n in range(100 * i, 100 * i + 99)] for i, label in enumerate("ab", 1)
    }
    centres = dict(zip("ab", rng.normal(size=(2, 16)), strict=True))
    new = {"a": "zebra", "b": "yak"}
    lines = [
        " ".join([word, *map(str, centres[label] + rng.normal(size=16) / 5)])
        for label in "ab"
        for word in [*words[label], new[label]]
    ]
    (tmp_path / "glove.txt").write_text("\n".join(lines))
    pairs = [(word, label) for label in "ab" for word in words[label]]
    model = samples.train("classify", pairs, preset=preset, settings={"vectors.file": "glove.txt"})
    assert {label: model(word).label for label, word in new.items()} == {"a": "a", "b": "b"}


def test_label_strings_are_preserved(tmp_path):
    labels = ["01", "1.0", "NA", "None", "true", "<script>", "=1+1"]
    rows = [
        f"some {word} words {n},{label}"
        for n in range(6)
        for word, label in zip(samples.FILLER, labels, strict=False)
    ]
    (tmp_path / "odd.csv").write_text("\n".join(["text,label", *rows]))
    model = samples.train("classify", "odd.csv")
    assert [model(f"some {word} words").label for word in samples.FILLER[:7]] == labels


def test_three_rows_train_and_log_that_there_is_no_score(caplog):
    pairs = [("good film", "yes"), ("bad film", "no"), ("dull plot", "no")]
    model = dunnock.train("classify", pairs)
    assert [model(text).label for text, _ in pairs] == ["yes", "no", "no"]
    assert model.file.manifest.scores == {}
    assert "no score" in caplog.text


def test_data_with_one_label_is_rejected():
    with pytest.raises(dunnock.DataError, match="every example is labelled yes"):
        dunnock.train("classify", [("good", "yes"), ("fine", "yes")])


def test_a_label_seen_once_is_learned():
    model = samples.train("classify", [*samples.generate_tickets(), ("xylophone quartet", "music")])
    assert model("xylophone quartet").label == "music"


def test_five_hundred_labels_use_a_low_rank_table():
    rng = random.Random(0)
    pairs = [
        (f"{rng.choice(samples.FILLER)} item {n} {rng.choice(samples.FILLER)}", f"L{n}")
        for n in list(range(500)) * 8
    ]
    model = samples.train("classify", pairs)
    assert model.file.arrays["table.weight"].shape[1] == 128
    assert model.file.manifest.scores["score"] > 0.9


def test_encoding_and_csv_dialect_do_not_change_the_model(tmp_path):
    pairs = [(f"{text} déjà vu à côté", label) for text, label in samples.generate_tickets()]
    clean = "".join(f"{text},{label}\n" for text, label in [("text", "label"), *pairs])
    messy = "Export of tickets\n\n" + clean.replace(",", ";").replace("\n", "\n;\n", 3)
    encodings = [
        clean.encode(),
        clean.encode("utf-16"),
        clean.encode("utf-8-sig"),
        messy.replace("\n", "\r\n").encode("cp1252"),
    ]
    saved = set()
    for content in encodings:
        (tmp_path / "data.csv").write_bytes(content)
        samples.train("classify", "data.csv", output="model.dunnock")
        saved.add((tmp_path / "model.dunnock").read_bytes())
    assert len(saved) == 1
