"""Error rules for adjectives, adverbs, word order, function words and confusion sets."""

import re
from collections import defaultdict
from functools import cache

from dunnock.tasks.correct.error_generation.edits import ErrorEdit, capitalize_first
from dunnock.tasks.correct.error_generation.english.inflection import add_suffix, get_verb_forms
from dunnock.tasks.correct.error_generation.english.words import SUBJECTS, Edits, ParsedWord
from dunnock.tasks.correct.error_generation.lists import (
    get_word_class,
    read_entries,
    read_substitutions,
)

_WORD = re.compile(r"[\w']+")
_KINDS_BY_LIST = {"confusions": "confusion", "misspellings": "misspelling", "spacing": "spacing"}


def find_adjective_edits(word: ParsedWord) -> Edits:
    if not word.is_standalone or not word.text.islower():
        return
    if word.lower in get_word_class("adjectives_with_ly") and word.dep != "advmod":
        yield word.replace("adverb", 0.6, _add_ly_suffix(word.lower))
    if word.dep == "amod" and word.next is word.head and word.head.pos == "NOUN":
        if word.lower in ("other", "different", "important", "new") and word.head.tag == "NNS":
            yield word.replace(
                "noun_number", 1.2 if word.lower == "other" else 0.3, word.lower + "s"
            )
        if word.previous.pos == "DET" and word.lower in get_word_class("adjectives_with_ly"):
            yield from word.swap_with_next(0.3)
    if word.previous.lower == "more" and word.lower in get_word_class("adjectives_with_ly"):
        yield word.previous.replace("comparison", 0.5, "most")


def _add_ly_suffix(word: str) -> str:
    if word.endswith("ic"):
        return word + "ally"
    return re.sub(r"(?<=[bp])le$|(?<=u)e$|(?<=l)l$", "", re.sub("y$", "i", word)) + "ly"


@cache
def _get_adjectives_by_adverb() -> dict[str, str]:
    return {_add_ly_suffix(word): word for word in sorted(get_word_class("adjectives_with_ly"))}


def find_comparison_edits(word: ParsedWord) -> Edits:
    if not word.is_standalone or not word.lower.endswith(("er", "est")) or word.lower == word.lemma:
        return
    extra = "more" if word.tag.endswith("R") else "most"
    if word.previous.lower not in ("had", "'d", "at", "no") and word.lemma not in ("late", "far"):
        yield word.replace("comparison", 1, f"{extra} {word.lower}", f"{extra} {word.lemma}")
    if word.next.lower == "than":
        yield word.replace("comparison", 1, word.lemma)
    elif word.tag == "JJS" and word.previous.lower == "the" and word.head.find_child("nmod"):
        replacement = "better" if word.lower == "best" else add_suffix(word.lemma, "er")
        yield word.replace("comparison", 0.5, replacement)


def find_adverb_edits(word: ParsedWord) -> Edits:
    head = word.head
    if not word.is_standalone or word.dep != "advmod":
        return
    if adjective := _get_adjectives_by_adverb().get(word.lower):
        yield word.replace("adverb", 2, adjective)
    elif word.lower == "well" and head.pos == "VERB" and head.start < word.start:
        yield word.replace("adverb", 2, "good")
    if word.lower in get_word_class("middle_adverbs") and word.next is head and head.pos == "VERB":
        if head.find_child("obj").leftmost is head.next and head.lemma != "be":
            yield from word.swap_with_next(2)
        if word.previous.pos == "PRON" and word.lower in ("always", "never", "really"):
            yield from word.previous.swap_with_next(0.7)
    elif word.lower == "enough" and word.previous is head:
        yield from head.swap_with_next(4)
    elif word.lower in ("always", "never", "not") and word.previous.pos == "AUX":
        yield from word.previous.swap_with_next(0.1 if word.lower == "not" else 0.7)


