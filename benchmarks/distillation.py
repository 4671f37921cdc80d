"""Distillation into `fast` students from large teachers, a zero-shot classifier and patterns."""

import random

import dunnock
from benchmarks.classify import BANKING, EMOTIONS, NEWS
from benchmarks.common import (
    BENCHMARK_DIRECTORY,
    CACHE_DIRECTORY,
    print_row,
    print_table_header,
    train_cached_model,
)
from benchmarks.pretrained import MINILM, sample_few_shot, train_with_preset
from benchmarks.tag import CONLL, WNUT

TOPICS = {
    "World": "world politics",
    "Sports": "sports",
    "Business": "business",
    "Sci/Tech": "science and technology",
}


def read_training_texts(corpus, max_count=None):
    return [example.text for example in corpus.read_examples(corpus.train)][:max_count]


def split_off_tenth(corpus):
    """Return a tenth of the training examples as (text, spans) pairs, and the remaining texts."""
    examples = corpus.read_examples(corpus.train)
    random.Random(0).shuffle(examples)
    size = len(examples) // 10
    return [(example.text, list(example.spans)) for example in examples[:size]], [
        example.text for example in examples[size:]
    ]


def benchmark_students():
    """Each teacher is trained on exactly the same labelled data as its student."""
    (few_shot_pairs, banking_texts), (conll_pairs, conll_texts) = (
        sample_few_shot(0),
        split_off_tenth(CONLL),
    )
    banking_teacher = train_cached_model(
        "Banking77-few-best", "classify", few_shot_pairs, preset="best"
    )
    conll_teacher = train_cached_model(
        "CoNLL-2003-tenth-MiniLM", "tag", conll_pairs, dev=CONLL.dev, encoder=MINILM
    )
    print_table_header("Labelled", "Unlabelled", "Baseline", "Student", "Teacher", "Gap closed")
    for name, corpus, gold, teacher, unlabelled in (
        ("Banking77", BANKING, few_shot_pairs, banking_teacher, banking_texts),
        ("CoNLL-2003-tenth", CONLL, conll_pairs, conll_teacher, conll_texts),
        (
            "WNUT17",
            WNUT,
            WNUT.train,
            train_with_preset(WNUT, "best"),
            read_training_texts(EMOTIONS, 25_000),
        ),
        (
            "CoNLL-2003",
            CONLL,
            CONLL.train,
            train_with_preset(CONLL, "best"),
            read_training_texts(NEWS),
        ),
    ):
        train_arguments = corpus.task, gold
        models = (
            train_cached_model(f"{name}-alone", *train_arguments, dev=corpus.dev),
            train_cached_model(
                f"{name}-student",
                *train_arguments,
                dev=corpus.dev,
                teacher=teacher,
                unlabelled=unlabelled,
            ),
            teacher,
        )
        baseline_score, student_score, teacher_score = scores = [
            dunnock.evaluate(model, corpus.test).score for model in models
        ]
        gap_closed = f"{(student_score - baseline_score) / (teacher_score - baseline_score):.0%}"
        print_row(
            name,
            f"{len(unlabelled):,} texts",
            *(f"{100 * score:.1f}" for score in scores),
            gap_closed,
        )


def benchmark_without_labels():
    print_table_header("Teacher", "Texts", "Scored on", "Student", "Majority baseline")
    options = {"teacher": "facebook/bart-large-mnli", "labels": TOPICS}
    path = train_cached_model(
        "AG News-zero-shot",
        "classify",
        unlabelled=read_training_texts(NEWS, 400),
        preset="embed",
        **options,
    )
    score = dunnock.evaluate(path, NEWS.test).score
    print_row("bart-large-mnli", "400 of AG News", "its test split", f"{100 * score:.1f}", "25.0")

    unlabelled = [
        example.text
        for split in (EMOTIONS.train, EMOTIONS.dev)
        for example in EMOTIONS.read_examples(split)
    ]
    patterns = BENCHMARK_DIRECTORY.parent / "examples/emoji.csv"
    model = dunnock.train(
        "classify",
        teacher=patterns,
        unlabelled=unlabelled,
        preset="embed",
        runs=CACHE_DIRECTORY / "runs",
    )
    scores = model.file.manifest.scores
    cells = (f"{100 * fraction:.1f}" for fraction in (scores["score"], scores["baseline"][1]))
    print_row(
        patterns.name,
        f"{len(unlabelled):,} of GoEmotions",
        f"{scores['examples']} held-out matches",
        *cells,
    )
