"""Dispatch of the English error rules by part-of-speech tag and by word."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from dunnock.runtime.model_file import ModelFile, find_model
from dunnock.tasks.correct.error_generation.edits import ErrorEdit
from dunnock.tasks.correct.error_generation.english import (
    nouns,
    prepositions,
    punctuation,
    verbs,
    wording,
)
from dunnock.tasks.correct.error_generation.english.letters import find_letter_edits
from dunnock.tasks.correct.error_generation.english.words import (
    Edits,
    ParsedWord,
    build_parsed_words,
)
from dunnock.tasks.task import TASKS

Rule = Callable[[ParsedWord], Edits]

_VERB_TAGS = "VB VBD VBG VBN VBP VBZ"
_TAGS_BY_RULE: dict[Rule, str] = {
    nouns.find_determiner_edits: "DT JJ JJR JJS",
    nouns.find_extra_article_edits: "NN NNS NNP",
    nouns.find_plural_edits: "NNS",
    nouns.find_possessive_edits: "PRP$",
    nouns.find_pronoun_edits: "PRP",
    nouns.find_relative_pronoun_edits: "WP WDT",
    nouns.find_repeated_subject_edits: "VBZ VBP",
    nouns.find_singular_edits: "NN",
    prepositions.find_extra_preposition_edits: f"{_VERB_TAGS} NN IN",
    prepositions.find_preposition_edits: "IN",
    punctuation.find_apostrophe_edits: "POS RB MD VBZ VBP VBD VB PRP",
    punctuation.find_extra_comma_edits: f"{_VERB_TAGS} NN NNS NNP IN CC JJ",
    verbs.find_auxiliary_edits: "MD VBD VBP VBZ",
    verbs.find_verb_edits: _VERB_TAGS,
    wording.find_adjective_edits: "JJ",
    wording.find_adverb_edits: "RB",
    wording.find_collocation_edits: _VERB_TAGS,
    wording.find_comparison_edits: "JJR JJS RBR",
    wording.find_indirect_question_edits: "WRB WP",
    wording.find_function_word_edits: "DT IN TO CC EX PRP PRP$ VBZ VBP MD",
}
_RULES_BY_TEXT: dict[str, Rule] = {
    ",": punctuation.find_comma_edits,
    ";": punctuation.find_comma_splice_edits,
    ".": punctuation.find_comma_splice_edits,
    "?": punctuation.find_question_mark_edits,
    "-": punctuation.find_hyphen_edits,
    "a": nouns.find_article_edits,
    "an": nouns.find_article_edits,
    "the": nouns.find_article_edits,
}


@cache
def _get_rules(tag: str) -> list[Rule]:
    return [
        find_letter_edits,
        *(rule for rule, tags in _TAGS_BY_RULE.items() if tag in tags.split()),
    ]


def find_english_edits(sentences: Sequence[str]) -> Iterator[list[ErrorEdit]]:
    """Yield the list of all candidate errors for each of `sentences`."""
    parser = TASKS["parse"]().load_model(ModelFile.read(find_model("en")), 1)
    for doc in parser.pipe(sentences, sentences=True):
        words = build_parsed_words(doc)
        edits = list(wording.find_confusion_set_edits(words, doc.text))
        for word in words:
            for rule in _get_rules(word.tag):
                edits += rule(word)
            if word.lower in _RULES_BY_TEXT:
                edits += _RULES_BY_TEXT[word.lower](word)
        yield edits
