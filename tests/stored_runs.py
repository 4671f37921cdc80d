"""Run directories written without training."""

import json

HISTORY = [
    {"step": 100, "loss": 2.4},
    {"step": 400, "loss": 1.1, "dev": 0.62},
    {"step": 800, "loss": 0.5, "dev": 0.875},
    {"step": 1200, "loss": 0.3, "dev": 0.85},
]


def write_run(root, name, *, history=HISTORY, data_name="train.csv", **overrides):
    """Write an unfinished classifier run to `root / name`; `overrides` replace record fields."""
    scores = {"metric": "accuracy", "score": 0.875, "on": "dev", "examples": 200}
    record = {
        "task": "classify",
        "preset": "fast",
        "seed": 0,
        "status": "unfinished",
        "labels": ["a", "b"],
        "settings": {},
        "data": [{"role": "train", "name": data_name, "sha256": "0" * 64}],
        "scores": scores if overrides.get("status") == "finished" else {},
        "texts_per_second": 12345.0,
    }
    directory = root / name
    directory.mkdir()
    (directory / "run.json").write_text(json.dumps(record | overrides))
    (directory / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in history))
    return directory
