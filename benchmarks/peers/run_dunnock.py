from collections import deque
from functools import partial
from operator import attrgetter
from pathlib import Path
from time import perf_counter

from protocol import dispatch_job, measure_throughput

import dunnock


def measure_speed(model, texts, threads=1, conllu=False, single_call_count=500, **options):
    model = dunnock.load(model, threads=threads)
    fields = {"classify": "label", "tag": "spans", "parse": "columns"}
    get_output = dunnock.to_conllu if conllu else attrgetter(fields.get(model.task, "text"))
    return measure_throughput(
        texts,
        predict_batch=lambda texts: list(map(get_output, model.pipe(texts, **options))),
        predict_one=partial(model, **options),
        single_call_count=single_call_count,
    )


def train_vectors(corpus, preset, epochs, threads, output):
    """Return the training seconds. A short run first compiles the kernels, a one-time cost."""
    options = {"preset": preset, "threads": threads, "runs": Path(output).parent / "runs"}
    dunnock.train("vectors", ["a b c", "d e f"] * 9, settings={"sample": 0}, **options)
    start_time = perf_counter()
    model = dunnock.train("vectors", corpus, settings={"training.epochs": epochs}, **options)
    seconds = perf_counter() - start_time
    dunnock.export(model, output, to="word2vec")
    return seconds


def measure_pipe(model, file):
    """Return the seconds to predict the lines of `file` after reading it, and peak megabytes."""
    model, texts = dunnock.load(model, threads=1), Path(file).read_text().splitlines()
    model("A warm-up text, which triggers lazy initialization.")
    start_time = perf_counter()
    deque(model.pipe(texts), 0)
    seconds = perf_counter() - start_time
    return seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


dispatch_job(time=measure_speed, vectors=train_vectors, pipe=measure_pipe)
