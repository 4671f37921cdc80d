import csv
import json
import select
import subprocess
import sys

import pytest
import samples

TINY = samples.to_set_flags(samples.get_tiny_settings("classify"))


@pytest.fixture
def model(get_model_path):
    return get_model_path("classify")


@pytest.fixture(autouse=True)
def data(tmp_path):
    rows = [
        f"{n},{text},{label}"
        for n, (text, label) in enumerate(samples.generate_tickets(60, seed=4))
    ]
    (tmp_path / "data.csv").write_text("\n".join(["id,text,label", *rows]))


def test_train_prints_the_score_the_baseline_the_size_and_the_speed(cli):
    result = cli("train", "classify", "data.csv", "-o", "m.dunnock", *TINY)
    assert [line.split()[0] for line in result.out.splitlines()] == [
        "Saved",
        "Score",
        "Baseline",
        "Size",
        "Speed",
        "Run",
    ]
    assert "Read data.csv: csv, ascii, 60 rows" in result.err
    info = json.loads(cli("info", "m.dunnock", "--json").out)
    assert (info["task"], info["labels"]) == ("classify", sorted(samples.TOPICS))
    assert f"accuracy {100 * info['scores']['score']:.2f}" in result.out


def test_train_warns_of_a_model_that_has_learned_nothing(cli, tmp_path):
    assert "baseline" not in cli("train", "classify", "data.csv", "-o", "m.dunnock", *TINY).err
    swapped = {"billing": "login", "login": "delivery", "delivery": "billing"}
    rows = [f"{text},{swapped[label]}" for text, label in samples.generate_tickets(30)]
    (tmp_path / "dev.csv").write_text("\n".join(["text,label", *rows]))
    result = cli("train", "classify", "data.csv", "--dev", "dev.csv", "-o", "m.dunnock", *TINY)
    assert (result.status, "Warning: The model does no better than the baseline" in result.err) == (
        0,
        True,
    )


def test_evaluate_warns_of_the_training_data(cli, model):
    assert "learned from" not in cli("evaluate", model, "data.csv").err
    assert (
        "The model learned from data.jsonl"
        in cli("evaluate", model, samples.write_data_file("classify")).err
    )


def test_label_names_and_label_map_are_saved_in_the_model(cli, tmp_path):
    names = sorted(samples.TOPICS)
    (tmp_path / "n.tsv").write_text(
        "".join(f"{t}\t{names.index(y)}\n" for t, y in samples.generate_tickets())
    )
    (tmp_path / "names.txt").write_text("\n".join(names))
    (tmp_path / "map.json").write_text('{"shop": ["billing", "delivery"]}')
    cli(
        "train",
        "classify",
        "n.tsv",
        "-o",
        "m.dunnock",
        "--label-names",
        "names.txt",
        "--label-map",
        "map.json",
        *TINY,
    )
    scores = json.loads(cli("evaluate", "m.dunnock", "n.tsv", "--json").out)
    assert ([row["label"] for row in scores["labels"]], scores["score"] > 0.9) == (
        ["login", "shop"],
        True,
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train clasify data.csv -o m", "Did you mean 'classify'"),
        ("train classify data.csv -o m --preset kim", "Did you mean 'kim-cnn'"),
        ("train classify data.csv -o m --set epochs=3", "Did you mean 'training.epochs'"),
        ("train classify data.csv -o m --set epochs", "KEY=VALUE"),
        ("train classify data.csv -o m --config data.csv", "not valid TOML"),
        ("train classify data.csv -o m --config gone.toml", "gone.toml"),
        ("train classify data.csv -o m --minutes 0", "training.minutes cannot be 0"),
        (
            "train classify data.csv -o m --preset lstm --set encoder.layer=lsmt",
            "Did you mean 'lstm'",
        ),
        ("train classify gone.csv -o m", "gone.csv: there is no such file"),
        ("train classify data.csv -o data.csv", "is an input"),
        ("train classify MODEL -o data.csv", "is not a model"),
        ("train classify data.csv -o gone/m", "no directory gone"),
        ("predict data.csv --text hello", "not a dunnock model"),
        ("predict MODEL data.csv -o data.csv", "is an input"),
        ("predict MODEL data.csv --text hello", "not both"),
        ("predict MODEL --text hello --min-score 50", "min_score cannot be 50"),
        ("predict MODEL --text hello --threads 0", "1 or more"),
        ("predict TAGGER --text hello --top-k 2", "--top-k is not for a tag model"),
        ("evaluate MODEL data.csv --max-drop 1", "--against"),
        ("evaluate MODEL data.csv --against TAGGER", "cannot be compared"),
        ("evaluate MODEL data.csv --label-column id", "knows none of the labels"),
        ("predict MODEL --text hello -o TAGGER", "cannot be written as .dunnock"),
        ("predict MODEL --text hello -o m.xlsx", "cannot be written as .xlsx"),
        ("predict MODEL --text hello --format conllu", "is for parsers"),
        ("evaluate MODEL other.csv --report data.csv", "is not a page"),
        ("train classify data.csv -o m --set class_weights=balance", "'none' or 'balanced'"),
        ("train classify data.csv -o m --rehearse data.csv", "Add --from"),
        ("train classify data.csv -o m --from TAGGER", "is a tag model"),
        ("train classify data.csv -o m --from MODEL --set ngrams.reach=1", "ngrams stays"),
        ("data banking", "Did you mean 'banking77'"),
    ],
)
def test_usage_error_exits_2_with_its_cause_and_writes_nothing(
    cli, get_model_path, tmp_path, command, message
):
    paths = {"MODEL": get_model_path("classify"), "TAGGER": get_model_path("tag")}
    before = (tmp_path / "data.csv").read_bytes()
    result = cli(*(paths.get(word, word) for word in command.split()))
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert (tmp_path / "data.csv").read_bytes() == before
    assert not (tmp_path / "m").exists()


