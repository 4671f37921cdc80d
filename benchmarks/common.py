"""Shared benchmark helpers: corpora, cached models, peer processes and Markdown tables."""

import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dunnock
from dunnock.formats.options import build_read_options
from dunnock.tasks.task import TASKS
from dunnock.workflows.sources import collect_examples, normalize_sources, read_datasets

BENCHMARK_DIRECTORY = Path(__file__).parent
CACHE_DIRECTORY = BENCHMARK_DIRECTORY.parent / "build/benchmarks"
"""Models that are slow to train are cached here between runs."""
PEER_PYTHON = BENCHMARK_DIRECTORY.parent / ".peers/bin/python"
NMT_PYTHON = BENCHMARK_DIRECTORY.parent / ".peers/nmt/bin/python"
PYTHON_BY_LIBRARY = {
    "dunnock": sys.executable,
    "gensim": BENCHMARK_DIRECTORY.parent / ".peers/gensim/bin/python",
    "eole": NMT_PYTHON,
    "joeynmt": NMT_PYTHON,
}
ROUNDS = 2

_temporary_directory = tempfile.TemporaryDirectory()
TEMP_DIRECTORY = Path(_temporary_directory.name)


class Corpus(NamedTuple):
    name: str
    task: str
    train: str
    dev: str | None
    test: str
    label_map: str | None = None

    def read_examples(self, source):
        options = build_read_options(label_map=self.label_map)
        return collect_examples(
            read_datasets(TASKS[self.task](), normalize_sources([source]), options)
        )


@cache
def train_temporary_model(corpus, preset, seed):
    """Train with default settings, and return the path of the saved file."""
    path = TEMP_DIRECTORY / f"{corpus.name}-{preset}-{seed}.dunnock"
    options = {"dev": corpus.dev, "label_map": corpus.label_map, "preset": preset, "seed": seed}
    dunnock.train(corpus.task, corpus.train, output=path, threads=1, **options)
    return path


def train_cached_model(name, task, *data, **options):
    """Train on one thread, unless the model `name` is cached. Return its path."""
    if not (path := CACHE_DIRECTORY / f"{name}.dunnock").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        start_time = time.perf_counter()
        dunnock.train(task, *data, output=path, runs=CACHE_DIRECTORY / "runs", threads=1, **options)
        path.with_suffix(".seconds").write_text(f"{time.perf_counter() - start_time:.0f}")
    return path


def train_cached_spacy(name, job, train, dev, steps):
    """Return the path of a cached spaCy model. Without `steps`, early stopping ends training."""
    directory = CACHE_DIRECTORY / (f"spacy-{name}-{steps}" if steps else f"spacy-{name}")
    if not (directory / "seconds").exists():
        seconds = run_peer_job("spacy", job, train=train, dev=dev, directory=directory, steps=steps)
        (directory / "seconds").write_text(str(seconds))
    return directory / "model-best"


def format_training_minutes(path):
    return f"{int(path.with_suffix('.seconds').read_text()) / 60:.0f}"


def evaluate_on_test(corpus, preset="fast", seed=0, **options):
    return dunnock.evaluate(
        dunnock.load(train_temporary_model(corpus, preset, seed)), corpus.test, **options
    )


def format_mean_and_range(scores):
    values = [100 * score for score in scores]
    return f"{sum(values) / len(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def print_comparison_row(name, new, old, test):
    comparison = dunnock.compare(new, old, test)
    gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(
        *(100 * value for value in (comparison.change, *comparison.interval))
    )
    print_row(
        name,
        *(f"{100 * evaluation.score:.1f}" for evaluation in (comparison.old, comparison.new)),
        gain,
    )


def run_peer_job(library, job, **arguments):
    """Run `job` of `peers/run_<library>.py` in a subprocess, and return its JSON result."""
    python = PYTHON_BY_LIBRARY.get(library, PEER_PYTHON)
    command = [python, BENCHMARK_DIRECTORY / f"peers/run_{library}.py", job]
    request = json.dumps(arguments, default=str)
    process = subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(process.stdout.splitlines()[-1])


def compare_throughput(models, texts, **options):
    """Time the libraries in alternation. Return each one's best texts per second, by mode."""
    rounds = [
        {
            name: run_peer_job(name, "time", model=model, texts=texts, **options)
            for name, model in models.items()
        }
        for _ in range(ROUNDS)
    ]
    return {
        mode: [max(speeds[name][mode] for speeds in rounds) for name in models]
        for mode in ("batched", "single call")
    }


def print_table_header(*header):
    print_row(*header)
    print_row(*["---"] * len(header))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
