"""End-to-end CLI benchmarks: start-up time, training time, and memory on large inputs."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.classify import BANKING, NEWS
from benchmarks.common import TEMP_DIRECTORY, print_row, print_table_header, train_temporary_model
from benchmarks.tag import CONLL

DUNNOCK = Path(sys.executable).with_name("dunnock")


def measure_command(*arguments, cold_cache=False):
    """Return a command's seconds and peak megabytes. `cold_cache` uses an empty Numba cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache_directory} if cold_cache else {})
        # A small wrapper process starts the command, since a child inherits its parent's peak RSS.
        command = [sys.executable, "-c", _MEASURE_SCRIPT, DUNNOCK, *map(str, arguments)]
        stdout = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    seconds, kilobytes = map(float, stdout.split())
    return seconds, kilobytes / 1000


_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def print_command_row(name, *arguments, repeats=1, cold_cache=False):
    seconds, megabytes = sorted(
        measure_command(*arguments, cold_cache=cold_cache) for _ in range(repeats)
    )[repeats // 2]
    print_row(name, f"{seconds:.2f}", f"{megabytes:,.0f}")


def benchmark_commands():
    print_table_header("Command", "Seconds", "Peak MB")
    print_command_row("`--help`", "--help", repeats=9)
    for corpus in (BANKING, CONLL):
        predict = (
            "predict",
            train_temporary_model(corpus, "fast", 0),
            "--text",
            "My card has not arrived in Oslo",
        )
        print_command_row(f"First prediction, {corpus.task}", *predict, repeats=5)
        print_command_row("The same, cold cache", *predict, cold_cache=True)
    train = "train", "classify", BANKING.train, "-o", TEMP_DIRECTORY / "timed.dunnock"
    print_command_row("`train classify` on Banking77", *train, repeats=3)
    print_command_row("The same, cold cache", *train, cold_cache=True)
    print_command_row(
        "`train tag` on CoNLL-2003", "train", "tag", CONLL.train, "--dev", CONLL.dev, *train[-2:]
    )


def write_repeated_text(name, text, megabytes):
    path, block = TEMP_DIRECTORY / name, text.encode()
    with path.open("wb") as stream:
        stream.writelines(block for _ in range(-(-megabytes * 10**6 // len(block))))
    return path


def benchmark_large_inputs():
    classifier, tagger = (
        train_temporary_model(NEWS, "fast", 0),
        train_temporary_model(CONLL, "fast", 0),
    )
    news = "".join(f"{example.text}\n" for example in NEWS.read_examples(NEWS.test))
    print_table_header("Command", "Seconds", "Peak MB")
    print_command_row(
        "Classify 1 GB of lines", "predict", classifier, write_repeated_text("big.txt", news, 1000)
    )
    print_command_row(
        "Tag 100 MB of lines", "predict", tagger, write_repeated_text("big.txt", news, 100)
    )
    long_path = write_repeated_text("long.txt", news.replace("\n", " "), 5)
    print_command_row(
        f"Classify one text of {long_path.stat().st_size / 1e6:.1f} million characters",
        "predict",
        classifier,
        long_path,
    )
    print_command_row("Tag that text", "predict", tagger, long_path)

    rng, words = random.Random(0), sorted(set(filter(str.isalpha, news.split())))
    topics = [rng.sample(words, 30) for _ in range(500)]
    rows = (
        f"{' '.join(rng.sample(topics[index % 500], 3) + rng.choices(words, k=12))},"
        f"label{index % 500}\n"
        for index in range(100_000)
    )
    (TEMP_DIRECTORY / "wide.csv").write_text("text,label\n" + "".join(rows))
    train_arguments = (
        "train",
        "classify",
        TEMP_DIRECTORY / "wide.csv",
        "-o",
        TEMP_DIRECTORY / "wide.dunnock",
    )
    print_command_row("Train on 100,000 synthetic rows with 500 labels", *train_arguments)
