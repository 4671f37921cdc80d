"""Every task through every interface, on out-of-domain text: Europarl debates.

Only speed is measured, so models that are slow to train, the peers' too, get a short schedule.
"""

import json
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx

import dunnock
from benchmarks import classify, lm, parse, serving, tag, translate, vectors
from benchmarks.common import (
    TEMP_DIRECTORY,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_model,
    train_temporary_model,
)
from benchmarks.peers.protocol import measure_best_time
from benchmarks.process import measure_command
from benchmarks.vector_corpus import locate_nltk_corpora
from dunnock.datasets.download import locate_source
from dunnock.formats.io.input_file import open_input
from dunnock.text.detokenizing import detokenize

PEER_CHARACTERS, REQUEST_CHARACTERS = 30_000, 100_000
SPACY_STEPS, TRANSLATOR_MINUTES = 400, 12
ONE_THREAD = "--threads", 1


class Case(NamedTuple):
    get_model: Callable
    character_count: int
    """Size of a typical input file. Ten times this size takes a few seconds."""
    labelled_sources: tuple[str, ...]
    measure_peer: Callable | None = None
    """Takes texts, and returns the peer's name and its texts per second."""
    language: str = "english"


def create_peer_timer(name, model, **options):
    def measure_speed(texts):
        rates = run_peer_job(name.lower(), "time", model=model(), texts=texts, **options)
        return name, rates["batched"]

    return measure_speed


def measure_t5_speed(texts):
    seconds = run_peer_job(
        "t5", "latencies", model="google-t5/t5-small", texts=texts[1:9], warm_up=texts[:1]
    )
    return "t5-small", len(seconds) / sum(seconds)


def train_translator(preset):
    options = {
        "dev": translate.get_split_files("val"),
        "preset": preset,
        "minutes": TRANSLATOR_MINUTES,
    }
    return train_cached_model(
        f"brief-{preset}", "translate", *translate.get_split_files("train"), **options
    )


def train_language_model():
    return train_cached_model("brief-lm", "lm", lm.TRAIN, dev=lm.DEV, minutes=2)


def export_vectors():
    return dunnock.export(
        vectors.train_english_vectors(), TEMP_DIRECTORY / "words.bin", to="word2vec"
    )[0]


CASES = {
    "classify": Case(
        lambda: train_temporary_model(classify.NEWS, "fast", 0),
        50_000_000,
        (classify.NEWS.test,),
        create_peer_timer("fastText", lambda: classify.train_fasttext(classify.NEWS)[0]),
    ),
    "tag": Case(
        lambda: train_cached_model("CoNLL-2003-alone", "tag", tag.CONLL.train, dev=tag.CONLL.dev),
        800_000,
        (tag.CONLL.test,),
        create_peer_timer("spaCy", lambda: tag.train_spacy_model(tag.CONLL, SPACY_STEPS)),
    ),
    "parse": Case(
        lambda: "en",
        300_000,
        (parse.EWT.test,),
        create_peer_timer("spaCy", lambda: parse.train_spacy_model(SPACY_STEPS)),
    ),
    "translate": Case(
        lambda: train_translator("hybrid"),
        30_000,
        tuple(translate.get_split_files("test_2016_flickr")),
        create_peer_timer(
            "CTranslate2",
            lambda: translate.convert_to_ctranslate2(train_translator("transformer")),
            beam=translate.BEAM,
            batch=32,
            single_call_count=9,
        ),
        "german",
    ),
    "correct": Case(
        lambda: "en-grammar", 20_000, ("jfleg/dev.src", "jfleg/dev.ref0"), measure_t5_speed
    ),
    "lm": Case(train_language_model, 50_000, (lm.TEST,)),
    "vectors": Case(
        vectors.train_english_vectors,
        20_000_000,
        vectors.SIMILARITY_FILES[1:],
        create_peer_timer("gensim", export_vectors),
    ),
}


def read_debates(language, characters):
    """Return sentences of up to `characters` in total, repeating the 3 MB corpus as needed."""
    files = sorted((locate_nltk_corpora() / "europarl_raw" / language).iterdir())
    lines = (line.split() for file in files for line in file.read_text().splitlines())
    texts = []
    for text in cycle(str(detokenize(words)) for words in lines if words):
        if (characters := characters - len(text) - 1) < 0:
            break
        texts.append(text)
    return texts


