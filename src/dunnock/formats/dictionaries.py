"""Bilingual dictionary reader: a table, MUSE word pairs, or hunalign's `target @ source`."""

import re
from collections.abc import Iterator, Mapping

from dunnock.core.errors import DataError
from dunnock.formats.io.input_file import HEAD_LINES, InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.pairs import SOURCE_NAMES, TARGET_NAMES, choose_pair_format, extract_pairs
from dunnock.formats.readers import Source, Table, open_table
from dunnock.formats.tables.dialect import detect_layout
from dunnock.formats.tables.rows import NUMBER, Cells

_STANDARD_NAMES = (*SOURCE_NAMES, "word", "term"), TARGET_NAMES
_PAIR_SEPARATOR = re.compile(r"\s+(@|=|-|–|:|->|=>|→|\|\|\|)\s+")


def read_dictionary(source: Source, options: ReadOptions) -> list[tuple[str, str]]:
    """Return (word, translation) pairs, one for each translation of a word."""
    if isinstance(source, Mapping):
        entries = (
            (word, [value] if isinstance(value, str) else value) for word, value in source.items()
        )
        source = [
            (word, translation) for word, translations in entries for translation in translations
        ]
    with open_table(source, options, _choose_format) as table:
        rows = table.read_all()
    if table.format == "text":
        # As in a table, the first row may name the languages.
        table.format = "words"
        if not (rows := list(_split_lines(table, _drop_title(table, rows)))):
            raise DataError(
                f"{table.name} has no pairs of words. Write a word and its translation on each "
                "line, with a tab or a space between them."
            )
    pairs = extract_pairs(table, rows, options, None, _STANDARD_NAMES).examples
    return [(pair.text, pair.target) for pair in pairs]


def _choose_format(file: InputFile) -> str:
    format_name = choose_pair_format(file)
    if format_name not in ("text", "csv", "tsv"):
        return format_name
    layout = detect_layout(file.head, "\t" if format_name == "tsv" else ",")
    if format_name == "text":
        return "csv" if layout.is_consistent else format_name
    return format_name if layout.row_count else "text"


def _drop_title(table: Table, rows: list[tuple[int, Cells]]) -> list[tuple[int, Cells]]:
    """Drop leading comment lines, or a first line followed by the only empty line."""
    lines = "\n".join(cells["text"].strip() for _, cells in rows[:HEAD_LINES]).rstrip()
    title = re.match(r"\n*(?:(?:# *\w.*\n)+|.+\n\n(?!(?s:.*)\n\n))", lines)
    count = title[0].rstrip().count("\n") + 1 if title else 0
    if count:
        table.warn(count, "skipped {} as a title")
    return rows[count:]


def _split_lines(table: Table, rows: list[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
    for line, cells in rows:
        words = cells["text"].split()
        parts = _PAIR_SEPARATOR.split(" ".join(words))
        if len(parts) == 3:
            words = parts[::-2] if parts[1] == "@" else parts[::2]
        elif len(words) == 3 and NUMBER.fullmatch(words[2]):  # a score
            words.pop()
        if len(words) == 2:
            yield line, {"1": words[0], "2": words[1]}
        elif words:
            table.warn(line, "skipped {} with no plain pair; put a tab between phrases")
