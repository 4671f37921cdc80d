"""Reading the inputs of a model whose modality is not text."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_count, log
from dunnock.core.modality import Modality
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source, open_table
from dunnock.formats.tables.rows import Cells, Row, format_quoted_list
from dunnock.formats.texts import BATCH_CHARACTERS, BATCH_TEXTS, choose_text_format

INPUT_COLUMNS = ("input", "path", "text")
"""The default names of the input column, in order of precedence."""


class ValueBatch(NamedTuple):
    """`columns` holds each row's cells. `errors` is keyed by row index; such rows have no value."""

    values: list[Any]
    columns: list[Cells]
    errors: dict[int, str]


def read_values(
    source: Source,
    modality: Modality[Any],
    options: ReadOptions,
    saved_options: ReadOptions,
    on_error: str,
) -> Iterator[ValueBatch]:
    """Pass each row's input cell, unchanged, to `modality.convert_value`.

    Each item of an in-memory `source`, and each line of a plain text file, is one cell.
    """
    if len(options.text_columns) > 1:
        raise SettingsError("This model takes one input. Set text_columns (--text-column) once.")
    names = options.text_columns or (*saved_options.text_columns[:1], *INPUT_COLUMNS)
    if not isinstance(source, str | PathLike):
        items: Any = source
        rows = ((number, {names[0]: item}) for number, item in enumerate(items, 1))
        yield from _convert_rows(rows, "<data>", modality, names, None, on_error)
        return
    with open_table(
        source,
        options.with_defaults(saved_options),
        lambda file: choose_text_format(file, names, on_error),
    ) as table:
        is_pipe = bool(table.file and table.file.is_pipe)
        directory = None if is_pipe else Path(source).absolute().parent
        # A pipe's rows are not batched, because the next read may block.
        max_rows = 1 if is_pipe else BATCH_TEXTS
        yield from _convert_rows(
            iter(table.rows), table.name, modality, names, directory, on_error, max_rows
        )


def _convert_rows(
    rows: Iterator[Row],
    source_name: str,
    modality: Modality[Any],
    names: tuple[str, ...],
    base_directory: Path | None,
    on_error: str,
    max_rows: int = BATCH_TEXTS,
) -> Iterator[ValueBatch]:
    batch, total_size, error_count = ValueBatch([], [], {}), 0, 0
    column = None
    for line, cells in rows:
        try:
            if isinstance(cells, DataError):
                raise cells
            column = column or next((name for name in names if name in cells), None)
            if column is None or column not in cells:
                raise DataError(
                    f"{source_name}:{line}: there is no input column. Expected one of "
                    f"{format_quoted_list([column] if column else dict.fromkeys(names))}; "
                    "set text_columns (--text-column) to use another."
                )
            try:
                value = modality.convert_value(cells[column], base_directory)
            except DataError as error:
                raise DataError(f"{source_name}:{line}: {error}") from None
        except DataError as error:
            if on_error == "stop":
                raise
            batch.errors[len(batch.columns)] = str(error)
            error_count += 1
        else:
            batch.values.append(value)
            total_size += modality.get_size(value)
        batch.columns.append(cells if isinstance(cells, dict) else {})
        if len(batch.columns) == max_rows or total_size >= BATCH_CHARACTERS:
            yield batch
            batch, total_size = ValueBatch([], [], {}), 0
    if batch.columns:
        yield batch
    if error_count:
        log.warning("%s: %s failed.", source_name, format_count(error_count, "row"))
