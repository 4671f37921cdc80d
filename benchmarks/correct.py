"""`correct`: ERRANT, GLEU, false positives on error-free text, and latency compared with T5."""

import random
import re
import time
from collections import Counter
from functools import cache
from types import SimpleNamespace

import numpy as np

import dunnock
from benchmarks.common import print_row, print_table_header, run_peer_job, train_cached_model
from dunnock.datasets.download import locate_source
from dunnock.formats.annotations.m2 import read_m2_sentences
from dunnock.formats.io.input_file import open_input
from dunnock.text.detokenizing import detokenize

BUILT_IN = "en-grammar"
BEA, CONLL = "wi-locness/ABCN.dev.gold.bea19.m2", "conll2014/official-2014.combined.m2"
LEARNER_DATA = (
    *(f"wi-locness/{level}.train.gold.bea19.m2" for level in "ABC"),
    "fce/fce-train.json",
)
GLEU_ORDER, GLEU_ITERATIONS, JFLEG_REFERENCES = 4, 500, 4
MIN_PREFIX_WORDS = 3
TEXT_LENGTH, TIMED_TEXTS, T5_TEXTS, WARM_UP_TEXTS = 60, 500, 20, 3


def train_on_learner_data():
    return train_cached_model("W&I-FCE", "correct", *LEARNER_DATA, from_model=BUILT_IN)


@cache
def read_lines(name):
    with open_input(locate_source(name), "utf-8") as file:
        return [line for _, line in file.lines()]


@cache
def load_m2_sentences(name):
    with open_input(locate_source(name), "utf-8") as file:
        return list(read_m2_sentences(file))


def read_jfleg(name):
    return [line.split() for line in read_lines(f"jfleg/{name}")]


def score_model(path, **options):
    """Return the metrics, from 0 to 1, of the model at `path`. `options` are passed to `pipe`."""
    model = dunnock.load(path, threads=1)
    return score_corpora(model, **options) | compute_false_positive_rates(model, **options)


def score_corpora(model, max_sentences=None, **options):
    """Score each corpus, or only its first `max_sentences`."""

    def correct_corpus(sources, gold=None, *, splits_hyphens=False):
        texts = [detokenize(tokens) for tokens in sources[:max_sentences]]
        results = model.pipe(list(map(str, texts)), **options)
        rewritten = [
            (text, text.offsets, result.corrected)
            for text, result in zip(texts, results, strict=True)
        ]
        blocks = "\n".join(read_lines(gold)).strip().split("\n\n")[:max_sentences] if gold else []
        gold = "\n\n".join(blocks)
        return {"sentences": rewritten, "gold": gold, "splits_hyphens": splits_hyphens}

    corpora = {
        "bea": correct_corpus(
            [sentence.tokens for sentence in load_m2_sentences(BEA)], BEA, splits_hyphens=True
        ),
        "conll": correct_corpus([sentence.tokens for sentence in load_m2_sentences(CONLL)], CONLL),
        **{split: correct_corpus(read_jfleg(f"{split}.src")) for split in ("dev", "test")},
    }
    errant_results = run_peer_job("errant", "score", corpora=corpora)
    metrics = {
        f"{name}_{metric}": errant_results[name][metric]
        for name in ("bea", "conll")
        for metric in ("precision", "recall", "f0.5")
    }
    for split in ("dev", "test"):
        sources = read_jfleg(f"{split}.src")[:max_sentences]
        references = [
            read_jfleg(f"{split}.ref{index}")[:max_sentences] for index in range(JFLEG_REFERENCES)
        ]
        metrics[f"jfleg_{split}_gleu"] = compute_gleu(
            sources, errant_results[split]["tokens"], references
        )
    return metrics


def compute_gleu(sources, outputs, references):
    """Return GLEU (2016 revision): the mean over random samples of one reference per sentence."""
    counts = np.array(
        [
            [count_gleu_ngrams(source, output, reference) for reference in sentence_references]
            for source, output, *sentence_references in zip(
                sources, outputs, *references, strict=True
            )
        ]
    )  # [sentence, reference, order, (matched, output, reference)]
    iteration_scores = []
    for iteration in range(GLEU_ITERATIONS):
        # The official scorer's seeds and sampling: this is what Python 2's randint computes.
        rng = random.Random(101 * iteration)
        reference_indices = [int(rng.random() * len(references)) for _ in sources]
        matched, output_counts, reference_counts = (
            counts[range(len(sources)), reference_indices].sum(axis=0).T
        )
        brevity_penalty = min(1, np.exp(1 - reference_counts[0] / output_counts[0]))
        iteration_scores.append(
            brevity_penalty * (matched / output_counts).prod() ** (1 / GLEU_ORDER)
        )
    return float(np.mean(iteration_scores))


def count_gleu_ngrams(*sides):
    """Count n-grams. Output n-grams score +1 if in the reference, and -1 if only in the source."""
    counts = []
    for n in range(1, GLEU_ORDER + 1):
        source, output, reference = (
            Counter(tuple(side[start : start + n]) for start in range(len(side) - n + 1))
            for side in sides
        )
        source_only_count = sum(
            count for ngram, count in (output & source).items() if ngram not in reference
        )
        matched = max((output & reference).total() - source_only_count, 0)
        counts.append((matched, output.total(), reference.total()))
    return counts


