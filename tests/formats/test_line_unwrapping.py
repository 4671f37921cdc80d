import io
import json
import os
import random
import sys
import textwrap
from pathlib import Path

import pytest

from dunnock.formats.corrections import read_corrections
from dunnock.formats.io.spool import Shard, SpillFile, SpooledSource
from dunnock.formats.options import ReadOptions
from dunnock.formats.texts import read_texts
from dunnock.formats.unlabelled import read_raw, read_unlabelled

SENTENCES = [
    "The old farmer who lived by the river bought a red bicycle at the market last week.",
    "His daughter, who had never liked the animal much, sold the horse to a neighbour.",
    "Nobody in the village could remember when either of them had last been seen on foot.",
]
PARAGRAPHS = [" ".join(SENTENCES[index:] + SENTENCES[:index]) for index in range(3)] * 2
JOINED = ReadOptions(paragraphs=True)


def write_novel(width=60, paragraphs=PARAGRAPHS, **wrap_options):
    text = "\n\n".join(textwrap.fill(paragraph, width, **wrap_options) for paragraph in paragraphs)
    Path("novel.txt").write_text(text + "\n")
    return "novel.txt"


def read_all(path, options):
    return [text for batch in read_texts(path, options) for text in batch.texts]


def get_texts(dataset):
    return [example.text for example in dataset.examples]


@pytest.mark.parametrize("width", [40, 72, 100])
@pytest.mark.parametrize("indent", ["", "    "])
def test_paragraphs_option_joins_wrapped_lines(width, indent):
    path = write_novel(width, initial_indent=indent)
    assert read_all(path, JOINED) == PARAGRAPHS
    assert get_texts(read_raw(path, JOINED, None)) == PARAGRAPHS
    assert get_texts(read_unlabelled(path, JOINED, ReadOptions(), None)) == PARAGRAPHS
    assert set(get_texts(read_corrections(path, JOINED, None))) == set(SENTENCES)


def test_lines_are_never_joined_by_default():
    path = write_novel()
    lines = Path(path).read_text().splitlines()
    assert read_all(path, ReadOptions()) == lines
    assert get_texts(read_raw(path, ReadOptions(), None)) == list(filter(None, lines))
    subjects = [paragraph[:60].lower() for paragraph in PARAGRAPHS * 7]
    Path(path).write_text("\n".join(subjects))
    assert read_all(path, ReadOptions()) == subjects


def test_a_book_without_blank_lines_is_split_between_sentences():
    book = " ".join(random.Random(0).choices(SENTENCES, k=4000))
    texts = read_all(write_novel(50, [book]), JOINED)
    assert " ".join(texts) == book
    assert len(texts) > 9
    assert all(text.endswith(".") for text in texts)


def test_streamed_training_data_keeps_paragraphs_whole(tmp_path):
    spooled = SpooledSource(write_novel(paragraphs=PARAGRAPHS * 50), SpillFile(tmp_path), 2, 4096)
    readings = [read_raw(source, JOINED, None) for source in (spooled, Shard(spooled, 1))]
    assert sorted(get_texts(readings[0]) + get_texts(readings[1])) == sorted(PARAGRAPHS * 50)


def test_a_piped_paragraph_is_returned_before_the_pipe_closes(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb", 0) as writer:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(reader))
        batches = read_texts("-", JOINED)
        writer.write(b"The old farmer\nbought a bicycle.\n\nHis daughter\n")
        assert next(batches).texts == ["The old farmer bought a bicycle."]
        writer.write(b"sold the horse.\n")
        writer.close()
        assert [batch.texts for batch in batches] == [["His daughter sold the horse."]]


def test_paragraphs_option_warns_on_a_table(write_file, log_messages):
    assert read_all(write_file("t.csv", "id,text\n1,a\n2,b\n"), JOINED) == ["a", "b"]
    assert "--paragraphs is for plain text" in log_messages[0]


def test_the_commands_see_whole_sentences(cli):
    pattern = "{lemma:buy} >nsubj {}=who >obj {}=what"
    result = cli("match", pattern, write_novel(40), "--format", "jsonl", "--paragraphs")
    matches = list(map(json.loads, result.out.splitlines()))
    assert [match["sentence"] for match in matches] == SENTENCES[:1] * len(PARAGRAPHS)
    lines = Path("novel.txt").read_text().splitlines()
    first_lines = [1, *(index + 2 for index, line in enumerate(lines) if not line)]
    assert [match["line"] for match in matches] == first_lines
    assert f"6 paragraphs, {len(lines)} lines" in result.err
    assert cli("predict", "en", "novel.txt", "--paragraphs").out.count("\n") == len(PARAGRAPHS)
    assert cli("predict", "en", "novel.txt").out.count("\n") == len(lines)
