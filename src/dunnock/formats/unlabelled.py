"""Reader for raw texts, used for language modelling and pseudo-labelling."""

from functools import partial
from os import PathLike
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.formats.examples import Dataset, TextExample, compute_content_hash
from dunnock.formats.io.directories import read_documents
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source, Table, describe_columns, open_table
from dunnock.formats.tables.columns import ColumnResolver
from dunnock.formats.tables.rows import join_text_columns
from dunnock.formats.texts import choose_text_format, count_source_rows

_COLUMNLESS_FORMATS = ("text", "conll", "documents", "empty")


def read_raw(
    source: Source, options: ReadOptions, remembered: ReadOptions | None, purpose: str = ""
) -> Dataset[TextExample]:
    """Read the non-blank texts of `source`. Each file in a directory is one text."""
    merged_options = options.with_defaults(remembered)
    choose_format = partial(
        choose_text_format, columns=merged_options.text_columns, on_error="stop"
    )
    if options.documents and isinstance(source, str | PathLike) and Path(source).is_file():
        table = Table(str(source), "documents", read_documents([Path(source)], options.encoding))
        rows = table.read_all()
    else:
        with open_table(
            source, merged_options, choose_format, lambda _, *rest: read_documents(*rest)
        ) as table:
            rows = table.read_all() if table.format != "empty" else []
    names, details, has_columns = ["text"], [], table.format not in _COLUMNLESS_FORMATS
    if has_columns:
        column_options = ReadOptions(text_columns=options.text_columns)
        columns = ColumnResolver(
            table.name,
            [cells for _, cells in rows],
            column_options,
            remembered,
            table.get_sheet_hint(),
        )
        names = columns.resolve_text_columns()
        details = describe_columns(text=names, unused=columns.get_unused_columns())
    texts = ((line, join_text_columns(cells, names, options.tokenized)) for line, cells in rows)
    examples = [
        TextExample(text, table.get_location(line), None) for line, text in texts if text.strip()
    ]
    if not examples and not table.is_continued:
        raise DataError(f"{table.name} has no text{purpose}.")
    table.report(
        count_source_rows(table, len(examples)) if options.paragraphs else len(examples), details
    )
    resolved = ReadOptions(text_columns=tuple(names) if has_columns else ())
    return Dataset(table.name, examples, compute_content_hash(examples), resolved)


def read_unlabelled(
    source: Source, options: ReadOptions, saved_options: ReadOptions | None, column: str | None
) -> Dataset[TextExample]:
    """Read texts for pseudo-labelling.

    If `saved_options` is given, `options` describe the labelled data: only `encoding`, `tokenized`
    and `paragraphs` apply here, and the saved columns are defaults.
    """
    if saved_options is not None:
        options = ReadOptions(
            encoding=options.encoding, tokenized=options.tokenized, paragraphs=options.paragraphs
        )
    options = options.model_copy(update={"text_columns": (column,)} if column else {})
    try:
        return read_raw(source, options, saved_options, " for the teacher to label")
    except DataError as error:
        raise DataError(
            str(error).replace(
                "text_columns/--text-column", "unlabelled_column/--unlabelled-column"
            )
        ) from None
