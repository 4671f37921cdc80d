"""Input cells, comments and attributes in the output of `predict`."""

import json
from pathlib import Path

import pytest

CLASSIFIER = str(Path(__file__).parents[1] / "stored" / "format-1-classify-fast.dunnock")
TREEBANK = """\
# newdoc id = d7
# sent_id = d7-s42
# text = Ada left
# text_fr = Ada est partie
1\tAda\t_\t_\t_\t_\t2\tnsubj\t2:nsubj\tNER=B-PER
2\tleft\t_\t_\t_\t_\t0\troot\t0:root\t_

1\tI\t_\t_\t_\t_\t_\t_\t_\t_
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\tSpeaker=A
2\tdo\t_\t_\t_\t_\t_\t_\t_\tGloss=do
3\tn't\t_\t_\t_\t_\t_\t_\t_\t_
3.1\tgo\t_\t_\t_\t_\t_\t_\t0:root\t_
4\tknow\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No
5\t.\t_\t_\t_\t_\t_\t_\t_\t_
"""


def test_conllu_comments_and_misc_survive_parsing(cli):
    Path("in.conllu").write_text(TREEBANK)
    lines = cli("predict", "en", "in.conllu", "--format", "conllu").out.splitlines()
    generated = ["# sent_id = 2-1", "# text = I don't know."]
    assert [line for line in lines if line[:1] == "#"] == TREEBANK.splitlines()[:4] + generated
    rows = [line.split("\t") for line in lines if "\t" in line]
    source_rows = [line.split("\t") for line in TREEBANK.splitlines() if "\t" in line]
    expected = [(row[0], row[1], row[9]) for row in source_rows if row[0] != "3.1"]
    assert [(row[0], row[1], row[9]) for row in rows] == expected
    assert [(row[2], row[3], row[6], row[7], row[8]) for row in rows[:2]] == [
        ("Ada", "PROPN", "2", "nsubj", "_"),
        ("leave", "VERB", "0", "root", "_"),
    ]
    assert [row[6] for row in rows[2:]] == ["4", "_", "4", "4", "0", "4"]


@pytest.mark.parametrize("rows", ["1,refund please,billing,5\n2,,delivery,3\n", "2,,delivery,3\n"])
def test_the_label_of_a_blank_row_is_not_a_prediction(cli, rows):
    Path("in.csv").write_text(f"id,text,label,score\n{rows}")
    lines = cli("predict", CLASSIFIER, "in.csv", "--format", "csv").out.splitlines()
    assert lines[0].endswith("id,input_label,input_score,text,label,score")
    assert lines[-1] == "2,delivery,3,,,"


def test_the_label_of_a_failed_row_is_not_a_prediction(cli):
    Path("in.jsonl").write_text('{"text": "refund", "label": "a"}\n{"label": "b"}\n')
    output = cli("predict", CLASSIFIER, "in.jsonl", "--on-error", "record").out
    assert list(json.loads(output.splitlines()[1])) == ["input_label", "error"]
