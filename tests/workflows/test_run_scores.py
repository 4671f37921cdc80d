"""The score that training reports is close to the score on new data."""

import json
import random

import pytest
import samples

import dunnock

SHORT_FINE_TUNING = {"refit_below": 0, "training.epochs": 1, "training.min_steps": 30}


def create_long_tail(rare_size, seed):
    """Half of the rows have rare labels, which their random words do not predict."""
    rng = random.Random(seed)
    rare_labels = [f"rare{index // rare_size}" for index in range(400)]
    rare = [(" ".join(f"w{rng.randrange(999)}" for _ in range(4)), label) for label in rare_labels]
    return samples.generate_tickets(400, seed) + rare


@pytest.mark.parametrize("rare_size", [1, 2])
def test_the_held_out_score_includes_rare_labels(rare_size):
    model = samples.train("classify", create_long_tail(rare_size, seed=0))
    test_score = dunnock.evaluate(model, create_long_tail(rare_size, seed=1)).score
    assert model.file.manifest.scores["score"] == pytest.approx(test_score, abs=0.04)


def test_a_small_dev_set_is_replaced_by_cross_validation():
    """A third of the labels are random, so a score near 1 would mean that a fold saw its dev."""
    rng, labels = random.Random(0), sorted(samples.TOPICS)
    rows = [
        (text, rng.choice([label, label, rng.choice(labels)]))
        for text, label in samples.generate_tickets(120)
    ]
    settings = {"refit_below": 10**6}
    model = samples.train("classify", rows, settings=settings)
    scores = model.file.manifest.scores
    assert (scores["on"], scores["examples"], scores["refit"]) == ("cross-validated", 120, True)
    assert 0.5 < scores["score"] < 0.85 < dunnock.evaluate(model, rows).score

    unvalidated = samples.train("classify", rows, settings=settings | {"cross_validate_below": 0})
    assert unvalidated.file.manifest.scores["on"] == "held-out"
    assert unvalidated(rows[0][0]) == model(rows[0][0])


def test_a_fine_tuned_tagger_is_scored_only_on_annotated_spans(get_model_path):
    """The new label marks a random first word, and the base model's labels are left out."""
    rng = random.Random(0)
    rows = [
        (text, [(0, len(text.split()[0]), "NEW")] * (rng.random() < 0.15))
        for text, _ in samples.generate_trips(200, seed=3)
    ]
    model = dunnock.train("tag", rows, from_model=get_model_path("tag"), settings=SHORT_FINE_TUNING)
    scores = model.file.manifest.scores
    assert scores["score"] < 0.4
    assert scores["before"] == 0


def test_a_fine_tuned_parser_is_not_scored_on_columns_that_the_treebank_omits(
    get_model_path, tmp_path
):
    rows = [line.split("\t") for line in samples.write_treebank(40).read_text().split("\n")]
    lines = (
        "\t".join("_" if index in (6, 7) else cell for index, cell in enumerate(row))
        for row in rows
    )
    (tmp_path / "tags.conllu").write_text("\n".join(lines))
    options = {"from_model": get_model_path("parse"), "settings": SHORT_FINE_TUNING}
    scores = dunnock.train("parse", "tags.conllu", **options).file.manifest.scores
    assert (scores["metric"], "uas" in scores) == ("upos", False)


def test_a_cross_validated_run_is_ranked_with_the_others_on_their_split(cli):
    for min_dev_size in (0, 100):
        settings = {"refit_below": 10**6, "cross_validate_below": min_dev_size}
        model = samples.train("classify", settings=settings)
    assert model.file.manifest.scores["on"] == "cross-validated"
    first, second = json.loads(cli("runs", "--json").out)
    assert (first["data"], first["score"]) == (second["data"], second["score"])


def test_a_score_on_data_that_the_base_model_learned_says_so(caplog):
    base_model = samples.train("classify", settings={"refit_below": 10**6})
    model = samples.train("classify", from_model=base_model)
    assert model.file.manifest.scores["on"] == "previously learned"
    assert "inflated" in caplog.text
