"""A task whose input is an array works through every workflow, with no change to shared code."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from array_task import TrendTask, generate_signals
from servers import run_server

import dunnock
from dunnock.formats.options import ReadOptions
from dunnock.tasks.task import TASKS

SETTINGS = {"training.epochs": 30, "training.learning_rate": 0.05, "training.precision": "float32"}
TEST_ROWS = generate_signals(60, seed=1)


@pytest.fixture(scope="module", autouse=True)
def _register_task():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(TASKS._entries, "trend", TrendTask)
        yield


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory, _register_task):
    directory = tmp_path_factory.mktemp("trend")
    data_path = write_rows(directory / "signals.jsonl", generate_signals(200, seed=0))
    return dunnock.train("trend", data_path, settings=SETTINGS, threads=1, runs=directory)


def test_training_keeps_the_checkpoint_with_the_lowest_error_rate(model):
    scores = model.file.manifest.scores
    assert (scores["metric"], scores["on"], scores["examples"]) == ("error_rate", "held-out", 40)
    assert scores["score"] == scores["unrounded"] < 0.05 < scores["baseline"][1]
    assert dunnock.evaluate(model, write_rows("test.jsonl", TEST_ROWS)).score < 0.05


def test_python_the_command_line_and_http_agree(model, cli):
    signals = [row["input"] for row in TEST_ROWS]
    expected = [model(np.array(signal)).label for signal in signals]
    assert [result.label for result in pickle.loads(pickle.dumps(model)).pipe(signals)] == expected

    model.save("trend.dunnock")
    input_path = write_rows("inputs.jsonl", [{"input": signal} for signal in signals])
    result = cli("predict", "trend.dunnock", input_path)
    assert [json.loads(line)["label"] for line in result.out.splitlines()] == expected

    with run_server({"trend": model}) as client:
        response = client.post("/v1/models/trend/predict", json={"inputs": signals})
    assert response.json() == {"results": [{"label": label} for label in expected]}


def test_the_other_commands_accept_the_task(model, cli):
    model.save("trend.dunnock")
    data_path = write_rows("data.jsonl", [*TEST_ROWS, TEST_ROWS[0]])
    findings = json.loads(cli("check", "trend", data_path, "--json").out)["findings"]
    assert [finding["kind"] for finding in findings] == ["duplicates"]
    assert "error rate" in cli("evaluate", "trend.dunnock", data_path).out
    assert "error rate" in cli("info", "trend.dunnock").out
    assert "has the same model" in cli("runs", model.run, "--repeat").out


def test_the_data_hash_covers_inputs_and_labels():
    def compute_hash(**changes):
        path = write_rows("data.jsonl", [TEST_ROWS[0] | changes])
        return TrendTask().read(path, ReadOptions(), None).sha256

    assert len({compute_hash(), compute_hash(input=[1.0]), compute_hash(label="other")}) == 3


def test_invalid_input_is_rejected_by_the_modality(model):
    with pytest.raises(dunnock.DataError, match="A signal must be"):
        model("text")
