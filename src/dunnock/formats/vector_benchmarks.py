"""Reader for word vector benchmarks: word similarity pairs and analogies."""

import csv
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dunnock.core.errors import DataError
from dunnock.formats.examples import Dataset, TextExample
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source, Table, detect_format_by_extension, open_table
from dunnock.formats.tables import memory
from dunnock.formats.tables.dialect import SEPARATORS
from dunnock.formats.tables.rows import NUMBER, to_string

_ROW_DESCRIPTIONS = {2: "two words and a number", 4: "four words"}
_MAX_LINE_LENGTH = 10_000
RowShape = tuple[int, int, str]
"""A row's word count, the index of its similarity score, and its separator."""


@dataclass(frozen=True, slots=True)
class Question(TextExample):
    """Two words and their `similarity`, or four that make an analogy. `group` is its section."""

    words: tuple[str, ...]
    similarity: float | None


def read_questions(source: Source, options: ReadOptions) -> Dataset[Question]:
    if isinstance(source, list | tuple):
        source = [
            dict(enumerate(item)) if isinstance(item, list | tuple) else item for item in source
        ]
    with open_table(source, options, _choose_format) as table:
        parsed_rows = list(_parse_questions(table))
    candidates = [question for question, _ in parsed_rows]
    size_counts = Counter(len(question.words) for question in candidates)
    size = max(_ROW_DESCRIPTIONS, key=size_counts.__getitem__)
    if 2 * size_counts[size] <= len(candidates):
        raise DataError(
            f"{table.name} has no word pairs or analogies. Each line needs "
            f"{_ROW_DESCRIPTIONS[2]}, which says how alike they are; or "
            f"{_ROW_DESCRIPTIONS[4]}, such as: man king woman queen."
        )
    has_sections = 2 * sum(question.group is not None for question in candidates) > len(candidates)

    shapes = Counter(shape for _, shape in parsed_rows)

    def is_title(question: Question, shape: RowShape) -> bool:
        is_outlier = shape[0] != size or shapes[shape] == 1 < max(shapes.values())
        return is_outlier or (not question.group if has_sections else _is_header(question.words))

    titles = [question for question, _ in takewhile(lambda row: is_title(*row), parsed_rows[:-1])]
    for title in titles:
        if any(map(str.isdigit, title.text)) and not _is_header(title.text.split()[:2]):
            table.warn(title.place.line, "skipped {} as a title")
    questions = candidates[len(titles) :]
    for invalid in (question for question in questions if len(question.words) != size):
        raise DataError(
            f"{invalid.place}: {invalid.text[:60]!r} is not {_ROW_DESCRIPTIONS[size]}, like the "
            "others."
        )
    if table.name != memory.SOURCE_NAME:
        table.report(len(questions), ["word pairs" if size == 2 else "analogies"])
    digest = hashlib.sha256(
        ascii([(question.words, question.similarity) for question in questions]).encode()
    )
    return Dataset(table.name, questions, digest.hexdigest(), ReadOptions())


def _is_header(words: Sequence[str]) -> bool:
    """Whether `words` are column names, such as word1 and word2, or a, b, c and d."""
    lowercase = [word.lower() for word in words]
    stems = {word.rstrip("1234 _") for word in lowercase}
    return len(set(lowercase)) > 1 and (len(stems) == 1 or lowercase == ["a", "b", "c", "d"])


def _choose_format(file: InputFile) -> str:
    """Select "text" for CSV and TSV too, because comments and headings occur among the rows."""
    extension_format = detect_format_by_extension(file)
    return (
        extension_format if extension_format and extension_format not in ("csv", "tsv") else "text"
    )


def _parse_questions(table: Table) -> Iterator[tuple[Question, RowShape]]:
    """Yield each row with its shape. `words` is empty unless the row is a pair or an analogy."""
    section = None
    for line, row in table.read_all():
        is_line = table.format == "text"
        cells, separator = (
            _split_line(row["text"]) if is_line else (map(to_string, row.values()), "")
        )
        filled = [cell.strip() for cell in cells if cell.strip()]
        text, words, similarity = " ".join(filled), tuple[str, ...](), None
        if text.startswith(":"):
            section = text[1:].strip()
        if not text or text.startswith((":", "#")):
            continue
        if len(filled) > 3 and filled[0].isdecimal():  # A row's number.
            del filled[0]
        if score_index := next(
            (
                score_index
                for score_index in range(2, len(filled))
                if NUMBER.fullmatch(filled[score_index])
            ),
            0,
        ):
            words, similarity = tuple(filled[:2]), float(filled[score_index].replace(",", "."))
        elif len(filled) == 4:
            words = tuple(filled)
        question = Question(text, table.get_location(line), section, words, similarity)
        yield question, (len(words), score_index, separator)


def _split_line(line: str) -> tuple[list[str], str]:
    line = line[:_MAX_LINE_LENGTH].replace("\0", "")
    # Try the comma last: it may be a decimal separator.
    for separator in sorted(SEPARATORS, key=",".__eq__):
        if line.count(separator) > 1:
            line = line.replace("\r", " ")
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True)), separator
    return line.split(), " "
