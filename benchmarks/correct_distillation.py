"""`correct`: distillation against human corrections, prefix distillation, and a French model."""

import json
import subprocess

import dunnock
from benchmarks.common import (
    CACHE_DIRECTORY,
    Corpus,
    format_training_minutes,
    print_row,
    print_table_header,
    train_cached_model,
)
from benchmarks.correct import BUILT_IN, COLUMNS, LEARNER_DATA, print_accuracy_row, read_lines
from benchmarks.process import DUNNOCK
from dunnock.workflows.train.holdout import hold_out

ONE_EPOCH = {"training.epochs": 1}


def load_learner_pairs():
    """Return a tenth of the teacher's training pairs, and the teacher's held-out pairs."""
    corpus = Corpus("", "correct", "", None, "")
    train, dev = hold_out(corpus.read_examples(LEARNER_DATA), lambda example: (), 0.01)
    return (
        [(str(example.text), example.target) for example in examples]
        for examples in (train[::10], dev)
    )


def generate_prefix_pairs(pairs, judge):
    if not (path := CACHE_DIRECTORY / "W&I-FCE-prefixes.jsonl").exists():
        records = (json.dumps({"source": source, "target": target}) for source, target in pairs)
        (sentences_path := CACHE_DIRECTORY / "W&I-FCE-sentences.jsonl").write_text(
            "\n".join(records)
        )
        model_options = "--completer", "distilbert/distilgpt2", "--judge", judge, "--threads", "1"
        subprocess.run(
            [DUNNOCK, "prefixes", sentences_path, *model_options, "-o", path], check=True
        )
    return [tuple(json.loads(line).values()) for line in path.read_text().splitlines()]


def train_models():
    def train_student(name, *data, **options):
        return train_cached_model(
            f"W&I-FCE-{name}", "correct", *data, from_model=BUILT_IN, dev=dev, **options
        )

    def to_unlabelled(text_pairs):
        return [{"text": source} for source, _ in text_pairs]

    teacher = train_cached_model(
        "W&I-FCE-best", "correct", *LEARNER_DATA, preset="best", settings=ONE_EPOCH
    )
    pairs, dev = load_learner_pairs()
    prefixes = generate_prefix_pairs(sampled_pairs := pairs[::3], teacher)
    options = {"from_model": teacher, "dev": dev, "settings": ONE_EPOCH}
    prefix_teacher = train_cached_model(
        "W&I-FCE-best-prefixes", "correct", [*sampled_pairs, *prefixes], **options
    )
    return {
        "The teacher itself": teacher,
        "Human corrections": train_student("tenth", pairs),
        "Teacher": train_student("distilled", teacher=teacher, unlabelled=to_unlabelled(pairs)),
        "Teacher, after prefix distillation": train_student(
            "distilled-again", teacher=prefix_teacher, unlabelled=to_unlabelled([*pairs, *prefixes])
        ),
    }


def benchmark_distillation():
    print_table_header("Model", *COLUMNS.values())
    for name, path in train_models().items():
        print_accuracy_row(f"{name}, from {dunnock.load(path).min_score}", path)


def benchmark_french():
    """Evaluate on synthetic errors, because no corpus of real French errors is available."""
    train, dev, test = (f"multi30k/{split}.fr" for split in ("train", "val", "test_2016_flickr"))
    path = train_cached_model(
        "multi30k-correct-fr", "correct", train, dev=dev, settings={"training.max_steps": 400}
    )
    model = dunnock.load(path, threads=1)
    false_positives = [bool(result.edits) for result in model.pipe(read_lines(test))]
    print_table_header("F0.5", "False positives", "MB", "Minutes")
    score, size = dunnock.evaluate(model, test).score, path.stat().st_size / 1e6
    print_row(
        f"{100 * score:.1f}",
        f"{sum(false_positives) / len(false_positives):.1%}",
        f"{size:.1f}",
        format_training_minutes(path),
    )
