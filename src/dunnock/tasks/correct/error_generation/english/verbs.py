"""Error rules for agreement, verb forms, tense and auxiliaries."""

from dunnock.tasks.correct.error_generation.edits import ErrorEdit
from dunnock.tasks.correct.error_generation.english.inflection import (
    VerbForms,
    add_suffix,
    get_verb_forms,
)
from dunnock.tasks.correct.error_generation.english.words import (
    AUXILIARIES,
    SUBJECTS,
    Edits,
    ParsedWord,
)
from dunnock.tasks.correct.error_generation.lists import get_word_class

_BE_AGREEMENT_ERRORS = {"is": "are", "are": "is", "was": "were", "were": "was", "am": "is"}


def find_verb_edits(word: ParsedWord) -> Edits:
    if not word.lower.isalpha() or not word.lemma.islower() or word.text.isupper():
        return
    forms = get_verb_forms(word.lemma)
    is_known_form = word.lemma == "be" or word.lower in forms
    if not is_known_form or not (word.is_standalone or word.next.lower == "n't"):
        return
    if word.tag in ("VBZ", "VBP", "VBD"):
        yield from _find_agreement_edits(word, forms)
    if not word.is_standalone:
        return
    if word.tag == "VB":
        yield from _find_infinitive_edits(word, forms)
    elif word.tag == "VBG":
        yield from _find_gerund_edits(word, forms)
    elif word.tag == "VBN":
        yield from _find_participle_edits(word, forms)
    elif word.tag == "VBD":
        yield from _find_past_edits(word, forms)
    else:
        yield from _find_present_edits(word, forms)
    if word.tag in ("VBD", "VBN", "VBG") and word.pos == "VERB" and word.lemma != "be":
        yield from _find_overregularization_edits(word)


def _find_agreement_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    subject = word.clause.find_child("nsubj", "nsubj:pass", "csubj")
    if not subject or subject.lemma in get_word_class("collective_nouns"):
        return
    weight = 0.35 if subject.lower in ("i", "you", "we") else 1.5 if subject.pos != "PRON" else 1
    if word.lemma == "be":
        may_be_subjunctive = word.tag == "VBD" and word.clause.find_child("mark").lower in (
            "if",
            "though",
        )
        if word.lower in _BE_AGREEMENT_ERRORS and not may_be_subjunctive:
            yield word.replace(
                "agreement",
                weight * (0.1 if word.lower == "am" else 0.6),
                _BE_AGREEMENT_ERRORS[word.lower],
            )
    elif word.tag == "VBZ":
        yield word.replace("agreement", 1.6 * weight, forms.base)
    elif word.tag == "VBP":
        yield word.replace("agreement", 0.8 * weight, forms.third_person)


def _find_infinitive_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    clause = word.clause
    auxiliaries = [
        child
        for child in clause.children
        if child.dep in ("aux", "mark") and child.start < word.start
    ]
    auxiliary = auxiliaries[-1] if auxiliaries else word.previous
    if auxiliary.tag == "TO":
        yield word.replace("verb_form", 0.4, forms.gerund, forms.gerund, forms.participle)
        if auxiliary is word.previous and auxiliary.is_standalone:
            governor = clause.head.lemma
            if governor not in ("help", "go", "come", "dare") and clause.dep != "csubj":
                yield from auxiliary.delete("verb_form", 0.8 if clause.dep == "xcomp" else 0.3)
            if clause.dep == "advcl" and auxiliary.previous.lower not in ("order", "as"):
                replacements = (f"for {forms.base}", f"for {forms.gerund}", f"for to {forms.base}")
                yield auxiliary.replace("verb_form", 1.2, *replacements, through=word)
            elif governor in get_word_class("take_infinitives"):
                yield auxiliary.replace("verb_form", 0.8, forms.gerund, through=word)
    elif auxiliary.tag == "MD":
        yield word.replace("verb_form", 0.5, forms.third_person, forms.participle, forms.gerund)
        yield from word.insert_before("verb_form", 0.25, "to")
        if word.lemma == "be":
            yield from word.delete("auxiliary", 1.5)
    elif auxiliary.lemma == "do" and auxiliary.dep == "aux":
        wrong_form = forms.past if auxiliary.lower == "did" else forms.third_person
        yield word.replace("verb_form", 0.3 if auxiliary.lower == "do" else 2, wrong_form)
    elif clause.dep == "xcomp" and clause.head.lemma in ("make", "let"):
        yield from word.insert_before("verb_form", 2, "to")


def _find_gerund_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    previous, infinitive = word.previous, f"to {forms.base}"
    if word.find_child("aux").lemma == "be":
        yield word.replace("verb_form", 0.9, forms.base)
    elif previous.pos in ("ADP", "SCONJ"):
        yield word.replace("verb_form", 5 if previous.lower == "to" else 1.6, forms.base)
        if previous.lower in ("of", "in", "at") and previous.is_standalone:
            yield previous.replace("verb_form", 0.6, infinitive, through=word)
    elif previous is word.head and previous.lemma in get_word_class("take_gerunds"):
        yield word.replace("verb_form", 4, infinitive, infinitive, forms.base)
    elif word.dep == "csubj":
        yield word.replace("verb_form", 2, forms.base)


