"""Detect the delimiter of a table from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

SEPARATORS = "\t,;|"
MAX_SCANNED_CHARACTERS = 1 << 17
MAX_SAMPLE_CHARACTERS = 1 << 13

_CELL_BODY = r'[^"]*+(?:""[^"]*+)*+'
# Each pattern starts with its quote, before the lookbehind, so that `re` can skip to it.
_QUOTED_CELL = re.compile(rf'"(?:(?<![^\t,;|\n]")|(?<=[\t,;|\n] ")){_CELL_BODY}"(?![^\t,;|\n])')
_UNCLOSED_CELL = re.compile(rf'"(?<=[\t,;|\n]"){_CELL_BODY}\Z')
_PUNCTUATION = re.compile(r"[,;|] ")
_DECIMAL = r"[-+]?\d++(?:,\d++)++"
_DECIMAL_CELL = re.compile(
    rf"(?<=[\t;|]){_DECIMAL}(?![^\t;|\n])|^{_DECIMAL}(?=[\t;|])", re.MULTILINE
)
_CELL_CONTENT = re.compile(r"[^\t,;|\n]+")


class TableLayout(NamedTuple):
    separator: str
    width: int  # the most common cell count
    row_count: int  # the number of sampled records with `width` cells
    is_consistent: bool  # whether nearly all records after any title have `width` cells
    is_padded: bool  # whether a space follows the separator, as it does in prose
    is_quoted: bool  # whether several cells are quoted and no quote occurs outside them


def detect_layout(head: list[str], expected: str) -> TableLayout:
    """Return the layout of the detected delimiter if it fits `head`, else that of `expected`."""
    if head and head[0].startswith("sep=") and len(head[0]) == 5:  # Excel's hint
        return measure_layout(head[1:], head[0][4])
    records, is_quoted = _split_records(head)
    detected = _measure_records(records, _detect_delimiter(records, expected), is_quoted)
    return detected if detected.is_consistent else _measure_records(records, expected, is_quoted)


def measure_layout(head: list[str], delimiter: str) -> TableLayout:
    """Return the layout of `head` for a known `delimiter`."""
    records, is_quoted = _split_records(head)
    return _measure_records(records, delimiter, is_quoted)


def _split_records(head: list[str]) -> tuple[list[str], bool]:
    """Return the non-blank records, with quoted cells masked, and `TableLayout.is_quoted`."""
    text, quoted_count = _QUOTED_CELL.subn("x", "\n".join(head))
    if unclosed := _UNCLOSED_CELL.search(text):  # `head` may end inside a multi-line cell.
        text = text[: unclosed.start()]
        text = text.rpartition("\n")[0].strip("\n") or text
    records = [record for record in text.split("\n") if record.strip()]
    return records, quoted_count > 2 and '"' not in text


def _detect_delimiter(records: Sequence[str], expected: str) -> str:
    sample = _build_sample(records, mask_punctuation=True)
    if expected != "\t" and records and _PUNCTUATION.search(records[0]):  # as in "text; label"
        padded_sample = _build_sample(records, mask_punctuation=False)
        sample = max(sample, padded_sample, key=lambda rows: max(_count_records(rows).values()))
    record_counts = _count_records(sample)
    # A delimiter also occurs in the header, unlike a character that joins values within a cell.
    max_count = max(1, *record_counts.values())
    candidates = [delimiter for delimiter in SEPARATORS if record_counts[delimiter] == max_count]
    is_rectangular = len({record.count(expected) for record in sample}) == 1
    if set(candidates) <= {expected} or (expected in candidates and is_rectangular):
        return expected  # Importing CleverCSV takes 0.1 s.
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=candidates)
    return (dialect and dialect.delimiter) or (
        expected if expected in candidates else candidates[0]
    )


def _count_records(sample: Sequence[str]) -> dict[str, int]:
    """Return the number of records that contain each of `SEPARATORS`."""
    return {delimiter: sum(delimiter in record for record in sample) for delimiter in SEPARATORS}


def _build_sample(records: Sequence[str], *, mask_punctuation: bool) -> list[str]:
    """Reduce each cell to one letter or digit, and keep a bounded number of records.

    CleverCSV takes quadratic time on a long word, and reads the apostrophes and punctuation of
    prose as quotes, escapes and delimiters.
    """
    text = _DECIMAL_CELL.sub("1", "\n".join(records)[:MAX_SCANNED_CHARACTERS])
    if mask_punctuation:
        text = _PUNCTUATION.sub("x", text)
    text = _CELL_CONTENT.sub(lambda cell: "1" if cell[0].isdecimal() else "x", text)
    sample = text[:MAX_SAMPLE_CHARACTERS].split("\n")
    is_truncated = len(sample) < len(records) or len(text) > MAX_SAMPLE_CHARACTERS
    return sample[:-1] if is_truncated and len(sample) > 1 else sample


def _measure_records(records: Sequence[str], separator: str, is_quoted: bool) -> TableLayout:
    widths = [record.count(separator) + 1 for record in records]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return TableLayout(separator, 1, 0, False, False, is_quoted)
    width, row_count = counts.most_common(1)[0]
    min_fraction = 0.5 if separator == "\t" else 0.9  # Prose has commas, but rarely a tab.
    body_count = len(widths) - widths.index(width)
    fits = 2 * row_count >= len(widths) and row_count >= min_fraction * body_count
    padded = separator not in "\t " and all(
        f"{separator} " in record for record in records if separator in record
    )
    return TableLayout(separator, width, row_count, fits, padded, is_quoted)
