"""Reader for tables that map keywords, phrases or emoji to labels."""

from collections import Counter
from os import PathLike

from dunnock.core.errors import DataError
from dunnock.formats.labels import build_case_map
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import detect_format_by_extension, open_table
from dunnock.formats.tables.columns import LABEL_NAMES, find_column
from dunnock.formats.tables.rows import to_string

_PATTERN_COLUMNS = ("pattern", "keyword", "phrase", "word", "text")


def read_patterns(path: str | PathLike[str]) -> list[tuple[str, str]]:
    """Read a table with the columns `pattern` and `label`, or with two columns in that order."""
    with open_table(
        path, ReadOptions(), lambda file: detect_format_by_extension(file) or "csv"
    ) as table:
        rows = table.read_all()
    names = list(rows[0][1])
    pattern = next(filter(None, (find_column(name, names) for name in _PATTERN_COLUMNS)), None)
    label = next(filter(None, (find_column(name, names) for name in LABEL_NAMES)), None)
    if len(names) == 2:
        pattern = pattern or next(name for name in names if name != label)
        label = label or next(name for name in names if name != pattern)
    if pattern is None or label is None:
        raise DataError(
            f"{table.name} is not a model, nor a table of patterns. That has two columns, "
            "`pattern` and `label`."
        )
    pairs = []
    for line, cells in rows:
        pair = tuple(to_string(cells.get(name)).strip() for name in (pattern, label))
        if not all(pair):
            raise DataError(f"{table.get_location(line)}: a pattern and its label are both needed.")
        pairs.append((pair[0], pair[1]))
    table.report(len(pairs), [f"patterns: {pattern!r}", f"labels: {label!r}"])
    replacements = build_case_map(Counter(label for _, label in pairs))
    return [(pattern, replacements.get(label, label)) for pattern, label in pairs]