def test_other_columns_pass_through_and_formulas_stay_text(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text("note,text,label\n@cmd,=1+1 my parcel,old\n")
    cli("predict", model, "in.csv", "-o", "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert row | {"score": ""} == {
        "note": "'@cmd",
        "input_label": "old",
        "text": "'=1+1 my parcel",
        "label": "delivery",
        "score": "",
    }


def test_bare_text_output(cli, get_model_path):
    assert (
        cli("predict", get_model_path("classify"), "--text", "my parcel", "--format", "text").out
        == "delivery\n"
    )
    assert (
        cli("predict", get_model_path("tag"), "--text", "help to Oslo\n.", "--format", "text").out
        == "help to [Oslo](CITY) .\n"
    )


def test_malformed_row_stops_or_is_recorded(cli, model, tmp_path):
    lines = ['{"text": "my parcel"}'] * 9000
    lines[8000] = '{"text": "my par'
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    (tmp_path / "out.jsonl").write_text("earlier")
    stopped = cli("predict", model, "in.jsonl", "-o", "out.jsonl", "--force")
    assert (stopped.status, (tmp_path / "out.jsonl").read_text()) == (2, "earlier")
    assert "in.jsonl:8001" in stopped.err
    assert not list(tmp_path.glob(".*"))
    records = list(
        map(json.loads, cli("predict", model, "in.jsonl", "--on-error", "record").out.splitlines())
    )
    assert (len(records), [i for i, r in enumerate(records) if "error" in r]) == (9000, [8000])


def test_each_piped_line_is_predicted_before_the_next_is_sent(model):
    command = [sys.executable, "-m", "dunnock", "predict", model, "-", "--threads", "2"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for text in ["my parcel", "", "my invoice", "my password"]:
            print(text, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["text"] == text
    assert process.returncode == 0


def test_evaluate_prints_each_label_and_writes_a_report(cli, model, tmp_path):
    result = cli("evaluate", model, "data.csv", "--report", "report.html")
    assert [line.split()[0] for line in result.out.splitlines()[:4]] == [
        "Label",
        *sorted(samples.TOPICS),
    ]
    assert "(95% interval" in result.out
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_the_gate_fails_a_worse_model(cli, model):
    swapped = [
        (text, label.replace("login", "billing")) for text, label in samples.generate_tickets()
    ]
    samples.train("classify", swapped, output="worse.dunnock")
    failed = cli(
        "evaluate", "worse.dunnock", "data.csv", "--against", model, "--max-drop", 5, "--json"
    )
    gate = json.loads(failed.out)["against"]
    assert (failed.status, gate["passed"]) == (1, False)
    assert gate["interval"][0] < gate["change"] < gate["interval"][1] < -0.05
    assert (
        cli("evaluate", "worse.dunnock", "data.csv", "--against", model, "--max-drop", 60).status
        == 0
    )
    assert "Passed: +0.00" in cli("evaluate", model, "data.csv", "--against", model).out


def test_check_prints_control_codes_as_text(cli, tmp_path):
    samples.write_jsonl(tmp_path / "odd.jsonl", "classify", [("one", "\x1b[31m[b]"), ("two", "b")])
    assert r"\x1b[31m[b]" in cli("check", "classify", "odd.jsonl").out


def test_data_lists_names_and_licences(cli):
    assert any("banking77" in line and "CC BY 4.0" in line for line in cli("data").out.splitlines())


def test_help_imports_no_heavy_library():
    code = "import sys, dunnock.cli.main; print(*{'numpy', 'pydantic', 'numba'} & set(sys.modules))"
    assert samples.run_python(code).strip() == ""


def test_predict_takes_the_name_of_a_data_set(cli, model, tmp_path, monkeypatch):
    files = {"known/texts.csv": tmp_path / "data.csv"}
    monkeypatch.setattr("dunnock.datasets.download.resolve", files.get)
    assert (
        cli("predict", model, "known/texts.csv").out == cli("predict", model, "data.csv").out != ""
    )


def test_predict_protects_the_training_file_and_skips_empty_cells(cli, tmp_path):
    cli("train", "classify", "data.csv", "-o", "m.dunnock", *TINY)
    (tmp_path / "new.csv").write_text("id,text,label\n1,my parcel,\nTotal,,\n")
    before = (tmp_path / "data.csv").read_text()
    assert "learned from" in cli("predict", "m.dunnock", "new.csv", "-o", "data.csv").err
    assert (tmp_path / "data.csv").read_text() == before
    result = cli("predict", "m.dunnock", "new.csv", "--format", "csv")
    first, total = csv.DictReader(result.out.lstrip("\ufeff").splitlines())
    assert first["label"] in samples.TOPICS
    assert (total["id"], total["label"], total["score"]) == ("Total", "", "")
    assert (
        "kept: 'id', 'label'.\nWarning: new.csv: found 1 row with no text (line 3)." in result.err
    )


def test_check_finds_similar_labels(cli, tmp_path):
    labels = ["Login", "Login", "Log in", "C++", "C#", "-1", "1"]
    rows = (f"text {index},{label}\n" for index, label in enumerate(labels))
    (tmp_path / "odd.csv").write_text("text,label\n" + "".join(rows))
    result = cli("check", "classify", "odd.csv")
    assert "may be one: 'Login' (2) and 'Log in' (1). If" in " ".join(result.out.split())
