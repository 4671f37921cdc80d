"""Lists and dicts that were serialized into a table cell, as JSON or as Python prints them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_SCALAR = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?+|True|False"""
_ITEM = rf"(?:np\.\w+\((?:{_SCALAR})\)|{_SCALAR})"
_ITEMS = rf"\s*+(?:{_ITEM}(?:\s*+,\s*+|\s++|(?=[\])}}])))*+"
_FLAT_LIST = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=.*,){_ITEMS}\)")
_ITEM_VALUE = re.compile(rf"(?:np\.\w+\()?({_SCALAR})")


def parse_collection(cell: Any) -> Any:
    """Return the list or dict that `cell` serializes. Any other `cell` is returned unchanged."""
    if not isinstance(cell, str) or not (source := cell.strip()).startswith(("[", "{", "(", "set")):
        return cell
    if source in ("set()", "()", "{}"):
        return []
    with suppress(ValueError, RecursionError):
        return json.loads(source)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy prints no commas, and `literal_eval` would concatenate the items of ['a' 'b'].
        if _FLAT_LIST.fullmatch(source):
            return list(map(ast.literal_eval, _ITEM_VALUE.findall(source)))
        if isinstance(value := ast.literal_eval(source), list | dict):
            return value
    return cell
