"""Word vectors against gensim and fastText, and as pretrained input to a tagger and a parser."""

import random

import numpy as np

import dunnock
from benchmarks.common import (
    CACHE_DIRECTORY,
    TEMP_DIRECTORY,
    print_comparison_row,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_model,
)
from benchmarks.parse import EWT, read_source
from benchmarks.peers.protocol import measure_best_time
from benchmarks.process import measure_command
from benchmarks.tag import CONLL, WNUT
from benchmarks.vector_corpus import build_corpus
from dunnock.datasets.download import locate_source
from dunnock.tasks.vectors.predictor import WordVectors

SIMILARITY_FILES = ("word-eval/wordsim353.tsv", "word-eval/simlex999.txt")
ANALOGY_FILE = "word-eval/questions-words.txt"
COMPARED_PRESETS = ("skipgram", "cbow", "subword")
EPOCHS = {"glove": 15, "ppmi": 4}


def train_english_vectors():
    return train_cached_model("english-vectors", "vectors", build_corpus())


def train_cached_vectors(library, preset):
    """Return the path of vectors in word2vec format, so that gensim scores all libraries."""
    if not (path := CACHE_DIRECTORY / f"vectors-{library}-{preset}.bin").exists():
        job = {"corpus": build_corpus(), "preset": preset, "epochs": EPOCHS.get(preset, 5)}
        run_peer_job(library, "vectors", **job, threads=2, output=path)
    return path


def benchmark_quality():
    print_table_header("Preset", "By", "WordSim-353", "SimLex-999", "Analogies")
    questions = {
        "pairs": list(map(locate_source, SIMILARITY_FILES)),
        "analogies": locate_source(ANALOGY_FILE),
    }
    for preset in (*COMPARED_PRESETS, *EPOCHS):
        peers = ["fasttext" if preset == "subword" else "gensim"] * (preset in COMPARED_PRESETS)
        for library in ("dunnock", *peers):
            scores = run_peer_job(
                "gensim", "score", file=train_cached_vectors(library, preset), **questions
            )
            print_row(f"`{preset}`", library, *(f"{100 * score:.1f}" for score in scores))


