"""Find spans that a rewrite must copy verbatim: addresses, code, numbers and emoji."""

import re
from collections.abc import Collection

from dunnock.text.scripts import UNSPACED

KINDS = ("address", "code", "number", "symbol")

# Each pattern is anchored at a word boundary and is possessive, so matching takes linear time.
_LETTER = rf"[^\W{UNSPACED}]"
_EMAIL_CHARACTER = rf"(?:{_LETTER}|[.+-])"
_URL_CHARACTER = rf"(?:\([\w-]*+\)|[^\s<>\"“”«»({UNSPACED}])"
_URL_END = rf"(?:\([\w-]*+\)|[^\s<>\"“”«»().,;:!?\]'’{UNSPACED}])"
_EMOJI = (
    "\u203c\u231a\u231b\u23e9-\u23fa\u25b6\u25c0\u2600-\u27bf\u2b05-\u2b55\U0001f000-\U0001faff"
)
_EXTENSIONS = (
    "md|txt|pdf|docx?|xlsx?|csv|json|ya?ml|toml|xml|html|css|js|py|java|cpp|sh|exe|zip|png|jpg"
)
_VERBATIM = re.compile(
    rf"""(?P<address>(?<!{_LETTER})(?<![.+/@-])(?:
        (?:[a-zA-Z]{{2,9}}://|www\.){_URL_CHARACTER}{{0,2000}}{_URL_END}
        | {_EMAIL_CHARACTER}++@(?:{_LETTER}|-)++(?:\.(?:{_LETTER}|-)++)++
        | [@\#](?!\d){_LETTER}++
        | (?a:(?:~|\.\.?)?/[\w.-]*\w(?:/[\w.-]*\w)*+/? | [A-Z]:\\[\w.\\-]*\w)
    ))
    | (?P<code>
        `[^`\n]{{1,500}}+` | \{{\{{?[\w.: ]{{0,40}}+\}}\}}? | </?[a-zA-Z][^<>\n]{{0,200}}+>
        | %(?:\d\$|\(\w++\))?[sd]\b | (?<![\w-])--[a-z][\w-]*+
        | (?<![A-Za-z0-9_.-])(?a:
            [a-z][\w-]++(?:\.[a-z][\w-]++)++(?:/[\w./-]*\w)?
            | [\w-]++\.(?:{_EXTENSIONS})\b
        )(?:\(\))?
        | (?<![A-Za-z0-9_.])(?a:
            (?=[a-z]++[A-Z]|[A-Za-z0-9]*+_++[A-Za-z0-9]|[A-Za-z]++\d|\w{{50}}|\w++\(\))
            \w++(?:\.\w++)*+
        )(?:\(\))?
    )
    | (?P<number>
        (?:(?<!\S)[-+−])? [$€£¥]?
        (?:\d{{1,3}}(?:\ \d{{3}}(?!\d)){{2,}}+|\d++) (?:[.,:/-]\d++|[\u00a0\u202f]\d{{3}})*+ [%€]?
    )
    | (?P<symbol>[{_EMOJI}][{_EMOJI}\u200d\ufe0f]*+)
    """,
    re.VERBOSE,
)
_PREFILTER = re.compile(r"[^\w\s,;!?'\"’.-]|[\d_]|[a-z][A-Z]|\.[a-z]|--|[A-Za-z]{50}")
"""A prefilter: most sentences contain none of these, and it is ten times as fast."""


def find_verbatim(text: str, kinds: Collection[str] = KINDS) -> list[re.Match[str]]:
    """Return the verbatim spans of `kinds` in `text`. Each match's `lastgroup` is its kind."""
    if not _PREFILTER.search(text):
        return []
    return [match for match in _VERBATIM.finditer(text) if match.lastgroup in kinds]
