"""CoNLL and CoNLL-U reader: one token per line, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.formats.annotations.conll_layout import (
    CONLLU_COLUMNS,
    DOCUMENT_MARKERS,
    SAMPLE_LENGTH,
    ConllLayout,
)
from dunnock.formats.annotations.tags import are_chunk_tags
from dunnock.formats.annotations.token_table import SentenceTracker, has_sentence_column
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.rows import Cells, Row, align_tokens


@dataclass
class _Sentence:
    line: int = 0
    text: str | None = None
    rows: list[list[str]] = field(default_factory=list)
    error: DataError | None = None


def looks_like_conll(head: list[str], delimiter: str | None = None) -> bool:
    """Whether `head` is unambiguously token and tag columns rather than lines of text."""
    layout = ConllLayout(head, ReadOptions(delimiter=delimiter))
    lines = [line[:SAMPLE_LENGTH] for line in head[layout.header_line :]]
    rows = [
        layout.split(line)
        for line in lines
        if not layout.is_empty(line) and not layout.is_comment(line)
    ]
    tags = tuple(row[layout.tag_column] for row in rows if len(row) == layout.width)
    if layout.tag_column == layout.token_column or len(tags) < max(3, 0.9 * len(rows)):
        return False
    if any(" " in row[layout.token_column] for row in rows[:3] if len(row) == layout.width):
        return False
    has_boundaries = any(map(layout.is_empty, lines)) or bool(layout.id_columns)
    has_boundaries |= layout.position_column is not None
    if (
        layout.separator or layout.tag_column < layout.token_column
    ):  # A table of labels may look like that too.
        return has_boundaries and are_chunk_tags(tags)
    # Exclude all-uppercase prose: its first words are uppercase too, and its last words rarely
    # repeat.
    uppercase_count = sum(
        row[layout.tag_column].isupper()
        and " " not in row[layout.tag_column]
        and not row[layout.token_column].isupper()
        for row in rows
        if len(row) == layout.width
    )
    are_plain_tags = 2 * uppercase_count > len(tags) and len(set(tags)) <= max(12, len(tags) / 2)
    return (
        layout.names == list(CONLLU_COLUMNS)
        or are_chunk_tags(tags)
        or (has_boundaries and are_plain_tags)
    )


def read_conll(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    """Yield a row for each sentence: its `text`, `tags` and `document`, and all its columns."""
    layout = ConllLayout(file.head, options)
    sentence, document_count, tracker = _Sentence(), 0, SentenceTracker()
    ignores_empty_rows = bool(layout.id_columns) and has_sentence_column(layout.names)
    has_boundary_columns = bool(layout.id_columns) or layout.position_column is not None

    def flush_sentence() -> Iterator[Row]:
        document = f"{file.name}#{document_count}" if document_count else None
        if sentence.error or sentence.rows:
            yield sentence.line, sentence.error or _build_cells(sentence, layout, document)

    for line_number, line in islice(file.lines(), layout.header_line, None):
        if ignores_empty_rows and layout.is_empty(line):
            continue
        if layout.is_empty(line) or line.startswith(DOCUMENT_MARKERS):
            yield from flush_sentence()
            sentence = _Sentence()
            document_count += line.startswith(DOCUMENT_MARKERS) and not layout.is_label_studio
        elif not sentence.line and layout.is_comment(line):
            document_count += bool(re.match(r"#\s*newdoc\b", line))
            if text := re.match(r"#\s*text\s*=\s*(.*)", line):
                sentence.text = text[1].rstrip()
        else:
            row = layout.split(line)
            if has_boundary_columns and len(row) == layout.width:
                is_boundary = tracker.is_boundary(row[index] for index in layout.id_columns)
                if layout.position_column is not None:
                    is_boundary |= tracker.is_restart(row[layout.position_column])
                if is_boundary and sentence.line:
                    yield from flush_sentence()
                    sentence = _Sentence()
            sentence.line = sentence.line or line_number
            if len(row) != layout.width:
                sentence.error = sentence.error or file.error(
                    line_number,
                    f"{line[:60]!r} has {format_count(len(row), 'column')}, but other lines have "
                    f"{layout.width}. Write one token a line, each with the same columns, and "
                    "no title.",
                )
            elif row[layout.token_column].strip() and (not layout.is_indexed or row[0].isdecimal()):
                sentence.rows.append(row)  # Ranges (1-2) and empty nodes (1.1) are not words.
    yield from flush_sentence()


def _build_cells(sentence: _Sentence, layout: ConllLayout, document: str | None) -> Cells:
    columns = list(zip(*sentence.rows, strict=True))
    cells: Cells = {str(column_number): column for column_number, column in enumerate(columns, 1)}
    cells.update(zip(layout.names, columns, strict=False))
    if layout.names:
        cells.update({layout.names[index]: columns[index][0] for index in layout.id_columns})
    cells.update(text=align_tokens(sentence.text, columns[layout.token_column]), document=document)
    if layout.tag_column != layout.token_column:
        cells["tags"] = columns[layout.tag_column]
    return cells
