"""A 15-minute architecture search for a tagger, compared with the default settings."""

import time

import dunnock
from benchmarks.common import CACHE_DIRECTORY, print_row, print_table_header
from benchmarks.tag import CONLL
from dunnock.workflows.tune.costs import measure_latencies
from dunnock.workflows.tune.trial_store import format_changes


def benchmark_search():
    """A finished search is cached, so a second call only evaluates and times its models."""
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    start_times, output = (time.monotonic(), time.process_time()), CACHE_DIRECTORY / "tuned.dunnock"
    constraints = {"minutes": 15, "max_latency": "1x", "batched": True}
    tuning = dunnock.tune(
        "tag", CONLL.train, dev=CONLL.dev, output=output, threads=1, **constraints
    )
    wall, cpu = time.monotonic() - start_times[0], time.process_time() - start_times[1]

    paths = tuning.directory / tuning.default.trial.run / "model.dunnock", output
    models = [dunnock.load(path, threads=1) for path in paths]
    texts = [str(example.text) for example in CONLL.read_examples(CONLL.test)]
    words_per_text = sum(len(text.split()) for text in texts) / len(texts)
    times = [
        measure_latencies(models, texts, batched=batched, round_count=7)
        for batched in (True, False)
    ]
    comparison = dunnock.compare(models[1], models[0], CONLL.test)
    print_table_header("Tagger", "Dev F1", "Test F1", "Words/s, batched", "Single call", "File")
    for index, (name, test) in enumerate((("Default", comparison.old), ("Tuned", comparison.new))):
        print_row(
            name,
            *(
                f"{100 * score:.2f}"
                for score in (models[index].file.manifest.scores["score"], test.score)
            ),
            *(
                f"{1000 * words_per_text / model_latencies[index]:,.0f}"
                for model_latencies in times
            ),
            f"{paths[index].stat().st_size / 1e6:.1f} MB",
        )
    low, high = (100 * bound for bound in comparison.interval)
    print(f"\nOn test: {100 * comparison.change:+.2f} (95% interval {low:+.2f} to {high:+.2f}).")
    print(f"Changed settings: {format_changes(tuning.changes)}.")
    print(
        f"{len(tuning.trials)} trials; this call took {wall:.0f} s, {cpu:.0f} s of it on the CPU."
    )
