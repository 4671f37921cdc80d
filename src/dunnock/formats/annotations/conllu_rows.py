"""Parsing and validation of CoNLL-U rows, grouped into sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dunnock.core.messages import format_count
from dunnock.formats.annotations.conllu_misc import RawToken, parse_raw_token
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.tables.delimited import unquote_cell
from dunnock.formats.tables.grid import MAX_COLUMNS

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)
_ID = re.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")


@dataclass
class Sentence:
    line: int = 0
    token_line: int = 0
    """The line number of the last token read."""
    text: str | None = None
    starts_document: bool = False
    starts_paragraph: bool = False
    words: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    tokens: list[RawToken] = field(default_factory=list)
    word_counts: list[int] = field(default_factory=list)
    """The number of words in each token."""
    covered_word_count: int = 0
    """The sum of `word_counts`."""
    comments: list[str] = field(default_factory=list)
    source_rows: list[tuple[str, str, str]] = field(default_factory=list)
    """The ID, FORM and MISC of each word and multiword token, as written."""


def read_sentences(file: InputFile) -> Iterator[Sentence]:
    sentence = Sentence()
    for line_number, line in file.lines():
        if not line.strip():
            if sentence.tokens:
                yield _validate_sentence(file, sentence)
                sentence = Sentence()
        elif line.startswith("#"):
            sentence.comments.append(line.rstrip("\t"))
            sentence.starts_document |= bool(re.match(r"#\s*newdoc\b", line))
            sentence.starts_paragraph |= bool(re.match(r"#\s*new(doc|par)\b", line))
            if text := re.match(r"#\s*text\s*=\s*(.*)", line):
                sentence.text = text[1].strip()
        else:
            _add_row(file, line_number, line, sentence)
    if sentence.tokens:
        yield _validate_sentence(file, sentence)


def _add_row(file: InputFile, line_number: int, line: str, sentence: Sentence) -> None:
    row = (
        [cell.strip() or "_" for cell in line.rstrip().split("\t", MAX_COLUMNS)]
        if "\t" in line
        else line.split(None, MAX_COLUMNS)
    )
    if '"' in line:
        row = list(map(unquote_cell, row))
    if len(row) != 10:
        raise file.error(
            line_number,
            f"{line[:40]!r} has {format_count(len(row), 'column')}, but CoNLL-U has 10, with tabs "
            "between them and _ for an empty one.",
        )
    expected_id, id_match = len(sentence.words) + 1, _ID.fullmatch(row[ID])
    if id_match and id_match[2] == ".":  # Empty nodes are only in the enhanced graph.
        return
    is_range = bool(id_match and id_match[2])
    if (
        not id_match
        or int(id_match[1]) != expected_id
        or (is_range and not sentence.covered_word_count < expected_id < int(id_match[3]))
    ):
        raise file.error(
            line_number,
            f"the id is {row[ID]!r}, but expected word {expected_id}. Number each sentence's "
            "words from 1, and leave an empty line between sentences.",
        )
    sentence.line = sentence.line or line_number
    sentence.source_rows.append((row[ID], row[FORM], row[MISC]))
    if expected_id > sentence.covered_word_count:
        count = int(id_match[3]) - expected_id + 1 if is_range else 1
        sentence.tokens.append(parse_raw_token(row[FORM], row[MISC]))
        sentence.word_counts.append(count)
        sentence.covered_word_count += count
        sentence.token_line = line_number
        row[FORM] = sentence.tokens[-1].text
    if not is_range:
        sentence.words.append(row)
        sentence.lines.append(line_number)


def _validate_sentence(file: InputFile, sentence: Sentence) -> Sentence:
    if sentence.covered_word_count != len(sentence.words):
        raise file.error(sentence.token_line, "this range goes past the last word. Shorten it.")
    return sentence


def parse_heads(file: InputFile, sentence: Sentence) -> list[int]:
    """Return the 1-based head of each word. Raise `DataError` unless the heads form a tree."""
    count, lines = len(sentence.words), sentence.lines
    if all(row[HEAD] == "_" for row in sentence.words):
        for row in sentence.words:
            row[DEPREL] = "_"
        return list(range(count))
    for row, line in zip(sentence.words, lines, strict=True):
        if not re.fullmatch("[0-9]{1,9}", row[HEAD]) or int(row[HEAD]) > count:
            raise file.error(line, f"the head {row[HEAD]!r} is out of range. Give 0 to {count}.")
        if row[DEPREL] == "_":
            row[DEPREL] = "dep" if int(row[HEAD]) else "root"
    heads = [int(row[HEAD]) for row in sentence.words]
    rooted = {0}
    for word in range(1, count + 1):
        path = set()
        while word not in rooted:
            if word in path:
                problem = f"word {word} is in a cycle of heads. Make each word's heads lead to 0."
                raise file.error(lines[word - 1], problem)
            path.add(word)
            word = heads[word - 1]
        rooted |= path
    if heads.count(0) > 1:
        second = heads.index(0, heads.index(0) + 1)
        raise file.error(lines[second], "this is a second root. Give one word alone the head 0.")
    return heads
