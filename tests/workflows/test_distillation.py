import json
import random
from pathlib import Path

import encoders
import pytest
import samples
import torch
import transformers

import dunnock
from dunnock.config.task_settings import TaskSettings
from dunnock.formats.examples import SourceLocation, TextExample
from dunnock.formats.patterns import read_patterns
from dunnock.tasks.task import TASKS
from dunnock.workflows.distill.cache import get_pseudo_labels
from dunnock.workflows.distill.hub_teachers import open_hub_teacher
from dunnock.workflows.distill.pseudo_labeling import mix_examples
from dunnock.workflows.distill.teachers import ModelTeacher, PatternTeacher, TeacherConfig

FLOAT32_CPU = {"training.precision": "float32", "training.device": "cpu"}
SETTINGS = TaskSettings.build(FLOAT32_CPU, {"teaching.hypothesis": "this is about {}"})
CLASSIFY_CONFIG = TeacherConfig("classify", None, SETTINGS, threads=1)
FEW_EXAMPLES = [("my invoice", "billing"), ("my parcel", "delivery"), ("my password", "login")]


def generate_raw_texts(task, count=200):
    return samples.generate_texts(task, count, seed=2)


def train_student(task, *data, settings=(), **options):
    settings = samples.get_tiny_settings(task) | dict(settings)
    options = {"unlabelled": generate_raw_texts(task)} | options
    return dunnock.train(task, *data, settings=settings, threads=1, **options)


def compute_score(model):
    return dunnock.evaluate(model, samples.DATA[model.task](100, seed=1)).score


@pytest.mark.parametrize("task", samples.LABELLING)
def test_a_teacher_and_raw_text_are_enough(task, get_model_path):
    student = train_student(task, teacher=get_model_path(task))
    assert compute_score(student) > 0.9
    manifest = student.file.manifest
    assert [record.role for record in manifest.data] == ["teacher", "unlabelled"]
    assert manifest.scores["on"] == "held-out, teacher-labelled"


def test_a_student_learns_what_its_gold_data_lacks(get_model_path):
    assert compute_score(samples.train("classify", FEW_EXAMPLES)) < 0.8
    assert (
        compute_score(
            train_student(
                "classify", FEW_EXAMPLES, teacher=dunnock.load(get_model_path("classify"))
            )
        )
        > 0.95
    )


def test_only_gold_data_is_held_out(get_model_path):
    scores = train_student(
        "classify", samples.generate_tickets(50), teacher=get_model_path("classify")
    ).file.manifest.scores
    assert (scores["on"], scores["examples"] <= 12) == ("held-out", True)


@pytest.mark.parametrize("task", samples.LABELLING)
def test_pseudo_label_preserves_the_teacher_prediction(task, get_model_path):
    model, task_instance = dunnock.load(get_model_path(task)), TASKS[task]()
    texts = ["  ".join(generate_raw_texts(task, 3)), "🙂 to Oslo.\n\nThe dog sleeps du cats!"]
    pseudo_labels = get_pseudo_labels(
        ModelTeacher(model, "it", TeacherConfig(task, None, SETTINGS, 1)), texts, Path("cache")
    )
    label_map = {label: label for label in model.labels}
    pseudo_examples = [
        example
        for text, pseudo_label in zip(texts, pseudo_labels, strict=True)
        for example in task_instance.taught(
            TextExample(text, SourceLocation("raw", 1), None), pseudo_label, label_map
        )
    ]
    if task == "parse":
        joined = dunnock.Doc.join(
            [example.doc for example in pseudo_examples],
            [example.gap for example in pseudo_examples],
        )
        assert joined == dunnock.Doc.join(list(model.pipe(texts)), ["\n\n"] * 2)
    else:
        assert task_instance.evaluate(model, pseudo_examples).score == 1


def test_probabilities_are_learned_and_not_only_the_best_label():
    Path("patterns.csv").write_text("pattern,label\nyes,a\nno,b\n")
    texts = [f"alpha {i} yes yes no" for i in range(100)] + [f"beta {i} no" for i in range(100)]
    settings = {"margin": 0, "held_out": 0, "training.embedding_rate": 4}
    student = train_student("classify", teacher="patterns.csv", unlabelled=texts, settings=settings)
    assert student("alpha").label == "a"
    assert student("alpha 7").score == pytest.approx(2 / 3, abs=0.1)


