r"""The MISC attributes of CoNLL-U that record the raw text around a token.

The escapes are UDPipe's, with \uXXXX and \UXXXXXXXX for any other character and \e for the empty
string.
"""

import re
from typing import NamedTuple

_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n", "|": r"\p", "\\": r"\\", "": r"\e"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_UNSAFE = re.compile(r"[^0-9A-Za-z]|\A\Z")
_ESCAPED = re.compile(r"\\(?:[strnpe\\]|u[0-9A-Fa-f]{4}|U00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})")


class RawToken(NamedTuple):
    before: str
    text: str
    after: str | None
    """None if MISC does not specify it: one space, or nothing at the end of the text."""


def parse_raw_token(form: str, misc: str) -> RawToken:
    if misc == "_":
        return RawToken("", form, None)
    attributes = dict(attribute.partition("=")[::2] for attribute in misc.split("|"))
    before, text, after = (
        _ESCAPED.sub(_unescape, attributes[name]) if attributes.get(name) else None
        for name in ("SpacesBefore", "Original", "SpacesAfter")
    )
    if after is None and "spaceafter=no" in misc.lower():
        after = ""
    return RawToken(before or "", text or form, after)


def add_misc_attribute(misc: str, name: str, text: str) -> str:
    """Return `misc` with the attribute `name` set to the escaped `text`."""
    attribute = f"{name}={_UNSAFE.sub(_escape, text)}"
    return attribute if misc == "_" else f"{misc}|{attribute}"


def _escape(match: re.Match[str]) -> str:
    if match[0] in _ESCAPES:
        return _ESCAPES[match[0]]
    code = ord(match[0])
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _unescape(match: re.Match[str]) -> str:
    return _UNESCAPES[match[0]] if match[0] in _UNESCAPES else chr(int(match[0][2:], 16))
