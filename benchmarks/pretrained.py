"""Pretrained encoders: `best`, `embed`, few-shot training, and speed against transformers."""

import random
import time
from collections import defaultdict

import dunnock
from benchmarks.classify import BANKING, EMOTIONS, NEWS, SST, TREC, split_texts_and_labels
from benchmarks.common import (
    TEMP_DIRECTORY,
    compare_throughput,
    format_training_minutes,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_model,
)
from benchmarks.parse import VIETNAMESE, score_parser
from benchmarks.tag import CONLL, WNUT

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def train_with_preset(corpus, preset):
    options = {"dev": corpus.dev, "label_map": corpus.label_map, "preset": preset}
    return train_cached_model(f"{corpus.name}-{preset}", corpus.task, corpus.train, **options)


def format_file_size(path):
    return f"{path.stat().st_size / 1e6:.0f} MB"


def benchmark_accuracy():
    print_table_header("Data", "Encoder", "Score", "95% interval", "Minutes", "File")
    for corpus in (BANKING, SST, TREC, EMOTIONS, CONLL, WNUT, VIETNAMESE):
        path = train_with_preset(corpus, "best")
        model = dunnock.load(path)
        evaluation = dunnock.evaluate(model, corpus.test)
        score = 100 * evaluation.score
        if corpus.task == "parse":
            score = score_parser(model, corpus, corpus.test)["LAS"]
        interval = " to ".join(f"{100 * bound:.1f}" for bound in evaluation.interval)
        encoder = model.file.manifest.settings["pretrained"]["model"].partition("/")[2]
        print_row(
            corpus.name,
            encoder,
            f"{score:.1f}",
            interval,
            format_training_minutes(path),
            format_file_size(path),
        )


def benchmark_embed():
    print_table_header("Data", "`embed`", "File")
    for corpus in (BANKING, SST, TREC, NEWS, EMOTIONS):
        path = train_with_preset(corpus, "embed")
        print_row(
            corpus.name,
            f"{100 * dunnock.evaluate(path, corpus.test).score:.1f}",
            format_file_size(path),
        )


def sample_few_shot(seed):
    """Return ten Banking77 (text, label) pairs per label, and the remaining texts."""
    examples, by_label = BANKING.read_examples(BANKING.train), defaultdict(list)
    random.Random(seed).shuffle(examples)
    for example in examples:
        by_label[example.labels[0]].append(example.text)
    few_shot_pairs = [(text, label) for label, texts in by_label.items() for text in texts[:10]]
    return few_shot_pairs, [text for texts in by_label.values() for text in texts[10:]]


def benchmark_few_shot():
    few_shot_pairs, _ = sample_few_shot(0)
    texts, labels = split_texts_and_labels(BANKING.read_examples(BANKING.test))
    print_table_header("Trained by", "Accuracy", "Seconds")
    for name, settings in (("`best`", {}), ("`best`, frozen", {"pretrained.frozen": True})):
        start_time = time.perf_counter()
        options = {"encoder": MINILM, "settings": settings, "runs": TEMP_DIRECTORY, "threads": 1}
        model = dunnock.train("classify", few_shot_pairs, **options)
        seconds = time.perf_counter() - start_time
        print_row(
            name, f"{100 * dunnock.evaluate(model, BANKING.test).score:.1f}", f"{seconds:.0f}"
        )
    predictions, seconds = run_peer_job(
        "setfit", "train", encoder=MINILM, pairs=few_shot_pairs, test=texts
    )
    correct_count = sum(
        (prediction,) == gold for prediction, gold in zip(predictions, labels, strict=True)
    )
    print_row("SetFit", f"{100 * correct_count / len(labels):.1f}", f"{seconds:.0f}")


def benchmark_speed():
    print_table_header("Model", "Texts", "Mode", "dunnock", "transformers", "Ratio")
    small_model = train_cached_model(
        "Banking77-few-MiniLM", "classify", sample_few_shot(0)[0], encoder=MINILM
    )
    for path, corpus, count in (
        (small_model, BANKING, 1000),
        (small_model, NEWS, 400),
        (train_with_preset(BANKING, "best"), BANKING, 200),
        (train_with_preset(CONLL, "best"), CONLL, 150),
    ):
        encoder = dunnock.load(path).file.manifest.settings["pretrained"]["model"]
        texts = [str(example.text) for example in corpus.read_examples(corpus.test)]
        texts = random.Random(0).sample(texts, count)
        speeds = compare_throughput(
            {"dunnock": path, "transformers": encoder}, texts, single_call_count=count // 5
        )
        for mode, (rate, peer_rate) in speeds.items():
            cells = f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}x"
            print_row(encoder.partition("/")[2], corpus.name, mode, *cells)
