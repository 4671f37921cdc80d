"""Choosing the source and the target among columns that are named by language tags."""

from collections.abc import Sequence

from dunnock.core.errors import DataError
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Table
from dunnock.formats.tables.columns import find_column, format_choices
from dunnock.formats.tables.language_tags import get_primary_language, normalize_language_tag
from dunnock.formats.tables.rows import Cells, format_quoted_list


def select_language_columns(
    table: Table, rows: list[Cells], options: ReadOptions, saved_options: ReadOptions
) -> tuple[str, str]:
    """Return the source and target columns of a TMX file, and merge their variants in `rows`.

    The precedence is `options`, `saved_options`, and then column order, with `srclang` first.
    """
    columns = list_columns([max(rows, key=len), *rows])
    choices = format_choices("text_columns/--text-column and label_column/--target-column", columns)
    requested = [
        [
            normalize_language_tag(find_column(name, columns, allow_number=True) or name)
            for name in names
        ]
        for names in (options.text_columns, options.label_column)
    ]
    defaults = [
        [tag for tag in map(normalize_language_tag, names) if [tag] not in requested]
        for names in (saved_options.text_columns, saved_options.label_column)
    ]
    tags = [names or default for names, default in zip(requested, defaults, strict=True)]
    selected: list[str | None] = []
    for names, other_names, is_requested in zip(tags, tags[::-1], requested, strict=True):
        tag = names[0] if len(names) == 1 else ""
        variants = _find_variants(tag, rows, excluded=other_names, any_region=not is_requested)
        if variants not in ([], [tag]):
            _merge_columns(table, rows, variants, tag)
        is_found = bool(variants) or (tag in columns and tag not in other_names)
        if is_requested and not is_found:
            raise DataError(
                f"{table.name}: {format_quoted_list(names)} does not name one language. {choices}"
            )
        selected.append(tag if is_found else None)
    remaining = [name for name in list_columns([max(rows, key=len), *rows]) if name not in selected]
    if selected[0] is None and selected[1] is not None:
        remaining = remaining[:1] if columns[0] in remaining else remaining
    if selected.count(None) not in (0, len(remaining)):
        raise DataError(f"{table.name}: cannot tell the source and target languages. {choices}")
    source, target = (name or remaining.pop(0) for name in selected)
    return source, target


def _merge_columns(table: Table, rows: list[Cells], columns: list[str], name: str) -> None:
    for cells in rows:
        for column in cells.keys() & columns:
            cells[name] = cells.pop(column)
    if table.file:
        table.file.notes.append(f"{format_quoted_list(columns)} read as {name!r}")


def list_columns(rows: list[Cells]) -> list[str]:
    return list(dict.fromkeys(name for cells in rows for name in cells))


def _find_variants(
    tag: str, rows: Sequence[Cells], *, excluded: Sequence[str], any_region: bool
) -> list[str]:
    """Return the columns of `rows`, other than `excluded`, that can be read as the column `tag`.

    `en` matches `en-US` and `en-GB`, unless a row has both. With `any_region`, `en-US` matches
    `en` and `en-GB` if there is no column `en-US`.
    """
    columns = dict.fromkeys(name for cells in rows for name in cells if name not in excluded)
    variants = [name for name in columns if f"{name}-".startswith(f"{tag}-")]
    if any_region and not variants:
        variants = [
            name for name in columns if get_primary_language(name) == get_primary_language(tag)
        ]
    is_ambiguous = any(len(cells.keys() & variants) > 1 for cells in rows)
    return [] if is_ambiguous else variants
