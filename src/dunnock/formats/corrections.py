"""Reader for correction data: M2, texts with character-offset edits, or text pairs."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dunnock.core.errors import DataError
from dunnock.formats.examples import (
    CleanText,
    Dataset,
    SourceLocation,
    TextPair,
    compute_content_hash,
)
from dunnock.formats.options import ReadOptions
from dunnock.formats.pairs import SOURCE_NAMES, TARGET_NAMES, choose_pair_format, extract_pairs
from dunnock.formats.readers import Source, Table, describe_columns, open_table
from dunnock.formats.tables.columns import find_column, find_group_column, format_choices
from dunnock.formats.tables.rows import Cells, to_string
from dunnock.formats.texts import count_source_rows
from dunnock.text.segments import split_segments

_ORIGINAL_NAMES = ("wrong", "incorrect", "ungrammatical", "before", *SOURCE_NAMES, "sentence")
_CORRECTED_NAMES = ("corrected", "correction", "correct", "right", "after", *TARGET_NAMES)
_NO_SPACE_BEFORE = re.compile(r"[.,;:!?)\]”%]|(['’](s|m|d|ll|re|ve)|n['’]t)\b|['’]$")
_NO_SPACE_AFTER = ("(", "[", "“", "$", "£", "€")
_DECIMAL = re.compile(r"\d[.,:]\d")
_EDITS_EXAMPLE = '[{"start": 0, "end": 3, "replacement": "The"}], or [] if there are none'


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str
    is_exact: bool  # If false, spacing must be inferred, as in learner corpora.


def read_corrections(
    source: Source, options: ReadOptions, saved_options: ReadOptions | None
) -> Dataset[TextPair]:
    """Return pairs whose `text` is a sentence and whose `target` is its correction, or itself."""
    with open_table(source, options.with_defaults(saved_options), choose_pair_format) as table:
        rows = table.read_all()
    if len({name for _, cells in rows for name in cells}) == 1 and "translation" not in rows[0][1]:
        return _read_clean_text(table, rows)
    if options.label_column or not any(_has_edits(cells) for _, cells in rows):
        return extract_pairs(
            table, rows, options, saved_options, (_ORIGINAL_NAMES, _CORRECTED_NAMES)
        )
    columns = list(dict.fromkeys(name for _, cells in rows for name in cells))
    text_column = find_column((*options.text_columns, "text")[0], columns, allow_number=True)
    if text_column is None:
        fix = format_choices("text_columns/--text-column", columns)
        raise DataError(f"{table.name}: cannot tell which text the edits belong to. {fix}")
    group_column = find_group_column(table.name, columns, options)
    examples = []
    for line, cells in rows:
        location, text = table.get_location(line), cells.get(text_column)
        if not isinstance(text, str):
            raise DataError(f"{location}: this record has no text. Give it as {text_column!r}.")
        edits = _drop_overlapping(
            _parse_edits(cells.get("edits"), len(text), location), table, line
        )
        group = to_string(cells.get(group_column or "")).strip() or str(location)
        examples += [
            TextPair(original, location, group, corrected)
            for original, corrected in _split_sentence_pairs(text, edits)
        ]
    table.report(len(rows), describe_columns(text=[text_column], groups=[group_column]))
    if not examples and not table.is_continued:
        raise DataError(f"{table.name}: all its texts are empty. Check that it is the right file.")
    return Dataset(table.name, examples, compute_content_hash(examples), ReadOptions())


def _read_clean_text(table: Table, rows: list[tuple[int, Cells]]) -> Dataset[TextPair]:
    examples: list[TextPair] = []
    for line, cells in rows:
        text, location = "".join(map(to_string, cells.values())), table.get_location(line)
        sentences = (" ".join(text[start:end].split()) for start, end in split_segments(text))
        examples += [CleanText(sentence, location, None, sentence) for sentence in sentences]
    table.report(count_source_rows(table, len(rows)), ["clean text, to put mistakes in"])
    if not examples and not table.is_continued:
        raise DataError(f"{table.name} has no text. Check that it is the right file.")
    return Dataset(table.name, examples, compute_content_hash(examples), ReadOptions())


def _has_edits(cells: Cells) -> bool:
    edits = cells.get("edits")
    return isinstance(edits, list | tuple | dict) or to_string(edits).startswith("[")


def _parse_edits(raw_edits: Any, length: int, location: SourceLocation) -> list[_Edit]:
    if isinstance(raw_edits, str):  # JSON serialized in a table cell.
        with suppress(ValueError, RecursionError):
            raw_edits = json.loads(raw_edits)
    match raw_edits:
        case [[int() | str(), [*by_first_annotator]], *_]:
            raw_edits = by_first_annotator
        case [*_]:
            pass
        case _:
            raise DataError(
                f"{location}: this record has no list of 'edits'. Write {_EDITS_EXAMPLE}."
            )
    edits = []
    for item in raw_edits:
        match item:
            case {"start": int(start), "end": int(end), "replacement": str(replacement)}:
                edit = _Edit(start, end, replacement, is_exact=True)
            case [int(start), int(end), str(replacement), *_]:
                edit = _Edit(start, end, replacement, is_exact=False)
            case [int(), int(), None, *_]:  # Marked as wrong, but not corrected.
                continue
            case _:
                raise DataError(
                    f"{location}: cannot read the edit {item!r:.60}. Write {_EDITS_EXAMPLE}."
                )
        if not 0 <= start <= end <= length:
            raise DataError(
                f"{location}: an edit runs from {start} to {end}, and the text has {length} "
                "characters. Count characters from 0, not bytes, and put the start first."
            )
        edits.append(edit)
    return edits


def _drop_overlapping(edits: list[_Edit], table: Table, line: int) -> list[_Edit]:
    """Sort `edits`, dropping each one that overlaps an earlier edit."""
    kept: list[_Edit] = []
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    if len(kept) < len(edits):
        table.warn(line, "left out edits that overlap an earlier one, in {}")
    return kept


def _split_sentence_pairs(text: str, edits: list[_Edit]) -> Iterator[tuple[str, str]]:
    """Yield each sentence and its correction. Sentences that an edit spans are merged."""
    spans = list(split_segments(text))
    if not spans:
        return
    starts = [start for start, _ in spans]
    edits_by_sentence: list[list[_Edit]] = [[] for _ in spans]
    joined_to_next: set[int] = set()
    for edit in edits:
        first = max(bisect_right(starts, edit.start) - 1, 0)
        last = max(bisect_right(starts, edit.end - 1) - 1, first)
        if edit.start < edit.end == starts[min(last + 1, len(spans) - 1)]:
            last = min(last + 1, len(spans) - 1)  # The space between the two is rewritten.
        elif edit.start > spans[first][1] and not _NO_SPACE_BEFORE.match(edit.replacement):
            first = last = min(max(first + 1, last), len(spans) - 1)
        edits_by_sentence[first].append(edit)
        joined_to_next.update(range(first, last))
    first = 0
    for last in range(len(spans)):
        if last not in joined_to_next:
            group_edits = sorted(
                (
                    edit
                    for sentence_edits in edits_by_sentence[first : last + 1]
                    for edit in sentence_edits
                ),
                key=lambda edit: edit[:2],
            )
            start = min([starts[first], *(edit.start for edit in group_edits)])
            end = max([spans[last][1], *(edit.end for edit in group_edits)])
            original, corrected = _apply_edits(text, start, end, group_edits)
            if original and corrected:
                yield original, corrected
            first = last + 1


def _apply_edits(text: str, start: int, end: int, edits: list[_Edit]) -> tuple[str, str]:
    source = target = text[start : edits[0].start if edits else end]
    stops = [*(edit.start for edit in edits[1:]), end]
    for edit, stop in zip(edits, stops, strict=False):
        old, new, rest = text[edit.start : edit.end], edit.replacement, text[edit.end : stop]
        if edit.is_exact:
            source, target = source + old + rest, target + new + rest
            continue
        # FCE keeps a space for a missing word ("believe , but"), which would leak the edit.
        source = source + old + rest if old else _join_at_punctuation(source, rest)
        starts_inside, ends_inside = (_is_inside_word(text, offset) for offset in edit[:2])
        if new:
            target = target + new if starts_inside else _join_with_space(target, new)
            target = target + rest if ends_inside else _join_with_space(target, rest)
        elif starts_inside or ends_inside or old in (" ", "-", "'", "’"):
            target += rest
        else:
            target = _join_with_space(target, rest)
    return " ".join(source.split()), " ".join(target.split())


def _is_inside_word(text: str, offset: int) -> bool:
    return 0 < offset < len(text) and text[offset - 1 : offset + 1].isalnum()


def _join_at_punctuation(left: str, right: str) -> str:
    """Concatenate, removing spaces before closing punctuation and after an opening bracket."""
    if _NO_SPACE_BEFORE.match(right.lstrip()) or left.rstrip().endswith(_NO_SPACE_AFTER):
        return left.rstrip() + right.lstrip()
    return left + right


def _join_with_space(left: str, right: str) -> str:
    """Concatenate, inserting a space where two words would otherwise merge."""
    needs_space = right[:1].isalnum() and (left[-1:].isalnum() or left.endswith((*".,;:!?)",)))
    is_number = bool(_DECIMAL.fullmatch(left[-2:] + right[:1]))
    return _join_at_punctuation(left + " " * (needs_space and not is_number), right)
