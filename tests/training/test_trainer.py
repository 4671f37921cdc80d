import errno
import json
import os
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest
import samples
import torch

import dunnock
from dunnock.config.task_settings import TrainingSettings
from dunnock.training import trainer as loop
from dunnock.training.checkpoint import unpack_checkpoint
from dunnock.training.learner import Learner
from dunnock.training.schedule import Schedule


def have_same_weights(first, second):
    return all(
        np.array_equal(array, second.file.arrays[name]) for name, array in first.file.arrays.items()
    )


def is_halfway(directory):
    return any("dev" in path.read_text() for path in directory.glob("dunnock-runs/*/metrics.jsonl"))


def read_metrics(model):
    return list(map(json.loads, (model.run / "metrics.jsonl").read_text().splitlines()))


class ConstantGradientLearner(Learner):
    """One weight with a constant gradient, which Adam moves by the learning rate each step."""

    def __init__(self):
        self.network = torch.nn.Linear(1, 1, bias=False)
        self.network.weight.data.zero_()

    def create_batches(self, rng):
        return range(100)

    def compute_loss(self, batch):
        return -self.network.weight.sum()

    def get_sample_inputs(self):
        return None


def train_constant_gradient(tmp_path, scores=None, **settings):
    defaults = {
        "schedule": "constant",
        "warmup": 0,
        "weight_decay": 0,
        "learning_rate": 1,
        "epochs": 4,
    }
    learner = ConstantGradientLearner()
    trainer = loop.Trainer(
        learner, TrainingSettings(**defaults | settings), seed=0, checkpoint_path=tmp_path / "c"
    )
    trainer.run(scores and iter(scores).__next__, lambda metrics: None)
    return learner.network.weight.item(), trainer.state.step


def test_early_stopping_keeps_the_best_weights(tmp_path):
    weight, steps = train_constant_gradient(tmp_path, [0.1, 0.5, 0.4, 0.3, 0.9], patience=2)
    assert (weight, steps) == (pytest.approx(80, abs=0.01), 160)


def test_averaged_weights_trail_by_their_window(tmp_path):
    assert train_constant_gradient(tmp_path, average=0.1)[0] == pytest.approx(
        400 - (40 - loop.AVERAGING_INTERVAL), abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "midway"),
    [("linear", 0.6), ("cosine", 0.6545), ("inverse-sqrt", 0.4994), ("constant", 1)],
)
def test_schedules(name, midway):
    schedule = Schedule.from_settings(TrainingSettings(schedule=name, warmup=0.1, epochs=10), 100)
    assert [schedule.get_rate_factor(step) for step in (9, 400)] == pytest.approx(
        [0.1, midway], abs=1e-3
    )


def test_a_timed_run_meets_its_time_limit_and_is_reproducible(monkeypatch):
    with monkeypatch.context() as patch:
        ticks = count()
        patch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
        timed = samples.train("tag", minutes=1, settings={"training.epochs": 1000})
    assert read_metrics(timed)[-1]["step"] == 60
    reproduced = dunnock.train(
        "tag", samples.generate_trips(), config=timed.run / "settings.toml", threads=1
    )
    assert reproduced.file.manifest.settings["training"]["minutes"] is None
    assert have_same_weights(timed, reproduced)


def test_another_seed_gives_another_model():
    assert not have_same_weights(samples.train("classify"), samples.train("classify", seed=1))


@pytest.mark.parametrize("task", samples.NETWORKS)
def test_a_killed_run_resumes_to_the_same_model_under_another_hash_seed(tmp_path, task):
    data = samples.write_data_file(task)
    settings = samples.get_tiny_settings(task) | {
        "training.checkpoint_seconds": 0,
        "training.min_steps": 120,
    }
    uninterrupted = samples.train(
        task, data, settings=settings, output="model.dunnock", runs="other"
    )
    expected_bytes = (tmp_path / "model.dunnock").read_bytes()

    command = [sys.executable, "-m", "dunnock", "train", task, data, "-o", "model.dunnock"]
    command += ["--threads", "1", *samples.to_set_flags(settings)]
    with subprocess.Popen(command, env=os.environ | {"PYTHONHASHSEED": "123"}) as process:
        while process.poll() is None and not is_halfway(tmp_path):
            time.sleep(0.002)
        process.kill()
    assert (tmp_path / "model.dunnock").read_bytes() == expected_bytes

    (checkpoint,) = tmp_path.glob("dunnock-runs/*/fit.safetensors")
    assert unpack_checkpoint(checkpoint.read_bytes())["position"]["step"] >= 59
    resumed = samples.train(task, data, settings=settings)
    assert resumed.run.resolve() == checkpoint.parent
    assert (resumed.run / "model.dunnock").read_bytes() == expected_bytes
    assert [entry["step"] for entry in read_metrics(resumed)] == [
        entry["step"] for entry in read_metrics(uninterrupted)
    ]


def test_a_full_disk_stops_a_run_that_later_resumes(monkeypatch, caplog):
    settings, writes, fsync = {"training.checkpoint_seconds": 0}, count(), os.fsync

    def fsync_until_full(descriptor):
        if next(writes) > 10:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync_until_full)
        with pytest.raises(OSError, match="No space"):
            samples.train("classify", settings=settings)
    caplog.set_level("INFO", "dunnock")
    assert have_same_weights(
        samples.train("classify", settings=settings), samples.train("classify")
    )
    assert "Resuming from step 9 " in caplog.text


@pytest.mark.parametrize("task", samples.NETWORKS)
def test_divergence_raises_an_error_and_saves_no_nan(tmp_path, task):
    settings = {"training.learning_rate": 1e6, "training.checkpoint_seconds": 0}
    with pytest.raises(
        dunnock.TrainingError, match=r"diverged.*learning_rate.*last good checkpoint"
    ):
        samples.train(task, settings=settings, output="model.dunnock")
    (checkpoint,) = tmp_path.glob("dunnock-runs/*/fit.safetensors")
    weights = unpack_checkpoint(checkpoint.read_bytes())["weights"]
    assert all(weight.isfinite().all() for weight in weights.values())
    assert not list(tmp_path.rglob("*.dunnock"))


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("task", "preset"), [("tag", "fast"), ("classify", "fast"), ("classify", "han")]
)
def test_mixed_precision_learns(task, preset, precision):
    model = samples.train(task, preset=preset, settings={"training.precision": precision})
    assert json.loads((model.run / "run.json").read_text())["precision"] == precision
    assert model.file.manifest.scores["score"] > 0.9


def test_a_missing_device_is_named():
    with pytest.raises(dunnock.SettingsError, match="no device 'cuda:99'"):
        samples.train("classify", settings={"training.device": "cuda:99"})


def test_training_restores_global_pytorch_state():
    before = torch.get_rng_state(), torch.get_num_threads()
    samples.train("classify")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
