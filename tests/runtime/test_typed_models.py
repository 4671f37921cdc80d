"""A task's model class gives typed results and options."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dunnock

REPOSITORY = Path(__file__).parents[2]
STORED = REPOSITORY / "tests" / "stored"
SNIPPET = """\
from typing import assert_type
import dunnock
model = dunnock.Classifier.load("tickets.dunnock")
assert_type(model("text", top_k=3).label, str | None)
model("text", topk=3)  # call-arg
model("text", top_k="3")  # arg-type
model("text").lable  # attr-defined
model(3)  # arg-type
model.pipe(["text"], topk=3)  # call-arg
next(model.pipe(["text"], top_k=3)).lable  # attr-defined
multi_label_model = dunnock.Classifier[dunnock.MultiClassification].load("topics.dunnock")
assert_type(multi_label_model("text").labels[0].score, float)
assert_type(dunnock.load("en")("text", sentences=True).conllu(), str)
assert_type(dunnock.load("en-grammar")("text", ignore=["a"]).corrected, str)
assert_type(dunnock.Tagger.load("a")("text", min_score=0.5).spans[0].start, int)
assert_type(dunnock.Translator.load("a")("text", beam=2).translation, str)
dunnock.load("unknown.dunnock")([0.5], any_option=1).any_field
"""


def test_mypy_rejects_misspelled_options_and_fields(tmp_path):
    (path := tmp_path / "snippet.py").write_text(SNIPPET)
    # In the repository, mypy reuses the cache of its run on the sources.
    command = [sys.executable, "-m", "mypy", "src", path]
    output = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True).stdout
    expected = [
        (str(line_number), line.partition("  # ")[2])
        for line_number, line in enumerate(SNIPPET.splitlines(), 1)
        if "  # " in line
    ]
    assert re.findall(r"snippet.py:(\d+): error: .*\[(.+)\]$", output, re.M) == expected, output


@pytest.mark.parametrize("name", ["classify-fast", "classify-cascade"])
def test_load_checks_the_model_class(name):
    path = STORED / f"format-1-{name}.dunnock"
    assert dunnock.Classifier.load(path)("text") == dunnock.load(path)("text")
    with pytest.raises(dunnock.SettingsError, match="classify model; expected a Tagger"):
        dunnock.Tagger.load(path)
