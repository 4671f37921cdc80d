"""The row type that readers yield, and cell conversion functions."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from dunnock.core.errors import DataError
from dunnock.core.messages import format_truncated_list
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.text.tokens import Tokens

Cells = dict[str, Any]
Row = tuple[int, Cells | DataError]
"""A line number, and either the cells by column name or the error for that row."""
Reader = Callable[[InputFile, ReadOptions], Iterable[Row]]

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


class ErrorValue(str):
    """A spreadsheet error such as `#N/A`. It passes through, but is not a label."""

    __slots__ = ()


def format_quoted_list(names: Iterable[str], max_items: int = 5) -> str:
    return format_truncated_list(list(map(repr, names)), max_items)


def to_string(cell: Any) -> str:
    """Return `cell` as a spreadsheet displays it: 1.0 becomes "1", and a missing value ""."""
    if isinstance(cell, str):
        return "" if type(cell) is ErrorValue else cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and is_exact_integer(cell):
        return str(int(cell))
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def is_exact_integer(number: float) -> bool:
    """Whether `int(number)` has only digits that the float stores."""
    return number.is_integer() and abs(number) <= 2**53


def decode_bytes(cell: Any, encoding: str = "utf-8") -> Any:
    """Decode the byte strings in `cell`, at any depth. Binary data stays `bytes`."""
    if isinstance(cell, list):
        return [decode_bytes(item, encoding) for item in cell]
    if isinstance(cell, dict):
        return {key: decode_bytes(value, encoding) for key, value in cell.items()}
    if isinstance(cell, bytes):
        with suppress(UnicodeError):
            return cell.decode(encoding)
    return cell


def check_decoded(cell: Any) -> None:
    """Raise `DataError` if `decode_bytes` could not decode `cell`."""
    if isinstance(cell, bytes):
        raise DataError(f"Cannot decode the cell {cell!r:.60}. Set encoding (--encoding).")


def make_names_unique(header: Iterable[str]) -> list[str]:
    """Name an unnamed column by its number, and append that number to a repeated name."""
    names: dict[str, None] = {}
    for column_number, cell in enumerate(header, 1):
        name = cell or str(column_number)
        while name in names:
            name += f"_{column_number}"
        names[name] = None
    return list(names)


def to_text(cell: Any, tokenized: bool = False) -> str:
    """Return the text in a cell, as `Tokens` if it is a list or is `tokenized`."""
    if isinstance(cell, list | tuple):
        return Tokens(map(to_string, cell))
    check_decoded(cell)
    text = to_string(cell)
    return Tokens(text.split(), text) if tokenized and not isinstance(text, Tokens) else text


def flatten_translation(cells: Cells) -> Cells:
    """Flatten the Hugging Face Hub's pair layout, {"translation": {"de": ..., "en": ...}}."""
    if not isinstance(inner := cells.get("translation"), dict):
        return cells
    return {name: cell for name, cell in cells.items() if cell is not inner} | inner


def join_text_columns(cells: Cells, columns: list[str], tokenized: bool) -> str:
    """Return the text of a row, which may be spread over several `columns`."""
    if len(columns) == 1:
        return to_text(cells.get(columns[0]), tokenized)
    parts = (to_text(cells.get(column)) for column in columns)
    return to_text("\n".join(filter(None, parts)), tokenized)


def align_tokens(text: str | None, tokens: Iterable[str]) -> Tokens:
    """Align `tokens` to `text` if they match it apart from whitespace; else join with spaces."""
    joined = Tokens(tokens := list(tokens))
    if text is None or "".join(text.split()) != "".join(joined.split()):
        return joined
    try:
        return Tokens(tokens, text)
    except DataError:  # A token's whitespace differs from the text's.
        return joined
