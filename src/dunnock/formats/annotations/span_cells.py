"""Parsing of tag column cells, which hold tags or exported spans, into each row's spans."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.formats.annotations import doccano, offsets
from dunnock.formats.annotations.tags import (
    TagScheme,
    decode_chunk_tags,
    decode_plain_tags,
    detect_scheme,
)
from dunnock.formats.examples import LabelledSpan
from dunnock.formats.labels import LabelRules
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Table
from dunnock.formats.tables.list_cells import parse_collection
from dunnock.formats.tables.rows import Cells, to_string
from dunnock.formats.validation import validate_tags
from dunnock.text.tokens import Tokens


class AnnotatedRow(NamedTuple):
    line: int
    cells: Cells
    text: str
    items: list[Any]  # a tag for each token, or exported spans

    @property
    def has_tags(self) -> bool:
        return isinstance(self.text, Tokens) and are_scalars(self.items)


def parse_items(cell: Any) -> list[Any] | None:
    """Return the tags or spans in `cell`, or None if it holds no list."""
    cell = parse_collection(cell)
    if isinstance(cell, dict):  # spaCy's (text, {"entities": [...]})
        cell = cell.get("entities")
    return list(cell) if isinstance(cell, list | tuple) else None


def are_scalars(items: list[Any]) -> bool:
    return bool(items) and not isinstance(items[0], dict | list | tuple)


class SpanReader:
    """Reads the spans of `rows`, which together determine the tag scheme and the offset unit."""

    def __init__(self, table: Table, options: ReadOptions, rows: Sequence[AnnotatedRow]) -> None:
        self._table, self._options, self.labels = table, options, LabelRules(options)
        self._scheme = self._detect_scheme([row for row in rows if row.has_tags])
        exported = ((row.text, self._parse_spans(row)) for row in rows if not row.has_tags)
        self._offsets = offsets.OffsetConverter(exported, options.offsets)

    def read_spans(self, row: AnnotatedRow) -> set[LabelledSpan]:
        spans = self._decode_tags(row) if row.has_tags else self._convert_offsets(row)
        if any(span.start == span.end for span in spans):
            self._table.warn(row.line, "left out spans that cover no text in {}")
        group = self.labels.map_label
        return {
            LabelledSpan(start, end, group(label)) for start, end, label in spans if start < end
        }

    def _detect_scheme(self, rows: Sequence[AnnotatedRow]) -> TagScheme:
        lines: dict[str, int] = {}
        line_step = int(self._table.format == "conll")
        for row in rows:
            for index, item in enumerate(row.items):
                lines.setdefault(to_string(item).strip(), row.line + line_step * index)
        is_numbered = bool(lines) and all(map(str.isdecimal, lines))
        if is_numbered and not self._options.label_names:
            raise DataError(
                f"{self._table.name}: the tags are numbers. Set label_names (--label-names) "
                "to their names."
            )
        if self._options.tag_scheme == "plain":
            return TagScheme.PLAIN
        locations = {tag: self._table.get_location(line) for tag, line in lines.items()}
        locations = {
            self.labels.resolve_name(tag, location): location for tag, location in locations.items()
        }
        scheme = detect_scheme(self._options.label_names if is_numbered else locations)
        if self._options.tag_scheme == "chunks":
            return TagScheme.PREFIX if scheme is TagScheme.PLAIN else scheme
        validate_tags(locations, scheme)
        return scheme

    def _decode_tags(self, row: AnnotatedRow) -> list[LabelledSpan]:
        assert isinstance(row.text, Tokens)
        location, token_offsets = self._table.get_location(row.line), row.text.offsets
        tags = [self.labels.resolve_name(to_string(item).strip(), location) for item in row.items]
        if len(tags) != len(token_offsets):
            raise DataError(
                f"{location}: there are {format_count(len(token_offsets), 'token')} but "
                f"{format_count(len(tags), 'tag')}. Give one tag for each token."
            )
        if self._scheme is TagScheme.PLAIN:
            return decode_plain_tags(token_offsets, tags)
        return decode_chunk_tags(token_offsets, tags, self._scheme)

    def _parse_spans(self, row: AnnotatedRow) -> list[offsets.ExportedSpan]:
        return list(offsets.parse_spans(row.items, self._table.get_location(row.line)))

    def _convert_offsets(self, row: AnnotatedRow) -> list[LabelledSpan]:
        location = self._table.get_location(row.line)
        spans, unit, is_ambiguous = self._offsets.convert_spans(row.text, self._parse_spans(row))
        if is_ambiguous and self._table.file and doccano.has_span_layout(row.cells, row.items):
            raise DataError(
                f"{location}: the text has emoji or CRLF, and no record shows how the offsets "
                "count them. Set offsets (--offsets) to utf-16-lf if they come from doccano, "
                "or to code-points if they are Python string indices."
            )
        if unit != offsets.CODE_POINTS and not self._options.offsets:
            description = offsets.UNIT_DESCRIPTIONS[unit]
            self._table.warn(row.line, f"converted offsets counted {description} in {{}}")
        spans = [
            span._replace(label=self.labels.resolve_name(span.label, location)) for span in spans
        ]
        return [offsets.trim_span(row.text, span, location) for span in spans]
