"""Rules for text that the corrector never edits, regardless of the network's output."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from dunnock.tasks.correct.lexicon import Lexicon, normalize_word
from dunnock.tasks.correct.words import Word, is_finished, split_words
from dunnock.text.language import is_english
from dunnock.text.segments import is_abbreviation

MIN_UNKNOWN_WORDS, MIN_UNKNOWN_FRACTION = 4, 0.3
_AMBIGUOUS_ENGLISH_WORDS = re.compile(r"\b(i|my|we|he|is|to|of|for|at|have)\b")
"""Other languages have these words too, but an ambiguous sentence is treated as English."""
_INVISIBLE_CHARACTERS = "\0\u00ad\u200b\u2060\ufeff\ud800-\udfff"
# These stay in the network's input as words and punctuation, unlike `find_verbatim` matches.
_NOT_PROSE = re.compile(
    rf"""
    \]\([^\s)]*+\)? | \]\[[^\]]*+\]?               # A link's target
    | \b\w++(?:
        ://\S*+ | [@\#]\w++ | (?:/\w++){{2,}}+     # john@exam, src/main/app
        | \(\w++(?:,\ ?\w++)*+\) | \ ?=\ ?\w++     # send(a, b), i = 0
    )
    | \$[^\s\d$][^$]*+(?<!\s)\$                    # A formula
    | [$\\]\w++ | &\w++; | (?<!\S)-[a-zA-Z]\b      # $HOME, \emph, &amp;, -i
    | (?<!\w)\w*+[{_INVISIBLE_CHARACTERS}][\w{_INVISIBLE_CHARACTERS}]*+  # It would be split
    | [*_~`\[\]{{}}<>|\#]                          # Markup
    """,
    re.VERBOSE,
)


class IgnoreList:
    """The words and phrases of the `ignore` option. Punctuation in them is not matched."""

    def __init__(self, entries: Sequence[str]) -> None:
        # Keyed by word count.
        self._phrases = defaultdict[int, set[tuple[str, ...]]](set)
        for entry in entries:
            if phrase := tuple(
                normalize_word(word.text) for word in split_words(entry) if not word.is_punctuation
            ):
                self._phrases[len(phrase)].add(phrase)

    def find_protected_words(self, words: Sequence[Word]) -> set[Word]:
        """Return the ignored words among `words`, and the addresses, code and emoji."""
        protected = {word for word in words if word.kind not in (None, "number")}
        words = [word for word in words if not word.is_punctuation]
        spellings = [normalize_word(word.text) for word in words] if self._phrases else []
        for size, phrases in self._phrases.items():
            for start in range(len(words) - size + 1):
                *leading, last = spellings[start : start + size]
                if (*leading, last) in phrases or (*leading, last.removesuffix("'s")) in phrases:
                    protected.update(words[start : start + size])
        return protected


get_ignore_list = lru_cache(8)(IgnoreList)
"""Cached, because an editor sends the same list on every keystroke."""


def count_complete_words(text: str, words: Sequence[Word]) -> int:
    """Count `words` without an unfinished sentence's last one, which may be partial ("isn'")."""
    if is_finished(text):
        return len(words)
    ends_with_joiner = text.endswith(("'", "’", "-")) and text[-2:-1].isalpha()
    return len(words) - 1 - ends_with_joiner


def is_prose(text: str, start: int, end: int) -> bool:
    return not any(
        match.start() < end and start < match.end() for match in _NOT_PROSE.finditer(text)
    )


def is_near_abbreviation(text: str, words: Sequence[Word], index: int) -> bool:
    """Return whether `words[index]` is in or follows an abbreviation such as "i.e." or "U.S.".

    Its letter case is then not an error, as it would be after a sentence-final period.
    """
    previous, next_characters = (
        words[max(index - 1, 0)],
        text[words[index].end : words[index].end + 2],
    )
    is_inside = next_characters[:1] == "." and next_characters[1:].isalpha()
    if previous.text != ".":
        return is_inside
    follows_etc = text.endswith("etc", 0, previous.start)
    return (
        is_inside
        or follows_etc
        or previous.end == words[index].start
        or is_abbreviation(text, previous.start)
    )


def preserve_uppercase(text: str, corrected: str) -> str:
    """Uppercase `corrected` if `text` is uppercase, unless the model lowercased most of it."""
    upper_count, lower_count = (
        sum(map(has_case, corrected)) for has_case in (str.isupper, str.islower)
    )
    return corrected.upper() if text.isupper() and upper_count >= lower_count else corrected


def is_foreign(text: str, corrected: str, lexicon: Lexicon) -> bool:
    """Return whether `text` is not English, judged by its out-of-vocabulary words.

    They are counted in `corrected`, so that misspelled English is not classified as foreign. Words
    with capitals may be names and are not counted.
    """
    if is_english([normalized := normalize_word(text)]) or _AMBIGUOUS_ENGLISH_WORDS.search(
        normalized
    ):
        return False
    words = [
        normalize_word(word.text)
        for word in split_words(corrected)
        if not word.kind and word.text.islower()
    ]
    unknown_count = sum(len(lexicon.encode_word(word.partition("'")[0])) > 1 for word in words)
    return unknown_count >= max(MIN_UNKNOWN_WORDS, MIN_UNKNOWN_FRACTION * len(words))
