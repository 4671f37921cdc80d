"""A toy task whose input is an array: is a signal rising, falling or flat?

It uses only the task contract, and is scored by an error rate, for which lower is better.
"""

import hashlib
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import DataError
from dunnock.core.metrics import Metric, register_metric
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, Example, SourceLocation, compute_content_hash
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import open_table
from dunnock.runtime.model import BaseResult, Model
from dunnock.tasks.task import Task
from dunnock.training.learner import Learner

SLOPES = {"falling": -1, "flat": 0, "rising": 1}
FEATURE_COUNT = 8
register_metric(Metric("error_rate", "error rate", higher_is_better=False))


def generate_signals(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(sorted(SLOPES), count).tolist()
    ramps = (np.linspace(-1, 1, rng.integers(8, 30)) for _ in labels)
    return [
        {"input": (SLOPES[label] * ramp + rng.normal(0, 0.1, len(ramp))).tolist(), "label": label}
        for label, ramp in zip(labels, ramps, strict=True)
    ]


def resample_signals(signals):
    positions = np.linspace(0, 1, FEATURE_COUNT)
    rows = [np.interp(positions, np.linspace(0, 1, len(signal)), signal) for signal in signals]
    return {"features": np.array(rows, np.float32)}


class SignalModality:
    def convert_value(self, value, base_directory=None):
        if not isinstance(value, list | np.ndarray) or not len(value):
            raise DataError(f"A signal must be a list of numbers, not {value!r:.40}.")
        return np.asarray(value, np.float32)

    def get_size(self, value):
        return len(value)

    def compute_digest(self, value):
        return hashlib.sha256(value.tobytes()).digest()

    def compute_duplicate_key(self, value):
        return self.compute_digest(value).hex()

    def create_warmup_values(self):
        return [np.zeros(4, np.float32)]


SIGNAL = SignalModality()


@dataclass(frozen=True, eq=False)
class LabelledSignal(Example[np.ndarray]):
    modality: ClassVar = SIGNAL
    signal: np.ndarray
    label: str
    place: SourceLocation
    group: str | None = None

    def get_input(self):
        return self.signal


@dataclass(slots=True)
class Trend(BaseResult):
    label: str


class TrendModel(Model[Trend, np.ndarray]):
    input_modality = SIGNAL
    result_type = Trend

    def predict(self, signals, options):
        logits = self.graph(resample_signals(signals))["logits"]
        return [Trend(self.labels[index]) for index in logits.argmax(axis=1)]


class TrendNetwork(torch.nn.Module):
    def __init__(self, label_count):
        super().__init__()
        self.linear = torch.nn.Linear(FEATURE_COUNT, label_count)

    def forward(self, features):
        return {"logits": self.linear(features)}


class TrendLearner(Learner):
    def __init__(self, examples, labels):
        self.network = TrendNetwork(len(labels))
        self.features = resample_signals([example.signal for example in examples])["features"]
        self.targets = np.array([labels.index(example.label) for example in examples])

    def create_batches(self, rng):
        return np.array_split(rng.permutation(len(self.targets)), 4)

    def compute_loss(self, batch):
        logits = self.run_network({"features": self.features[batch]})["logits"]
        return torch.nn.functional.cross_entropy(logits, self.to_tensor(self.targets[batch]))

    def get_sample_inputs(self):
        return {"features": self.features[:2]}


class ErrorRateEvaluation(Evaluation):
    def _compute_overall_scores(self, counts):
        hits, _, expected = counts.sum(axis=1)
        return {"error_rate": 1 - hits / expected}


class TrendTask(Task[LabelledSignal, TaskSettings, TrendModel]):
    settings = TaskSettings
    model = TrendModel

    def read(self, source, options, remembered):
        with open_table(source, options, lambda file: "jsonl") as table:
            examples = [
                LabelledSignal(
                    SIGNAL.convert_value(row["input"]), row["label"], table.get_location(line)
                )
                for line, row in table.rows
            ]
        return Dataset(table.name, examples, compute_content_hash(examples), ReadOptions())

    def get_labels(self, example):
        return [example.label]

    def get_target_key(self, example):
        return example.label

    def create_learner(self, examples, settings, manifest, base_model):
        return TrendLearner(examples, manifest.labels)

    def score_predictions(self, model, examples, results):
        pairs = enumerate(zip(examples, results, strict=True))
        decisions = [
            Decision(i, example.label, result.label, 1.0) for i, (example, result) in pairs
        ]
        return ErrorRateEvaluation("error_rate", examples, decisions)

    def evaluate_baseline(self, train, dev, model):
        return "a constant label", self.score_predictions(model, dev, [Trend("flat")] * len(dev))
