import errno
import json
import os

import pandas as pd
import pytest
import samples

import dunnock
from dunnock.runs.directory import open_run


def test_a_run_writes_its_record():
    model = samples.train("classify", dev=samples.generate_tickets(40, seed=5), seed=7)
    record = json.loads((model.run / "run.json").read_text())
    assert {path.name for path in model.run.glob("[!.]*")} == {
        "run.json",
        "settings.toml",
        "metrics.jsonl",
        "model.dunnock",
    }
    assert (record["status"], record["seed"], record["scores"]["on"]) == ("finished", 7, "dev")
    assert [
        (data_record["role"], data_record["examples"], len(data_record["sha256"]))
        for data_record in record["data"]
    ] == [
        ("train", 150, 64),
        ("dev", 40, 64),
    ]
    assert {"dunnock", "torch", "onnxruntime"} <= record["versions"].keys()


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_the_recorded_score_equals_the_saved_model_score(task):
    dev = [(text[:-3] + "zzz", target) for text, target in samples.DATA[task](80, seed=5)]
    samples.train(task, dev=dev, output="model.dunnock")
    saved = dunnock.load("model.dunnock")
    assert dunnock.evaluate(saved, dev).score == saved.file.manifest.scores["score"]


def test_a_refit_trains_on_the_held_out_rows_and_is_recorded():
    pairs = [(f"{1000 + index}", "ab"[index % 7 % 2]) for index in range(100)]
    settings = {"training.min_steps": 300, "ngrams.longest": 0, "cross_validate_below": 0}
    held_out_model, refit_model = (
        samples.train("classify", pairs, settings=settings | {"refit_below": refit_below})
        for refit_below in (0, 10**6)
    )
    assert refit_model.file.manifest.scores == held_out_model.file.manifest.scores | {"refit": True}
    assert (
        dunnock.evaluate(held_out_model, pairs).score
        < dunnock.evaluate(refit_model, pairs).score
        == 1
    )


def test_a_data_frame_trains_and_its_columns_are_saved():
    frame = pd.DataFrame(
        [("x", text, label, "web") for text, label in samples.generate_tickets()],
        columns=["id", "words", "team", "label"],
    )
    model = samples.train("classify", frame, text_columns="words", label_column="team")
    assert dunnock.evaluate(model, frame).score > 0.9
    assert next(model.pipe(frame["words"])).label == frame["team"][0]


def test_a_replaced_model_remains_in_its_run_directory(tmp_path):
    first = samples.train("classify", output="model.dunnock")
    first_bytes = (tmp_path / "model.dunnock").read_bytes()
    samples.train("classify", output="model.dunnock", seed=1)
    assert (tmp_path / "model.dunnock").read_bytes() != first_bytes
    assert (first.run / "model.dunnock").read_bytes() == first_bytes


def test_a_few_stray_rows_do_not_make_a_model_multi_label():
    pairs = [*samples.generate_tickets(), ("parcel invoice", ["delivery", "billing"])]
    with pytest.raises(dunnock.DataError, match=r"1 example of 151.*:151.*multi_label=false"):
        samples.train("classify", pairs)
    models = [
        samples.train("classify", pairs, settings={"multi_label": multi_label})
        for multi_label in (False, True)
    ]
    assert [model.multi_label for model in models] == [False, True]


def test_dev_data_with_disjoint_labels_is_rejected():
    with pytest.raises(dunnock.DataError, match="knows none of the labels"):
        samples.train("classify", dev=[("my parcel", "0"), ("my invoice", "1")])


def test_models_that_group_labels_differently_are_not_compared(get_model_path):
    grouped = samples.train("classify", label_map="billing=delivery")
    for pair in ((grouped, get_model_path("classify")), (get_model_path("classify"), grouped)):
        with pytest.raises(dunnock.SettingsError, match="do not group their labels alike"):
            dunnock.compare(*pair, samples.generate_tickets())


