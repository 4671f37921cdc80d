"""Reader for text pairs: two line-aligned files, or a table with source and target columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.formats.annotations.m2 import looks_like_m2
from dunnock.formats.examples import Dataset, TextPair, compute_content_hash
from dunnock.formats.io.input_file import InputFile, open_input
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import (
    Source,
    SourceOpener,
    Table,
    TableSource,
    describe_columns,
    detect_format_by_extension,
    open_table,
)
from dunnock.formats.tables.columns import (
    find_column,
    find_group_column,
    format_choices,
    split_name_words,
)
from dunnock.formats.tables.grid import MAX_TITLE_ROWS
from dunnock.formats.tables.jsonl import looks_like_json
from dunnock.formats.tables.language_columns import list_columns, select_language_columns
from dunnock.formats.tables.rows import NUMBER, Cells, Row, flatten_translation, to_string
from dunnock.formats.tmx import looks_like_xml

SOURCE_NAMES = ("source", "src", "source text", "input", "original", "question", "wrong", "text")
TARGET_NAMES = (
    "target",
    "tgt",
    "trg",
    "target text",
    "output",
    "translation",
    "reference",
    "answer",
    "summary",
    "corrected",
    "right",
)
SideNames = tuple[tuple[str, ...], tuple[str, ...]]
"""The standard names of the source column and of the target column."""
_COLUMNLESS_FORMATS = ("text", "m2")
_ATTRIBUTION = re.compile(r"CC[- ]?(BY|0)\b|Attribution:")
_URL = re.compile(r"https?://\S+")
_LANGUAGE_CODES = """af ar bg bn ca cs cy da de el en es et eu fa fi fr ga he hi hr hu id is it ja
    ko lt lv ms nb nl no pl pt ro ru sk sl sq sr sv sw ta th tr uk ur vi zh ara ces deu eng fra
    ita jpn kor nld pol por rus spa zho""".split()  # noqa: SIM905
_LANGUAGES = """arabic chinese czech danish dutch english finnish french german greek hebrew hindi
    hungarian indonesian italian japanese korean norwegian persian polish portuguese romanian
    russian spanish swedish thai turkish ukrainian vietnamese deutsch englisch français anglais
    español inglés italiano inglese português nederlands""".split()  # noqa: SIM905


@dataclass(frozen=True)
class AlignedFiles(TableSource):
    """Parallel files: line n of `target` is the output for line n of `source`."""

    source: str
    target: str
    encoding: str | None

    def build_table(self, open_source: SourceOpener) -> Table:
        table = Table(self.source, "text", ())
        table.rows = self._read_rows(table, self.encoding)
        return table

    def _read_rows(self, table: Table, encoding: str | None) -> Iterator[Row]:
        with (
            open_input(self.source, encoding) as source_file,
            open_input(self.target, encoding) as target_file,
        ):
            table.file, lengths = source_file, [0, 0]
            for pair in zip_longest(source_file.lines(), target_file.lines(), fillvalue=(0, "")):
                # Trailing empty lines do not count as a length mismatch.
                lengths = [
                    line_number if line.strip() else length
                    for (line_number, line), length in zip(pair, lengths, strict=True)
                ]
                yield max(pair)[0], {"source": pair[0][1], "target": pair[1][1]}
            if max(lengths) > min(source_file.lines_read, target_file.lines_read):
                raise DataError(
                    f"{source_file.name} has {format_count(source_file.lines_read, 'line')}, and "
                    f"{target_file.name} has {target_file.lines_read:,}. Aligned files must "
                    "have equal line counts: look for a line that is missing or split in two."
                )
            source_file.notes.append(
                f"aligned with {target_file.name} ({target_file.encoding or 'ascii'})"
            )


def align_files(
    sources: Sequence[Source], options: ReadOptions, *, allow_unpaired: bool = False
) -> list[Source]:
    """Pair consecutive plain text files as `AlignedFiles`. Tables are returned unchanged."""
    grouped: list[Source] = []
    pending_path = None
    for source in sources:
        if len(sources) == 1 or not _is_plain_text(source, options):
            grouped.append(source)
        elif pending_path is None:
            pending_path = str(source)
        else:
            grouped.append(AlignedFiles(pending_path, str(source), options.encoding))
            pending_path = None
    if pending_path and not allow_unpaired:
        raise _create_unpaired_error(pending_path)
    return [*grouped, pending_path] if pending_path else grouped


def read_pairs(
    source: Source, options: ReadOptions, saved_options: ReadOptions | None
) -> Dataset[TextPair]:
    with open_table(source, options.with_defaults(saved_options), choose_pair_format) as table:
        rows = table.read_all()
    return extract_pairs(table, rows, options, saved_options)


def extract_pairs(
    table: Table,
    rows: list[tuple[int, Cells]],
    options: ReadOptions,
    saved_options: ReadOptions | None,
    standard_names: SideNames = (SOURCE_NAMES, TARGET_NAMES),
) -> Dataset[TextPair]:
    """Resolve the source and target columns of `table`, and convert `rows` to pairs."""
    rows = [(line, flatten_translation(cells)) for line, cells in rows]
    if table.format == "text" and "target" not in rows[0][1]:
        raise _create_unpaired_error(table.name)
    if options.header is None and not table.is_continued:
        _extract_header(table, rows, standard_names)
    if names := table.late_header:
        rows = [
            (line, {names.get(key, key): cell for key, cell in cells.items()})
            for line, cells in rows
        ]
    records = [cells for _, cells in rows]
    if table.format == "tmx":
        source_column, target_column = select_language_columns(
            table, records, options, saved_options or ReadOptions()
        )
    else:
        source_column, target_column = _resolve_pair_columns(
            table, list_columns(records), records[:200], options, saved_options, standard_names
        )
    columns = list_columns(records)
    group_column = find_group_column(table.name, columns, options)
    examples = []
    for line, cells in rows:
        if any(isinstance(cells.get(name), list | dict) for name in (source_column, target_column)):
            raise DataError(
                f"{table.get_location(line)}: the source or target is a list. Write one pair of "
                "strings per row."
            )
        text, target = (
            " ".join(to_string(cells.get(name)).split()) for name in (source_column, target_column)
        )
        if text and target:
            group_id = to_string(cells.get(group_column or "")).strip() or None
            examples.append(TextPair(text, table.get_location(line), group_id, target))
        elif text or target:
            table.warn(line, f"skipped {{}} with an empty {'target' if text else 'source'}")
    unused = [name for name in columns if name not in (source_column, target_column, group_column)]
    details = describe_columns(
        source=[source_column], target=[target_column], groups=[group_column], unused=unused
    )
    has_names = table.format not in _COLUMNLESS_FORMATS
    table.report(len(examples), details if has_names else ())
    if not examples and not table.is_continued:
        raise DataError(
            f"{table.name}: no row has both a source and a target. Check text_columns "
            "(--text-column) and label_column (--target-column)."
        )
    resolved = (
        ReadOptions(text_columns=(source_column,), label_column=(target_column,))
        if has_names
        else ReadOptions()
    )
    return Dataset(table.name, examples, compute_content_hash(examples), resolved)


def _resolve_pair_columns(
    table: Table,
    names: list[str],
    rows: list[Cells],
    options: ReadOptions,
    saved_options: ReadOptions | None,
    standard_names: SideNames,
) -> tuple[str, str]:
    """Return the source and target columns.

    Precedence: `options`, `saved_options`, `standard_names`, and then the only two text columns in
    order.
    """
    if table.format in _COLUMNLESS_FORMATS:
        return "source", "target"
    saved_options, selected = saved_options or ReadOptions(), []
    for requested, saved_names, default_names, flag in (
        (
            options.text_columns,
            saved_options.text_columns,
            standard_names[0],
            "text_columns/--text-column",
        ),
        (
            options.label_column,
            saved_options.label_column,
            standard_names[1],
            "label_column/--target-column",
        ),
    ):
        name = find_column(requested[0], names, allow_number=True) if requested else None
        if len(requested) > 1 or (requested and not name):
            raise DataError(f"{table.name}: name one of its columns. {format_choices(flag, names)}")
        matches = (find_column(candidate, names) for candidate in (*saved_names, *default_names))
        selected.append(name or next(filter(None, matches), None))
    # An explicit column takes precedence over the other side's default.
    if selected[0] == selected[1]:
        selected[bool(options.text_columns)] = None
    remaining = [name for name in names if name not in selected and _has_text(name, rows)]
    if len(remaining) > selected.count(None):
        remaining = [name for name in remaining if not _is_metadata(name, rows)]
    if selected.count(None) not in (0, len(remaining)):
        raise DataError(
            f"{table.name}: cannot tell which columns hold the source and the target. "
            + format_choices("text_columns/--text-column and label_column/--target-column", names)
        )
    source_column, target_column = (name or remaining.pop(0) for name in selected)
    return source_column, target_column


def _is_metadata(name: str, rows: list[Cells]) -> bool:
    """Whether the column is a constant, such as a language code, or has only URLs."""
    values = [value for cells in rows if (value := to_string(cells.get(name)).strip())]
    is_constant = len(values) > 3 and len(set(values)) == 1
    return is_constant or all(map(_URL.fullmatch, values))


def _has_text(name: str, rows: list[Cells]) -> bool:
    values = [value for cells in rows if (value := to_string(cells.get(name)).strip())]
    is_counter = all(map(NUMBER.fullmatch, values)) and len(rows[0]) > 2
    is_attribution = 2 * sum(bool(_ATTRIBUTION.match(value)) for value in values) > len(values)
    return (
        bool(values)
        and not (is_counter or is_attribution)
        and split_name_words(name)[-1:] != ["id"]
    )


def _extract_header(table: Table, rows: list[tuple[int, Cells]], standard_names: SideNames) -> None:
    """Move a header of language or column names from `rows` to `table.late_header`.

    An uncertain header is kept as data, so that no row is lost.
    """
    filled_counts = [
        sum(map(bool, map(to_string, cells.values()))) for _, cells in rows[:MAX_TITLE_ROWS]
    ]
    header_index = next(
        (index for index, count in enumerate(filled_counts) if count > 1), 0
    )  # A title is one cell.
    names = {key: to_string(cell).strip() for key, cell in rows[header_index][1].items()}
    if not (table.file and all(map(str.isdecimal, names)) and len({*names.values()}) == len(names)):
        return
    next_row = rows[header_index + 1][1] if header_index + 1 < len(rows) else {}
    if any(name and to_string(next_row.get(key)).strip() == name for key, name in names.items()):
        return  # Every row starts with the same language codes, so they are data.
    known_names = (*standard_names[0], *standard_names[1], *_LANGUAGES)
    words = [split_name_words(name) or [""] for name in names.values()]
    is_code = [
        name_words[0] in _LANGUAGE_CODES and len("".join(name_words)) <= 6 for name_words in words
    ]  # "pt-BR"
    is_known = [" ".join(name_words) in known_names for name_words in words]
    is_beside_english = ["english"] in words and all(len(name_words) == 1 for name_words in words)
    if sum(is_code) > 1 or sum(is_known) > 1 or is_beside_english:
        table.late_header |= names
        table.file.notes[:] = [remark for remark in table.file.notes if remark != "no header"]
        del rows[: header_index + 1]


def _is_plain_text(source: Source, options: ReadOptions) -> bool:
    if not isinstance(source, str | PathLike):
        return False
    if options.input_format or not Path(source).is_file():  # A pipe can be read only once.
        return options.input_format in (None, "text", "txt")
    with open_input(source, options.encoding) as file:
        if choose_pair_format(file) != "text":
            return False
        delimiter = options.delimiter
        return not (delimiter and all(delimiter in line for line in file.head if line.strip()))


def choose_pair_format(file: InputFile) -> str:
    if extension_format := detect_format_by_extension(file):
        return extension_format
    if looks_like_xml(file):
        return "tmx"
    if looks_like_json(file.head):
        return "jsonl"
    if looks_like_m2(file.head):
        return "m2"
    lines = [line for line in file.head if line.strip()]
    return "tsv" if 2 * sum("\t" in line for line in lines) > len(lines) else "text"


def _create_unpaired_error(name: str) -> DataError:
    return DataError(
        f"{name} has only one side. Give the file with the other side after it (for dev, "
        "repeat --dev), or give a table with two columns. If it is one, set delimiter "
        "(--delimiter)."
    )
