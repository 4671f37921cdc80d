"""Joining hard-wrapped lines into paragraphs, for `ReadOptions.paragraphs`."""

from collections.abc import Iterator

from dunnock.core.messages import format_count
from dunnock.formats.io.input_file import InputFile

SOFT_LIMIT, HARD_LIMIT = 20_000, 40_000
"""Paragraph lengths in characters that force a split: at a sentence-final line; at any line."""


def read_paragraphs(file: InputFile) -> Iterator[list[tuple[int, str]]]:
    """Yield the paragraphs that each block of `file` completes, with their first line numbers."""
    parts: list[str] = []
    line_number = first_line = length = paragraph_count = 0
    for block in file.iter_blocks():
        paragraphs = []
        for line in block:
            line_number += 1
            if text := line.strip():
                if not parts:
                    first_line, length = line_number, 0
                parts.append(text)
                length += len(text)
            if parts and (not text or length > _get_limit(text)):
                paragraphs.append((first_line, " ".join(parts)))
                parts = []
        paragraph_count += len(paragraphs)
        yield paragraphs
    if parts:
        yield [(first_line, " ".join(parts))]
    file.notes.append(format_count(paragraph_count + bool(parts), "paragraph"))


def _get_limit(line: str) -> int:
    ends_sentence = line.rstrip("\"'”’»)").endswith((".", "!", "?", "…"))
    return SOFT_LIMIT if ends_sentence else HARD_LIMIT