def time_http_requests(client, predict_url, texts):
    """Return the seconds for one client to post `texts` sequentially, without parsing responses."""
    step = max(REQUEST_CHARACTERS * len(texts) // sum(map(len, texts)), 1)
    bodies = [
        json.dumps({"texts": texts[start : start + step]}) for start in range(0, len(texts), step)
    ]
    start_time = time.perf_counter()
    for body in bodies:
        client.post(predict_url, content=body).raise_for_status()
    return time.perf_counter() - start_time


def format_usage(seconds, megabytes):
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def benchmark_prediction(task, case):
    path, short_text = case.get_model(), read_debates(case.language, 1000)[1]
    model, sample = dunnock.load(path, threads=1), read_debates(case.language, PEER_CHARACTERS)
    command = "predict", path, *ONE_THREAD
    name, peer_rate = case.measure_peer(sample) if case.measure_peer else ("", 0)
    with (
        serving.run_dunnock_server(path) as (url, server),
        httpx.Client(trust_env=False, timeout=99) as client,
    ):
        predict_url = serving.get_predict_url(url, path)
        call_seconds = measure_best_time(lambda: model(short_text), 0.2)
        request_seconds = median(
            time_http_requests(client, predict_url, [short_text]) for _ in range(99)
        )
        startup_usage = min(measure_command(*command, "--text", short_text) for _ in range(2))
        cells = (
            f"{1e3 * call_seconds:.2g} ms",
            format_usage(*startup_usage),
            f"{1e3 * request_seconds:.2g} ms",
        )
        print_row(f"`{task}`", "One text", *cells, "", "")
        for repeat_count in (1, 10):
            texts = read_debates(case.language, repeat_count * case.character_count)
            (file := TEMP_DIRECTORY / "debates.txt").write_text("\n".join(texts))
            python_usage, cli_usage = (
                run_peer_job("dunnock", "pipe", model=path, file=file),
                measure_command(*command, file),
            )
            http_usage = (
                time_http_requests(client, predict_url, texts),
                serving.read_memory_megabytes(server, "VmHWM"),
            )
            cells = (format_usage(*usage) for usage in (python_usage, cli_usage, http_usage))
            peer_seconds = (
                sum(map(len, texts)) / sum(map(len, sample)) * len(sample) / (peer_rate or 1)
            )
            peer_ratio = f"{peer_seconds / python_usage[0]:.1f}x {name}" * bool(peer_rate)
            size = f"{repeat_count * case.character_count / 1e6:g} MB"
            ratios = (
                (cli_usage[0] - overhead) / python_usage[0] for overhead in (0, startup_usage[0])
            )
            print_row("", size, *cells, "{:.2f} ({:.2f})".format(*ratios), peer_ratio)


def write_repeated_file(source, repeat_count):
    path = TEMP_DIRECTORY / f"{repeat_count}-{Path(source).name}"
    with open_input(locate_source(source)) as file:
        path.write_text(file.text() * repeat_count)
    return path


def benchmark_other_commands(task, case):
    path, cells = case.get_model(), []
    for command in (("check", task), ("evaluate", path, *ONE_THREAD)):
        for repeat_count in (1, 10):
            sources = (
                ("ptb/ptb.test.txt",) if command == ("check", "vectors") else case.labelled_sources
            )
            cells.append(
                format_usage(
                    *measure_command(
                        *command, *(write_repeated_file(source, repeat_count) for source in sources)
                    )
                )
            )
    export_format = "word2vec" if task == "vectors" else "onnx"
    export_usage = task != "classify" and measure_command(
        "export", path, "--to", export_format, "-o", TEMP_DIRECTORY / "exported"
    )
    cold_start_usage = measure_command("predict", path, "--text", "A first text.", cold_cache=True)
    print_row(
        f"`{task}`",
        *cells,
        format_usage(*export_usage) if export_usage else "",
        format_usage(*cold_start_usage),
    )


def benchmark_all_tasks(tasks=CASES):
    ratios = "CLI / Python (excluding startup)", "Speedup over the peer"
    print_table_header("Task", "Input", "Python", "CLI", "HTTP", *ratios)
    for task in tasks:
        benchmark_prediction(task, CASES[task])
    print()
    command_headers = "`check`", "10x input", "`evaluate`", "10x input", "`export`"
    print_table_header("Task", *command_headers, "Cold start")
    for task in tasks:
        benchmark_other_commands(task, CASES[task])
