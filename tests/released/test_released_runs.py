"""Run directories written by the first release can be listed, shown and repeated."""

import json
import shutil
from pathlib import Path

import pytest

from dunnock.formats.options import ReadOptions
from dunnock.tasks.task import TASKS

RELEASED_DIRECTORY = Path(__file__).parent
CLASSIFY_RUN, TAG_RUN, UNFINISHED_RUN = sorted(
    path.name for path in (RELEASED_DIRECTORY / "runs").iterdir()
)
DATA_HASHES = {
    "classify.csv": "4b32fd873ad15176ae7966141e2483b91efd5877ad1d3b3bdb5ceffe57706606",
    "correct.jsonl": "90e612baa40024d7c2836443becc023a3e2522ad46cf5c51325b500328d2026d",
    "lm.jsonl": "17e9754010413140e7085db68ed25568b43eb6b6daee598878afea8f1e9bbbb3",
    "parse.conllu": "acdabfe8ce2b094642eb94d1f37c3944398b998b60f2d31abf46e06d25d24835",
    "tag.jsonl": "f7589e88d378d7afaa5894408627fafd8d86daa90a7f0f72792fb7d0d858b2e0",
    "translate.jsonl": "687c4eda5dbac0ce9de2bf63f7f0b2cb79ebd2c70b3b67933c062981c00ac11b",
}


@pytest.fixture
def runs_directory(tmp_path):
    """Copy the runs and their data to the working directory, which replaces /project."""
    shutil.copytree(RELEASED_DIRECTORY / "data", tmp_path, dirs_exist_ok=True)
    directory = shutil.copytree(RELEASED_DIRECTORY / "runs", tmp_path / "dunnock-runs")
    for path in directory.glob("*/run.json"):
        path.write_text(path.read_text().replace('"/project', json.dumps(str(tmp_path))[:-1]))
    return directory


def read_record(run_directory):
    return json.loads((run_directory / "run.json").read_text())


@pytest.mark.parametrize(("name", "expected"), DATA_HASHES.items())
def test_the_data_hash_is_unchanged(name, expected):
    path = RELEASED_DIRECTORY / "data" / name
    assert TASKS[path.stem]().read(path, ReadOptions(), None).sha256 == expected


def test_the_leaderboard_ranks_the_finished_runs(runs_directory, cli):
    rows = json.loads(cli("runs", "--json").out)
    assert [(row["task"], row["score"]) for row in rows] == [
        (record["task"], record["scores"]["score"])
        for record in (read_record(runs_directory / name) for name in (CLASSIFY_RUN, TAG_RUN))
    ]
    assert UNFINISHED_RUN[:20] in cli("runs").out


@pytest.mark.parametrize("name", [CLASSIFY_RUN, TAG_RUN, UNFINISHED_RUN])
def test_a_run_is_shown(runs_directory, cli, name):
    result = cli("runs", name)
    assert (result.status, "training.min_steps" in result.out) == (0, True)
    assert json.loads(cli("runs", name, "--json").out) == read_record(runs_directory / name)


@pytest.mark.parametrize("name", [CLASSIFY_RUN, TAG_RUN])
def test_a_run_is_repeated_on_its_own_dev_split(runs_directory, cli, name):
    """The weights may differ on another CPU. The baseline's score depends on the split alone."""
    original_runs = set(runs_directory.iterdir())
    result = cli("runs", name, "--repeat")
    assert result.status in (0, 1), result.err
    (repeated_run,) = set(runs_directory.iterdir()) - original_runs
    expected, actual = (read_record(run)["scores"] for run in (runs_directory / name, repeated_run))
    for key in ("on", "examples", "baseline"):
        assert actual[key] == expected[key]
    assert actual["score"] == pytest.approx(expected["score"], abs=0.05)


def test_an_unfinished_run_is_completed_on_its_own_dev_split(runs_directory, cli):
    result = cli("runs", UNFINISHED_RUN, "--repeat")
    assert result.status in (0, 1), result.err
    records = map(read_record, runs_directory.iterdir())
    (record,) = (r for r in records if r["seed"] == 1 and r["status"] == "finished")
    expected = read_record(runs_directory / CLASSIFY_RUN)["scores"]
    assert record["scores"]["baseline"] == expected["baseline"]


def test_stored_settings_are_accepted_as_a_config_file(runs_directory, cli):
    config_path = runs_directory / CLASSIFY_RUN / "settings.toml"
    result = cli("train", "classify", "classify.csv", "--config", config_path, "-o", "m.dunnock")
    assert result.status == 0, result.err
    settings = json.loads(cli("info", "m.dunnock", "--json").out)["settings"]
    assert settings["training"]["min_steps"] == 60