def test_a_multi_label_teacher_has_a_multi_label_student():
    topics = samples.TOPICS
    rng = random.Random(0)
    label_sets = (rng.sample(sorted(topics), 1 + (i % 4 == 0)) for i in range(200))
    data = [(" ".join(rng.choice(topics[x]) for x in labels), labels) for labels in label_sets]
    teacher = samples.train("classify", data)
    student = train_student("classify", teacher=teacher, unlabelled=[text for text, _ in data])
    assert {label for label, _ in student("refund parcel").labels} == {"billing", "delivery"}
    with pytest.raises(dunnock.SettingsError, match="several labels a text"):
        train_student("classify", FEW_EXAMPLES, teacher=teacher)


class CountingTeacher(ModelTeacher):
    text_count = 0

    def predict_pseudo_labels(self, texts):
        self.text_count += len(texts)
        return super().predict_pseudo_labels(texts)


def test_no_text_is_labelled_twice_even_after_a_crash(get_model_path):
    model, texts = (
        dunnock.load(get_model_path("classify")),
        sorted(set(generate_raw_texts("classify"))),
    )
    teacher = CountingTeacher(model, "it", CLASSIFY_CONFIG)
    first = get_pseudo_labels(teacher, texts[:100], Path("cache"))
    (path,) = Path("cache").glob("*.jsonl")
    path.write_bytes(path.read_bytes()[:-9])
    assert get_pseudo_labels(teacher, texts, Path("cache"))[:100] == first
    get_pseudo_labels(teacher, texts[::-1], Path("cache"))
    assert teacher.text_count == len(texts) + 1

    other = CountingTeacher(model.with_calibration({"slope": 0.1}), "it", CLASSIFY_CONFIG)
    assert get_pseudo_labels(other, texts[:100], Path("cache")) != first


def test_gold_is_oversampled_towards_its_fraction():
    gold, pseudo_examples = (
        [TextExample("text", SourceLocation(name, 1), None)] for name in ("gold", "raw")
    )
    assert (
        mix_examples(gold, pseudo_examples * 12, gold_fraction=0.2)
        == gold * 3 + pseudo_examples * 12
    )
    assert mix_examples(gold, pseudo_examples * 999, gold_fraction=0.2).count(gold[0]) == 10


def test_raw_text_neither_overrides_gold_nor_leaks_dev():
    Path("p.csv").write_text("intent,pattern\nBILLING,pay\nBilling,fee\ndelivery,my\n")
    unlabelled = ["MY invoice", "pay it,  now", "fee to come", "Fee to come", "my van"]
    dev = [("pay it , now", "billing")]
    student = train_student(
        "classify", FEW_EXAMPLES, dev=dev, teacher="p.csv", unlabelled=unlabelled
    )
    assert (student.labels, student.file.manifest.label_counts) == (
        sorted(samples.TOPICS),
        [2, 2, 1],
    )
    with pytest.raises(dunnock.DataError, match="only repeats labelled texts"):
        train_student("classify", dev=dev, teacher="p.csv", unlabelled=unlabelled[1:2])


def test_student_keeps_labels_that_the_teacher_never_predicted(get_model_path):
    unlabelled = [text for text, label in samples.generate_tickets() if label != "login"]
    dev = [(text, label.upper()) for text, label in samples.generate_tickets(20, seed=4)]
    student = train_student(
        "classify", dev=dev, teacher=get_model_path("classify"), unlabelled=unlabelled
    )
    assert student.labels == ["BILLING", "DELIVERY", "LOGIN"]


def test_unlabelled_column_is_explicit_or_from_saved_options(get_model_path):
    rows = [
        {"text": "x", "body": text, "label": label} for text, label in samples.generate_tickets()
    ]
    first = samples.train("classify", rows, text_columns="body")
    unlabelled = [{"text": "x", "body": text} for text in generate_raw_texts("classify")]
    options = {"teacher": get_model_path("classify"), "unlabelled": unlabelled}
    second = train_student("classify", from_model=first, **options)
    assert second.file.manifest.reading == first.file.manifest.reading
    assert (
        compute_score(train_student("classify", FEW_EXAMPLES, unlabelled_column="body", **options))
        > 0.95
    )


