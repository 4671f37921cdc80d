"""No command destroys a file that is not its own kind of output, or reads its own output."""

import gzip
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dunnock

STORED_DIRECTORY = Path(__file__).parent.parent / "stored"
MODEL_NAMES = {
    "CLASSIFIER": "classify-fast",
    "HAN": "classify-han",
    "TAGGER": "tag-fast",
    "PARSER": "parse-fast",
    "TRANSLATOR": "translate-fast",
    "CORRECTOR": "correct-fast",
    "LM": "lm-char-cnn",
    "VECTORS": "vectors-subword",
}
MODELS = {key: STORED_DIRECTORY / f"format-1-{name}.dunnock" for key, name in MODEL_NAMES.items()}
TEXTS = "My parcel, please, to Oslo is late.\n\nMy invoice and payment are about billing.\n"
STRUCTURED_FILES = {
    "csv": b"text,label\nmy parcel,delivery\nmy invoice,billing\n",
    "excel_csv": "\ufefftext,label\r\nmy parcel,delivery\r\n".encode(),
    "scored_csv": b"text,label,score\nmy parcel,delivery,4\n",
    "utf16": "text;label\nmy parcel;delivery\n".encode("utf-16"),
    "tsv": b"my parcel\tdelivery\nmy invoice\tbilling\n",
    "jsonl": b'{"text":"my parcel","label":"delivery"}\n',
    "rated": b'{"text":"my parcel","label":"delivery","score":1}\n',
    "rated_csv": "\ufefftext,label,score\r\nmy parcel,delivery,4\r\n".encode(),
    "prodigy": b'{"text":"a","spans":[{"start":0,"end":1,"score":0.5}],"answer":"accept"}\n',
    "gold_labels": b"delivery\nbilling\n",
    "multi_label": b'{"text":"my parcel","labels":["delivery"]}\n',
    "spans": b'{"text":"a","spans":[]}\n{"text":"a","spans":[{"start":0,"end":1,"label":"X"}]}\n',
    "pairs": b'{"source": "She go.", "target": "She goes."}\n',
    "pairs_csv": b"source,target\nShe go.,She goes.\n",
    "json": b'[\n  {"text": "my parcel"}\n]\n',
    "conllu": b"# sent_id = web-1\n# text = Hi\n1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n\n",
    "gzip": gzip.compress(b"text,label\nmy parcel,delivery\n"),
    "html": b"<!doctype html>\n<html><body>My thesis</body></html>\n",
    "workbook": b"PK\x03\x04\x14\x00\x00\x00[Content_Types].xml",
}
DOCUMENT = b"Notes from Monday\n\nWe agreed to retrain, and to check the labels.\n"
FREE_TEXT_COMMANDS = [
    "predict TRANSLATOR in.txt --format text -o out.txt",
    "predict CORRECTOR in.txt --format text --documents -o out.md",
    "generate LM my,parcel --count 3 --max-length 3 -o out.txt",
]
COMMANDS = [
    *(f"predict CLASSIFIER in.txt -o out.{suffix}" for suffix in ("jsonl", "csv", "csv.gz", "txt")),
    *(f"predict {model} in.txt -o out.{suffix}" for model in MODELS for suffix in ("json", "csv")),
    *(f"predict {x} in.txt --format text -o out.txt" for x in ("CLASSIFIER", "PARSER", "VECTORS")),
    "predict PARSER in.txt -o out.conllu",
    *(f"match {{}}=x in.txt --model PARSER -o out.{suffix}" for suffix in ("txt", "jsonl", "csv")),
    *(f"corrupt in.txt -o out.{suffix}" for suffix in ("jsonl", "csv")),
    "prefixes pairs.csv --completer LM --judge CORRECTOR -o out.jsonl",
    "vectors sentences VECTORS in.txt -o out.csv",
    "vectors plot VECTORS -o out.html",
    "vectors import words.txt -o out.dunnock",
    *(f"export VECTORS --to word2vec -o out.{suffix}" for suffix in ("txt", "bin", "bin.gz")),
    "export VECTORS --to glove -o out.txt",
    "export HAN --to onnx -o out.onnx",
    "evaluate CLASSIFIER labelled.csv --report out.html",
    "cascade CLASSIFIER HAN --dev labelled.csv -o out.dunnock",
    "cascade CLASSIFIER HAN --dev labelled.csv -o both.dunnock --plot out.html",
    *FREE_TEXT_COMMANDS,
]


@pytest.fixture(autouse=True)
def _write_inputs():
    Path("in.txt").write_text(TEXTS)
    Path("labelled.csv").write_bytes(STRUCTURED_FILES["csv"] + b"my password,login\n")
    Path("pairs.csv").write_text("source,target\nmy parcel are very late,my parcel is very late\n")
    Path("words.txt").write_text("one 0.5 0.25\ntwo 0.125 1.5\n")


@pytest.fixture
def run_command(cli):
    return lambda command: cli(*(MODELS.get(word, word) for word in command.split()))


def run_shell(command):
    """The file size limit stops a command that reads its own output."""
    return subprocess.run(
        command.format(dunnock=f"{sys.executable} -m dunnock", **MODELS),
        shell=True,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24)),
    )


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_command_replaces_only_its_own_output_without_force(run_command, command):
    output_path = Path(command.split()[-1])
    for name, content in (STRUCTURED_FILES | {"document": DOCUMENT}).items():
        output_path.write_bytes(content)
        result = run_command(command)
        assert (result.status, output_path.read_bytes()) == (2, content), name
        assert "--force" in result.err, name
    assert run_command(f"{command} --force").status == 0
    assert output_path.read_bytes() != content
    assert run_command(command).status == 0


