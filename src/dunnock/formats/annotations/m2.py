"""Reader for M2, the grammatical error correction format: a token line, then its edits."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.rows import Row
from dunnock.text.detokenizing import detokenize

_EDIT_START = re.compile(r"A\s+(-?\d{1,9})\s+(-?\d{1,9})\s*\|\|\|")
_WITHOUT_CORRECTION = ("noop", "UNK", "Um")
_EDIT_SYNTAX = "A START END|||TYPE|||CORRECTION|||REQUIRED|||-NONE-|||ANNOTATOR"


class TokenEdit(NamedTuple):
    """An edit that replaces `tokens[start:end]` with `replacement`."""

    start: int
    end: int
    replacement: tuple[str, ...]


@dataclass
class M2Sentence:
    line: int
    tokens: list[str]
    edits: dict[int, list[TokenEdit]] = field(default_factory=dict)
    """Keyed by annotator id. Edits without a correction are omitted."""

    def apply_edits(self) -> list[str]:
        """Return the tokens with the first annotator's edits. On overlap, the earlier edit wins."""
        edits = self.edits[min(self.edits)] if self.edits else []
        tokens: list[str] = []
        position = 0
        for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
            if start >= position:
                tokens += [*self.tokens[position:start], *replacement]
                position = end
        return tokens + self.tokens[position:]


def looks_like_m2(head: list[str]) -> bool:
    lines = [line.strip() for line in head if line.strip()]
    return bool(lines) and lines[0].startswith("S ") and any(map(_EDIT_START.match, lines))


def read_m2(file: InputFile, options: ReadOptions) -> Iterable[Row]:
    for sentence in read_m2_sentences(file):
        source = target = str(detokenize(sentence.tokens))
        if (corrected := sentence.apply_edits()) != sentence.tokens:
            target = str(detokenize(corrected))
        yield sentence.line, {"source": source, "target": target}


def read_m2_sentences(file: InputFile) -> Iterator[M2Sentence]:
    sentence = None
    for line_number, line in file.lines():
        kind, *tokens = line.split() or [""]
        if kind == "S":
            if sentence:
                yield sentence
            sentence = M2Sentence(line_number, tokens)
        elif kind == "A" and sentence:
            _add_edit(sentence, line.strip(), file, line_number)
        elif kind == "A":
            raise file.error(
                line_number, "this edit has no sentence. Put a line 'S TOKENS' above it."
            )
        elif kind:
            raise file.error(
                line_number,
                f"{line[:40]!r} is not a line of M2. Start a sentence with 'S ' and an edit "
                "with 'A ', or set input_format (--input-format) to another format.",
            )
    if sentence:
        yield sentence


def _add_edit(sentence: M2Sentence, line: str, file: InputFile, line_number: int) -> None:
    span, fields = _EDIT_START.match(line), [part.strip() for part in line.split("|||")]
    if not span or len(fields) != 6 or not re.fullmatch(r"\d{1,9}", fields[5]):
        raise file.error(
            line_number, f"cannot read the edit {line[:40]!r}. Write it as {_EDIT_SYNTAX}."
        )
    edits = sentence.edits.setdefault(int(fields[5]), [])
    if fields[1] in _WITHOUT_CORRECTION:
        return
    start, end = int(span[1]), int(span[2])
    if not 0 <= start <= end <= len(sentence.tokens):
        raise file.error(
            line_number,
            f"this edit runs from token {start} to {end}, and the sentence on line {sentence.line} "
            f"has {len(sentence.tokens)}. Count tokens from 0, and put the start first.",
        )
    correction = fields[2].split("||")[0]  # Any others are alternatives.
    edits.append(TokenEdit(start, end, () if correction == "-NONE-" else (*correction.split(),)))
