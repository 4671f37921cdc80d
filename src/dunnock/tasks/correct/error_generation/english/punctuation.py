"""Error rules for commas, apostrophes, hyphens and question marks."""

from dunnock.tasks.correct.error_generation.edits import ErrorEdit
from dunnock.tasks.correct.error_generation.english.words import (
    AUXILIARIES,
    SUBJECTS,
    Edits,
    ParsedWord,
)
from dunnock.tasks.correct.error_generation.lists import get_word_class


def find_comma_edits(word: ParsedWord) -> Edits:
    if not word.has_trailing_space or word.previous.pos == "PUNCT":
        return
    if weight := _get_comma_weight(word):
        yield ErrorEdit(word.start, word.end, ("",), "missing_comma", weight)
        yield ErrorEdit(word.start, word.end, (";",), "wrong_mark", weight / 8)
    yield ErrorEdit(word.start, word.next.start, (" , ", " ,", ","), "wrong_mark", 0.15)
    next_word = word.next
    if next_word.lower == "and" and _starts_clause(next_word) and next_word.next.pos == "PRON":
        yield ErrorEdit(next_word.start, next_word.next.start, ("",), "splice")


def _get_comma_weight(word: ParsedWord) -> float:
    """Return the weight for deleting the comma `word`: 0 where the comma is optional."""
    previous, next_word = word.previous, word.next
    linking = get_word_class("linking_words")
    if previous.lower in linking and (
        previous.is_sentence_start or previous.previous.text in (";", ",")
    ):
        return 3
    if (
        previous.lower in get_word_class("linking_phrase_ends")
        and previous.leftmost.is_sentence_start
    ):
        return 3
    if previous.pos == "INTJ" or "vocative" in (previous.dep, next_word.dep):
        return 1
    if next_word.lower in ("however", "especially", "which") or next_word.next.lower == "example":
        return 1.2
    if next_word.lower in ("and", "but", "so", "yet", "or") and _starts_clause(next_word):
        is_long = word.start > 45 and len(word.sentence) - word.end > 30
        return (
            (1.5 if word.start > 20 else 0) if next_word.lower in ("but", "so") else 0.4 * is_long
        )
    if fronted := _find_fronted_phrase(word):
        is_long = word.sentence.count(" ", 0, word.start) >= 3
        return 2 if fronted.dep == "advcl" else 1.2 * is_long
    item = word.head
    if item.dep == "conj" and next_word.pos != "CCONJ" and not item.find_child(*SUBJECTS):
        return 0.6
    return (
        0.5 if item.dep == "appos" or (item.dep == "acl:relcl" and next_word.lower == "who") else 0
    )


def _starts_clause(conjunction: ParsedWord) -> bool:
    clause = conjunction.head
    is_joined = clause.dep in ("conj", "parataxis", "advcl")
    return is_joined and clause.find_child(*SUBJECTS).start > conjunction.start


def _find_fronted_phrase(comma: ParsedWord) -> ParsedWord | None:
    """Return the head of the phrase or clause that spans from the sentence start to `comma`."""
    word = comma.previous
    while word.head.head:
        word = word.head
    root = word.head
    is_fronted = word.dep.startswith(("advcl", "obl")) and word.start < comma.start < root.start
    is_outside = comma.next.dep != "conj" and not any(
        child.start > comma.start for child in word.children
    )
    return word if is_fronted and is_outside and word.leftmost.is_sentence_start else None


def find_extra_comma_edits(word: ParsedWord) -> Edits:
    next_word = word.next
    if not word.has_trailing_space or next_word.pos == "PUNCT" or word.pos == "PUNCT":
        return
    weight = 0.0
    if word.dep == "mark" and word.lower in ("that", "because", "although", "if"):
        weight = 1.5
    elif word.lower in ("but", "and") and next_word.pos == "PRON":
        weight = 2 if word.is_sentence_start else 0.5
    elif word.pos == "VERB" and next_word.lower in ("that", "if", "what", "how", "whether"):
        weight = 2.5 * (next_word.head.dep in ("ccomp", "obj") or next_word.dep == "obj")
    elif word.pos in ("NOUN", "PROPN") and next_word.tag in ("VBZ", "VBP", "VBD", "MD"):
        subject = next_word.clause.find_child(*SUBJECTS)
        is_plain = subject and "," not in word.sentence[subject.start : next_word.start]
        weight = 1.2 if is_plain and next_word.start - subject.leftmost.start > 12 else 0
    elif word.pos == "NOUN" and next_word.lower == "that" and next_word.pos == "PRON":
        weight = 1.5
    elif word.lower == "as" and word.previous.lower == "such":
        weight = 3
    elif (
        next_word.lower == "and"
        and next_word.head is next_word.next
        and next_word.head.head is word
    ):
        weight = 0.5 * (sum(child.dep == "conj" for child in word.children) == 1)
    elif word.dep == "cop" or (word.pos == "VERB" and next_word.pos == "DET"):
        weight = 0.1
    if weight:
        yield ErrorEdit(word.end, word.end, (",",), "extra_comma", weight)


def find_comma_splice_edits(word: ParsedWord) -> Edits:
    """Yield edits that replace a semicolon or period between clauses with a comma, or delete it."""
    next_word = word.next
    if not word.has_trailing_space or word.previous.pos == "PROPN" or len(word.previous.text) < 2:
        return
    if next_word.lower in get_word_class("linking_words") or (
        next_word.pos == "PRON" and next_word.dep in SUBJECTS
    ):
        following = next_word.text if next_word.text == "I" else next_word.lower
        replacements = (f", {following}", f", {following}", f" {following}")
        yield ErrorEdit(word.start, next_word.end, replacements, "splice", 5)


def find_question_mark_edits(word: ParsedWord) -> Edits:
    root = word.head
    verb, subject = root.find_child(*AUXILIARIES), root.find_child(*SUBJECTS)
    if not word.next and word.previous.pos != "PUNCT" and verb and verb.start < subject.start:
        yield ErrorEdit(word.start, word.end, (".",), "question_mark")


def find_apostrophe_edits(word: ParsedWord) -> Edits:
    previous = word.previous
    if previous.end != word.start or "'" not in word.lower:
        return
    stripped = word.lower.replace("'", "")
    if word.tag == "POS":
        replacements = ("s", "s", "") if stripped else ("",)
        yield ErrorEdit(word.start, word.end, replacements, "apostrophe", 2)
    else:
        yield ErrorEdit(word.start, word.end, (stripped,), "apostrophe")
    if word.lower == "n't":
        yield ErrorEdit(word.start, word.end, ("'nt",), "apostrophe", 0.08)


def find_hyphen_edits(word: ParsedWord) -> Edits:
    previous, next_word = word.previous, word.next
    if previous.end != word.start or word.end != next_word.start:
        return
    modifies = next_word.dep in ("amod", "compound") and next_word.head.start > next_word.start
    is_fixed = (
        previous.lower in ("self", "well", "non") or previous.pos == "NUM" or next_word.tag == "VBN"
    )
    if previous.text.islower() and (previous.lower == "self" or (modifies and is_fixed)):
        yield ErrorEdit(word.start, word.end, (" ",), "hyphen")
