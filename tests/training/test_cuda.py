"""Training on a GPU. All of these tests are skipped without one."""

import json

import pytest
import samples
import torch

import dunnock
from dunnock.tasks.task import TASKS
from dunnock.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PRESETS = [(task, preset) for task in samples.NETWORKS for preset in TASKS[task]().presets.paths]


class InterruptedTrainingError(Exception):
    pass


def train_on_gpu(task, precision="bfloat16", settings=(), **options):
    hardware = {"training.device": "cuda", "training.precision": precision}
    return samples.train(task, settings=hardware | dict(settings), **options)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(("task", "preset"), PRESETS)
def test_each_preset_learns(task, preset, precision):
    model = train_on_gpu(task, precision, preset=preset)
    record = json.loads((model.run / "run.json").read_text())
    assert (record["device"], record["precision"]) == ("cuda", precision)
    assert samples.compute_test_score(model) > 0.75


@pytest.mark.parametrize("task", samples.NETWORKS)
def test_training_continues_from_a_saved_model(task):
    train_on_gpu(task, output="first.dunnock")
    settings = {"training.device": "cuda", "training.max_steps": 20}
    data = samples.DATA[task](seed=2)
    model = dunnock.train(task, data, from_model="first.dunnock", settings=settings, threads=1)
    assert samples.compute_test_score(model) > 0.75


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("task", samples.NETWORKS)
def test_an_interrupted_run_resumes(task, precision, monkeypatch, caplog):
    settings, save_checkpoint = {"training.checkpoint_seconds": 0}, Trainer._save_checkpoint

    def save_and_interrupt(trainer):
        if trainer.state.step == 50:
            save_checkpoint(trainer)
            raise InterruptedTrainingError

    monkeypatch.setattr(Trainer, "_save_checkpoint", save_and_interrupt)
    with pytest.raises(InterruptedTrainingError):
        train_on_gpu(task, precision, settings)
    caplog.set_level("INFO", "dunnock")
    assert samples.compute_test_score(train_on_gpu(task, precision, settings)) > 0.75
    assert "Resuming from step 50 " in caplog.text


@pytest.mark.parametrize("task", ["lm", "translate"])
def test_divergence_is_reported(task):
    with pytest.raises(dunnock.TrainingError, match="diverged"):
        train_on_gpu(task, settings={"training.learning_rate": 1e6})
