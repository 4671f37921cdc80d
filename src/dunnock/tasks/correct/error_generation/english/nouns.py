"""Error rules for articles, determiners, noun number and pronouns."""

from dunnock.tasks.correct.error_generation.english.inflection import (
    add_s_suffix,
    get_indefinite_article,
)
from dunnock.tasks.correct.error_generation.english.words import (
    AUXILIARIES,
    SUBJECTS,
    Edits,
    ParsedWord,
)
from dunnock.tasks.correct.error_generation.lists import get_word_class, read_substitutions

_DETERMINERS = ("det", "nmod:poss", "nummod", "det:predet")


def find_article_edits(word: ParsedWord) -> Edits:
    noun, next_word = word.head, word.next
    if (
        word.dep != "det"
        or not word.is_standalone
        or (word.text.isupper() and not word.is_sentence_start)
    ):
        return
    is_countable = noun.tag == "NN" and noun.lemma not in get_word_class("bare_nouns")
    is_unique = next_word.tag in ("JJS", "RBS") or next_word.lower in get_word_class("after_the")
    if word.lower == "the":
        is_partitive = (
            word.previous.lower == "of" and word.previous.previous.lower in get_word_class("parts")
        )
        if is_unique or is_partitive:
            yield from word.delete("missing_article", 1.6)
        elif is_countable and (
            noun.lemma in get_word_class("count_nouns") or noun.find_child("nmod")
        ):
            yield from word.delete("missing_article", 0.8)
        if is_unique and next_word.lower in (
            "same",
            "best",
            "most",
            "only",
            "internet",
            "past",
            "worst",
        ):
            yield word.replace("determiner", 0.8, get_indefinite_article(next_word.lower))
    elif next_word.lower not in ("few", "little"):
        yield word.replace("determiner", *((0.3, "an") if word.lower == "a" else (3, "a")))
        if is_countable or noun.lemma in get_word_class("count_nouns"):
            yield from word.delete("missing_article", 1.6 if noun.dep != "appos" else 0.3)
        if noun.lower in ("lot", "bit", "couple") or word.previous.lower in ("such", "quite"):
            yield word.replace("determiner", 0.5, "the")


def find_extra_article_edits(noun: ParsedWord) -> Edits:
    if (
        noun.dep in ("compound", "flat", "fixed")
        or noun.find_child(*_DETERMINERS)
        or not noun.is_standalone
    ):
        return
    first = noun.find_child("amod", "compound") or noun
    if first.start > noun.start or first.previous.tag in (
        "RB",
        "RBR",
        "RBS",
        "DT",
        "CC",
        "CD",
        "HYPH",
    ):
        return
    if first.lower in get_word_class("quantifiers"):
        if first.lower in ("most", "many", "several"):
            yield from first.insert_before(
                "extra_article", 1.5 if first.lower == "most" else 0.1, "the"
            )
        return
    is_general = not noun.find_child("nmod", "acl", "acl:relcl", "conj") and noun.dep != "conj"
    if noun.tag == "NNP":
        if (
            noun.lower in get_word_class("bare_names")
            and first is noun
            and not noun.find_child("flat")
        ):
            yield from noun.insert_before("extra_article", 1.5, "the")
    elif noun.tag == "NNS":
        if first is not noun and (noun.dep == "obj" or noun.find_child("cop")):
            yield from first.insert_before(
                "extra_article", 0.8, get_indefinite_article(first.lower)
            )
        elif is_general and noun.lower == "people" and first is noun and noun.dep == "nsubj":
            yield from first.insert_before("extra_article", 0.6, "the")
    elif first.lower in ("next", "last") and noun.dep.startswith("obl:"):
        yield from first.insert_before("extra_article", 1.5, "the", "in")
    else:
        if noun.lemma in get_word_class("mass_nouns") and noun.dep in ("obj", "root", "nsubj"):
            yield from first.insert_before(
                "extra_article", 1.5, get_indefinite_article(first.lower)
            )
        if first is noun and is_general and noun.lemma in get_word_class("general_nouns"):
            yield from noun.insert_before("extra_article", 2.5, "the")


def find_possessive_edits(word: ParsedWord) -> Edits:
    if word.previous.pos in ("ADP", "VERB") and word.lower in ("my", "our", "your", "their"):
        yield from word.insert_before("extra_article", 0.05, "the")


def find_determiner_edits(word: ParsedWord) -> Edits:
    replacements = read_substitutions("determiners").get(word.lower)
    modifies = word.dep in ("det", "amod") and word.head.pos == "NOUN"
    if replacements and modifies and word.is_standalone:
        yield word.replace("determiner", 1.5, *replacements)
    if modifies and word.lower in ("most", "some", "many", "all") and word.next is word.head:
        yield from word.next.insert_before("extra_preposition", 0.8, "of")


