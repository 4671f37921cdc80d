"""Reader selection, and logging of how a source was read."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.core.registry import Registry
from dunnock.formats.annotations.conll import looks_like_conll, read_conll
from dunnock.formats.annotations.conllu_rows import read_sentences
from dunnock.formats.annotations.m2 import read_m2
from dunnock.formats.annotations.webanno import read_webanno
from dunnock.formats.examples import SourceLocation
from dunnock.formats.io.directories import list_files
from dunnock.formats.io.input_file import InputFile, open_input
from dunnock.formats.options import ReadOptions
from dunnock.formats.plain_lines import read_fasttext, read_label_first, read_plain
from dunnock.formats.tables import memory
from dunnock.formats.tables.delimited import read_csv, read_tsv
from dunnock.formats.tables.jsonl import read_jsonl
from dunnock.formats.tables.parquet import read_parquet
from dunnock.formats.tables.rows import Cells, Reader, Row, format_quoted_list
from dunnock.formats.tables.xlsx import read_xlsx
from dunnock.formats.tmx import read_tmx


class TableSource(ABC):
    """A source that is not a single file and builds its own `Table`."""

    @abstractmethod
    def build_table(self, open_source: SourceOpener) -> Table: ...


Source = str | PathLike[str] | Iterable[Any] | TableSource
"""A path, "-" for standard input, a data frame, or pairs or dicts."""
SourceOpener = Callable[[Source], AbstractContextManager["Table"]]
type RowConverter = Callable[[Iterator[tuple[int, Cells]], Table], Iterable[Row]]

_BUILT_IN_READERS: dict[str, Reader] = {
    "text": read_plain,
    "label-first": read_label_first,
    "fasttext": read_fasttext,
    "csv": read_csv,
    "tsv": read_tsv,
    "jsonl": read_jsonl,
    "xlsx": read_xlsx,
    "parquet": read_parquet,
    "conll": read_conll,
    "webanno": read_webanno,
    "m2": read_m2,
    "tmx": read_tmx,
    "treebank": lambda file, _: (
        (sentence.line, {"sentence": sentence}) for sentence in read_sentences(file)
    ),
}
_FORMAT_ALIASES = {
    "txt": "text",
    **dict.fromkeys(("json", "ndjson"), "jsonl"),
    **dict.fromkeys(("xls", "xlsm", "ods"), "xlsx"),
    **dict.fromkeys(("conllu", "iob", "iob2", "bio"), "conll"),
}
READERS: Registry[Reader] = Registry("reader", _BUILT_IN_READERS)


@dataclass
class Table:
    """The rows of one source, with the metadata for log and error messages."""

    name: str
    format: str
    rows: Iterable[Row]
    file: InputFile | None = None
    documents: list[Path] = field(default_factory=list)  # if each row is a file
    # header detected by a task
    late_header: dict[str, str] = field(default_factory=dict)
    is_continued: bool = False  # true for every shard after the first
    _warnings: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Line numbers by template. Shards share it, so the first reports warnings from the scan."""

    def get_sheet_hint(self) -> str:
        return self.file.sheet_hint if self.file else ""

    def get_location(self, line: int) -> SourceLocation:
        return (
            SourceLocation(str(self.documents[line - 1]), 1)
            if self.documents
            else SourceLocation(self.name, line)
        )

    def read_all(self) -> list[tuple[int, Cells]]:
        """Return all rows. Raise `DataError` at the first invalid row, or if there are none."""
        rows = list(_raise_errors(self.rows))
        if not rows:
            problem = "is empty" if self.format == "empty" else "has no rows of data"
            raise DataError(f"{self.name} {problem}. Check that it is the right file.")
        return rows

    def check_keys(
        self, rows: list[tuple[int, Cells]], used_keys: list[str], conflicting_keys: list[str]
    ) -> None:
        """Raise if a record has none of `used_keys`, or any of `conflicting_keys`."""
        if self.format not in ("jsonl", "in memory"):
            return
        for line, cells in rows:
            if cells and (
                cells.keys().isdisjoint(used_keys) or not cells.keys().isdisjoint(conflicting_keys)
            ):
                raise DataError(
                    f"{self.get_location(line)}: this record has {format_quoted_list(cells)}, "
                    f"where others have {format_quoted_list(used_keys)}. Give all records the "
                    "same keys."
                )

    def warn(self, line: int, template: str) -> None:
        """Record `line` for a warning `template`, in which {} becomes the row count."""
        self._warnings[template].append(line)

    def report(self, row_count: int, details: Iterable[str] = ()) -> None:
        """Log a one-line summary of how the source was read, and then the recorded warnings."""
        summary = [self.format]
        if self.file and (self.file.encoding or self.file.lines_read):
            summary.append(self.file.encoding or "ascii")
        summary += [
            *(self.file.notes if self.file else []),
            format_count(row_count, self._get_row_noun()),
        ]
        if not self.is_continued:
            log.info("Read %s: %s.", self.name, "; ".join([", ".join(summary), *details]))
        for template, lines in self._warnings.items():
            locations = [self.documents[line - 1] for line in lines] if self.documents else lines
            noun = "" if self.documents else "line " if len(lines) == 1 else "lines "
            template = template.format(format_count(len(lines), self._get_row_noun()))
            log.warning(
                "%s: %s (%s%s).", self.name, template, noun, format_truncated_list(locations)
            )
        self._warnings.clear()

    def _get_row_noun(self) -> str:
        if self.format in ("conll", "webanno", "treebank", "m2"):
            return "sentence"
        return {"text": "line", "documents": "file"}.get(self.format, "row")


