"""A model whose input is a NumPy array works through Python, the command line and HTTP."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from servers import run_server

import dunnock
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import BaseResult, Model
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.classify.task import Classify
from dunnock.tasks.task import TASKS


class ArrayModality:
    def convert_value(self, value, base_directory=None):
        if not isinstance(value, list | np.ndarray):
            raise dunnock.DataError(f"Expected a list of numbers, not {value!r}.")
        return np.asarray(value, np.float32)

    def get_size(self, value):
        return value.size

    def create_warmup_values(self):
        return [np.zeros(4, np.float32)]


@dataclass(slots=True)
class Sum(BaseResult):
    total: float


class SumModel(Model[Sum, np.ndarray]):
    input_modality = ArrayModality()
    result_type = Sum
    batch_characters = 64

    def predict(self, inputs, options):
        return [Sum(float(array.sum())) for array in inputs]


class SumTask(Classify):
    model = SumModel


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setitem(TASKS._entries, "sum", SumTask)
    ModelFile(Manifest(task="sum"), {}).write(Path("sum.dunnock"))
    return dunnock.load("sum.dunnock", threads=1)


def write_jsonl(records):
    Path("data.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_call_and_pipe_convert_inputs(model):
    assert model([0.5, -0.25]).record() == {"total": 0.25}
    assert [result.total for result in model.pipe(np.ones((40, 3)))] == [3] * 40
    with pytest.raises(dunnock.DataError, match="Expected a list"):
        model("0.5 -0.25")


def test_batches_are_sized_by_the_modality(model):
    assert list(model.map_batches(len, np.ones((3, 8, 8)))) == [1, 1, 1]


@pytest.mark.parametrize("column", ["input", "text"])
def test_predict_passes_cells_unchanged(column, model, cli):
    write_jsonl([{"id": 7, column: [0.5, -0.25]}])
    for _ in range(2):  # The second run replaces the output of the first.
        assert cli("predict", "sum.dunnock", "data.jsonl", "-o", "out.jsonl").status == 0
    expected = {"id": 7, column: [0.5, -0.25], "total": 0.25}
    assert json.loads(Path("out.jsonl").read_text()) == expected


def test_predict_reports_invalid_rows(model, cli):
    write_jsonl([{"input": [1]}, {"input": "one"}, {"id": 3}, {"input": [2]}])
    assert "data.jsonl:2: Expected a list" in cli("predict", "sum.dunnock", "data.jsonl").err
    command = ("predict", "sum.dunnock", "data.jsonl", "--on-error", "record")
    records = list(map(json.loads, cli(*command).out.splitlines()))
    assert [record.get("total") for record in records] == [1, None, None, 2]
    assert "no input column" in records[2]["error"]
    assert cli(*command, "--format", "text").out == "1.0\n\n\n2.0\n"


def test_http_takes_json_values_in_inputs(model):
    with run_server({"sum": model}) as client:
        path = "/v1/models/sum/predict"
        for count in (0, 1, 10, 5000):
            response = client.post(path, json={"inputs": [[0.5] * 40] * count})
            assert response.json() == {"results": [{"total": 20}] * count}
        response = client.post(path, json={"inputs": [[1], "one"]})
        assert response.status_code == 422
        assert response.json()["detail"].startswith("inputs.1: Expected a list")
        assert client.post(path, json={"texts": ["a"]}).status_code == 422
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["SumRequest"]["required"] == ["inputs"]
    assert schemas["Sum"]["required"] == ["total"]
