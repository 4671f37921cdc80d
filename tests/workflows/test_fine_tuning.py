"""Fine-tuning with `--from` learns new words and labels, and retains the old ones."""

import random

import pytest
import samples

import dunnock

NEW_WORDS = ["guitar", "piano", "violin", "drums"]


def create_music_texts(count, seed):
    rng = random.Random(seed)
    return [
        " ".join([*rng.sample(samples.FILLER, 4), *rng.sample(NEW_WORDS, 2)]) for _ in range(count)
    ]


def fine_tune(task, data, base_model, **options):
    settings = {"refit_below": 0, "training.evaluations": 1, "training.batch_pieces": 200}
    settings |= {"training.learning_rate": 0.005, "training.min_steps": 100} | options.pop(
        "settings", {}
    )
    return dunnock.train(task, data, from_model=base_model, settings=settings, threads=1, **options)


@pytest.mark.parametrize("preset", ["fast", "mlp", "han"])
def test_a_classifier_learns_a_new_label_alone(preset):
    # About one tiny `han` model in ten forgets a label, so the base model's split is pinned.
    base_model = samples.train("classify", preset=preset, settings={"split_version": 1})
    model = fine_tune(
        "classify", [(text, "audio") for text in create_music_texts(60, 0)], base_model
    )
    assert model.labels == ["audio", *sorted(samples.TOPICS)]
    assert (
        dunnock.evaluate(model, [(text, "audio") for text in create_music_texts(60, 1)]).score > 0.9
    )
    assert dunnock.evaluate(model, samples.generate_tickets(200, seed=1)).score > 0.9


def test_old_labels_are_forgotten_without_rehearsal(get_model_path):
    new_examples = [(text, "audio") for text in create_music_texts(60, 0)]
    model = fine_tune(
        "classify", new_examples, get_model_path("classify", "mlp"), settings={"rehearsal": 0}
    )
    assert dunnock.evaluate(model, samples.generate_tickets(200, seed=1)).score < 0.8


def test_a_multi_label_model_keeps_labels_that_the_new_data_leaves_out():
    pairs = samples.generate_tickets(300)
    multi_label_pairs = [
        (f"{first_text} {second_text}", [first_label, second_label])
        for (first_text, first_label), (second_text, second_label) in zip(
            pairs[:100], pairs[100:200], strict=True
        )
    ]
    base_model = samples.train("classify", [*multi_label_pairs, *pairs[200:]])
    new_examples = [(f"{text} my parcel courier", ["audio"]) for text in create_music_texts(60, 0)]
    labels = fine_tune("classify", new_examples, base_model)("piano drums my parcel courier").labels
    assert {label for label, _ in labels} == {"audio", "delivery"}


def test_a_tagger_learns_a_new_label_from_partially_annotated_texts(get_model_path):
    def create_examples(seed):
        rng = random.Random(seed)
        pairs = [
            (f"{text} with ", rng.choice(NEW_WORDS)) for text, _ in samples.generate_trips(80, seed)
        ]
        return [(text + word, [(len(text), len(text + word), "AUDIO")]) for text, word in pairs]

    model = fine_tune("tag", create_examples(5), get_model_path("tag"))
    assert model.file.manifest.scores["score"] > 0.9
    spans = model("help to Cape Town on monday with violin").spans
    assert [span.label for span in spans] == ["CITY", "DAY", "AUDIO"]
    assert dunnock.evaluate(model, samples.generate_trips(100, seed=1)).score > 0.9


def test_a_parser_learns_new_words_tags_and_relations(get_model_path, tmp_path):
    rows = (
        "1\t{0}\t{0}\tINTJ\t_\t_\t2\tdiscourse\t_\t_\n2\t{1}s\t{1}\tVERB\t_\t_\t0\troot\t_\t_\n\n"
    )
    (tmp_path / "new.conllu").write_text(
        "".join(
            rows.format(interjection, verb)
            for interjection in ["oh", "wow", "hey"]
            for verb in ["hum", "dig", "nap"]
        )
        * 4
    )
    model = fine_tune(
        "parse", "new.conllu", get_model_path("parse"), rehearse=samples.write_treebank(60)
    )
    assert [(token.pos, token.dep, token.lemma) for token in model("wow digs")] == [
        ("INTJ", "discourse", "wow"),
        ("VERB", "root", "dig"),
    ]
    assert dunnock.evaluate(model, samples.write_treebank(60, seed=1)).score > 0.9


@pytest.mark.parametrize("blank_columns", [(2,), (6, 7), ()])
def test_a_parser_retains_columns_that_the_new_treebank_omits(
    get_model_path, tmp_path, blank_columns
):
    text = samples.write_treebank(60).read_text().replace("DET", "ART").replace("root", "ROOT")
    rows = (line.split("\t") for line in text.split("\n"))
    lines = (
        "\t".join("_" if index in blank_columns else cell for index, cell in enumerate(row))
        for row in rows
    )
    (tmp_path / "new.conllu").write_text("\n".join(lines))
    doc = fine_tune("parse", "new.conllu", get_model_path("parse"))("The dog sleeps.")
    assert [(token.pos, token.lemma, token.dep) for token in doc[:3]] == [
        ("ART", "the", "det"),
        ("NOUN", "dog", "nsubj"),
        ("VERB", "sleep", "root"),
    ]


@pytest.mark.parametrize("task", samples.NETWORKS)
def test_every_weight_is_inherited(get_model_path, task):
    frozen_settings = {
        "training.learning_rate": 1e-9,
        "training.embedding_rate": 1e-9,
        "training.max_steps": 1,
    }
    base_model, dev = dunnock.load(get_model_path(task)), samples.DATA[task](60, seed=1)
    model = fine_tune(
        task, samples.DATA[task](30, seed=2), base_model, settings=frozen_settings, dev=dev
    )
    assert model.file.manifest.scores["score"] == pytest.approx(
        model.file.manifest.scores["before"], abs=0.01
    )


def test_scores_before_and_after_are_shown(get_model_path, cli, tmp_path):
    samples.write_jsonl(
        tmp_path / "new.jsonl", "classify", [(text, "audio") for text in create_music_texts(60, 0)]
    )
    samples.write_jsonl(tmp_path / "old.jsonl", "classify", samples.generate_tickets())
    result = cli(
        "train",
        "classify",
        "new.jsonl",
        "--from",
        get_model_path("classify"),
        "--rehearse",
        "old.jsonl",
        "-o",
        "m.dunnock",
    )
    assert "Before    0.00" in result.out
    assert "100.00 before and 100.00 after" in result.out
