"""Spans given by character offsets, which annotation tools count in different units."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

from dunnock.core.errors import DataError
from dunnock.formats.examples import LabelledSpan, SourceLocation
from dunnock.formats.tables.rows import to_string

CODE_POINTS = "code-points"
UNIT_DESCRIPTIONS = {
    CODE_POINTS: "in code points",
    "utf-16": "in UTF-16",
    "code-points-lf": "with CRLF as one character",
    "utf-16-lf": "in UTF-16 with CRLF as one character",
}
_UNIT_DEPENDENT = re.compile("\r\n|[\U00010000-\U0010ffff]")


class ExportedSpan(NamedTuple):
    """`quote` is the text that the export says the span covers."""

    start: int
    end: int
    label: str
    quote: str | None


def parse_spans(items: list[Any], location: SourceLocation) -> Iterator[ExportedSpan]:
    for item in items:
        match item:
            case [start, end, label]:
                labels, quote = [label], None
            case Mapping():
                start = item.get("start", item.get("start_offset"))
                end = item.get("end", item.get("end_offset"))
                labels, quote = item.get("labels") or [item.get("label")], item.get("text")
            case _:
                start, end, labels, quote = None, None, [None], None
        if not (_is_offset(start) and _is_offset(end)):
            raise DataError(
                f"{location}: {item!r:.80} is not a span. Give its start, end and label."
            )
        for label in labels if isinstance(labels, list) else [labels]:
            if not (label := to_string(label).strip()):
                raise DataError(
                    f"{location}: the span {start} to {end} has no label. Label it or delete it."
                )
            yield ExportedSpan(int(start), int(end), label, quote if type(quote) is str else None)


class OffsetConverter:
    """Converts offsets to code points. Records whose unit is evident decide it for the others."""

    def __init__(self, records: Iterable[tuple[str, list[ExportedSpan]]], unit: str | None) -> None:
        self._units = [unit] if unit else list(UNIT_DESCRIPTIONS)
        self._votes = Counter[str]()
        for text, spans in records:
            if spans and _UNIT_DEPENDENT.search(text):
                self._votes.update(_filter_aligned(text, self._convert_all(text, spans)).keys())

    def convert_spans(
        self, text: str, spans: list[ExportedSpan]
    ) -> tuple[list[ExportedSpan], str, bool]:
        """Return the converted spans, their unit, and whether another unit is as likely."""
        if not spans or not _UNIT_DEPENDENT.search(text):
            return spans, CODE_POINTS, False
        if not (conversions := self._convert_all(text, spans)):
            return spans, CODE_POINTS, False
        aligned = _filter_aligned(text, conversions)
        best_unit = max(aligned or conversions, key=self._votes.__getitem__)
        is_ambiguous = not aligned and any(
            self._votes[unit] == self._votes[best_unit] and converted != conversions[best_unit]
            for unit, converted in conversions.items()
        )
        # The simplest unit with the same result is the one to report.
        unit = next(unit for unit in conversions if conversions[unit] == conversions[best_unit])
        return conversions[unit], unit, is_ambiguous

    def _convert_all(self, text: str, spans: list[ExportedSpan]) -> dict[str, list[ExportedSpan]]:
        """Return `spans` as converted from each unit in which they lie inside `text`."""
        conversions = {}
        for unit in self._units:
            indices = _map_offsets(text, unit)
            if all(span.start in indices and span.end in indices for span in spans):
                conversions[unit] = [
                    span._replace(start=indices[span.start], end=indices[span.end])
                    for span in spans
                ]
        return conversions


def trim_span(text: str, span: ExportedSpan, location: SourceLocation) -> LabelledSpan:
    """Check `span` against `text`, and trim the white space at its edges."""
    start, end, label, quote = span
    covered = text[start:end]
    if not 0 <= start <= end <= len(text):
        raise DataError(
            f"{location}: the span {start} to {end} does not lie in its text of {len(text):,} "
            "characters. Count characters from 0, with the end just past the span."
        )
    if quote is not None and not _matches_quote(covered, quote):
        raise DataError(
            f"{location}: the span {start} to {end} covers {covered[:40]!r}, not {quote[:40]!r}. "
            "Export the text exactly as it was annotated."
        )
    start = end - len(covered.lstrip())
    return LabelledSpan(start, start + len(covered.strip()), label)


def _map_offsets(text: str, unit: str) -> dict[int, int]:
    """Map each offset in `unit` to its index in `text`."""
    is_utf16, skips_cr = unit.startswith("utf-16"), unit.endswith("-lf")
    indices, offset = {0: 0}, 0
    for index, character in enumerate(text, 1):
        if not (skips_cr and character == "\r" and text.startswith("\n", index)):
            offset += 1 + (is_utf16 and character > "\uffff")
            indices[offset] = index
    return indices


def _filter_aligned(
    text: str, conversions: dict[str, list[ExportedSpan]]
) -> dict[str, list[ExportedSpan]]:
    return {
        unit: spans
        for unit, spans in conversions.items()
        if all(_is_aligned(text, span) for span in spans)
    }


def _is_aligned(text: str, span: ExportedSpan) -> bool:
    """Whether `span` covers its quote or, if it has none, whole words."""
    start, end, _, quote = span
    if quote is not None:
        return _matches_quote(text[start:end], quote)
    splits_word = any(
        0 < index < len(text) and text[index - 1 : index + 1].isalnum() for index in (start, end)
    )
    return start < end and not splits_word and text[start:end] == text[start:end].strip()


def _is_offset(value: Any) -> bool:
    return isinstance(value, Integral) or (len(x := to_string(value)) < 19 and x.isdecimal())


def _matches_quote(covered: str, quote: str) -> bool:
    return quote.split() == covered.split() or quote.replace("\\n", " ").split() == covered.split()
