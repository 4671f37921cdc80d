import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
import samples
from servers import run_server

import dunnock
from dunnock.formats.readers import READERS
from dunnock.nn.encoders import LAYERS
from dunnock.tasks.task import TASKS

PACKAGE_DIRECTORY = samples.EXAMPLES / "dunnock-punctuate"
TINY_FLAGS = samples.to_set_flags(samples.get_tiny_settings("tag"))


@pytest.fixture(autouse=True)
def _restore_registries(monkeypatch):
    for registry in (READERS, LAYERS, TASKS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    """Write the entry point metadata as pip would. `make test-install` uses pip itself."""
    project = tomllib.loads((PACKAGE_DIRECTORY / "pyproject.toml").read_text())["project"]
    (info := tmp_path / "site/dunnock_punctuate-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in project["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.syspath_prepend(PACKAGE_DIRECTORY)


def test_a_model_with_a_plugin_layer_loads_without_the_plugin(cli):
    page = (samples.EXAMPLES.parent / "docs/plugins.md").read_text()
    Path("gated.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    plugin = "--plugin", "gated.py", "--set", "encoder.layer=gated"
    result = cli(
        "train", "tag", samples.write_data_file("tag"), "-o", "m.dunnock", *TINY_FLAGS, *plugin
    )
    assert result.status == 0, result.err
    del LAYERS._entries["gated"], sys.modules["dunnock_plugin_gated"]
    assert dunnock.load("m.dunnock")("help to Oslo").line() == "help to [Oslo](CITY)"


def test_a_package_adds_a_task_and_a_reader_by_entry_points(installed_plugin, cli):
    edited = [
        corrected.replace(" is ", ", please, is ")
        for _, corrected in samples.generate_corrections()
    ]
    Path("edited.txt").write_text("\n".join([*edited, "***"]))
    result = cli("train", "punctuate", "edited.txt", "-o", "m.dunnock", *TINY_FLAGS)
    assert result.status == 0, result.err
    assert dunnock.evaluate("m.dunnock", [{"text": text} for text in edited[:9]]).score == 1

    times = "00:00:01,000 --> 00:00:02,500"
    Path("talk.srt").write_text(f"1\n{times}\nmy parcel please\nis not good\n\n\n2\nlost\n")
    result = cli("predict", "m.dunnock", "talk.srt", "--on-error", "record")
    first, broken = map(json.loads, result.out.splitlines())
    expected = {
        "text": "my parcel please is not good",
        "punctuated": "My parcel, please, is not good.",
    }
    assert first == {"time": times} | expected
    assert "talk.srt:7: this cue has no times" in broken["error"]

    model = dunnock.load("m.dunnock")
    assert [
        result.text for result in model.pipe(samples.EDGE_CASE_TEXTS)
    ] == samples.EDGE_CASE_TEXTS
    with run_server({"m": model}) as client:
        response = client.post("/v1/models/m/predict", json={"texts": [expected["text"]]})
    assert response.json() == {"results": [expected]}


def test_a_task_has_the_presets_of_the_one_that_it_extends(installed_plugin):
    assert TASKS["punctuate"]().presets.paths == TASKS["tag"]().presets.paths != {}