@cache
def load_clean_texts():
    """Return CWEB's test sentences that neither annotator edited, and one prefix of each."""
    full_sentences = [
        str(detokenize(sentence.tokens))
        for split in "GS"
        for sentence in load_m2_sentences(f"cweb/CWEB-{split}.test.m2")
        if not any(sentence.edits.values())
    ]
    rng, prefixes = random.Random(0), []
    for text in full_sentences:
        words = list(re.finditer(r"\S+", text))
        after_words = [word.end() for word in words[MIN_PREFIX_WORDS - 1 : -1]]
        inside_words = [
            offset
            for word in words[MIN_PREFIX_WORDS:]
            for offset in range(word.start() + 1, word.end())
            if text[offset - 1 : offset + 1].isalpha()
        ]
        if inside_words:
            prefixes.append(text[: rng.choice(inside_words if len(prefixes) % 2 else after_words)])
    return full_sentences, prefixes


def compute_false_positive_rates(model, **options):
    full_sentences, prefixes = (
        [bool(result.edits) for result in model.pipe(texts, **options)]
        for texts in load_clean_texts()
    )
    flags_by_name = {
        "cweb_sentences": full_sentences,
        "cweb_prefixes": prefixes,
        "cweb_prefixes_after_a_word": prefixes[::2],
        "cweb_prefixes_inside_a_word": prefixes[1::2],
    }
    return {name: sum(flags) / len(flags) for name, flags in flags_by_name.items()}


COLUMNS = {
    "bea_precision": "BEA-2019 dev: P",
    "bea_recall": "R",
    "bea_f0.5": "F0.5",
    "conll_precision": "CoNLL-2014, by ERRANT: P",
    "conll_recall": "R",
    "conll_f0.5": "F0.5",
    "jfleg_dev_gleu": "JFLEG GLEU: dev",
    "jfleg_test_gleu": "test",
    "cweb_sentences": "False positives, %: sentences",
    "cweb_prefixes": "prefixes",
}


def print_score_row(name, metrics):
    print_row(name, *(f"{100 * metrics[key]:.1f}" if key in metrics else "" for key in COLUMNS))


def print_accuracy_row(name, path, **options):
    print_score_row(name, score_model(path, **options))


def benchmark_accuracy():
    print_table_header("Model", *COLUMNS.values())
    print_accuracy_row(f"`{BUILT_IN}`", BUILT_IN)
    print_accuracy_row("The same, `--min-score 0.3`", BUILT_IN, min_score=0.3)


def benchmark_fine_tuned():
    print_table_header("Model", *COLUMNS.values())
    print_accuracy_row("With W&I and FCE", train_on_learner_data())


class StubCorrector:
    """Returns the corrections in `pairs`, so that the scorers can be checked without a model."""

    def __init__(self, pairs=()):
        self.corrections = {
            str(detokenize(source)): str(detokenize(target)) for source, target in pairs
        }

    def pipe(self, texts):
        for text in texts:
            corrected = self.corrections.get(text, text)
            yield SimpleNamespace(corrected=corrected, edits=[corrected] * (corrected != text))


def benchmark_score_bounds(max_sentences=None):
    """Score the unchanged input, and the first annotator's corrections as raw text."""
    print_table_header("Output", *COLUMNS.values())
    print_score_row(
        "The input",
        score_corpora(StubCorrector(), max_sentences)
        | compute_false_positive_rates(StubCorrector()),
    )
    gold = [
        (sentence.tokens, sentence.apply_edits())
        for name in (BEA, CONLL)
        for sentence in load_m2_sentences(name)[:max_sentences]
    ]
    for split in ("dev", "test"):
        gold += zip(read_jfleg(f"{split}.src"), read_jfleg(f"{split}.ref0"), strict=True)
    print_score_row("The first annotator's", score_corpora(StubCorrector(gold), max_sentences))


def load_timing_texts():
    """Return the warm-up texts and the texts to time, without duplicates."""
    texts = [
        str(detokenize(tokens))
        for split in ("test", "dev")
        for tokens in read_jfleg(f"{split}.src")
    ]
    texts = list(dict.fromkeys(text[:TEXT_LENGTH] for text in texts if len(text) >= TEXT_LENGTH))
    return texts[-WARM_UP_TEXTS:], texts[:TIMED_TEXTS]


def measure_latencies(path, **options):
    """Return the latency in seconds for each text."""
    model, (warm_up, texts) = dunnock.load(path, threads=1), load_timing_texts()
    seconds = []
    for text in (*warm_up, *texts):
        start_time = time.perf_counter()
        list(model(text, **options).edits)
        seconds.append(time.perf_counter() - start_time)
    return seconds[len(warm_up) :]


def measure_t5_latencies():
    warm_up, texts = load_timing_texts()
    model = "google-t5/t5-small"
    return run_peer_job("t5", "latencies", model=model, texts=texts[:T5_TEXTS], warm_up=warm_up)


def print_speed_row(name, seconds, t5_seconds):
    median, p99 = 1000 * np.percentile(seconds, [50, 99])
    ratio = np.median(t5_seconds) / np.median(seconds)
    has_p99 = len(seconds) >= 100
    print_row(
        name, len(seconds), f"{median:.2f}", f"{p99:.2f}" if has_p99 else "", f"{ratio:,.1f}x"
    )


def benchmark_speed():
    print_table_header("", "Texts", "Median, ms", "99th percentile, ms", "Ratio")
    print_speed_row("T5-small in transformers", t5 := measure_t5_latencies(), t5)
    print_speed_row(f"`{BUILT_IN}`", measure_latencies(BUILT_IN), t5)