def test_a_mistyped_path_is_not_taken_for_a_text(get_model_path, cli):
    result = cli(
        "train",
        "classify",
        "--teacher",
        get_model_path("classify"),
        "--unlabelled",
        "mails",
        "-o",
        "m",
    )
    assert (result.status, "mails" in result.err, Path("m").exists()) == (2, True, False)


def test_a_tagger_s_teacher_must_have_its_labels_and_may_drop_others(get_model_path):
    Path("cities.tsv").write_text("".join(f"{city}\tCITY\n" for city in samples.CITIES))
    with pytest.raises(dunnock.DataError, match="only the data has DAY"):
        train_student("tag", from_model=get_model_path("tag"), teacher="cities.tsv")
    assert train_student("tag", teacher=get_model_path("tag"), label_map="DAY=O").labels == ["CITY"]


def test_pattern_matches_are_masked_for_a_classifier():
    Path("p.tsv").write_text("👍\tyes\nThank you\tthanks\n🤷\tunsure\n:(\tsad\n")
    teacher = PatternTeacher("p.tsv", CLASSIFY_CONFIG)
    texts = ["👍🏽 fine👍", "well THANK  you so", "who knows 🤷🏼‍♂️", "thank youth", "👍", "Or: (a)"]
    label_map = {label: label for label in teacher.labels}
    pseudo_examples = [
        (example.text, example.labels)
        for text, pseudo_label in zip(texts, teacher.predict_pseudo_labels(texts), strict=True)
        if pseudo_label
        for example in TASKS["classify"]().taught(
            TextExample(text, SourceLocation("x", 1), None), pseudo_label, label_map
        )
    ]
    assert pseudo_examples == [
        ("fine", ("yes",)),
        ("well so", ("thanks",)),
        ("who knows", ("unsure",)),
    ]


def test_the_command_line_learns_emoji_from_raw_text(cli):
    emoji = dict(zip(samples.TOPICS, "💶📦🔑", strict=True))
    Path("emoji.csv").write_text("".join(f"{sign},{sign}\n" for sign in emoji.values()))
    lines = (f"{text} {emoji[label]}\n" for text, label in samples.generate_tickets())
    Path("chat.txt").write_text("".join(lines))
    result = cli(
        "train", "classify", "--teacher", "emoji.csv", "--unlabelled", "chat.txt", "-o", "m"
    )
    assert "teacher-labelled" in result.out
    assert dunnock.load("m")("a refund of the invoice").label == "💶"
    assert dunnock.load("m")("💶").score < 0.6


def test_patterns_mark_spans_for_a_tagger():
    names = [(city, "CITY") for city in samples.CITIES] + [(day, "DAY") for day in samples.DAYS]
    Path("names.tsv").write_text("".join(f"{name}\t{label}\n" for name, label in names))
    assert compute_score(train_student("tag", teacher="names.tsv")) > 0.9


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "pattern,label\ncafé,a\nthank you,b\n".encode()),
        ("p.csv", "café;a\r\n\r\nthank you;b\r\n".encode("utf-8-sig")),
        ("p.txt", "My list\n\nLabel\tKeyword\na\tcafé\nb\tthank you\n".encode("utf-16")),
        ("p.jsonl", b'{"pattern":"caf\\u00e9","label":"a"}\n{"pattern":"thank you","label":"b"}'),
    ],
)
def test_patterns_are_read_however_they_were_saved(name, content):
    Path(name).write_bytes(content)
    assert read_patterns(name) == [("café", "a"), ("thank you", "b")]


def build_hub_model(name, kind, labels):
    loader = getattr(transformers, f"AutoModelFor{kind}Classification")
    label_config = {
        "id2label": dict(enumerate(labels)),
        "label2id": {x: i for i, x in enumerate(labels)},
    }
    model, tokenizer = encoders.build_model(loader=loader, initializer_range=0.5, **label_config)
    return model.eval(), tokenizer, encoders.save_model(name, model, tokenizer)


