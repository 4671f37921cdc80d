"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Only span layers are read."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.rows import Cells, Row

_TOKEN_ROW = re.compile(r"\d+-\d+(?P<subtoken>\.\d+)?\t(?P<start>\d{1,18})-\d+\t(?P<cells>.*)")
_STACKED_VALUE = re.compile(r"(?:\\.|[^|\\])+")
_SPAN_ID = re.compile(r"(?<!\\)\[\d+\]$")
_ESCAPE = re.compile(r"\\([\\\[\]|_;*tnrfb]|->)")
_CONTROL_CHARACTERS = dict(zip("tnrfb", "\t\n\r\f\b", strict=True))


class _Column(NamedTuple):
    layer: str
    feature: str  # empty for a layer with no features

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.feature}".rstrip(".")


def is_webanno(head: list[str]) -> bool:
    return bool(head) and head[0].startswith("#FORMAT=WebAnno TSV")


def read_webanno(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    """Yield each sentence's `text`, and a column of spans, LAYER.FEATURE, for each feature."""
    columns: list[_Column] = []
    for is_empty, block in groupby(file.lines(), lambda numbered: not numbered[1].strip()):
        text_lines, token_lines = [], []
        for number, line in () if is_empty else block:
            if line.startswith("#T_SP="):
                layer, *features = line.rstrip().removeprefix("#T_SP=").split("|")
                columns += [_Column(layer.rpartition(".")[2], name) for name in features or [""]]
            elif line.startswith("#Text="):
                text_lines.append(_unescape_text(line.removeprefix("#Text=")))
            elif not line.startswith("#"):
                token_lines.append((number, line))
        if token_lines:
            text = "\n".join(text_lines)
            yield token_lines[0][0], _read_sentence(file, text, token_lines, columns)


def _read_sentence(
    file: InputFile, text: str, token_lines: list[tuple[int, str]], columns: list[_Column]
) -> Cells:
    spans: dict[_Column, dict[object, Cells]] = {column: {} for column in columns}
    token_start = token_end = token_offset = 0
    for number, line in token_lines:
        row = _TOKEN_ROW.fullmatch(line)
        if not row or len(cells := row["cells"].split("\t")) <= len(columns):
            raise file.error(
                number,
                f"{line[:60]!r} is not a token row of WebAnno TSV 3 with {len(columns)} "
                "annotation columns. Export the document again as WebAnno TSV 3.",
            )
        # The file's offsets count UTF-16 units from the start of the document.
        token, offset = _unescape_text(cells[0]), int(row["start"])
        if row["subtoken"]:
            units = text[token_start:token_end].encode("utf-16-le")[: 2 * (offset - token_offset)]
            start = token_start + len(units.decode("utf-16-le", "ignore"))
        elif (start := text.find(token, token_end)) >= 0:
            token_start, token_end, token_offset = start, start + len(token), offset
        else:
            raise file.error(number, f"the token {token[:40]!r} is not in its #Text= line.")
        for column, cell in zip(columns, cells[1:], strict=False):
            for value in _STACKED_VALUE.findall(cell) if cell != "_" else ():
                label = _SPAN_ID.sub("", value)
                # The rows of one span share its id. A subtoken shortens its token's span.
                key = value if label != value else (start, label)
                label = (
                    _unescape_text(label)
                    if label != "*"
                    else ""
                    if column.feature
                    else column.layer
                )
                span = spans[column].setdefault(key, {"start": start, "label": label})
                span["end"] = start + len(token)
    record: Cells = {
        column.name: list(spans[column].values())
        for column in columns
        if column != ("NamedEntity", "identifier")
    }
    if "NamedEntity.value" in record:
        record["spans"] = record["NamedEntity.value"]
    return {"text": text} | record


def _unescape_text(value: str) -> str:
    return _ESCAPE.sub(lambda match: _CONTROL_CHARACTERS.get(match[1], match[1]), value)
