"""Detect English data, the only language distinction that selecting an encoder needs."""

import re
from collections.abc import Sequence

from dunnock.text.characters import is_unspaced

SAMPLE_SIZE = 2000
_ENGLISH_STOP_WORDS = (
    "the|and|that|with|this|you|your|it|its|has|are|were|been|not|but|they|from|what|which|who|how"
    "|when|where|why|would|could|should|can|does|did|his|she|their|our|there|about|if|said|after"
    "|while|some|into"
)
_DUTCH_OR_DANISH_HOMOGRAPHS = "of|is|for|at|by|have|just|my"
_STRICT = re.compile(rf"\b({_ENGLISH_STOP_WORDS})\b")
_LOOSE = re.compile(rf"\b({_ENGLISH_STOP_WORDS}|{_DUTCH_OR_DANISH_HOMOGRAPHS})\b")
_WORD = re.compile(r"[^\W\d_]+")


def is_english(texts: Sequence[str]) -> bool:
    """Return whether `texts` are English. Ambiguous data gives False, which is safe because a
    multilingual encoder also handles English.
    """
    sample = [text[:500].lower() for text in texts[:: max(len(texts) // SAMPLE_SIZE, 1)]]
    long_texts = [text for text in sample if _count_words(text) >= 8]
    tested_texts, min_fraction = (
        (long_texts, 0.8) if 10 * len(long_texts) >= len(sample) else (sample, 0.5)
    )
    loose_count, strict_count = (
        sum(map(bool, map(pattern.search, tested_texts))) for pattern in (_LOOSE, _STRICT)
    )
    return loose_count >= min_fraction * len(tested_texts) and 2 * strict_count >= loose_count


def _count_words(text: str) -> int:
    """Count the words of `text`; in a script written without spaces, count letters."""
    return sum(len(word) if is_unspaced(word[0]) else 1 for word in _WORD.findall(text))
