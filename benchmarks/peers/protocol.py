"""The peer protocol: a job name as the argument, JSON on standard input, and JSON as output."""

import json
import sys
import time


def dispatch_job(**jobs):
    print(json.dumps(jobs[sys.argv[1]](**json.load(sys.stdin))))


def measure_throughput(texts, *, predict_batch, predict_one, single_call_count=500):
    """Return the best texts per second of `predict_batch(texts)` and of `predict_one(text)`."""
    single_texts = texts[:single_call_count]
    return {
        "batched": len(texts) / measure_best_time(lambda: predict_batch(texts)),
        "single call": len(single_texts)
        / measure_best_time(lambda: [predict_one(text) for text in single_texts]),
    }


def measure_best_time(function, min_seconds=1.5):
    """Return the shortest time of `function`, called at least twice and for `min_seconds`."""
    durations = []
    while len(durations) < 2 or sum(durations) < min_seconds:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)
