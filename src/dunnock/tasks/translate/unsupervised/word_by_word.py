"""Word-by-word translation: a bigram model chooses among each word's cross-lingual neighbours."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dunnock.tasks.translate.unsupervised.bigrams import BigramModel
from dunnock.tasks.translate.unsupervised.words import (
    UNKNOWN_ID,
    MonolingualCorpus,
    Word,
    join_words,
    split_words,
)

CANDIDATE_COUNT = 8
DICTIONARY_WEIGHT = 4.0
"""The weight of a dictionary score relative to the language model's log probability."""

Dictionary = Mapping[str, Sequence[tuple[str, float]]]


class WordByWordTranslator:
    """Words that are not in `dictionary` are copied."""

    def __init__(
        self, source: MonolingualCorpus, target: MonolingualCorpus, dictionary: Dictionary
    ) -> None:
        self._source, self._target = source, target
        self._bigrams = BigramModel.from_corpus(target.encoded_lines, len(target.keys))
        # The last row is for unknown words.
        self._candidates = np.full((len(source.keys) + 1, CANDIDATE_COUNT), UNKNOWN_ID)
        self._candidates[:-1, 0] = target.get_ids(source.surface_forms)
        self._scores = np.full(self._candidates.shape, -np.inf)
        self._scores[:, 0] = 0
        for key, row in source.ids_by_key.items():
            translations = [
                entry for entry in dictionary.get(key, ()) if entry[0] in target.ids_by_key
            ]
            for rank, (word, score) in enumerate(translations[:CANDIDATE_COUNT]):
                self._candidates[row, rank] = target.ids_by_key[word]
                self._scores[row, rank] = DICTIONARY_WEIGHT * score

    def translate(self, texts: Sequence[str]) -> Iterator[str]:
        for words in split_words(texts):
            rows = self._source.get_ids(words)
            path = self._bigrams.choose_candidates(self._candidates[rows], self._scores[rows])
            aligned_words = zip(words, self._candidates[rows, path].tolist(), strict=True)
            line = join_words(
                [
                    Word(word.spelling)
                    if word_id == UNKNOWN_ID
                    else self._target.surface_forms[word_id]
                    for word, word_id in aligned_words
                ]
            )
            yield line[:1].upper() + line[1:] if words and words[0].spelling[0].isupper() else line
