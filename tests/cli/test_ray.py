"""Directory input, in one process and on a small local Ray cluster."""

import gzip
import json
import os
import sys
from ipaddress import ip_address
from pathlib import Path

import pandas as pd
import pytest
import samples

import dunnock
from dunnock.workflows.predict.ray_cluster import connect_to_ray

STORED = Path(__file__).parent.parent / "stored"
CLASSIFIER, PARSER = (STORED / f"format-1-{task}-fast.dunnock" for task in ("classify", "parse"))
PLUGIN = """
import os, signal
from pathlib import Path
from dunnock.formats.readers import READERS
from dunnock.tasks.classify.predictor import Classifier
from dunnock.tasks.classify.task import Classify
from dunnock.tasks.task import TASKS

def die_once(name):
    mark = Path(__file__).with_name(name)
    if os.getpid() != {driver} and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)

@READERS.register("fragile")
def read(file, options):
    for number, line in file.lines():
        if number == 9000:
            die_once("reader-died")
        yield number, dict(text=line)

class Fragile(Classifier):
    def predict(self, texts, options):
        if "the last straw" in texts:
            die_once("answerer-died")
        return super().predict(texts, options)

@TASKS.register("fragile")
class Task(Classify):
    def load_model(self, file, threads):
        return Fragile(file, threads=threads)
"""


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        for name in [name for name in sys.modules if name.startswith("dunnock_plugin_")]:
            patch.delitem(sys.modules, name)
        with connect_to_ray(2):
            yield sys.modules["ray"]


@pytest.fixture
def input_names():
    """Five inputs. Line 2 of b.jsonl is broken."""
    texts = samples.generate_texts("classify", 30, seed=1)
    Path("in/deep").mkdir(parents=True)
    Path("in/a.txt").write_text("\n".join(texts) + "\n\n")
    Path("in/b.jsonl").write_text(
        '{"text": "\\ud800", "id": 1}\n{oops\n{"text": "", "id": [1.0]}\n'
    )
    Path("in/c.txt").touch()
    Path("in/deep/a.txt.gz").write_bytes(gzip.compress(b"my parcel\n"))
    pd.DataFrame({"text": texts, "label": range(30)}).to_parquet("in/deep/d.parquet")
    Path("in/deep/_SUCCESS").touch()
    return ["a.txt", "b.jsonl", "c.txt", "deep/a.txt.gz", "deep/d.parquet"]


def read_contents(directory):
    files = (file for file in Path(directory).rglob("[!.]*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_text() for file in files}


def get_messages(result):
    return [
        line for line in result.err.splitlines() if line.startswith(("Read", "Warning", "Error"))
    ]


def test_sentence_ids_differ_between_files_that_share_an_output(cli):
    Path("in").mkdir()
    for name in "ab":
        Path("in", name).write_text("The dog sleeps.\n")
    lines = cli("predict", PARSER, "in", "--format", "conllu").out.splitlines()
    names = [line for line in lines if line.startswith("# sent_id")]
    assert len(set(names)) == len(names) == 2


def test_directory_output_equals_per_file_output(input_names, cli):
    command = "predict", CLASSIFIER, "--on-error", "record"
    per_file = {f"{name}.jsonl": cli(*command, f"in/{name}").out for name in input_names}
    assert cli(*command, "in").out == "".join(per_file.values())
    assert cli(*command, "in", "-o", "out/").status == 0
    assert read_contents("out") == per_file | {"_SUCCESS": ""}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "-o", "in/"], "is in the input directory"),
        (["in", "-o", "in/deep/new.jsonl"], "is in the input directory"),
        (["in", "-o", "linked/"], "is an input"),
        (["in", "-o", "linked/a.txt.jsonl"], "is an input"),
        (["--text", "a"], "reads a file or a directory"),
        (["in"], "the extra [ray]"),
    ],
)
def test_invalid_arguments_are_rejected_before_ray_starts(
    arguments, message, input_names, cli, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ray", None)
    Path("linked").mkdir()
    Path("linked/a.txt.jsonl").hardlink_to("in/b.jsonl")
    result = cli("predict", CLASSIFIER, "--ray", *arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_local_ray_binds_loopback_and_skips_cloud_detection(ray):
    psutil = sys.modules["psutil"]  # Ray vendors psutil.
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    processes = [
        process for process in processes if process.status() != psutil.STATUS_ZOMBIE
    ]  # Other tests may leave some.
    listeners = [
        connection
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    ]
    hosts = {ip_address(connection.laddr.ip.removeprefix("::ffff:")) for connection in listeners}
    assert {host.is_loopback for host in hosts} == {True}
    (dashboard,) = (
        process
        for process in processes
        if any(part.endswith("dashboard.py") for part in process.cmdline())
    )
    assert "--disable-frontend" in dashboard.cmdline()
    assert dashboard.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert Path(dashboard.environ()["HOME"], "ray_bootstrap_config.yaml").is_file()


def test_records_and_messages_are_the_same_though_workers_are_killed(ray, input_names, cli):
    Path("fragile.py").write_text(PLUGIN.format(driver=os.getpid()))
    dunnock.load(CLASSIFIER).file.replace_manifest(task="fragile").write(Path("m.dunnock"))
    lines = [f"parcel {index}" for index in range(30_000)]
    lines[13_000] = "the last straw"
    Path("in/long.fragile").write_text("\n".join(lines))
    command = "predict", "m.dunnock", "in", "--plugin", "fragile.py", "--on-error", "record"
    on_ray = cli(*command, "--top-k", 2, "--ray")
    assert on_ray.status == 0, on_ray.err
    assert {path.name for path in Path().glob("*-died")} == {"reader-died", "answerer-died"}
    local = cli(*command, "--top-k", 2, "-o", "local.jsonl")
    assert on_ray.out.splitlines() == Path("local.jsonl").read_text().splitlines()
    assert get_messages(on_ray) == get_messages(local)
    assert [json.loads(line)["text"] for line in on_ray.out.splitlines()[-30_000:]] == lines


def test_malformed_row_stops_the_job_without_a_success_marker(ray, cli):
    for name in ("in", "out"):
        Path(name).mkdir()
    Path("out/_SUCCESS").touch()
    Path("in/a.conllu").write_text(samples.write_treebank(1100).read_text())
    Path("in/b.jsonl").write_text('{"text": "A cat sings."}\n' * 2 + "{oops\n")
    command = "predict", PARSER, "in", "--format", "conllu"
    result = cli(*command, "-o", "out", "--ray", "--threads", 1)
    assert (result.status, "in/b.jsonl:3" in result.err) == (2, True)
    assert get_messages(result) == get_messages(cli(*command, "-o", "local/"))
    assert read_contents("out") == read_contents("local")
    assert list(read_contents("out")) == ["a.conllu.conllu"]
    assert "# sent_id = 1100" in read_contents("out")["a.conllu.conllu"]
