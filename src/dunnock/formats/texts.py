"""Streaming of prediction inputs in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, log
from dunnock.formats.annotations import label_studio
from dunnock.formats.annotations.conll import looks_like_conll
from dunnock.formats.annotations.webanno import is_webanno
from dunnock.formats.examples import SourceLocation
from dunnock.formats.io.directories import list_files, read_documents
from dunnock.formats.io.encoding_checks import UNDECODED_BYTE
from dunnock.formats.io.input_file import HEAD_LINES, InputFile
from dunnock.formats.io.line_unwrapping import read_paragraphs
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import (
    Source,
    Table,
    describe_columns,
    detect_format_by_extension,
    open_table,
)
from dunnock.formats.tables import memory
from dunnock.formats.tables.columns import TEXT_NAMES, ColumnResolver
from dunnock.formats.tables.delimited import detect_format_by_header
from dunnock.formats.tables.jsonl import looks_like_json
from dunnock.formats.tables.rows import Cells, Row, flatten_translation, join_text_columns, to_text

BATCH_TEXTS, BATCH_PARAGRAPHS = 4096, 256
BATCH_CHARACTERS = 1 << 20


@dataclass(slots=True)
class TextBatch:
    """`columns` holds each row's input cells. `errors` is keyed by index; those texts are ""."""

    texts: list[str]
    columns: list[dict[str, Any]] | None = None
    errors: dict[int, str] = field(default_factory=dict)
    lines: Sequence[int] | None = field(default=None, compare=False)
    """The first line number of each text, for plain text input."""


def read_texts(
    source: Source,
    options: ReadOptions,
    saved_options: ReadOptions | None = None,
    *,
    on_error: Literal["stop", "record"] = "stop",
    split_long_lines: bool = False,
) -> Iterator[TextBatch]:
    """Yield a text for every line, row, sentence or document of `source`, in order.

    With `split_long_lines`, plain text lines may have any length, and very long ones are split.
    With `options.paragraphs`, plain text yields one text per paragraph.
    """
    if isinstance(source, str | PathLike) and options.documents:
        files = list_files(Path(source)) if Path(source).is_dir() else [Path(source)]
        table = Table(str(source), "documents", read_documents(files, options.encoding))
        document_options = ReadOptions(text_columns=("text",), tokenized=options.tokenized)
        yield from _stream_batches(table, document_options, None, on_error)
    elif isinstance(source, str | PathLike) and Path(source).is_dir():
        raise DataError(
            f"{source} is a directory. Set documents (--documents) to read each file as one text."
        )
    else:
        merged_options = options.with_defaults(saved_options)
        choose_format = partial(
            choose_text_format,
            columns=merged_options.text_columns,
            on_error=on_error,
            split_long_lines=split_long_lines,
        )
        with open_table(source, merged_options, choose_format) as table:
            if table.file:
                table.file.splits_long_lines = split_long_lines and table.format == "text"
            yield from _stream_batches(table, options, saved_options, on_error)


def choose_text_format(
    file: InputFile, columns: tuple[str, ...], on_error: str, split_long_lines: bool = False
) -> str:
    if extension_format := detect_format_by_extension(file):
        if extension_format != "tsv":
            return extension_format
        file.keep_invalid_bytes = on_error == "record"
        return "webanno" if is_webanno(file.peek(1)) else "tsv"
    file.keep_invalid_bytes, file.splits_long_lines = on_error == "record", split_long_lines
    lines = file.peek(1 if file.is_pipe or split_long_lines else HEAD_LINES) or [""]
    # Splitting a huge line takes gigabytes, and the csv module raises on a CR inside a line.
    head = [line[:BATCH_CHARACTERS].replace("\r", " ") for line in lines]
    if looks_like_json(head):
        format_name = "jsonl"
    elif is_webanno(head):
        format_name = "webanno"
    elif looks_like_conll(head):
        format_name = "conll"
    elif not (format_name := detect_format_by_header(head[0], (*columns, "text")) or ""):
        return "text"
    # These readers look ahead, which would block interactive input.
    if file.is_pipe and format_name != "jsonl":
        raise DataError(
            f"{file.name} looks like {format_name}. Set input_format (--input-format "
            f"{format_name}), or set it to text to read each line as a text."
        )
    log.info(
        "%s is read as %s. Set input_format='text' (--input-format text) to read each line "
        "as a text.",
        file.name,
        format_name,
    )
    return format_name


