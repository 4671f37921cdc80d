"""Evaluation without parallel data: translate a sentence, translate it back, and compare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress

from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.seq2seq import evaluate_seq2seq
from dunnock.tasks.translate.unsupervised.texts import Sentence, group_by_language
from dunnock.tasks.translate.unsupervised.words import (
    MonolingualCorpus,
    Word,
    join_words,
    split_words,
)

TranslateFunction = Callable[[Sequence[str], int], Iterable[tuple[str, float]]]
"""Takes texts and a target language index, and returns each text's translation and score."""


def score_round_trips(
    sentences: Sequence[Sentence],
    translate: TranslateFunction,
    languages: Sequence[MonolingualCorpus],
) -> Evaluation:
    """Score round trips, keeping only the intermediate words that are fluent in their language.

    Otherwise copying would score perfectly, and any word-for-word substitution almost perfectly.
    """
    ordered: list[Sentence] = []
    back_translations: list[tuple[str, float]] = []
    for language, source_sentences in enumerate(group_by_language(sentences)):
        forward = list(translate([sentence.text for sentence in source_sentences], 1 - language))
        filtered = [
            _filter_fluent_words(line, languages[language], languages[1 - language])
            for line in split_words([text for text, _ in forward])
        ]
        round_trips = zip(forward, translate(filtered, language), strict=True)
        back_translations += [
            (text, forward_score * backward_score)
            for (_, forward_score), (text, backward_score) in round_trips
        ]
        ordered += source_sentences
    return replace(evaluate_seq2seq(ordered, back_translations), condition="round trips")


def _filter_fluent_words(
    words: Sequence[Word], source: MonolingualCorpus, target: MonolingualCorpus
) -> str:
    attested = compress(words, target.get_attested_mask(words))
    return join_words([word for word in attested if not source.is_exclusive(word, target)])
