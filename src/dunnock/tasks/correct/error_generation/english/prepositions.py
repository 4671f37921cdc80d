"""Error rules for wrong, missing and extra prepositions."""

from dunnock.tasks.correct.error_generation.english.words import Edits, ParsedWord
from dunnock.tasks.correct.error_generation.lists import get_word_class, read_substitutions


def find_preposition_edits(word: ParsedWord) -> Edits:
    if not word.is_standalone or word.dep not in ("case", "mark", "fixed", "obl"):
        return
    previous, noun = word.previous, word.head
    governed = read_substitutions("prepositions_after").get(f"{previous.lemma} {word.lower}")
    fixed = read_substitutions("prepositions_before").get(f"{word.lower} {noun.lemma.lower()}")
    if replacements := governed or fixed or _get_replacements_by_object(word):
        if substitutes := [replacement for replacement in replacements if replacement != "_"]:
            yield word.replace("wrong_preposition", 3, *substitutes)
        if "_" in replacements:
            yield from word.delete("missing_preposition", 4)
    elif word.dep == "case":
        generic = read_substitutions("prepositions_anywhere").get(word.lower)
        if generic and noun.pos != "PROPN":
            yield word.replace("wrong_preposition", 0.15, *generic)
        if word.lower in ("of", "to", "in", "for", "with", "at") and previous.pos != "PUNCT":
            is_separate = word.next.pos in ("DET", "PRON") and previous.pos in ("NOUN", "ADJ")
            if is_separate or previous.lower in get_word_class("parts"):
                yield from word.delete("missing_preposition", 0.6)


def _get_replacements_by_object(word: ParsedWord) -> tuple[str, ...]:
    noun = word.head.lower
    if word.lower == "on" and noun in get_word_class("days"):
        return ("in", "in", "at")
    if word.lower == "in":
        if noun in get_word_class("months") or (len(noun) == 4 and noun.startswith(("19", "20"))):
            return ("on", "at")
        if noun in get_word_class("bare_names"):
            return ("at", "on")
    return ()


def find_extra_preposition_edits(word: ParsedWord) -> Edits:
    next_word = word.next
    if word.pos == "VERB" and (extra := read_substitutions("prepositions_extra").get(word.lemma)):
        target = word.find_child("obj", "iobj")
        if (target and target.leftmost is next_word) or next_word.lower in (
            "home",
            "abroad",
            "there",
        ):
            yield from next_word.insert_before("extra_preposition", 2, *extra)
    elif word.lower == "despite":
        yield from next_word.insert_before("extra_preposition", 8, "of")
    elif word.dep.startswith("obl:") and not word.find_child("case"):
        first = word.leftmost
        if first.lower in ("every", "last", "next"):
            yield from first.insert_before("extra_preposition", 0.8, "in", "on")
