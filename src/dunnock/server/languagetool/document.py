"""Maps between a client's source text with markup and the prose that a corrector reads."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from dunnock.server.responses import HttpError
from dunnock.tasks.correct.segments import find_code_blocks

MIN_SECTION_LENGTH = 2000
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_NON_BMP_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


class DocumentPart(NamedTuple):
    source_text: str
    prose_text: str
    is_markup: bool = False


class TextRun(NamedTuple):
    """A prose span without markup. A prose offset plus `shift` is the source offset."""

    start: int
    end: int
    shift: int


class Document:
    def __init__(self, parts: Iterable[DocumentPart]) -> None:
        self._runs: list[TextRun] = []
        source, prose, offset, shift, follows_text = [], [], 0, 0, False
        for source_text, prose_text, is_markup in parts:
            if source_text or prose_text:
                if not is_markup:
                    start = self._runs.pop().start if follows_text else offset
                    self._runs.append(TextRun(start, offset + len(prose_text), shift))
                source.append(source_text)
                prose.append(prose_text)
                offset, shift, follows_text = (
                    offset + len(prose_text),
                    shift + len(source_text) - len(prose_text),
                    not is_markup,
                )
        self.source, self.prose = "".join(source), "".join(prose)

    def split_sections(self) -> Iterator[tuple[int, str]]:
        """Yield (offset, text) sections, split at blank lines so that a timeout can take effect."""
        start, blocks = 0, list(find_code_blocks(self.prose))
        while start < len(self.prose):
            end = self._find_section_end(start + MIN_SECTION_LENGTH, blocks)
            yield start, self.prose[start:end]
            start = end

    def _find_section_end(self, min_end: int, blocks: list[tuple[int, int]]) -> int:
        """Skip blank lines in or just before a code block, which would then be read as prose."""
        for blank in _BLANK_LINE.finditer(self.prose, min_end):
            started_block_count = bisect_right(blocks, blank.end(), key=itemgetter(0))
            if not started_block_count or blocks[started_block_count - 1][1] <= blank.end():
                return blank.end()
        return len(self.prose)

    def map_edit_to_source(
        self, start: int, end: int, replacement: str
    ) -> tuple[int, int, str] | None:
        """Convert an edit's prose offsets to source offsets. Return None if it alters markup."""
        first_run = bisect_right(self._runs, start, key=attrgetter("end"))
        for run in self._runs[first_run : bisect_left(self._runs, end, key=attrgetter("start"))]:
            left, right = max(start, run.start), min(end, run.end)
            prefix, suffix = self.prose[start:left], self.prose[right:end]
            if replacement.startswith(prefix) and replacement.removeprefix(prefix).endswith(suffix):
                inner_replacement = replacement.removeprefix(prefix).removesuffix(suffix)
                return left + run.shift, right + run.shift, inner_replacement
        return None

    def count_utf16_units(self, start: int, end: int) -> int:
        """Return the length of `source[start:end]` in UTF-16 code units, as Java clients count."""
        return (
            end
            - start
            + bisect_left(self._non_bmp_offsets, end)
            - bisect_left(self._non_bmp_offsets, start)
        )

    @cached_property
    def _non_bmp_offsets(self) -> list[int]:
        return [match.start() for match in _NON_BMP_CHARACTER.finditer(self.source)]


def parse_document(parameters: Mapping[str, str]) -> Document:
    if ("text" in parameters) == ("data" in parameters):
        raise HttpError(400, "Send a form with either 'text' or 'data'.")
    try:
        data = json.loads(parameters["data"]) if "data" in parameters else parameters
    except ValueError, RecursionError:
        raise HttpError(400, "'data' is not JSON.") from None
    match data:
        case {"text": str(text)} if data is parameters or "annotation" not in data:
            return Document([DocumentPart(text, text)])
        case {"annotation": list(parts)} if "text" not in data:
            return Document(map(_parse_annotation, parts))
    raise HttpError(400, "'data' must contain either a string 'text' or a list 'annotation'.")


def _parse_annotation(annotation: Any) -> DocumentPart:
    if isinstance(annotation, dict):
        match annotation.get("text"), annotation.get("markup"), annotation.get("interpretAs"):
            case str(text), None, None:
                return DocumentPart(text, text)
            case None, str(markup), str() | None as interpretation:
                return DocumentPart(markup, interpretation or "", is_markup=True)
    raise HttpError(
        400, "Each annotation must have either 'text', or 'markup' with an optional 'interpretAs'."
    )
