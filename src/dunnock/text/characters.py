"""Encode texts as one array of characters, each packed as a kind and a folded value.

Folding unifies upper and lower case, full-width and half-width forms, and curly and straight
quotes. The value of a combining mark is *added* to that of the preceding character, so composed and
decomposed accents match without Unicode normalization, which would shift offsets.
"""

import sys
import unicodedata
from codecs import utf_32_le_encode
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dunnock.core.arrays import Ints
from dunnock.core.jit import kernel

Characters = NDArray[np.uint32]

# LOWER includes caseless scripts. UNSPACED is a letter of a script written without spaces.
SPACE, LINE_END, MARK, SYMBOL, UNSPACED, DIGIT, LOWER, UPPER = range(1, 9)
KIND_BITS = 4
KIND_MASK = 2**KIND_BITS - 1
VALUE_MASK = 2 ** (32 - KIND_BITS) - 1

_UNSPACED_SCRIPTS = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "BOPOMOFO", "YI "),
    *("THAI", "LAO ", "KHMER", "MYANMAR", "TAI THAM", "JAVANESE", "BALINESE"),
)
_IGNORED_MODIFIERS = ("VARIATION SELECTOR", "EMOJI MODIFIER")
_SYLLABLE_COMPONENTS = ("HANGUL JUNGSEONG", "HANGUL JONGSEONG", "COMBINING")
_PUNCTUATION_VARIANTS = str.maketrans("‘’‚`´ʼ“”„«»‐‑‒–—−。、", "''''''\"\"\"\"\"------.,")

# Filled lazily: computing the entries for all of Unicode would add a second to start-up.
_CHARACTER_TABLE = np.zeros(sys.maxunicode + 1, np.uint32)


def encode_characters(texts: Sequence[str]) -> tuple[Characters, Ints]:
    """Return the concatenated characters of `texts` and the offsets that delimit each text."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    code_points = np.frombuffer(utf_32_le_encode("".join(texts), "surrogatepass")[0], np.uint32)
    characters, offsets = np.empty(len(code_points), np.uint32), np.empty(len(texts) + 1, np.int64)
    while not _look_up_characters(code_points, lengths, _CHARACTER_TABLE, characters, offsets):
        for code_point in set(code_points[characters == 0].tolist()):
            _CHARACTER_TABLE[code_point] = _encode_character(chr(code_point))
    return characters, offsets


@kernel
def _look_up_characters(
    code_points: Characters, lengths: Ints, table: Characters, characters: Characters, offsets: Ints
) -> bool:
    offsets[0] = 0
    for text_index in range(len(lengths)):
        offsets[text_index + 1] = offsets[text_index] + lengths[text_index]
    all_cached = True
    for i in range(len(code_points)):
        characters[i] = character = table[code_points[i]]
        all_cached &= character != 0
    return bool(all_cached)


def _encode_character(character: str) -> int:
    decomposed = unicodedata.normalize("NFKD", character.translate(_PUNCTUATION_VARIANTS))
    decomposed = unicodedata.normalize("NFKD", decomposed.casefold())
    value: int = sum(map(_get_folded_value, decomposed)) & VALUE_MASK
    return value << KIND_BITS | _get_kind(character)


def _get_folded_value(character: str) -> int:
    if unicodedata.category(character) == "Cf" or unicodedata.name(character, "").startswith(
        _IGNORED_MODIFIERS
    ):
        return 0
    if character.isdecimal():
        return ord(str(int(character)))
    # Scramble the value of a mark, so that letter + mark does not collide with another letter.
    return pow(ord(character), 7, 2**26 - 5) if _get_kind(character) == MARK else ord(character)


def _get_kind(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in "\n\r":
        return LINE_END
    if character.isspace() or category == "Cc" or character in "\u200b\ufeff":
        return SPACE
    folded_name = unicodedata.name(unicodedata.normalize("NFKD", character)[0], "")
    is_combining = folded_name.startswith(_IGNORED_MODIFIERS + _SYLLABLE_COMPONENTS)
    if is_combining or category[0] == "M" or category == "Cf":
        return MARK
    if category == "Nd":
        return DIGIT
    if category[0] != "L" or ord(character) in _PUNCTUATION_VARIANTS:
        return SYMBOL
    if name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    return UPPER if category in ("Lu", "Lt") else LOWER


def is_unspaced(character: str) -> bool:
    return _get_kind(character) == UNSPACED
