"""Chunk tags stored as an attribute in CoNLL-U's MISC column, such as `name=B-PER`."""

from collections import defaultdict
from collections.abc import Sequence

from dunnock.core.errors import DataError
from dunnock.formats.annotations.tags import TagScheme, detect_scheme
from dunnock.formats.tables.columns import find_column, format_choices
from dunnock.formats.tables.rows import Cells


def extract_misc_tags(source: str, records: Sequence[Cells], tag_column: str | None) -> None:
    """Set `tag_column` of `records` to an attribute's values, if it names MISC or the attribute."""
    column = find_column(tag_column, records[0])
    if tag_column is None or "misc" not in records[0] or column not in (None, "misc", "10"):
        return
    sentences = [list(map(_parse_attributes, cells["misc"])) for cells in records]
    values = defaultdict[str, set[str]](set)
    for sentence in sentences:
        for attributes in sentence:
            for key, value in attributes.items():
                values[key].add(value)
    if column:
        keys = [key for key in values if _are_chunk_tags(values[key])]
    else:
        keys = [key for key in values if find_column(tag_column, [key])]
    if len(keys) > 1:
        choice = format_choices("tag_column/--tag-column", keys)
        raise DataError(f"{source}: several MISC attributes hold tags. {choice}")
    for cells, sentence in zip(records, sentences, strict=True) if keys else ():
        cells[column or tag_column] = [attributes.get(keys[0], "O") for attributes in sentence]


def _parse_attributes(misc: str) -> dict[str, str]:
    """The key of an item with no `=` is empty."""
    items = (item.rpartition("=") for item in misc.split("|") if item != "_")
    return {key: value for key, _, value in items}


def _are_chunk_tags(values: set[str]) -> bool:
    return detect_scheme(values) is not TagScheme.PLAIN and values.isdisjoint({"", "_"})
