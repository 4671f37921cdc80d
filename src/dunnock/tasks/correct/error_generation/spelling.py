"""Generation of non-word misspellings."""

import random
import re
import unicodedata
from collections.abc import Container

from dunnock.tasks.correct.error_generation.lists import read_substitutions

MIN_WORD_LENGTH = 4
_MAX_ATTEMPTS = 4
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_ADJACENT_KEYS = {
    key: row[max(i - 1, 0) : i] + row[i + 1 : i + 2]
    for row in _KEYBOARD
    for i, key in enumerate(row)
}
_REGIONAL = re.compile(r"(?<=o)u(?=r)|(?<=\w{3}[eai]l)l|(?<=[ao])e(?=\w{3})|(?<=g)e(?=ment|ing)")


def strip_accents(word: str) -> str:
    parts = unicodedata.normalize("NFD", word)
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))


def _normalize_regional_spelling(word: str) -> str:
    """Return a form that is equal for the British and American spellings of `word`."""
    word = _REGIONAL.sub("", word).replace("z", "s").replace("ence", "ense")
    return word.replace("tise", "tice").replace("tre", "ter")


class Misspeller:
    def __init__(self, known_words: Container[str], *, english: bool) -> None:
        """Misspellings never match `known_words`, which are lowercase."""
        self._known_words, self._english = known_words, english
        phonetic_rules = read_substitutions("sounds") if english else {}
        self._phonetic_rules = [
            (re.compile(pattern), replacements) for pattern, replacements in phonetic_rules.items()
        ]

    def misspell(self, word: str, rng: random.Random) -> str:
        """Return a misspelling of `word`, or `word` itself if every attempt gives a real word."""
        for _ in range(_MAX_ATTEMPTS):
            is_phonetic = self._english and rng.random() < 0.6
            misspelling = (
                self._add_phonetic_error(word, rng) if is_phonetic else _add_typo(word, rng)
            )
            is_variant = self._english and _normalize_regional_spelling(
                misspelling
            ) == _normalize_regional_spelling(word)
            if misspelling.lower() not in self._known_words and not is_variant:
                return misspelling
        return word

    def _add_phonetic_error(self, word: str, rng: random.Random) -> str:
        matches = [
            (match, replacements)
            for pattern, replacements in self._phonetic_rules
            if (match := pattern.search(word, 1))
        ]
        if not matches:
            return word
        match, replacements = rng.choice(matches)
        return (
            word[: match.start()]
            + rng.choice(replacements).replace("&", match[0][0])
            + word[match.end() :]
        )


def _add_typo(word: str, rng: random.Random) -> str:
    """Delete, transpose, double, replace or insert a letter. Typos rarely affect the first one."""
    index = rng.randrange(1, len(word))
    prefix, letter, suffix = word[:index], word[index], word[index + 1 :]
    draw = rng.random()
    if draw < 0.4:
        return prefix + suffix
    if draw < 0.7 and suffix:
        return prefix + suffix[0] + letter + suffix[1:]
    if draw < 0.8:
        return prefix + letter + letter + suffix
    adjacent_key = rng.choice(_ADJACENT_KEYS.get(letter, word[1:]))
    return prefix + adjacent_key + (suffix if draw < 0.93 else letter + suffix)