def benchmark_speed(threads=(2, 1)):
    """Two epochs over the first third of the corpus, from the text file to the vectors."""
    lines = build_corpus().read_text().splitlines(keepends=True)
    (subset_path := TEMP_DIRECTORY / "third.txt").write_text("".join(lines[: len(lines) // 3]))
    print_table_header(
        "Preset", "Threads", "dunnock, s", "gensim, s", "fastText, s", "Ratio to the fastest peer"
    )
    for thread_count in threads:
        for preset in COMPARED_PRESETS:
            job = {"corpus": subset_path, "preset": preset, "epochs": 2, "threads": thread_count}
            dunnock_seconds, *peer_seconds = (
                run_peer_job(library, "vectors", **job, output=TEMP_DIRECTORY / "timed.bin")
                for library in ("dunnock", "gensim", "fasttext")
            )
            seconds = (f"{duration:.1f}" for duration in (dunnock_seconds, *peer_seconds))
            print_row(
                f"`{preset}`", thread_count, *seconds, f"{min(peer_seconds) / dunnock_seconds:.1f}x"
            )


def benchmark_neighbours():
    """Use random vectors, because search time does not depend on their values."""
    print_table_header(
        "Width", "gensim, s", "Batched, s", "Ratio", "Single call, s", "Ratio", "Same words"
    )
    words = [f"w{index}" for index in range(200_000)]
    query_words = random.Random(0).sample(words, 1000)
    for width in (100, 300):
        vectors = np.random.default_rng(0).standard_normal((len(words), width), np.float32)
        WordVectors.from_arrays(words, vectors).save(path := TEMP_DIRECTORY / "random.dunnock")
        dunnock.export(path, TEMP_DIRECTORY / "random.bin", to="word2vec")
        peer_seconds, expected = run_peer_job(
            "gensim", "neighbours", file=TEMP_DIRECTORY / "random.bin", words=query_words
        )
        model = dunnock.load(path, threads=1)
        actual = [
            [neighbour.word for neighbour in results]
            for results in model.neighbours_of(query_words)
        ]
        agreement = np.mean(
            [
                set(actual_words) == set(expected_words)
                for actual_words, expected_words in zip(actual, expected, strict=True)
            ]
        )
        batch_seconds = measure_best_time(lambda model=model: model.neighbours_of(query_words))
        single_seconds = measure_best_time(
            lambda model=model: list(map(model.neighbours, query_words))
        )
        cells = (
            cell
            for duration in (batch_seconds, single_seconds)
            for cell in (f"{duration:.2f}", f"{peer_seconds / duration:.1f}x")
        )
        print_row(width, f"{peer_seconds:.2f}", *cells, f"{agreement:.1%}")


def check_formats():
    """Round trip: gensim reads and rewrites each export, and dunnock loads the result."""
    model = dunnock.load(train_english_vectors())
    words = ["Hà Nội", *model.words[1:]]
    model = WordVectors.from_arrays(words, model.matrix(), int8=False)
    print_table_header("Format", "The same words", "The same values")
    for to, extension in (("word2vec", "txt"), ("word2vec", "bin"), ("glove", "txt")):
        exported_path, gensim_path = (
            TEMP_DIRECTORY / f"ours.{extension}",
            TEMP_DIRECTORY / f"theirs.{extension}",
        )
        dunnock.export(model, exported_path, to=to)
        format_options = {"binary": extension == "bin", "no_header": to == "glove"}
        run_peer_job("gensim", "copy", file=exported_path, output=gensim_path, **format_options)
        reloaded = dunnock.load_vectors(gensim_path)
        print_row(
            f"{to}, {extension}",
            reloaded.words == words,
            np.array_equal(reloaded.matrix(), model.matrix()),
        )


def benchmark_memory():
    """Repeat the corpus and scale `least_count` equally, so that the vocabulary is unchanged."""
    print_table_header("Preset", "Corpus", "Seconds for one epoch", "Peak MB")
    text = build_corpus().read_bytes()
    for preset, repeat_count, line_end in (
        *(("cbow", 1, b"\n"), ("cbow", 8, b"\n"), ("cbow", 8, b" ")),
        *(("ppmi", 1, b"\n"), ("ppmi", 4, b"\n")),
    ):
        (path := TEMP_DIRECTORY / "repeated.txt").write_bytes(
            text.replace(b"\n", line_end) * repeat_count
        )
        settings = "--set", "training.epochs=1", "--set", f"least_count={5 * repeat_count}"
        output = TEMP_DIRECTORY / "repeated.dunnock"
        seconds, peak = measure_command(
            "train", "vectors", path, "--preset", preset, *settings, "-o", output
        )
        size = f"{path.stat().st_size / 1e6:,.0f} MB{' in one line' * (line_end == b' ')}"
        print_row(f"`{preset}`", size, f"{seconds:.0f}", f"{peak:.0f}")


def benchmark_downstream_gain():
    """The parsers are trained on the first 2,000 sentences of their treebank."""
    vectors = train_english_vectors()
    sentences = read_source(EWT.train).split("\n\n")[:2000]
    (treebank := TEMP_DIRECTORY / "ewt-2000.conllu").write_text("\n\n".join(sentences) + "\n\n")
    print_table_header("Data", "Baseline", "With vectors", "Gain (95% interval)")
    for dataset in (CONLL, WNUT, EWT._replace(name="EWT-2000", train=treebank)):
        baseline, with_vectors = (
            train_cached_model(
                f"{dataset.name}-{name}",
                dataset.task,
                dataset.train,
                dev=dataset.dev,
                settings=settings,
            )
            for name, settings in (("alone", {}), ("vectors", {"vectors.file": str(vectors)}))
        )
        print_comparison_row(dataset.name, with_vectors, baseline, dataset.test)