def test_a_changed_gazetteer_changes_the_run_fingerprint(tmp_path):
    hashes = set()
    for names in ("Oslo", "Oslo\nLima"):
        (tmp_path / "names.txt").write_text(names)
        model = samples.train("tag", settings={"gazetteer": "names.txt", "training.max_steps": 1})
        hashes.add(model.run.name[-10:])
    assert len(hashes) == 2


def test_concurrent_runs_use_separate_directories(tmp_path):
    with (
        open_run(tmp_path, "tag", "same") as first_run,
        open_run(tmp_path, "tag", "same") as second_run,
    ):
        assert first_run.path != second_run.path


def test_check_finds_each_kind_of_data_issue(tmp_path):
    rows = [
        "my parcel,delivery",
        "My  Parcel,delivery",
        "my card,billing",
        "my card,login",
        "a typo,biling",
    ]
    (tmp_path / "train.csv").write_text(
        "\n".join(
            [
                "text,label",
                *rows,
                *(f"{text},{label}" for text, label in samples.generate_tickets(40)),
            ]
        )
    )
    (tmp_path / "test.csv").write_text("text,label\nnew text,other\nmy parcel,delivery\n")
    locations = {
        issue.kind: list(map(str, issue.places))
        for issue in dunnock.check("classify", "train.csv", "test.csv").findings
    }
    assert locations == {
        "duplicates": ["train.csv:3"],
        "conflicts": ["train.csv:4", "train.csv:5"],
        "rare labels": ["train.csv:6", "test.csv:2"],
        "overlap": ["test.csv:3"],
        "unseen labels": ["test.csv:2"],
    }
    assert dunnock.check("classify", samples.generate_tickets(40)).findings == []


@pytest.mark.parametrize(
    ("task", "preset", "settings", "unused_key"),
    [
        ("classify", "fast", {"encoder.width": 8, "ngrams.most": 9}, "encoder.width"),
        ("classify", "lstm", {"encoder.width": 8, "ngrams.most": 9}, "ngrams.most"),
        ("tag", "fast", {"encoder.heads": 2, "encoder.depth": 1}, "encoder.heads"),
        ("tag", "fast", {"encoder.heads": 2, "encoder.layer": "transformer"}, None),
        ("parse", "fast", {"pretrained.frozen": True, "rehearsal": 0.5}, "pretrained.frozen"),
        ("lm", "fast", {"decoder.heads": 2}, "decoder.heads"),
        ("translate", "fast", {"teaching.backwards": True}, "teaching.backwards"),
        ("correct", "fast", {"label_smoothing": 0.3}, "label_smoothing"),
        ("vectors", "glove", {"negatives": 9}, "negatives"),
    ],
)
def test_an_unused_setting_is_reported_before_the_data_is_read(
    caplog, task, preset, settings, unused_key
):
    with pytest.raises(dunnock.DataError, match="no data"):
        dunnock.train(task, preset=preset, settings=settings)
    warned_keys = [line.split()[2] for line in caplog.messages if "has no effect" in line]
    assert warned_keys == ([unused_key] if unused_key else [])


def test_a_run_resumes_after_a_failed_output_write(tmp_path, monkeypatch, caplog):
    def raise_disk_full(source, target, replace=os.replace):
        if os.fspath(target).endswith("out.dunnock"):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    options = {"output": "out.dunnock", "settings": {"training.checkpoint_seconds": 0}}
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", raise_disk_full)
        with pytest.raises(OSError, match=r"No space.*out\.dunnock"):
            samples.train("vectors", **options)
    caplog.set_level("INFO", "dunnock")
    model = samples.train("vectors", **options)
    assert "Resuming from step 30 of 30." in caplog.text
    assert (tmp_path / "out.dunnock").read_bytes() == (model.run / "model.dunnock").read_bytes()


def test_vectors_are_neither_tuned_nor_cascaded(get_model_path):
    with pytest.raises(dunnock.SettingsError, match="vectors has none"):
        dunnock.tune("vectors", samples.generate_topic_texts(), trials=2)
    with pytest.raises(dunnock.SettingsError, match="for classify and tag"):
        dunnock.cascade(get_model_path("vectors"), get_model_path("vectors"), dev="questions.txt")
