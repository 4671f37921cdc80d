"""The layout of a CoNLL file: its separator, its header, and the role of each column."""

import csv
import re
from collections import Counter
from itertools import dropwhile, takewhile

from dunnock.formats.annotations.tags import are_chunk_tags
from dunnock.formats.annotations.token_table import (
    find_id_columns,
    find_position_column,
    find_sentence_id_column,
    find_token_column,
    has_sentence_column,
    is_id_column,
)
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.delimited import unquote_cell
from dunnock.formats.tables.dialect import detect_layout
from dunnock.formats.tables.grid import MAX_COLUMNS

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEADER = re.compile(r"(\w+ )*(word|token|text)s?( \w+)* (\w+_)?(tag|label|ner)s?", re.I)
DOCUMENT_MARKERS = ("-DOCSTART-", "-docstart-", '"-DOCSTART-')
_MAX_TITLE_LINES = 5
SAMPLE_LENGTH = 1000  # characters per line used for layout detection
_METADATA = re.compile(r"#\s*(newdoc\b|newpar\b|[\w.]+ = )")
_SPACES = re.compile("[ \t]+")
_INDEX = re.compile(r"\d+([-.]\d+)?")
_LABEL_STUDIO_COLUMNS = " -X- _ "


class ConllLayout:
    """The column layout detected from the first lines of a file, `head`."""

    def __init__(self, head: list[str], options: ReadOptions) -> None:
        header = options.header
        lines = [line[:SAMPLE_LENGTH] for line in head if line.strip()]
        data_lines = [
            line for line in lines if not line.startswith(("#", *DOCUMENT_MARKERS))
        ] or lines
        self._uses_tabs = 2 * sum("\t" in line.strip() for line in data_lines) > len(data_lines)
        self._is_quoted = 2 * sum(line[0] == line.rstrip()[-1] == '"' for line in data_lines) > len(
            data_lines
        )
        if options.delimiter:
            self.separator = options.delimiter.strip()
        else:
            self.separator = _detect_spreadsheet_separator(data_lines)
        # Label Studio writes one -DOCSTART- above all tasks, and labels may contain spaces.
        self.is_label_studio = bool(data_lines) and all(
            _LABEL_STUDIO_COLUMNS in line for line in data_lines
        )
        self.header_line = (
            0 if header is False else self._find_header(head, is_required=bool(header))
        )
        lines = [
            line[:SAMPLE_LENGTH] for line in head[self.header_line :] if not self.is_empty(line)
        ]
        lines = [line for line in lines if not line.startswith(("#", *DOCUMENT_MARKERS))] or lines
        rows = list(map(self.split, lines))
        widths = Counter(map(len, rows))
        self.width = max(widths, key=widths.__getitem__, default=1)
        columns = list(zip(*(row for row in rows if len(row) == self.width), strict=True))
        self.names = self.split(head[self.header_line - 1]) if self.header_line else []
        self.is_indexed = self.width > 2 and all(map(_INDEX.fullmatch, columns[0]))
        self.token_column = int(self.is_indexed)
        self.id_columns: list[int] = []
        self.position_column: int | None = None
        if self.is_indexed and self.width == len(CONLLU_COLUMNS):
            self.names, self.tag_column = list(CONLLU_COLUMNS), CONLLU_COLUMNS.index("upos")
            return
        data_head = dropwhile(self.is_empty, reversed(head[self.header_line :]))
        has_empty_lines = any(map(self.is_empty, data_head))
        has_token_indices = self.is_indexed and any(map(self.is_empty, head[self.header_line :]))
        if (named_token_column := find_token_column(self.names[: self.width])) is not None:
            self.token_column, self.id_columns = (
                named_token_column,
                find_id_columns(self.names[: self.width]),
            )
        if not (
            named_token_column == 0
            or self.id_columns
            or has_token_indices
            or "1" in options.text_columns
        ):
            self._detect_id_columns(columns)
        if self.width > 2 and not has_empty_lines and not has_sentence_column(self.names):
            self._detect_boundary_columns(columns, has_token_name=named_token_column is not None)
        self.is_indexed &= 0 not in self.id_columns
        self._choose_tag_column(columns)

    def _detect_id_columns(self, columns: list[tuple[str, ...]]) -> None:
        """Treat leading columns of repeated values as ids. A token index may follow them."""
        if count := len(list(takewhile(is_id_column, columns[:-2]))):
            has_index = self.width - count > 2 and all(map(_INDEX.fullmatch, columns[count]))
            self.id_columns = list(range(count))
            self.token_column = max(self.token_column, count + has_index)

    def _detect_boundary_columns(
        self, columns: list[tuple[str, ...]], *, has_token_name: bool
    ) -> None:
        """Without empty lines, find a token position that restarts, or else a sentence id."""
        self.position_column = find_position_column(columns)
        if self.position_column is not None or self.id_columns:
            return
        if (index := find_sentence_id_column(columns)) is not None:
            self.id_columns = [index]
            if index == self.token_column and not has_token_name:  # after a row index
                self.token_column = min(index + 1, self.width - 1)

    def _choose_tag_column(self, columns: list[tuple[str, ...]]) -> None:
        candidates = [
            index
            for index in range(len(columns))
            if index not in (self.token_column, self.position_column, *self.id_columns)
        ]
        chunk_columns = [
            index
            for index in candidates
            if index > self.token_column and are_chunk_tags(columns[index])
        ]
        # In indexed files, comment columns may follow the tags. Otherwise the tags are last.
        self.tag_column = (
            chunk_columns[0]
            if self.is_indexed and chunk_columns
            else max(chunk_columns or candidates, default=0)
        )
        if self.width == 2 and not chunk_columns and are_chunk_tags(columns[0]):  # B-LOC<tab>Oslo
            self.token_column, self.tag_column = 1, 0

    def _find_header(self, head: list[str], is_required: bool) -> int:
        """Return the header's line number, or 0. Title lines of another width may precede it."""
        title_widths: list[int] = []
        for line_number, line in enumerate(head, 1):
            if self.is_empty(line):
                continue
            cells = self.split(line[:SAMPLE_LENGTH])
            if is_required or (len(cells) not in title_widths and _is_header(cells)):
                return line_number
            # A first line followed by an empty line may be a title, whatever its word count.
            precedes_blank_line = line_number == 1 and self.is_empty("".join(head[1:2]))
            title_widths.append(
                0 if precedes_blank_line and not are_chunk_tags((cells[-1],)) else len(cells)
            )
            if len(title_widths) == _MAX_TITLE_LINES or line.startswith(DOCUMENT_MARKERS):
                break
        return 0

    def is_empty(self, line: str) -> bool:
        return not (line.replace(self.separator, "") if self.separator else line).strip()

    def split(self, line: str) -> list[str]:
        if self.separator:
            line = line.rstrip(self.separator).replace("\r", " ")
            return next(csv.reader([line], delimiter=self.separator)) or [""]
        if self.is_label_studio and _LABEL_STUDIO_COLUMNS in line:
            token, _, tag = line.rpartition(_LABEL_STUDIO_COLUMNS)
            cells = [token, *_LABEL_STUDIO_COLUMNS.split(), tag.strip()]
        elif self._uses_tabs and "\t" in line:
            cells = [cell.strip(" ") for cell in line.rstrip().split("\t", MAX_COLUMNS)]
        else:
            cells = _SPACES.split(line.strip(" \t"), MAX_COLUMNS)
        return (
            [unquote_cell(cell, always=self._is_quoted) for cell in cells] if '"' in line else cells
        )

    def is_comment(self, line: str) -> bool:
        """Whether `line` is a comment, as opposed to a token row such as `#Oslo<tab>B-LOC`."""
        if not line.startswith("#"):
            return False
        is_token = len(self.split(line)) == self.width and self._uses_tabs == ("\t" in line)
        return self.is_indexed or not is_token or bool(_METADATA.match(line))


def _is_header(cells: list[str]) -> bool:
    if _HEADER.fullmatch(" ".join(cells).strip()):
        return True
    has_names = find_token_column(cells) is not None and bool(find_id_columns(cells))
    return has_names and len(cells) > 2 and not are_chunk_tags(cells[-1:])


def _detect_spreadsheet_separator(lines: list[str]) -> str:
    """Return the column delimiter, such as a comma, or "" if it is whitespace."""
    if 2 * sum(len(line.split(None, 1)) > 1 for line in lines) >= len(lines):
        return ""
    layout = detect_layout(lines, ",")
    return layout.separator if layout.is_consistent and layout.separator != "\t" else ""