def find_singular_edits(noun: ParsedWord) -> Edits:
    if not noun.is_standalone or not noun.text.islower() or noun.lower.endswith(("s", "ing")):
        return
    if noun.dep in ("compound", "fixed") or noun.pos != "NOUN":
        return
    if noun.lower in get_word_class("mass_nouns"):
        yield noun.replace("noun_number", 2, add_s_suffix(noun.lower))
    elif (determiner := noun.find_child("det").lower) in (
        "a",
        "an",
        "every",
        "each",
        "another",
        "this",
    ):
        weight = 1.2 if determiner in ("every", "each", "another") else 0.15
        yield noun.replace("noun_number", weight, add_s_suffix(noun.lower))


def find_plural_edits(noun: ParsedWord) -> Edits:
    if not noun.is_standalone or noun.dep == "compound" or not noun.lower.isalpha():
        return
    if replacements := read_substitutions("irregular_plurals").get(noun.lower):
        yield noun.replace("noun_number", 0.5, *replacements)
    if noun.lower == noun.lemma.lower() or noun.lower == "people":
        return
    if noun.lower == noun.lemma + "s":
        yield noun.replace("apostrophe", 0.05, noun.lemma + "'s")
    elif noun.lower.endswith("ies") and noun.lemma.endswith("y"):
        yield noun.replace("inflection", 0.4, noun.lemma + "s", noun.lemma + "'s")
    if weight := _get_plural_weight(noun):
        yield noun.replace("noun_number", weight, noun.lemma)


def _get_plural_weight(noun: ParsedWord) -> float:
    for child in noun.children:
        is_counted = child.dep == "nummod" and child.lower not in ("one", "1")
        if is_counted or (
            child.start < noun.start and child.lower in get_word_class("plural_clues")
        ):
            return 2.5
    is_countable = noun.lemma not in get_word_class("bare_nouns")
    if noun.find_child("case").lower == "of" and noun.head.lower in get_word_class("parts"):
        return 2.5 * (is_countable or noun.head.lower == "one")
    # After "the" or "my" the singular is also correct; a bare singular has two corrections.
    is_bare = not noun.find_child(*_DETERMINERS) and noun.dep != "conj"
    return 0.6 * (is_bare and noun.lemma in get_word_class("count_nouns"))


def find_pronoun_edits(word: ParsedWord) -> Edits:
    clause, next_word = word.head, word.next
    if word.dep in SUBJECTS and word.is_standalone:
        is_next = next_word is clause or next_word.dep in AUXILIARIES
        if word.lower == "it" and is_next and next_word.lemma == "be":
            yield from word.delete("pronoun", 0.7 if word.is_sentence_start else 2.5)
        elif (
            is_next and clause.find_child("mark") and word.lower in ("i", "we", "they", "he", "you")
        ):
            yield from word.delete("pronoun", 0.3)
        if word.find_child("conj") and (
            replacement := {"i": "me", "he": "him", "she": "her"}.get(word.lower)
        ):
            yield word.replace("pronoun", 4, replacement)
    elif word.dep == "conj" and word.lower == "i" and clause.dep in SUBJECTS:
        yield word.replace("pronoun", 5, "me", "myself")
    elif word.dep == "conj" and word.lower == "me":
        yield word.replace("pronoun", 5, "I")
    elif (
        word.dep == "obj" and word.lower == "it" and clause.lemma in get_word_class("need_objects")
    ):
        yield from word.delete("pronoun", 1.5)
    elif word.lower in ("him", "them", "us") and word.is_standalone:
        yield word.replace("pronoun", 0.25, {"him": "he", "them": "they", "us": "we"}[word.lower])


def find_relative_pronoun_edits(word: ParsedWord) -> Edits:
    clause = word.head
    if clause.dep != "acl:relcl" or not word.is_standalone:
        return
    noun = clause.head
    if word.lower == "who":
        yield word.replace("pronoun", 2, "which")
    elif word.lower in ("which", "that") and noun.lemma not in get_word_class("people"):
        yield word.replace("pronoun", 1, "what", "who" if word.lower == "which" else "what")
        if word.lower == "which" and word.previous.text == "," and word.dep in SUBJECTS:
            yield word.replace("pronoun", 1.5, "that")
    if word.dep in SUBJECTS and word.previous is noun and word.next.tag in ("VBZ", "VBP"):
        yield from word.delete("pronoun", 0.8)


def find_repeated_subject_edits(verb: ParsedWord) -> Edits:
    subject = verb.clause.find_child("nsubj")
    if subject.pos == "NOUN" and verb.previous.pos == "NOUN" and subject.start < verb.start:
        if subject.tag == "NNS":
            yield from verb.insert_before("pronoun", 0.3, "they")
        elif verb.lower == "is" and subject.lemma not in get_word_class("people"):
            yield from verb.insert_before("pronoun", 0.3, "it")
