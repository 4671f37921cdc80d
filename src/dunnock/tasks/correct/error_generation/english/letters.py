"""Error rules for letter case and misspellings."""

from dunnock.tasks.correct.error_generation.edits import (
    RANDOM_MISSPELLING,
    ErrorEdit,
    capitalize_first,
)
from dunnock.tasks.correct.error_generation.english.words import Edits, ParsedWord
from dunnock.tasks.correct.error_generation.lists import get_word_class
from dunnock.tasks.correct.error_generation.spelling import MIN_WORD_LENGTH


def find_letter_edits(word: ParsedWord) -> Edits:
    text = word.text
    if not text.isalpha():
        return
    if text.islower():
        if word.is_standalone and word.pos == "NOUN" and len(text) > 3:
            yield ErrorEdit(word.start, word.end, (capitalize_first(text),), "stray_capital")
        elif word.previous.text == ",":
            yield ErrorEdit(word.start, word.end, (capitalize_first(text),), "stray_capital", 2)
    elif text.istitle() and (weight := _get_capital_weight(word)):
        yield ErrorEdit(word.start, word.end, (text.lower(),), "case", weight)
    is_ordinary = text.islower() or (
        word.is_sentence_start and text.istitle() and word.pos != "PROPN"
    )
    if is_ordinary and word.is_standalone and len(text) >= MIN_WORD_LENGTH:
        yield ErrorEdit(
            word.start, word.end, (RANDOM_MISSPELLING,), "spelling", min(len(text) - 3, 6)
        )


def _get_capital_weight(word: ParsedWord) -> float:
    if word.text == "I":
        return 2
    if word.is_sentence_start:
        return 0.6
    if any(
        word.lower in get_word_class(name) for name in ("days", "months", "bare_names", "peoples")
    ):
        return 4
    # In "the Senate" or "the Red Cross", lowercase is also acceptable.
    is_name = word.pos == "PROPN" and word.dep != "compound"
    return 0.7 * (is_name and not word.find_child("det", "compound", "nmod"))
