import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import samples

import dunnock
from dunnock.runtime.weights import dequantize

SHORT_RUN_SETTINGS = {"training.min_steps": 12, "training.max_steps": 12, "training.evaluations": 2}
SCRIPT = """if True:
    import json, os, sys, dunnock
    for task, data, settings in json.loads(sys.argv[1]):
        model = dunnock.train(task, data, settings=settings, output=f"{task}.dunnock", threads=1)
        open(f"{task}.{os.environ['RANK']}", "w").write(model.file.compute_fingerprint())
"""


def run_distributed(*command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += [
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(port),
        "--local-addr",
        "127.0.0.1",
    ]
    return subprocess.run([*launcher, *command], capture_output=True, text=True, timeout=300)


@pytest.fixture(autouse=True)
def _use_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def test_two_processes_match_gradient_accumulation_of_two():
    """With dropout, sparse tables, a refit, Muon and streamed data."""
    task_settings = {
        "tag": {"refit_below": 10**6},
        "translate": {"stream_above": 0.01, "decoder.dropout": 0.2},
    }
    jobs = [
        (
            task,
            str(samples.write_data_file(task).rename(f"{task}.jsonl")),
            samples.get_tiny_settings(task) | SHORT_RUN_SETTINGS | overrides,
        )
        for task, overrides in task_settings.items()
    ]
    Path("train.py").write_text(SCRIPT)
    result = run_distributed("train.py", json.dumps(jobs))
    assert result.returncode == 0, result.stderr
    records = [json.loads(path.read_text()) for path in Path("dunnock-runs").glob("*/run.json")]
    assert [record["processes"] for record in records] == [2, 2]
    for task, data, settings in jobs:
        distributed_file = dunnock.load(f"{task}.dunnock").file
        assert {Path(f"{task}.{rank}").read_text() for rank in (0, 1)} == {
            distributed_file.compute_fingerprint()
        }

        def compute_weight_difference(
            accumulate, task=task, data=data, settings=settings, distributed_file=distributed_file
        ):
            overrides = settings | {"training.accumulate": accumulate}
            single_file = dunnock.train(task, data, settings=overrides, threads=1).file
            names = [
                name
                for name, array in single_file.arrays.items()
                if name.endswith("weight") and array.ndim == 2
            ]
            return max(
                np.abs(
                    dequantize(single_file.arrays, name) - dequantize(distributed_file.arrays, name)
                ).mean()
                for name in names
            )

        assert compute_weight_difference(2) < 1e-4 < 1e-2 < compute_weight_difference(1)
