"""A training run archives the model that it replaces, and stores no local path in its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import samples

import dunnock


def test_a_replaced_model_is_kept_unless_a_run_directory_has_it(get_model_path):
    original = get_model_path("tag").read_bytes()
    Path("m.dunnock").write_bytes(original)
    first_run = samples.train("classify", output="m.dunnock").run
    assert [path.read_bytes() for path in first_run.glob("replaced-*.dunnock")] == [original]
    second_run = samples.train("classify", output="m.dunnock", seed=1).run
    assert not list(second_run.glob("replaced-*"))


def test_only_the_run_directory_stores_the_paths_in_settings(tmp_path, cli):
    (directory := tmp_path / "confidential-client").mkdir()
    (gazetteer_path := directory / "names.txt").write_text("Oslo\nLima\n")
    data_path = samples.write_jsonl(directory / "data.jsonl", "tag", samples.generate_trips(40))
    settings = {"gazetteer": str(gazetteer_path), "training.min_steps": 10}
    model = samples.train("tag", data_path, settings=settings, output="m.dunnock")
    assert b"confidential-client" not in Path("m.dunnock").read_bytes()
    assert model.file.manifest.settings["gazetteer"] == "names.txt"
    assert "has the same model" in cli("runs", model.run, "--repeat").out
    dunnock.train("tag", data_path, from_model="m.dunnock", config=model.run / "settings.toml")


def test_a_diverged_run_is_recorded_as_failed(cli):
    with pytest.raises(dunnock.TrainingError):
        samples.train("tag", settings={"training.learning_rate": 1e6})
    (run_directory,) = Path("dunnock-runs").iterdir()
    assert json.loads((run_directory / "run.json").read_text())["status"] == "failed"
    assert "failed: " in cli("runs", run_directory).out


def test_only_the_first_process_trains_word_vectors():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    arguments = ["train", "vectors", samples.write_data_file("vectors"), "-o", "m.dunnock"]
    settings = samples.to_set_flags(samples.get_tiny_settings("vectors"))
    output = subprocess.check_output([*launcher, "-m", "dunnock", *arguments, *settings], text=True)
    assert output.count("Saved") == len(list(Path("dunnock-runs").iterdir())) == 1
