import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
import samples

import dunnock
from dunnock.runs.leaderboard import read_runs

TINY_FLAGS = samples.to_set_flags(samples.get_tiny_settings("classify"))


def write_noisy_file(name="data.jsonl", seed=0):
    pairs = samples.generate_tickets(seed=seed)
    flipped = [
        (text, pairs[index - 1][1] if index % 3 == 0 else label)
        for index, (text, label) in enumerate(pairs)
    ]
    return samples.write_jsonl(Path(name), "classify", flipped)


def test_runs_are_grouped_by_settings_within_a_data_set(cli):
    data = write_noisy_file()
    result = cli("train", "classify", data, *TINY_FLAGS, "--seeds", 3, "--seed", 4, "-o", "m")
    assert dunnock.load("m").file.manifest.seed == 4
    cli("train", "classify", data, *TINY_FLAGS, "--seed", 4, "-o", "m")
    cli("train", "classify", data, *TINY_FLAGS, "--set", "ngrams.longest=0", "-o", "m")
    cli("train", "classify", write_noisy_file("other.jsonl", seed=1), *TINY_FLAGS, "-o", "m")
    Path("dunnock-runs/junk").mkdir()
    Path("dunnock-runs/junk/run.json").write_text("[1")

    rows = json.loads(cli("runs", "--json").out)
    assert sorted(
        (row["data"].split(";")[0], "ngrams.longest=0" in row["recipe"], row["seeds"])
        for row in rows
    ) == [
        ("data.jsonl", False, 3),
        ("data.jsonl", True, 1),
        ("other.jsonl", False, 1),
    ]
    settings = samples.get_tiny_settings("classify")
    scores = [
        dunnock.train(
            "classify", data, settings=settings, seed=seed, runs="apart"
        ).file.manifest.scores["score"]
        for seed in (4, 5, 6)
    ]
    (grouped,) = (row for row in rows if row["seeds"] == 3)
    assert grouped["score"] == pytest.approx(statistics.mean(scores))
    assert grouped["spread"] == pytest.approx(statistics.stdev(scores))
    assert f"mean {100 * grouped['score']:.2f}" in result.out
    assert f"{100 * grouped['score']:.2f}" in cli("runs").out


def test_different_base_models_and_dev_splits_are_ranked_separately(cli):
    data = write_noisy_file()
    for margin in (1, 9):
        base_model = samples.train("classify", data, settings={"margin": margin}, runs="apart")
        dunnock.train("classify", data, from_model=base_model)
    dunnock.train("classify", data, settings={"held_out": 0.02, "cross_validate_below": 0})
    rows = json.loads(cli("runs", "--json").out)
    assert [row["recipe"].split("=")[0] for row in rows] == ["fast from"] * 2 + ["fast held_out"]
    assert rows[0]["data"] == rows[1]["data"] != rows[2]["data"]


def test_seeds_all_start_from_one_model_and_are_not_trained_twice(cli):
    samples.train("classify", write_noisy_file(), output="m", runs="apart")
    for extra_flags in (["--seeds", 2, "-o", "other"], ["--seeds", 3, "-o", "m"]):
        assert cli("train", "classify", "data.jsonl", "--from", "m", *extra_flags).status == 0
    assert [row["seeds"] for row in json.loads(cli("runs", "--json").out)] == [3]
    assert len(read_runs(Path("dunnock-runs"))) == 3


def test_one_run_is_shown_and_two_are_compared(cli):
    first_run, second_run = (
        samples.train("classify", seed=value, settings={"margin": value}).run for value in (1, 2)
    )
    assert "Step 60" in cli("runs", first_run).out
    differences = json.loads(cli("runs", first_run.name[:20], second_run, "--json").out)
    assert differences == {"margin": [1, 2], "seed": [1, 2]}
    assert "could be" in cli("runs", "classify").err
    assert "There is no run" in cli("runs", "nothing").err


@pytest.mark.parametrize(
    "extra_flags", [[], ["--minutes", 0.002, "--set", "training.epochs=9999"]], ids=str
)
def test_a_run_is_reproduced_exactly_from_another_directory(
    extra_flags, cli, get_model_path, tmp_path, monkeypatch
):
    Path("raw.txt").write_text("\n".join(samples.generate_texts("classify", 50, seed=3)))
    Path("names.txt").write_text("billing=money\n")
    teacher_flags = (
        "--teacher",
        get_model_path("classify"),
        "--unlabelled",
        "raw.txt",
        "--label-map",
        "names.txt",
    )
    assert (
        cli(
            "train",
            "classify",
            write_noisy_file(),
            *TINY_FLAGS,
            *teacher_flags,
            *extra_flags,
            "--seed",
            3,
            "-o",
            "m",
        ).status
        == 0
    )
    (run,) = read_runs(tmp_path / "dunnock-runs")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    result = cli("runs", run.path, "--repeat")
    assert (result.status, "has the same model" in result.out) == (0, True)
    assert (
        len(
            {
                other_run.model_path.read_bytes()
                for other_run in read_runs(tmp_path / "dunnock-runs")
            }
        )
        == 1
    )

    (tmp_path / "raw.txt").write_text("other")
    assert "raw.txt is missing or has changed" in cli("runs", run.path, "--repeat").err


def test_a_run_on_in_memory_data_cannot_be_reproduced(cli):
    assert "not a file" in cli("runs", samples.train("classify").run, "--repeat").err


def test_concurrent_runs_do_not_corrupt_each_other():
    command = [
        sys.executable,
        "-m",
        "dunnock",
        "train",
        "classify",
        write_noisy_file(),
        *TINY_FLAGS,
        "-o",
        "m",
    ]
    processes = [
        subprocess.Popen([*command, "--threads", "1"], stdout=subprocess.DEVNULL) for _ in "ab"
    ]
    assert [process.wait() for process in processes] == [0, 0]
    models = [run.model_path.read_bytes() for run in read_runs(Path("dunnock-runs"))]
    assert models == [Path("m").read_bytes()] * 2


def test_a_run_is_logged_to_mlflow_during_training(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    from dunnock.workflows.train.job import TrainingJob

    def get_logged_run():
        (experiment,) = store.search_experiments(filter_string="name = 'dunnock-classify'")
        return store.search_runs([experiment.experiment_id])[0]

    store, export, runs_at_export = mlflow.MlflowClient(), TrainingJob._export_model, []
    monkeypatch.setattr(
        TrainingJob,
        "_export_model",
        lambda *arguments: runs_at_export.append(get_logged_run()) or export(*arguments),
    )
    model = samples.train("classify", track="mlflow", seed=2)
    assert (runs_at_export[0].info.status, "dev" in runs_at_export[0].data.metrics) == (
        "RUNNING",
        True,
    )
    run = get_logged_run()
    assert (run.info.status, run.info.run_name) == ("FINISHED", model.run.name)
    assert (run.data.params["seed"], run.data.params["training.min_steps"]) == ("2", "60")
    assert run.data.metrics["score"] == model.file.manifest.scores["score"]
    expected_losses = [
        (entry["step"], entry["loss"]) for entry in read_runs(model.run.parent)[0].read_history()
    ]
    assert (
        sorted(
            (entry.step, entry.value) for entry in store.get_metric_history(run.info.run_id, "loss")
        )
        == expected_losses
    )


def test_an_unknown_tracker_is_rejected_before_training():
    with pytest.raises(dunnock.SettingsError, match="Did you mean 'mlflow'"):
        samples.train("classify", track="mlfow")