def _stream_batches(
    table: Table, options: ReadOptions, saved_options: ReadOptions | None, on_error: str
) -> Iterator[TextBatch]:
    details: list[str] = []
    if table.file:
        table.file.keep_invalid_bytes = on_error == "record"
    if table.file and table.format == "text":
        batches = _read_plain_batches(table.file, options)
    else:
        if options.paragraphs and table.format != "empty":
            log.warning(
                "paragraphs/--paragraphs is for plain text, and has no effect on %s.", table.name
            )
        batches = _read_row_batches(table, options, saved_options, details)
    count = error_count = 0
    for batch in batches:
        if batch.errors and on_error == "stop":
            raise DataError(batch.errors[min(batch.errors)])
        count, error_count = count + len(batch.texts), error_count + len(batch.errors)
        yield batch
    if table.name != memory.SOURCE_NAME:
        table.report(count_source_rows(table, count), details)
    if error_count:
        log.warning("%s: %s failed.", table.name, format_count(error_count, "row"))


def count_source_rows(table: Table, text_count: int) -> int:
    """Return the count for `Table.report`. Plain text may have more lines than texts."""
    return table.file.lines_read if table.file and table.format == "text" else text_count


def _read_plain_batches(file: InputFile, options: ReadOptions) -> Iterator[TextBatch]:
    if options.text_columns:
        raise DataError(
            f"{file.name} is read as plain text, which has no columns. Set input_format "
            "(--input-format), or remove text_columns/--text-column."
        )
    for batch in _batch_paragraphs(file) if options.paragraphs else _batch_lines(file):
        if file.has_invalid_bytes and UNDECODED_BYTE.search("".join(batch.texts)):
            for index, (line, text) in enumerate(zip(batch.lines or (), batch.texts, strict=True)):
                if UNDECODED_BYTE.search(text):
                    batch.texts[index], batch.errors[index] = (
                        "",
                        str(file.create_decode_error(line)),
                    )
        if options.tokenized:
            batch.texts = [to_text(text, tokenized=True) for text in batch.texts]
        yield batch


def _batch_lines(file: InputFile) -> Iterator[TextBatch]:
    first_line = 1
    for block in file.iter_blocks():
        for start in range(0, len(block), BATCH_TEXTS):
            texts = block[start : start + BATCH_TEXTS]
            yield TextBatch(texts, lines=range(first_line, first_line + len(texts)))
            first_line += len(texts)


def _batch_paragraphs(file: InputFile) -> Iterator[TextBatch]:
    for paragraphs in read_paragraphs(file):
        for batch in batched(paragraphs, BATCH_PARAGRAPHS, strict=False):
            yield TextBatch([text for _, text in batch], lines=[line for line, _ in batch])


