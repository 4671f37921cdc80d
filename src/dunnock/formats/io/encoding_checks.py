"""Validation of chardet's result. Its confidence is insufficient: 0.2 for ordinary cp1252."""

import re

UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
MIN_CONFIDENCE = 0.06
"""Below this confidence, an encoding must decode the sample identically to Windows-1252."""
_LATIN_OR_SYMBOL = re.compile("[\xa0-\u017f\u2010-\u20ac\U0001f300-\U0001faff]")
_LAST_LATIN = "\u036f"
_NON_ASCII_BYTE = re.compile(rb"[\x80-\xff]")
_NON_ASCII_RUN = re.compile(rb"[\xa1-\xff]{4,}")
_SYMBOL_IN_WORD = re.compile(rb"(?<=[A-Za-z\xe0-\xff][a-z\xe0-\xff])[\xb1\xb3\xb9\xbe][a-z]")
"""Windows-1252 has `±³¹¾` at these bytes, where Central European encodings have letters."""


def is_damaged_utf8(sample: bytes) -> bool:
    """Whether `sample` has more valid UTF-8 sequences than a legacy encoding forms by chance."""
    text = sample.decode(errors="surrogateescape")
    invalid_count = len(text) - len(text.encode(errors="ignore").decode())
    valid_count = len(text) - len(text.encode("ascii", "ignore")) - invalid_count
    if valid_count > 2 * invalid_count:
        return True
    # Concatenated files: some lines are UTF-8, and the others are not.
    lines = [line for line in text.splitlines() if not line.isascii()]
    utf8_count = sum(
        bool(_LATIN_OR_SYMBOL.search(line)) and not UNDECODED_BYTE.search(line) for line in lines
    )
    return 10 * utf8_count > len(lines)


def find_misdecoded_offset(sample: bytes, encoding: str, confidence: float) -> int | None:
    """Return the offset of a byte that the legacy `encoding` probably misreads, if there is one."""
    is_western = sample.decode(encoding, "replace") == sample.decode("cp1252", "replace")
    if confidence < MIN_CONFIDENCE and not is_western:
        first_byte = _NON_ASCII_BYTE.search(sample)
        return first_byte.start() if first_byte else None
    if is_western and (symbol := _SYMBOL_IN_WORD.search(sample)):
        return symbol.start()
    # Latin scripts have few words of accented letters only: such runs are in another script.
    runs = [
        run
        for run in _NON_ASCII_RUN.finditer(sample)
        if len(set(run[0])) > 2 and max(run[0].decode(encoding, "replace")) <= _LAST_LATIN
    ]
    non_ascii_count = len(sample) - len(sample.decode("ascii", "ignore"))
    return runs[0].start() if 2 * sum(len(run[0]) for run in runs) > non_ascii_count else None
