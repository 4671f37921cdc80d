"""A saved file must open, and answer the same, in every later release. Never remake these."""

import json
from pathlib import Path

import pytest

import dunnock

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("*.dunnock")), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_stored_answers(path):
    def near(number):
        return pytest.approx(float(number), abs=0.02)  # CPUs round floats differently.

    lines = path.with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    expected = [json.loads(line, parse_float=near) for line in lines]
    results = dunnock.load(path).pipe(record["text"] for record in expected)
    assert [result.record() for result in results] == expected
