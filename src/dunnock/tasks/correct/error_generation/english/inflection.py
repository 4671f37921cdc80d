"""English inflection: correct forms, and the overregularized forms that learners produce."""

import re
from functools import cache
from typing import NamedTuple

from dunnock.tasks.correct.error_generation.lists import get_word_class, read_entries

_DOUBLES_CONSONANT = re.compile(r"(?:qu|[^aeiou])*[aeiou][bdgklmnprt]")
_CONSONANT_Y = re.compile(r".*[^aeiou]y")


class VerbForms(NamedTuple):
    base: str
    third_person: str
    past: str
    participle: str
    gerund: str


def add_s_suffix(word: str) -> str:
    if _CONSONANT_Y.fullmatch(word):
        return word[:-1] + "ies"
    takes_es = word.endswith(("s", "x", "z", "ch", "sh")) or word in ("go", "do", "undergo")
    return word + ("es" if takes_es else "s")


def add_suffix(word: str, suffix: str) -> str:
    """Add -ed, -er, -est or -ing."""
    if _DOUBLES_CONSONANT.fullmatch(word) or word in get_word_class("doubling_verbs"):
        return word + word[-1] + suffix
    if suffix != "ing":
        return (
            word[:-1] + "i" if _CONSONANT_Y.fullmatch(word) else word.removesuffix("e")
        ) + suffix
    if word.endswith("ie"):
        return word[:-2] + "ying"
    keeps_e = word == "be" or word.endswith(("ee", "ye"))
    return (word if keeps_e else word.removesuffix("e")) + suffix


@cache
def _load_irregular_verbs() -> dict[str, list[str]]:
    return {base: forms for base, *forms in map(str.split, read_entries("irregular_verbs"))}


@cache
def get_verb_forms(base: str) -> VerbForms:
    forms = _load_irregular_verbs().get(base) or [add_suffix(base, "ed")]
    third_person = {"be": "is", "have": "has"}.get(base) or add_s_suffix(base)
    return VerbForms(base, third_person, forms[0], forms[-1], add_suffix(base, "ing"))


def get_indefinite_article(word: str) -> str:
    is_vowel = re.match(r"(?!uni|use|usu|eu|one)[aeiou]|hour|hono|hones", word.lower())
    return "an" if is_vowel else "a"
