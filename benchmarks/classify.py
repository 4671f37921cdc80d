"""Text classification, compared with fastText and scikit-learn."""

import random
from functools import cache

from benchmarks.common import (
    TEMP_DIRECTORY,
    Corpus,
    compare_throughput,
    evaluate_on_test,
    format_mean_and_range,
    print_row,
    print_table_header,
    run_peer_job,
    train_temporary_model,
)
from benchmarks.presets import compare_presets

BANKING = Corpus("Banking77", "classify", "banking77/train.csv", None, "banking77/test.csv")
SST = Corpus(
    "SST-2", "classify", "sst2/stsa.binary.train", "sst2/stsa.binary.dev", "sst2/stsa.binary.test"
)
TREC = Corpus("TREC", "classify", "trec/TREC.train", None, "trec/TREC.test", "*:*=*")
NEWS = Corpus("AG News", "classify", "agnews/train10k.tsv", None, "agnews/test.tsv")
EMOTIONS = Corpus(
    "GoEmotions", "classify", "goemotions/train.tsv", "goemotions/dev.tsv", "goemotions/test.tsv"
)
SEEDS = range(5)


def split_texts_and_labels(examples):
    return [example.text for example in examples], [example.labels for example in examples]


@cache
def train_fasttext(corpus):
    """Return the path of the fastText model and its predictions for the test set."""
    examples = corpus.read_examples(corpus.train)
    random.Random(0).shuffle(examples)  # fastText reads in file order, and Banking77 is sorted.
    texts, labels = split_texts_and_labels(examples)
    test = [example.text for example in corpus.read_examples(corpus.test)]
    model, epochs = TEMP_DIRECTORY / f"{corpus.name}.bin", 50 if corpus == BANKING else 25
    return model, run_peer_job(
        "fasttext", "train", texts=texts, labels=labels, epochs=epochs, model=model, test=test
    )


def benchmark_accuracy():
    print_table_header("Data", "dunnock", "fastText", "TF-IDF + SVM", "Calibration error", "File")
    for corpus in (BANKING, SST, TREC, NEWS, EMOTIONS):
        train, test = (
            split_texts_and_labels(corpus.read_examples(split))
            for split in (corpus.train, corpus.test)
        )
        if corpus == EMOTIONS:
            dev = split_texts_and_labels(corpus.read_examples(corpus.dev))
            peers = [
                "",
                f"{100 * run_peer_job('sklearn', 'macro_f1', train=train, dev=dev, test=test):.1f}",
            ]
        else:
            svm = run_peer_job("sklearn", "train", texts=train[0], labels=train[1], test=test[0])
            peers = [
                _format_accuracy(predictions, test[1])
                for predictions in (train_fasttext(corpus)[1], svm)
            ]
        evaluations = [evaluate_on_test(corpus, seed=seed) for seed in SEEDS]
        error = f"{100 * evaluations[0].scores['calibration_error']:.1f}"
        size = f"{train_temporary_model(corpus, 'fast', 0).stat().st_size / 1e6:.1f} MB"
        print_row(
            corpus.name,
            format_mean_and_range(evaluation.score for evaluation in evaluations),
            *peers,
            error,
            size,
        )


def _format_accuracy(predictions, labels):
    correct_count = sum(
        (prediction,) == gold for prediction, gold in zip(predictions, labels, strict=True)
    )
    return f"{100 * correct_count / len(labels):.1f}"


def build_articles():
    """Return texts of about 400 words, each of twelve AG News items on one topic."""
    examples = sorted(NEWS.read_examples(NEWS.test), key=lambda example: example.labels)
    return [
        " ".join(example.text for example in examples[start : start + 12])
        for start in range(0, len(examples), 12)
    ]


def benchmark_speed():
    print_table_header("Texts", "Mode", "dunnock", "fastText", "Ratio")
    for name, corpus, texts in (
        ("Banking77", BANKING, split_texts_and_labels(BANKING.read_examples(BANKING.test))[0]),
        ("SST-2", SST, split_texts_and_labels(SST.read_examples(SST.test))[0]),
        ("AG News", NEWS, split_texts_and_labels(NEWS.read_examples(NEWS.test))[0]),
        ("Articles", NEWS, build_articles()),
    ):
        models = {
            "dunnock": train_temporary_model(corpus, "fast", 0),
            "fasttext": train_fasttext(corpus)[0],
        }
        for mode, (rate, peer_rate) in compare_throughput(models, texts).items():
            print_row(name, mode, f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}x")


def benchmark_presets():
    compare_presets([BANKING, SST, TREC], ["bow", "mlp", "kim-cnn", "lstm", "han"])