def describe_columns(**roles: Iterable[str | None]) -> list[str]:
    """Return phrases like "text: 'subject', 'body'" for the roles that have columns."""
    return [
        f"{role}: {quoted_names}"
        for role, names in roles.items()
        if (quoted_names := format_quoted_list(filter(None, names), 8))
    ]


@contextmanager
def open_table(
    source: Source,
    options: ReadOptions,
    choose_format: Callable[[InputFile], str],
    read_directory: Callable[[Path, list[Path], str | None], Iterable[Row]] | None = None,
    convert_rows: RowConverter | None = None,
) -> Iterator[Table]:
    """Open any `source`. `choose_format` is called unless `options` determine the format.

    `convert_rows` receives all rows, before a streamed source is split into shards.
    """
    if isinstance(source, TableSource):
        yield source.build_table(
            lambda inner: open_table(inner, options, choose_format, read_directory, convert_rows)
        )
        return
    with _open_source(source, options, choose_format, read_directory) as table:
        if convert_rows:
            table.rows = convert_rows(_raise_errors(table.rows), table)
        yield table


@contextmanager
def _open_source(
    source: str | PathLike[str] | Iterable[Any],
    options: ReadOptions,
    choose_format: Callable[[InputFile], str],
    read_directory: Callable[[Path, list[Path], str | None], Iterable[Row]] | None,
) -> Iterator[Table]:
    if not isinstance(source, str | PathLike):
        yield Table(memory.SOURCE_NAME, "in memory", memory.read_memory(source))
    elif source != "" and (directory := Path(source)).is_dir():
        if read_directory is None:
            raise DataError(f"{directory} is a directory. Specify a file in it.")
        files = list_files(directory)
        rows = read_directory(directory, files, options.encoding)
        yield Table(str(directory), "documents", rows, documents=files)
    else:
        with open_input(source, options.encoding) as file:
            if file.is_empty:
                yield Table(file.name, "empty", (), file)
                return
            name = options.input_format or _get_delimited_format(file, options)
            name = (name or choose_format(file)).lower()
            name = _FORMAT_ALIASES.get(name, name)
            yield Table(file.name, name, _read_lazily(READERS[name], file, options), file)


def detect_format_by_extension(file: InputFile) -> str | None:
    """Return the reader name for the extension, or None if it is unknown or ambiguous (.txt)."""
    name = _FORMAT_ALIASES.get(file.extension, file.extension)
    if name in ("", "text"):
        return None
    return name if name in _BUILT_IN_READERS or name in READERS.list_names() else None


def _get_delimited_format(file: InputFile, options: ReadOptions) -> str | None:
    """Return the format implied by `options.delimiter`, unless the extension names another."""
    if not options.delimiter or detect_format_by_extension(file) not in (None, "csv", "tsv"):
        return None
    if looks_like_conll(file.head, options.delimiter):
        return "conll"
    return "tsv" if options.delimiter == "\t" else "csv"


def _raise_errors(rows: Iterable[Row]) -> Iterator[tuple[int, Cells]]:
    for line, cells in rows:
        if isinstance(cells, DataError):
            raise cells
        yield line, cells


def _read_lazily(reader: Reader, file: InputFile, options: ReadOptions) -> Iterator[Row]:
    yield from reader(file, options)
