"""Readers for one text per line, optionally after its label as in SST-2, TREC and fastText."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from dunnock.formats.io.input_file import InputFile
from dunnock.formats.io.line_unwrapping import read_paragraphs
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.delimited import unquote_cell
from dunnock.formats.tables.rows import Row

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_CSV_LABELS = re.compile(r'(?:[,; ]*+"?__label__[^\s,;"]++"?)++[,;]')
_CODE = re.compile(r"[-+]?[\d.,]+|\S+[:_]\S+|[A-Z]{2,}\S*")


def read_plain(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    texts = chain.from_iterable(read_paragraphs(file)) if options.paragraphs else file.lines()
    return ((line_number, {"text": text}) for line_number, text in texts)


def read_label_first(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    if title_line_count := _count_title_lines(file.head):
        file.notes.append(f"a title down to line {title_line_count}")
    for line_number, line in islice(file.lines(), title_line_count, None):
        if words := line.split("\t", 1) if "\t" in line.strip() else line.split(None, 1):
            yield line_number, {"label": words[0], "text": "".join(words[1:])}


def _count_title_lines(head: list[str]) -> int:
    """Count the leading lines without a label code, if many lines follow that all have one."""
    starts = [
        (line_number, line.split(None, 1)[0])
        for line_number, line in enumerate(head, 1)
        if line.strip()
    ]
    non_code_lines = [line_number for line_number, word in starts if not _CODE.fullmatch(word)]
    is_at_top = non_code_lines == [line_number for line_number, _ in starts[: len(non_code_lines)]]
    has_blank_line = (
        non_code_lines and not "".join(head[non_code_lines[-1] : non_code_lines[-1] + 1]).strip()
    )
    return (
        non_code_lines[-1]
        if has_blank_line and is_at_top and 10 * len(non_code_lines) <= len(starts)
        else 0
    )


def read_fasttext(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    """Read fastText lines, including comma-separated labels and CSV rows like `__label__a,text`."""
    labelled_lines = [line for line in file.head if "__label__" in line]
    is_csv = sum(bool(_CSV_LABELS.match(line)) for line in labelled_lines) > 0.8 * len(
        labelled_lines
    )
    for line_number, line in file.lines():
        if not line.strip():
            continue
        if is_csv and (match := _CSV_LABELS.match(line)):
            label_field = match[0].replace('"', "")
            text = unquote_cell(line[match.end() :].strip(), always=True)
        else:
            label_field = " ".join(f"__label__{label}" for label in FASTTEXT_LABEL.findall(line))
            text = FASTTEXT_LABEL.sub("", line)
        labels = [label.rstrip(",;| ") for label in label_field.split("__label__")[1:]]
        yield line_number, {"label": labels or None, "text": text}


def starts_with_labels(head: list[str]) -> bool:
    """Whether the first words of the lines are labels: codes, or few distinct values."""
    words = [line.split(None, 1)[0] for line in head if line.strip()]
    code_count = sum(bool(_CODE.fullmatch(word)) for word in words)
    return code_count >= 0.9 * len(words) or len(set(words)) <= max(3, len(words) / 8)