def _find_participle_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    if not word.clause.find_child("aux", "aux:pass"):
        return
    if word.lower != forms.base:
        yield word.replace("verb_form", 0.9, forms.base)
    if word.lower != forms.past and word.lemma not in ("be", "get"):
        yield word.replace("verb_form", 1, forms.past)
    auxiliary = word.previous
    if auxiliary.lemma == "have" and auxiliary.is_standalone and auxiliary.tag != "VBD":
        if word.lower == "been" or word.lower != forms.past:
            yield from auxiliary.delete("auxiliary", 1.2)
        if auxiliary.previous.lower in ("could", "should", "would", "must", "might"):
            yield auxiliary.replace("confusion", 6, "of")


def _find_past_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    clause = word.clause
    has_past_time = any(_is_past_time(child) for child in clause.children)
    linked_clause = (
        clause.head if clause.dep in ("conj", "advcl") else clause.find_child("advcl", "conj")
    )
    # Only the later verb is changed, so that the earlier one determines the intended tense.
    linked_verb = linked_clause.find_child(*AUXILIARIES) or linked_clause
    follows_past_verb = linked_verb.tag == "VBD" and linked_verb.start < word.start
    if has_past_time or follows_past_verb:
        subject = clause.find_child(*SUBJECTS)
        present = forms.base
        if word.lemma == "be":
            present = "are" if word.lower == "were" else "am" if subject.lower == "i" else "is"
        if present != word.lower and (has_past_time or not clause.find_child("conj")):
            yield word.replace("tense", 3 if has_past_time else 1, present)
        if has_past_time and word.pos == "VERB" and subject.lower in ("i", "we", "you", "they"):
            yield word.replace("tense", 2, f"have {forms.participle}")
    if word.pos == "VERB" and word.lemma != "be" and word.previous.dep == "nsubj":
        if word.lemma in get_word_class("never_passive") and word.previous.tag != "NNS":
            yield from word.insert_before("auxiliary", 3, "was")
        if forms.participle != word.lower and word.lemma != "get":
            yield word.replace("verb_form", 0.3, forms.participle)


def _is_past_time(word: ParsedWord) -> bool:
    if not word.dep.startswith(("obl", "advmod")):
        return False
    is_year = len(word.lower) == 4 and word.lower.startswith(("18", "19", "200"))
    return is_year or word.lower in ("yesterday", "ago") or word.previous.lower == "last"


def _find_present_edits(word: ParsedWord, forms: VerbForms) -> Edits:
    previous = word.previous
    if (
        word.pos != "VERB"
        or word.lemma == "be"
        or previous.dep != "nsubj"
        or not previous.is_standalone
    ):
        return
    be = "am" if previous.lower == "i" else "is" if word.tag == "VBZ" else "are"
    yield word.replace("auxiliary", 6 if word.lemma == "agree" else 0.2, f"{be} {forms.base}")
    if word.lemma in get_word_class("stative_verbs"):
        yield word.replace("tense", 0.4, f"{be} {forms.gerund}")
    else:
        yield word.replace("verb_form", 0.15, forms.gerund)
    is_condition = word.dep == "advcl" and word.leftmost.lower in ("if", "when", "until", "before")
    if is_condition and word.head.find_child("aux").lemma == "will":
        yield word.replace("tense", 4, f"will {forms.base}")


def _find_overregularization_edits(word: ParsedWord) -> Edits:
    ending = "ing" if word.tag == "VBG" else "ed"
    regular, naive = add_suffix(word.lemma, ending), word.lemma + ending
    is_irregular = ending == "ed" and get_verb_forms(word.lemma).past != regular
    if is_irregular and word.lemma not in ("have", "do", "see", "hang"):
        yield word.replace("inflection", 0.2 if word.lower == "said" else 1, regular)
    elif word.lower == regular != naive and not naive.endswith(("eed", "led", "geing")):
        yield word.replace("inflection", 0.3, naive)


def find_auxiliary_edits(word: ParsedWord) -> Edits:
    clause, next_word = word.head, word.next
    subject = clause.find_child(*SUBJECTS)
    if not subject or word.dep not in AUXILIARIES:
        return
    if word.lemma == "be" and word.tag in ("VBZ", "VBP") and subject.start < word.start:
        is_active_too = clause.tag == "VBN" and not clause.find_child("obl:agent")
        if not is_active_too and clause.dep not in ("ccomp", "acl:relcl"):
            yield from word.delete("auxiliary", 1 if clause.tag == "VBG" else 0.4)
            if word.lower in ("'m", "'re", "'s"):
                yield ErrorEdit(word.start, word.end, ("",), "auxiliary", 0.3)
    if next_word is subject and word.previous.tag in ("WRB", "WP"):
        yield from word.delete("auxiliary", 2.5) if word.lemma == "do" else word.swap_with_next(3)
    if word.lower in ("do", "does") and next_word.lemma == "not" and subject.start < word.start:
        yield word.replace("auxiliary", 0.5, "not", "not", "no", through=next_word)
    if word.lower == "would" and clause.lemma == "like" and word.is_standalone:
        yield word.replace("tense", 2, "will")
    if word.lower in ("would", "could") and word.is_standalone and clause.dep == "ccomp":
        if clause.head.lemma == "wish" or clause.head.lower == "thought":
            yield word.replace("tense", 4, "will" if word.lower == "would" else "can")
    elif word.lower in ("have", "has") and next_word.lower == "been" and " since " in word.sentence:
        be = "is" if word.lower == "has" else "am" if subject.lower == "i" else "are"
        yield word.replace("tense", 6, be, through=next_word)
