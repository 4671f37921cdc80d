"""`/v1/runs`: the state and best step of each run, as strict JSON."""

import json

import pytest
from filelock import FileLock
from servers import run_server
from stored_runs import write_run


def parse_strict_json(content):
    return json.loads(content, parse_constant=lambda name: pytest.fail(f"{name} is not JSON."))


def test_run_states_are_distinguished(tmp_path):
    write_run(tmp_path, "finished", status="finished")
    write_run(tmp_path, "killed")
    write_run(tmp_path, "diverged", status="failed", error="Training diverged at step 3.")
    write_run(tmp_path, "failed", status="failed", error="Out of memory.")
    write_run(tmp_path, "overflowed", history=[{"step": 1, "loss": float("inf")}])
    live_directory = write_run(tmp_path, "live")
    with FileLock(live_directory / ".lock"), run_server({}, tmp_path) as client:
        first, second = (parse_strict_json(client.get("/v1/runs").content) for _ in range(2))
    assert first == second
    states = {curve["name"]: curve["state"] for curve in first["curves"]}
    expected = {name: name for name in ("finished", "killed", "diverged", "failed", "live")}
    assert states == expected | {"overflowed": "diverged"}


@pytest.mark.parametrize("data_name", ["train.csv", "caf\udce9.csv"], ids=["ascii", "surrogate"])
def test_non_finite_values_are_null_and_never_best(data_name, tmp_path):
    scores = [0.5, 0.7, float("nan"), 0.7, 0.6]
    history = [{"step": step, "loss": 1.0, "dev": dev} for step, dev in enumerate(scores, 1)]
    write_run(tmp_path, "run", history=history, data_name=data_name)
    with run_server({}, tmp_path) as client:
        (curve,) = parse_strict_json(client.get("/v1/runs").content)["curves"]
    assert (curve["best_step"], curve["history"][2]["dev"]) == (4, None)