@pytest.mark.parametrize(
    "command",
    [
        FREE_TEXT_COMMANDS[0],
        "predict PARSER in.txt -o out.conllu",
        "predict CLASSIFIER in.txt -o out.jsonl",
    ],
)
def test_modified_output_is_not_replaced(run_command, command):
    assert run_command(command).status == 0
    output_path = Path(command.split()[-1])
    output_path.write_bytes(content := output_path.read_bytes() * 2)
    assert "unmodified output" in run_command(command).err
    assert output_path.read_bytes() == content


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_records_are_recognized_without_a_writable_cache(run_command, monkeypatch, suffix):
    monkeypatch.setenv("DUNNOCK_CACHE", "in.txt/cache")
    for model in ("CLASSIFIER", "TAGGER", "TRANSLATOR", "CLASSIFIER"):
        assert run_command(f"predict {model} in.txt -o out.{suffix}").status == 0


def test_align_keeps_a_foreign_dictionary(run_command):
    Path("out").mkdir()
    Path("out/dictionary.csv").write_bytes(STRUCTURED_FILES["pairs_csv"])
    command = "vectors align VECTORS VECTORS -o out"
    assert "--force" in run_command(command).err
    assert "Saved" in run_command(f"{command} --force").out
    assert "Saved" in run_command(command).out


def test_output_of_another_model_or_with_error_records_is_replaced(run_command):
    Path("in.jsonl").write_text('{"text": "my parcel"}\n{"text": \n{"text": "my invoice"}\n')
    for suffix in ("jsonl", "csv"):
        for model in ("TAGGER", "CLASSIFIER", "TRANSLATOR"):
            command = f"predict {model} in.jsonl --on-error record -o out.{suffix}"
            assert run_command(command).status == 0


def test_force_never_replaces_an_input(run_command):
    shutil.copy(MODELS["VECTORS"], "model")
    for command in (
        "predict model in.txt -o in.txt",
        "predict model in.txt -o model",
        "export model --to glove -o model",
    ):
        assert "is an input" in run_command(f"{command} --force").err


def test_python_functions_need_force_to_replace_a_table():
    model, path = dunnock.load(MODELS["VECTORS"]), Path("copy.csv")
    for write in (
        model.save,
        lambda path, **force: dunnock.export(model, path, to="glove", **force),
    ):
        path.write_bytes(STRUCTURED_FILES["csv"])
        with pytest.raises(dunnock.SettingsError, match="force=True"):
            write(path)
        assert path.read_bytes() == STRUCTURED_FILES["csv"]
        write(path, force=True)
        write(path)


@pytest.mark.parametrize(
    "command",
    [
        "predict {CLASSIFIER} texts > texts/out.jsonl",
        "predict {CLASSIFIER} texts --documents > texts/out.jsonl",
        "predict {CLASSIFIER} in.txt >> in.txt",
        "predict {CLASSIFIER} - < in.txt >> in.txt",
        "match '{{}}' texts --model {PARSER} > texts/out.txt",
    ],
)
def test_redirection_to_an_input_is_rejected(command):
    Path("texts").mkdir()
    shutil.copy("in.txt", "texts/a.txt")
    result = run_shell(f"{{dunnock}} {command}")
    assert (result.returncode, "read its own output" in result.stderr) == (2, True)
    assert Path("in.txt").read_text() == TEXTS


def test_output_piped_into_the_input_directory_is_not_read():
    Path("texts").mkdir()
    shutil.copy("in.txt", "texts/a.txt")
    result = run_shell("{dunnock} predict {CLASSIFIER} texts | tee texts/out.jsonl")
    assert len(result.stdout.splitlines()) == 3


def test_closed_stderr_leaves_only_records_on_stdout():
    result = run_shell("{dunnock} predict {CLASSIFIER} labelled.csv 2>&-")
    assert (result.returncode, len(list(map(json.loads, result.stdout.splitlines())))) == (0, 3)
    result = run_shell("{dunnock} predict {CLASSIFIER} missing.csv 2>&- <&-")
    assert (result.returncode, result.stdout) == (2, "")


def list_outputs():
    paths = Path("out").rglob("[!.]*")
    return sorted(path.relative_to("out").as_posix() for path in paths)


def test_rerun_removes_only_unmodified_outputs_of_deleted_inputs(run_command):
    for name in ("texts/a.txt", "texts/edited.txt", "texts/deep/b.txt", "other/c.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("in.txt", name)
    for arguments in ("texts", "texts --format csv", "other", "in.txt"):
        assert run_command(f"predict CLASSIFIER {arguments} -o out/").status == 0
    shutil.copy("out/a.txt.jsonl", "out/copied.txt.jsonl")
    Path("out/edited.txt.jsonl").write_text("corrected by the user")
    for name in ("texts/edited.txt", "texts/deep/b.txt", "other/c.txt", "in.txt"):
        Path(name).unlink()
    assert "edited.txt.jsonl has no input" in run_command("predict CLASSIFIER texts -o out/").err
    assert list_outputs() == [
        *("_SUCCESS", "a.txt.csv", "a.txt.jsonl", "c.txt.jsonl"),
        *("copied.txt.jsonl", "edited.txt.jsonl", "in.txt.jsonl"),
    ]


def test_rerun_removes_stale_outputs_of_a_failed_run(run_command):
    Path("texts").mkdir()
    shutil.copy("in.txt", "texts/a.txt")
    Path("texts/b.jsonl").write_text('{"text": "my parcel"}\n{"text": \n')
    assert run_command("predict CLASSIFIER texts -o out/").status == 2
    assert list_outputs() == ["a.txt.jsonl"]
    Path("texts/a.txt").unlink()
    assert run_command("predict CLASSIFIER texts -o out/ --on-error record").status == 0
    assert list_outputs() == ["_SUCCESS", "b.jsonl.jsonl"]
