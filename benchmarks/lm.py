"""`lm` on the Penn Treebank, and as the pretrained encoder of a tagger and a classifier."""

import random

import dunnock
from benchmarks.classify import NEWS
from benchmarks.common import (
    format_training_minutes,
    print_comparison_row,
    print_row,
    print_table_header,
    train_cached_model,
)
from benchmarks.distillation import read_training_texts, split_off_tenth
from benchmarks.tag import CONLL

TRAIN, DEV, TEST = (f"ptb/ptb.{split}.txt" for split in ("train", "valid", "test"))


def measure_perplexity():
    print_table_header(
        "Preset", "Dev, per line", "Test, per line", "Test, running text", "MB", "Minutes"
    )
    path = train_cached_model("ptb-fast", "lm", TRAIN, dev=DEV)
    model = dunnock.load(path, threads=1)
    scores = dunnock.evaluate(model, TEST).scores
    perplexities = (
        model.file.manifest.scores["score"],
        scores["perplexity"],
        scores["running_perplexity"],
    )
    print_row(
        "`fast`",
        *(f"{value:.1f}" for value in perplexities),
        f"{path.stat().st_size / 1e6:.1f}",
        format_training_minutes(path),
    )


def measure_as_encoder():
    """The language model is trained on both training splits, and on no dev or test split."""
    raw = [{"text": str(text)} for corpus in (CONLL, NEWS) for text in read_training_texts(corpus)]
    encoder = train_cached_model("news-elmo", "lm", raw, preset="elmo")
    news = random.Random(0).sample(NEWS.read_examples(NEWS.train), 200)
    print_table_header("Labelled", "Baseline", "With the language model", "Gain (95% interval)")
    for name, corpus, gold in (
        ("CoNLL-2003-tenth", CONLL, split_off_tenth(CONLL)[0]),
        ("AG News-200", NEWS, [(example.text, example.labels[0]) for example in news]),
    ):
        baseline = train_cached_model(f"{name}-alone", corpus.task, gold, dev=corpus.dev)
        pretrained = train_cached_model(
            f"{name}-elmo", corpus.task, gold, dev=corpus.dev, encoder=encoder
        )
        print_comparison_row(name, pretrained, baseline, corpus.test)
