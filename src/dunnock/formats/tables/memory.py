"""Reader for in-memory data: data frames, dicts and pairs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnock.core.errors import DataError
from dunnock.formats.tables.rows import Row, decode_bytes, make_names_unique

SOURCE_NAME = "<data>"


def read_memory(data: Any) -> Iterator[Row]:
    for row_number, item in enumerate(_iter_items(data), 1):
        if hasattr(item, "_asdict"):
            item = item._asdict()
        if isinstance(item, Mapping):
            yield row_number, {str(name): _to_builtin(cell) for name, cell in item.items()}
        elif item is None or (isinstance(item, float) and math.isnan(item)):
            yield row_number, {"text": None}
        elif isinstance(item, str):
            yield row_number, {"text": item}
        elif isinstance(pair := _to_builtin(item), tuple | list) and len(pair) == 2:
            yield row_number, {"text": _to_builtin(pair[0]), "label": _to_builtin(pair[1])}
        else:
            yield (
                row_number,
                DataError(f"{SOURCE_NAME}:{row_number}: {item!r:.60} is not a pair or a dict."),
            )


def _iter_items(data: Any) -> Iterable[Any]:
    if hasattr(data, "iter_rows"):  # Polars
        return data.iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(data, "itertuples"):  # pandas, whose several kinds of missing value become None
        rows = data.astype(object).where(data.notna(), None).itertuples(index=False, name=None)
        names = make_names_unique(
            "" if name == index else str(name) for index, name in enumerate(data.columns)
        )
        return (dict(zip(names, row, strict=True)) for row in rows)
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        return data
    raise DataError(
        f"Cannot read examples from {type(data).__name__}. Give a path, a data frame, or a list "
        "of pairs or of dicts."
    )


def _to_builtin(cell: Any) -> Any:
    """Convert NumPy arrays and scalars, sets and bytes to JSON-compatible built-in types."""
    if isinstance(cell, set | frozenset):
        return sorted(cell)
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    return decode_bytes(cell) if isinstance(cell, bytes) else cell
