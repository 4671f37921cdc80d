"""Tokenization for a language model, including out-of-vocabulary words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.config.seq2seq import LanguageModelSettings
from dunnock.core.arrays import Array, Ints
from dunnock.text.scripts import UNSPACED
from dunnock.text.subwords import split_chunks
from dunnock.text.vocabulary import (
    EOS_TOKEN_ID,
    UNK_TOKEN_ID,
    RaggedTokenIds,
    Vocabulary,
    encode_letters,
)

_WORDS = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class TokenizedTexts(NamedTuple):
    """Each text's `tokens` end with the end token. Unknown words get ids after the vocabulary's."""

    tokens: RaggedTokenIds
    unknown_words: list[bytes]


def count_words(text: str) -> int:
    """Count space-delimited words, or characters in unspaced scripts, plus the end token."""
    return 1 + sum(len(_WORDS.findall(part)) for _, part in split_chunks(text))


class LanguageModelTokenizer:
    def __init__(self, vocabulary: Vocabulary, settings: LanguageModelSettings) -> None:
        self._vocabulary, self._vocabulary_size = vocabulary, vocabulary.size
        self._character_ids = (
            encode_letters(vocabulary.token_bytes) if settings.embedding.characters else None
        )
        # Each token is terminated by 0xFF, which never occurs in UTF-8.
        vocabulary_bytes = np.frombuffer(b"\xff".join(vocabulary.token_bytes), np.uint8)
        counts = np.bincount(vocabulary_bytes, minlength=256) + 1
        self._byte_log_probabilities = np.log(counts / counts.sum())

    def encode(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize `texts`, treating each run of whitespace as one space."""
        rows, unknown_words = [], dict[bytes, int]()
        for text in texts:
            normalized = [
                " " + " ".join(part.split()) for _, part in split_chunks(text) if part.strip()
            ]
            row = []
            for part, ids in zip(normalized, self._vocabulary.encode(normalized), strict=True):
                if UNK_TOKEN_ID in ids:
                    for i, (token_id, word) in enumerate(
                        zip(ids, self._vocabulary.pretokenize(part), strict=True)
                    ):
                        if token_id == UNK_TOKEN_ID:
                            ids[i] = unknown_words.setdefault(
                                word, self._vocabulary_size + len(unknown_words)
                            )
                row += ids
            rows.append([*row, EOS_TOKEN_ID])
        return TokenizedTexts(RaggedTokenIds.from_sequences(rows), list(unknown_words))

    def replace_unknown(self, token_ids: Ints) -> Ints:
        return np.where(token_ids < self._vocabulary_size, token_ids, UNK_TOKEN_ID)

    def build_input_table(self, unknown_words: list[bytes]) -> Ints:
        """Return the network input for each token: its id, or its character ids."""
        if self._character_ids is None:
            return self.replace_unknown(np.arange(self._vocabulary_size + len(unknown_words)))
        return (
            np.concatenate([self._character_ids, encode_letters(unknown_words)])
            if unknown_words
            else self._character_ids
        )

    def compute_spelling_log_probs(self, unknown_words: list[bytes]) -> Array:
        """Return the term that is added to each token's log probability.

        An unknown word is scored byte by byte; otherwise a random string would be more probable
        than a rare word.
        """
        log_probabilities = [
            self._byte_log_probabilities[list(word + b"\xff")].sum() for word in unknown_words
        ]
        return np.concatenate([np.zeros(self._vocabulary_size), log_probabilities])