def find_indirect_question_edits(word: ParsedWord) -> Edits:
    subject = word.next
    is_embedded = word.previous.lemma in (
        "know",
        "wonder",
        "ask",
        "understand",
        "I",
        "sure",
        "explain",
    )
    if is_embedded and subject.pos == "PRON" and subject.dep in SUBJECTS:
        if subject.next.pos == "AUX":
            yield from subject.swap_with_next(8)
        elif subject.next.tag == "VBP":
            yield from subject.insert_before("auxiliary", 4, "do")


def find_function_word_edits(word: ParsedWord) -> Edits:
    if (
        word.is_standalone
        and word.has_trailing_space
        and word.lower in get_word_class("small_words")
    ):
        yield ErrorEdit(word.end, word.end, (f" {word.mid_sentence_text}",), "doubled_word")
    if word.lower == "and" and word.next is word.head and word.previous is word.head.head:
        if word.next.pos == "VERB" or word.previous.tag == "NNS":
            yield from word.delete("missing_word", 0.5)
    elif word.lower == "than" or (word.lower == "as" and word.previous.previous.lower == "as"):
        yield from word.delete("missing_word", 1)
    elif word.lower == "there" and word.dep == "expl" and word.next.lemma == "be":
        yield from word.delete("missing_word", 0.7)
        if word.next.lower == "is":
            yield word.replace("pronoun", 0.7, "it")
    elif word.lower in ("although", "though") and word.is_sentence_start:
        subject = word.head.head.find_child(*SUBJECTS).leftmost
        if subject.previous.text == ",":
            yield from subject.insert_before("doubled_word", 60, "but")


def find_collocation_edits(word: ParsedWord) -> Edits:
    """Yield edits that use the wrong verb for its object, as in "do a mistake"."""
    target = word.find_child("obj", "iobj")
    swaps = read_substitutions("collocations")
    key = f"{word.lemma} {'someone' if target.dep == 'iobj' else target.lemma}"
    if (
        (replacements := swaps.get(key))
        and word.is_standalone
        and word.lower in (forms := get_verb_forms(word.lemma))
    ):
        form_index = 3 if word.tag == "VBN" else forms.index(word.lower)
        yield word.replace(
            "collocation", 1, *(get_verb_forms(other)[form_index] for other in replacements)
        )


@cache
def _load_confusion_sets() -> dict[str, list[tuple[str, str, tuple[str, ...], str]]]:
    """Return `(phrase, tag prefix, replacements, kind)` entries, keyed by their first word."""
    entries = defaultdict(list)
    for name, kind in _KINDS_BY_LIST.items():
        for key, replacements in read_substitutions(name).items():
            phrase, _, tag = key.partition("/")
            entries[_WORD.findall(phrase)[0]].append((phrase, tag, replacements, kind))
    for family in map(str.split, read_entries("derivations")):
        for member in family:
            others = tuple(other for other in family if other != member)
            entries[member].append((member, "", others, "derivation"))
    return dict(entries)


def find_confusion_set_edits(words: list[ParsedWord], text: str) -> Edits:
    lowered = text.lower().replace("’", "'")
    if len(lowered) != len(text):
        return
    by_start, entries = {word.start: word for word in words}, _load_confusion_sets()
    for match in _WORD.finditer(lowered):
        start = match.start()
        if match[0] not in entries or start not in by_start or text[start - 1 : start] == "-":
            continue
        word = by_start[start]
        if not word.is_sentence_start and not word.text.islower():
            continue
        for phrase, tag, replacements, kind in entries[match[0]]:
            end = start + len(phrase)
            next_character = lowered[end : end + 1]
            ends_at_boundary = not next_character.isalnum() and next_character not in ("'", "-")
            may_modify = kind == "derivation" and word.dep in ("compound", "amod")
            if ends_at_boundary and lowered.startswith(phrase, start) and word.tag.startswith(tag):
                cased = (
                    replacements
                    if word.text.islower()
                    else tuple(map(capitalize_first, replacements))
                )
                yield ErrorEdit(start, end, cased, kind, 0.4 if may_modify else 1)
