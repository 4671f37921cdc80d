import logging
import tracemalloc
from pathlib import Path

import pytest
import samples

import dunnock
from dunnock.config.task_settings import TaskSettings
from dunnock.tasks.task import TASKS
from dunnock.training.batch_scheduler import BatchScheduler
from dunnock.workflows.train.data import TrainingSources


def get_streaming_settings(path):
    return {"stream_above": path.stat().st_size / 1.2e6}


@pytest.mark.parametrize(
    ("task", "preset"),
    [*((task, "fast") for task in samples.NETWORKS), ("classify", "lstm"), ("classify", "best")],
)
def test_streamed_data_is_learned(task, preset, caplog):
    caplog.set_level(logging.INFO)
    path = samples.write_data_file(task)
    dev = samples.DATA[task](40, seed=3)
    model = samples.train(task, path, preset=preset, dev=dev, settings=get_streaming_settings(path))
    assert "streamed: the first of 5 portions" in caplog.text
    assert samples.compute_test_score(model) > 0.8
    assert model.file.manifest.data[0].examples == (150 if task in samples.LABELLING else 300)


def test_every_example_is_trained_on_except_held_out_ones(monkeypatch):
    """The file is sorted by label, has each text twice, and ends with a unique label."""
    pairs = [
        *sorted(samples.generate_tickets(400) * 2, key=lambda pair: pair[1]),
        ("zebra", "animals"),
    ]
    path, shard_texts, held_out = samples.write_jsonl(Path("a.jsonl"), "classify", pairs), [], set()
    steps, evaluate = BatchScheduler.create_steps, samples.TASKS["classify"].evaluate

    def spy_on_steps(self, index):
        result = steps(self, index)
        shard_texts.append(self.learner.texts)
        return result

    def spy_on_dev(self, model, examples):
        held_out.update(example.compute_duplicate_key() for example in examples)
        return evaluate(self, model, examples)

    monkeypatch.setattr(BatchScheduler, "create_steps", spy_on_steps)
    monkeypatch.setattr(samples.TASKS["classify"], "evaluate", spy_on_dev)
    model = samples.train("classify", path, settings=get_streaming_settings(path))
    trained_texts = {text for texts in shard_texts for text in texts}
    assert held_out
    assert trained_texts == {text for text, _ in pairs} - held_out
    assert all(len({dict(pairs)[text] for text in texts}) >= 3 for texts in shard_texts)
    counts = dict(zip(model.labels, model.file.manifest.label_counts, strict=True))
    assert counts == {
        label: [other_label for _, other_label in pairs].count(label)
        for label in (*samples.TOPICS, "animals")
    }


@pytest.mark.parametrize("form", ["lines", "folder", "aligned", "titled table", "treebank"])
def test_the_union_of_the_shards_equals_the_data(form):
    pairs = [
        (f"{text} {index}", target)
        for index, (text, target) in enumerate(samples.generate_phrases(400))
    ]
    Path("folder").mkdir()
    for index, (text, _) in enumerate(pairs):
        Path(f"folder/{index}.txt").write_text(text)
    for name, side in zip(("a.txt", "b.txt"), zip(*pairs, strict=True), strict=True):
        Path(name).write_text("\n".join(side))
    Path("c.csv").write_text("\n".join(["Phrases\n\nde,en", *map(",".join, pairs)]))
    task, sources = {
        "lines": ("lm", ["a.txt"]),
        "folder": ("lm", ["folder"]),
        "aligned": ("translate", ["a.txt", "b.txt"]),
        "titled table": ("translate", ["c.csv"]),
        "treebank": ("parse", [samples.write_treebank()]),
    }[form]
    roles = {"train": sources, "dev": [], "rehearse": []}
    inputs = TrainingSources(roles, samples.ReadOptions(), None, None, [], None, None)
    full_data, sharded_data = (
        inputs.load_data(task, TASKS[task](), None, TaskSettings(stream_above=threshold), Path())
        for threshold in (64, 0.008)
    )
    shards = [
        sharded_data.stream.load_shard(index, [])
        for index in range(sharded_data.stream.extra_shard_count)
    ]
    assert len(shards) > 2
    streamed = sorted(
        (example.place, example.text)
        for shard in (sharded_data.get_examples("train"), *shards)
        for example in shard
    )
    assert streamed == sorted(
        (example.place, example.text) for example in full_data.get_examples("train")
    )


def test_peak_memory_depends_on_shard_size_not_file_size():
    def measure_peak_memory(count):
        path = samples.write_jsonl(
            Path(f"{count}.jsonl"), "classify", samples.generate_tickets(count)
        )
        settings = {"stream_above": 0.2, "training.max_steps": 60}
        tracemalloc.start()
        samples.train("classify", path, settings=settings)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(200)
    assert measure_peak_memory(24_000) < 1.5 * measure_peak_memory(4000)


def test_an_invalid_or_changed_row_is_detected_in_any_shard():
    path = samples.write_jsonl(Path("a.jsonl"), "classify", samples.generate_tickets(400))
    settings, hashes = get_streaming_settings(path) | {"training.max_steps": 2}, set()
    for index in range(3):
        lines = path.read_text().split("\n")
        lines[100 * index + 50] = '{"text": "changed", "label": "login"}'
        path.write_text("\n".join(lines))
        hashes.add(samples.train("classify", path, settings=settings).file.manifest.data[0].sha256)
    assert len(hashes) == 3
    path.write_text(path.read_text() + "{broken\n")
    with pytest.raises(dunnock.DataError, match=r"a\.jsonl:401"):
        samples.train("classify", path, settings=settings)
