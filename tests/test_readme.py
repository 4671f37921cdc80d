"""The README's commands and snippets run in its order, and print what its comments show."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import openpyxl
import pytest
import samples

ROOT = samples.EXAMPLES.parent
BLOCKS = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
SHORT_SCHEDULE = {"training.epochs": 1, "training.min_steps": 20, "refit_below": 0}
"""Overrides for the networks, which `make demo` and the benchmarks train in full."""


@pytest.fixture
def _create_readme_inputs():
    Path("examples").symlink_to(samples.EXAMPLES)
    shutil.copy(samples.write_treebank(20), "treebank.conllu")
    Path("corpus").mkdir()
    Path("corpus/a.txt").write_text("The dog sleeps.\n")
    for name, rows in (
        ("sorted", samples.generate_tickets(40)),
        ("new", [("my parcel courier", None)]),
    ):
        workbook = openpyxl.Workbook()
        for row in [("Description", "Team"), *rows]:
            workbook.active.append(row)
        workbook.save(f"{name}.xlsx")


@contextmanager
def run_server(arguments):
    """Yield the server's address, with a free port instead of the README's."""
    command = [sys.executable, "-m", "dunnock", *("0" if x == "8000" else x for x in arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://(\S+)", server.stderr.readline())[1]
        finally:
            server.terminate()


@pytest.mark.skipif(shutil.which("curl") is None, reason="The README uses curl.")
@pytest.mark.usefixtures("_create_readme_inputs")
def test_every_command_runs(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    with ExitStack() as stack:
        for line in "".join(code for language, code in BLOCKS if language == "sh").splitlines():
            match shlex.split(line, comments=True):
                case ["pip", "install", target]:  # `make test-install` does install.
                    assert set(re.findall(r"\w+", target)) <= set(project["optional-dependencies"])
                case ["dunnock", "serve", *arguments]:
                    address = stack.enter_context(run_server(["serve", *arguments]))
                case ["dunnock", *arguments]:
                    is_slow = arguments[:2] in (["train", "tag"], ["train", "parse"])
                    result = cli(*arguments, *samples.to_set_flags(SHORT_SCHEDULE) * is_slow)
                    assert result.status == 0, (line, result.err)
                case ["curl", url, *arguments]:
                    url = url.replace("localhost:8000", address)
                    reply = subprocess.check_output(["curl", "--noproxy", "*", url, *arguments])
                case []:
                    assert not line or line.split()[1:] == result.out.split()
                case _:
                    pytest.fail(f"This test does not know how to run: {line}")
    assert json.loads(reply)["results"][0]["label"] == "delivery"
    assert ",delivery," in Path("answers.csv").read_text()
    assert "# text = The" in Path("parsed.conllu").read_text()


def test_every_snippet_runs(capsys):
    Path("examples").symlink_to(samples.EXAMPLES)
    assert {language for language, _ in BLOCKS} == {"sh", "python"}
    exec("".join(code for language, code in BLOCKS if language == "python"), {})
    labels = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert labels == ["delivery", "refund", "account"]