def _read_row_batches(
    table: Table, options: ReadOptions, saved_options: ReadOptions | None, details: list[str]
) -> Iterator[TextBatch]:
    rows, file = iter(table.rows), table.file
    pipe = file if file and file.is_pipe else None
    head = _read_head(rows, pipe)
    if any(map(_is_nested_pair, head)):
        head, rows = list(map(_flatten_row, head)), map(_flatten_row, rows)
    elif any(map(_is_label_studio_task, head)):
        head, rows = list(map(_flatten_task, head)), map(_flatten_task, rows)
    names = ["text"]
    has_columns = table.format not in ("conll", "webanno")
    if has_columns and (valid_rows := [cells for _, cells in head if isinstance(cells, dict)]):
        columns = ColumnResolver(
            table.name,
            valid_rows,
            ReadOptions(text_columns=options.text_columns),
            saved_options,
            table.get_sheet_hint(),
        )
        names = columns.resolve_text_columns()
        kept = dict.fromkeys(name for cells in valid_rows for name in cells if name not in names)
        details += describe_columns(text=names, kept=kept)

    single_column = names[0] if len(names) == 1 and not options.tokenized else ""
    is_in_record = names == ["text"]
    texts: list[str] = []
    input_cells: list[Cells] = []
    errors: dict[int, str] = {}
    character_count = 0
    for line, cells in chain(head, rows):
        try:
            if isinstance(cells, DataError):
                raise cells
            if file and file.has_invalid_bytes and _drop_undecoded_cells(cells):
                raise file.create_decode_error(line)
            # Fast path: the cell is usually a string.
            if not isinstance(text := cells.get(single_column), str):
                text = _get_text(cells, names, options.tokenized, table.get_location(line))
        except DataError as error:
            errors[len(texts)] = str(error)
            text, cells = "", cells if isinstance(cells, dict) else {}
        else:
            if is_in_record:
                del cells["text"]
            if not text or text.isspace():
                table.warn(line, "found {} with no text")
        texts.append(text)
        input_cells.append(cells)
        character_count += len(text)
        is_full = len(texts) == BATCH_TEXTS or character_count >= BATCH_CHARACTERS
        # Flush before a read from the pipe can block.
        if is_full or (pipe and line == pipe.lines_read):
            yield TextBatch(texts, input_cells if has_columns else None, errors)
            texts, input_cells, errors, character_count = [], [], {}, 0
    if texts:
        yield TextBatch(texts, input_cells if has_columns else None, errors)


def _read_head(rows: Iterator[Row], pipe: InputFile | None) -> list[Row]:
    """Read enough rows to detect the text column, without blocking on `pipe` for more."""
    head: list[Row] = []
    for line, cells in rows:
        head.append((line, cells))
        is_enough = len(head) >= HEAD_LINES or (pipe and line == pipe.lines_read)
        if is_enough and (isinstance(cells, dict) or len(head) >= BATCH_TEXTS):
            break
    return head


def _is_nested_pair(row: Row) -> bool:
    """Whether `row` has a nested `translation` and no text column, which would take precedence."""
    cells = row[1] if isinstance(row[1], dict) else {}
    return isinstance(cells.get("translation"), dict) and cells.keys().isdisjoint(TEXT_NAMES)


def _flatten_row(row: Row) -> Row:
    line, cells = row
    return line, flatten_translation(cells) if isinstance(cells, dict) else cells


def _is_label_studio_task(row: Row) -> bool:
    cells = row[1] if isinstance(row[1], dict) else {}
    return label_studio.is_task(cells) and cells.keys().isdisjoint(TEXT_NAMES)


def _flatten_task(row: Row) -> Row:
    """Keep a Label Studio task's `id` and `data`, and drop its annotations."""
    line, cells = row
    if isinstance(cells, dict) and label_studio.is_task(cells):
        return line, ({"id": cells["id"]} if "id" in cells else {}) | cells["data"]
    return row


def _get_text(cells: Cells, names: list[str], tokenized: bool, location: SourceLocation) -> str:
    if all(name not in cells or isinstance(cells[name], dict) for name in names):
        raise DataError(
            f"{location}: there is no text in {names[0]!r}. Add it, or set "
            "text_columns/--text-column."
        )
    return join_text_columns(cells, names, tokenized)


def _drop_undecoded_cells(cells: Cells) -> bool:
    """Remove the cells that could not be decoded. Return whether there were any."""
    undecoded = [
        name
        for name, cell in cells.items()
        if isinstance(cell, str) and UNDECODED_BYTE.search(cell)
    ]
    for name in undecoded:
        del cells[name]
    return bool(undecoded)
