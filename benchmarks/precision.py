"""Training in each precision, on a GPU if there is one."""

import json

import torch

import dunnock
from benchmarks.common import TEMP_DIRECTORY, print_row, print_table_header
from benchmarks.tag import CONLL
from benchmarks.translate import get_split_files

PRECISIONS = ("float32", "bfloat16", "float16")
BASE_LAYERS = {"width": 512, "depth": 6, "heads": 8, "expansion": 4}
BASE_TRANSFORMER = {
    "encoder": BASE_LAYERS,
    "decoder": BASE_LAYERS,
    "training.batch_pieces": 25_000,
    "training.batch_size": 4096,
    "training.min_steps": 300,
    "training.max_steps": 300,
    "training.warmup": 0.1,
}
"""The layers and the batch size of the base model in Vaswani and others 2017."""
COLUMNS = ("Precision", "ms per step", "Peak MB on the GPU", "Dev", "Test")


def measure_training(task, data, test, settings, precision, **options):
    """Train once, and return the `COLUMNS`. The first fifth of the steps is not timed."""
    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.reset_peak_memory_stats()
    training = {"precision": precision, "evaluations": 1, "checkpoint_seconds": 86_400}
    settings = settings | {f"training.{key}": value for key, value in training.items()}
    model = dunnock.train(task, *data, settings=settings, runs=TEMP_DIRECTORY, threads=1, **options)
    metrics = list(map(json.loads, (model.run / "metrics.jsonl").read_text().splitlines()))
    first, last = metrics[len(metrics) // 5], metrics[-1]
    step_seconds = (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])
    peak = f"{torch.cuda.max_memory_allocated() / 1e6:.0f}" if has_gpu else ""
    scores = model.file.manifest.scores["score"], dunnock.evaluate(model, test).score
    return (
        precision,
        f"{1000 * step_seconds:.1f}",
        peak,
        *(f"{100 * score:.1f}" for score in scores),
    )


def measure_transformer(precision, seed=0):
    return measure_training(
        "translate",
        get_split_files("train"),
        get_split_files("test_2016_flickr"),
        BASE_TRANSFORMER,
        precision,
        dev=get_split_files("val"),
        preset="transformer",
        seed=seed,
    )


def measure_tagger(precision):
    settings = {"training.max_steps": 1000}
    return measure_training("tag", [CONLL.train], CONLL.test, settings, precision, dev=CONLL.dev)


def compare_precisions():
    """Without a GPU, only the tagger is measured: the Transformer would take hours."""
    has_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "CPU", "\n")
    print_table_header("Network", *COLUMNS)
    for precision in PRECISIONS if has_gpu else ():
        print_row("Base Transformer", *measure_transformer(precision))
    for precision in PRECISIONS:
        print_row("`fast` tagger", *measure_tagger(precision))
