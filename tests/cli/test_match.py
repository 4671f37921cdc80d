import csv
import gzip
import json
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from doc_fixtures import SHOPPING_DOC, build_doc, build_doc_from_rows

from dunnock import to_conllu
from dunnock.workflows import match

BUY_PATTERN = "{lemma:buy} >nsubj {}=who ?>obj {}=what"


@pytest.fixture
def parser(monkeypatch):
    """A stub parser with a parse for one text."""

    def pipe(texts):
        return (
            SHOPPING_DOC if text == SHOPPING_DOC.text else build_doc_from_rows(text, [])
            for text in texts
        )

    model = SimpleNamespace(pipe=pipe, annotate=Mock(), sections=Mock())
    monkeypatch.setattr(match, "load", lambda path, threads: model)
    return model


def test_a_treebank_needs_no_model(cli):
    Path("t.conllu.gz").write_bytes(gzip.compress(to_conllu(SHOPPING_DOC).encode()))
    result = cli("match", BUY_PATTERN, "t.conllu.gz", "--model", "missing.dunnock")
    assert result.out.splitlines() == [
        "4\twho=Ada\twhat=apples\tAda bought big red apples today .",
        "14\twho=Who\tWho buys ?",
    ]
    assert "2 sentences; searched as annotated.\nMatches: 2." in result.err


def test_subtree_excludes_non_descendants_of_a_non_projective_arc(cli):
    doc = build_doc("talks/NOUN/2/nsubj began/VERB/0/root on/ADP/4/case pay/NOUN/1/nmod")
    Path("t.txt").write_text(to_conllu(doc))
    cli("match", "{} >nsubj {}=s", "t.txt", "--input-format", "conllu", "-o", "found.jsonl")
    assert json.loads(Path("found.jsonl").read_text())["captures"]["s"]["subtree"] == "talks on pay"


def test_a_record_has_offsets_into_its_line(cli, parser):
    Path("t.txt").write_text("\n" * 5000 + SHOPPING_DOC.text)
    result = cli("match", "{pos:PRON}=who {}+=rest", "t.txt", "--format", "jsonl")
    assert json.loads(result.out) == {
        "line": 5001,
        "sentence": "Who buys ?",
        "match": "Who buys ?",
        "start": 34,
        "end": 44,
        "captures": {
            "who": {"text": "Who", "start": 34, "end": 37, "subtree": "Who"},
            "rest": {"text": "buys ?", "start": 38, "end": 44},
        },
    }


def test_a_table_keeps_its_columns(cli, parser):
    Path("t.csv").write_text(f"start,text\nMay,nothing here\n=1+1,{SHOPPING_DOC.text}\n")
    cli("match", BUY_PATTERN, "t.csv", "-o", "found.csv")
    rows = csv.DictReader(Path("found.csv").read_text("utf-8-sig").splitlines())
    assert [
        (row["input_start"], row["row"], row["who.text"], row["what.subtree"]) for row in rows
    ] == [
        ("'=1+1", "2", "Ada", "big red apples"),
        ("'=1+1", "2", "Who", ""),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{lemma", "missing.txt"], "at character 7"),
        (["{}", "missing.conllu"], "no such file"),
        (["{}", "t.txt", "--text", "Hi"], "not both"),
        (["{}", "--text", "Hi"], "en is a tag model"),
    ],
)
def test_usage_errors_exit_2(cli, parser, arguments, message):
    parser.task = "tag"
    del parser.annotate
    result = cli("match", *arguments)
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_directory_is_searched_file_by_file(cli, parser):
    Path("corpus/old").mkdir(parents=True)
    Path("corpus/a.txt").write_text(f"\n{SHOPPING_DOC.text}")
    Path("corpus/old/b.conllu").write_text(to_conllu(SHOPPING_DOC))
    locations = [
        line.split("\t")[0] for line in cli("match", BUY_PATTERN, "corpus").out.splitlines()
    ]
    assert locations == [*["corpus/a.txt:2"] * 2, "corpus/old/b.conllu:4", "corpus/old/b.conllu:14"]
    first = json.loads(cli("match", BUY_PATTERN, "corpus", "--format", "jsonl").out.splitlines()[0])
    assert (first["file"], first["line"]) == ("corpus/a.txt", 2)
    assert (
        "is in the input directory" in cli("match", BUY_PATTERN, "corpus", "-o", "corpus/a.txt").err
    )


def test_empty_result_names_the_unmatched_constraints(cli):
    Path("t.conll").write_text(to_conllu(SHOPPING_DOC))  # A treebank, whatever its name.
    stderr = cli("match", "{lemma:buy;pos:verb} >dobj {}", "t.conll", "--model", "missing").err
    assert "Matches: 0. No word has pos:verb, dep:dobj." in stderr
    assert cli("match", "{lemma:buy} >nsubj {lemma:buy}", "t.conll").err.endswith("Matches: 0.\n")
    assert "Did you mean 'lemma'?" in cli("match", "{Lemma:buy}", "t.conll").err


def test_documents_keep_their_names(cli, parser):
    Path("corpus").mkdir()
    Path("corpus/a.txt").write_text(SHOPPING_DOC.text)
    assert cli("match", BUY_PATTERN, "corpus", "--documents").out.startswith(
        "corpus/a.txt:1\twho=Ada"
    )
