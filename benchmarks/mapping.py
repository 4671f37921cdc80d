"""Cross-lingual vector alignment: Multi30k's halves, a rotated copy, and classifier transfer."""

import re
import time
from functools import cache

import numpy as np

import dunnock
from benchmarks.common import TEMP_DIRECTORY, format_mean_and_range, print_row, print_table_header
from dunnock.datasets.download import locate_source
from dunnock.formats.io.input_file import open_input
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.workflows.align import load_dictionary

HALF_SIZE = 14_500
SEEDS = range(3)
TOPICS = {
    "dogs": "dogs?|pupp(y|ies)",
    "water": "water|beach|ocean|lake|river|pool|boats?|waves?|swim(s|ming)?",
    "music": "guitars?|band|music|sing(s|ing|er)|drums?|piano|violin|microphone|instruments?",
    "food": "food|eat(s|ing)?|cook(s|ing)?|kitchen|restaurant|meal|fruits?|cake|grill",
    "wheels": "bikes?|bicycles?|motorcycles?|cars?|trucks?|bus|cyclists?",
    "games": "soccer|football|baseball|basketball|tennis|hockey|players?|team",
}
"""A caption with keywords of exactly one topic gets that label, and so does its translation."""


def read_lines(name):
    with open_input(locate_source(f"multi30k/{name}")) as file:
        return [line for _, line in file.lines()]


@cache
def train_vectors(language, seed):
    """Train English on the first half of the corpus, and any other language on the second."""
    texts = read_lines(f"train.{language}")
    path = TEMP_DIRECTORY / f"half.{language}"
    path.write_text("\n".join(texts[:HALF_SIZE] if language == "en" else texts[HALF_SIZE:]))
    settings = {"width": 64}
    return dunnock.train(
        "vectors", path, settings=settings, seed=seed, threads=1, runs=TEMP_DIRECTORY
    )


@cache
def align_vectors(language, seed, **options):
    return dunnock.align(
        train_vectors("en", seed), train_vectors(language, seed), seed=seed, **options
    )


def label_by_topic(english, texts):
    topics = (
        [topic for topic in TOPICS if re.search(rf"\b({TOPICS[topic]})\b", caption, re.I)]
        for caption in english
    )
    return [
        (text, text_topics[0])
        for text, text_topics in zip(texts, topics, strict=True)
        if len(text_topics) == 1
    ]


def format_verdicts(alignments):
    gains = [alignment.verdict.gain for alignment in alignments]
    success_count = sum(alignment.verdict.succeeded for alignment in alignments)
    return f"{success_count} of {len(gains)} ({min(gains):.3f} to {max(gains):.3f})"


def benchmark_halves():
    """The vectors are retrained for each seed."""
    print_table_header(
        "Pair",
        "Supervision",
        "Words",
        "P@1",
        "P@5",
        "P@1, vectors only",
        "Copy baseline",
        "Reported as aligned",
    )
    dictionary_path = "xling-bli/yacle.train.freq.5k.en-fr.tsv"
    for language, evidence, options in (
        ("fr", "default", {}),
        ("fr", "`--identical`", {"identical": True}),
        ("fr", "`--no-spelling`", {"spelling": False}),
        ("fr", "`--dictionary`", {"dictionary": dictionary_path}),
        ("de", "default", {}),
    ):
        test = load_dictionary(f"muse-dictionaries/en-{language}.dict")
        seeds = SEEDS if (language, evidence) == ("fr", "default") else SEEDS[:1]
        alignments = [align_vectors(language, seed, **options) for seed in seeds]
        *precisions, covered, _ = zip(
            *(alignment.precision(test) for alignment in alignments), strict=True
        )
        means = (f"{100 * np.mean(values):.1f}" for values in precisions[1:])
        cells = (
            f"{covered[0]:,}",
            format_mean_and_range(precisions[0]),
            *means,
            format_verdicts(alignments),
        )
        print_row(f"en-{language}", evidence, *cells)


def benchmark_large_vocabulary(size=20_000, width=300):
    """Align synthetic vectors, whose pairs match in neither spelling nor exact frequency rank."""
    rng = np.random.default_rng(0)
    scales = np.arange(1, width + 1) ** -0.5
    rows, unrelated = rng.normal(size=(2, size, width)) * scales
    rotation, _ = np.linalg.qr(rng.normal(size=(width, width)))
    copy = (rows + 0.5 * rows.std() * rng.normal(size=rows.shape)) @ rotation
    order = np.argsort(np.log(np.arange(1, size + 1)) + 0.3 * rng.normal(size=size))
    source_words, target_words = (
        ["".join(word) for word in rng.choice(list(letters), (size, 8))]
        for letters in ("abcdefghijklmnop", "αβγδεζηθικλμνξοπ")
    )
    print_table_header(
        "Other language",
        "P@1",
        "P@1, vectors only",
        "Reported as aligned",
        "Seconds",
        "CPU seconds",
    )
    for name, target_vectors in (("A rotated, noisy copy", copy), ("Random vectors", unrelated)):
        source = WordVectors.from_arrays(source_words, rows)
        target = WordVectors.from_arrays(
            [target_words[index] for index in order], target_vectors[order]
        )
        start_times = time.perf_counter(), time.process_time()
        alignment = dunnock.align(source, target)
        alignment.dictionary(), alignment.both
        seconds = time.perf_counter() - start_times[0], time.process_time() - start_times[1]
        precision = alignment.precision(list(zip(source_words, target_words, strict=True)))
        precisions = (
            f"{100 * fraction:.2f}" for fraction in (precision.at_1, precision.by_vectors)
        )
        print_row(
            name,
            *precisions,
            format_verdicts([alignment]),
            *(f"{duration:.0f}" for duration in seconds),
        )


def benchmark_classifier_transfer():
    """Train on English captions only, without French labels, sentence pairs or word pairs."""
    english = read_lines("train.en")[:HALF_SIZE]
    train, test = label_by_topic(english, english), read_lines("test_2016_flickr.en")
    tests = label_by_topic(test, test), label_by_topic(test, read_lines("test_2016_flickr.fr"))
    print_table_header("Classifier", f"English, {len(tests[0])} captions", "The same in French")
    for preset, is_aligned in (("fast", False), ("bow", False), ("bow", True)):
        scores = []
        for seed in SEEDS if is_aligned else SEEDS[:1]:
            settings = {}
            if is_aligned:
                settings["vectors.file"] = path = str(TEMP_DIRECTORY / "both.dunnock")
                align_vectors("fr", seed).both.save(path)
            options = {"preset": preset, "settings": settings, "seed": seed, "threads": 1}
            model = dunnock.train("classify", train, runs=TEMP_DIRECTORY, **options)
            scores.append([dunnock.evaluate(model, test_set).score for test_set in tests])
        name = f"`{preset}`" + " with `both.dunnock`" * is_aligned
        print_row(name, *map(format_mean_and_range, zip(*scores, strict=True)))
