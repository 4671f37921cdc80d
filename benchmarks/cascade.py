"""A cascade whose last model is MiniLM, compared with MiniLM alone."""

import random
from statistics import fmean

from benchmarks.classify import BANKING, NEWS
from benchmarks.common import print_row, print_table_header, train_cached_model
from benchmarks.pretrained import MINILM, train_with_preset
from benchmarks.tag import CONLL
from dunnock.workflows.cascade.api import select_cascade

SEEDS = range(3)
DEV_SIZE = 1000


def train_members(corpus, seed):
    """Return dev pairs held out from the training data, and the paths of the member models."""
    pairs = [(example.text, example.labels[0]) for example in corpus.read_examples(corpus.train)]
    random.Random(seed).shuffle(pairs)
    common_options = {"dev": pairs[:DEV_SIZE], "seed": seed}
    options_by_model = {"embed": {"preset": "embed"}, "MiniLM": {"encoder": MINILM}}
    return pairs[:DEV_SIZE], [
        train_cached_model(
            f"{corpus.name}-{name}-{seed}",
            "classify",
            pairs[DEV_SIZE:],
            **common_options,
            **options,
        )
        for name, options in options_by_model.items()
    ]


def measure_cascade(models, dev, test):
    choice = select_cascade(*models, dev=dev, test=test, threads=1)
    (cascade_evaluation, cascade_time), (last_model_evaluation, last_model_time) = (
        choice.test_results.values()
    )
    return (
        100 * cascade_evaluation.score,
        100 * last_model_evaluation.score,
        100 * choice.plan.fractions[-1],
        last_model_time / cascade_time,
    )


def print_cascade_row(name, measurements):
    cascade_score, last_model_score, deferred_percent, speedup = measurements
    print_row(
        name,
        f"{cascade_score:.2f}",
        f"{last_model_score:.2f}",
        f"{cascade_score - last_model_score:+.2f}",
        f"{deferred_percent:.0f}%",
        f"{speedup:.1f}x",
    )


def benchmark_cascade():
    print_table_header("Data", "Cascade", "Last model", "Difference", "Deferred", "Speed")
    for corpus in (BANKING, NEWS):
        runs = []
        for seed in SEEDS:
            dev, models = train_members(corpus, seed)
            runs.append(measure_cascade(models, dev, corpus.test))
            print_cascade_row(f"{corpus.name}, seed {seed}", runs[-1])
        print_cascade_row(f"{corpus.name}, mean", map(fmean, zip(*runs, strict=True)))
    small_model = train_cached_model(f"{CONLL.name}-alone", "tag", CONLL.train, dev=CONLL.dev)
    print_cascade_row(
        CONLL.name,
        measure_cascade([small_model, train_with_preset(CONLL, "best")], CONLL.dev, CONLL.test),
    )