def test_a_hub_classifier_teaches_its_own_probabilities():
    model, tokenizer, directory = build_hub_model(
        "topics", "Sequence", ["BILLING", "DELIVERY", "POST"]
    )
    texts = ["my parcel is not here today", "why"]
    pseudo_labels = open_hub_teacher(directory, CLASSIFY_CONFIG).predict_pseudo_labels(
        [*texts, "\ud800", "x " * 500]
    )
    for text, pseudo_label in zip(texts, pseudo_labels, strict=False):
        expected = model(**tokenizer(text, return_tensors="pt")).logits.softmax(1)[0].tolist()
        actual = [pseudo_label["probabilities"][label] for label in model.config.label2id]
        assert actual == pytest.approx(expected, abs=1e-4)

    with pytest.raises(
        dunnock.DataError, match="only the data has login; only the teacher has POST"
    ):
        train_student("classify", FEW_EXAMPLES, teacher=directory)
    student = train_student("classify", FEW_EXAMPLES, teacher=directory, label_map="POST=login")
    assert student.labels == ["billing", "delivery", "login"]


def test_zero_shot_teacher_scores_entailment_of_each_description(cli):
    model, tokenizer, directory = build_hub_model(
        "nli", "Sequence", ["contradiction", "entailment"]
    )
    teacher_config = TeacherConfig(
        "classify", None, SETTINGS, 1, {"b": "my invoice", "d": "a parcel"}
    )
    (pseudo_label,) = open_hub_teacher(directory, teacher_config).predict_pseudo_labels(
        ["why again"]
    )
    hypotheses = ["this is about my invoice", "this is about a parcel"]
    with torch.no_grad():
        logits = model(**tokenizer(["why again"] * 2, hypotheses, return_tensors="pt")).logits
    assert [pseudo_label["probabilities"][x] for x in "bd"] == pytest.approx(
        logits[:, 1].softmax(0), abs=1e-4
    )

    Path("raw.txt").write_text("\n".join(generate_raw_texts("classify", 60)))
    command = "train", "classify", "--teacher", directory, "--unlabelled", "raw.txt", "-o", "m"
    assert "Name them: --labels" in cli(*command).err
    assert cli(*command, "--labels", "b=my invoice, d=a parcel").status == 0
    assert json.loads(cli("info", "m", "--json").out)["labels"] == ["b", "d"]


def test_a_hub_tagger_teaches_spans_to_the_end_of_a_long_text():
    model, tokenizer, _ = build_hub_model("ner", "Token", ["O", "B-CITY", "I-CITY"])
    # Set weights that tag only "oslo".
    for name, weight in model.named_parameters():
        weight.data[:] = name.endswith("LayerNorm.weight")
    model.bert.embeddings.word_embeddings.weight.data[tokenizer.vocab["oslo"], 0] = 1
    model.classifier.weight.data[1, 0] = model.classifier.bias.data[0] = 1
    teacher = open_hub_teacher(
        encoders.save_model("ner", model, tokenizer), TeacherConfig("tag", None, SETTINGS, 1)
    )
    assert teacher.labels == ["CITY"]
    assert teacher.predict_pseudo_labels(["my help " * 100 + "🙂 Oslo", "why"]) == [
        [[802, 806, "CITY"]],
        [],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": "tag"}, "is a tag model, so it cannot teach classify"),
        ({"teacher": "classify", "unlabelled": None}, "Add --unlabelled"),
        ({"teacher": None}, "Add --teacher"),
        ({"teacher": "classify", "labels": "a,b"}, "labels of its own"),
        ({"teacher": "classify", "unlabelled": ["  ", ""]}, "no text"),
        ({"teacher": "missing.dunnock"}, "There is no file"),
        ({"teacher": "encoder"}, "cannot teach classify"),
        ({"teacher": "notes.txt"}, "not a model, nor a table of patterns"),
        ({"teacher": "rare.csv"}, "nothing to label"),
        ({"teacher": "rare.csv", "output": "rare.csv"}, "is an input"),
    ],
)
def test_incompatible_teacher_is_rejected_before_training(options, message, get_model_path):
    Path("notes.txt").write_text("some notes\nand more\n")
    Path("rare.csv").write_text("zebra,billing\nyak,login\n")
    name = options["teacher"]
    teacher = get_model_path(name) if name in samples.DATA else name
    teacher = encoders.get_model_directory() if name == "encoder" else teacher
    with pytest.raises(dunnock.DunnockError, match=message):
        train_student("classify", FEW_EXAMPLES, **options | {"teacher": teacher})
    assert not list(Path().glob("dunnock-runs/*-classify-*"))
