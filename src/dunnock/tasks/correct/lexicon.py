"""Subword encoding of words for the corrector, and lookup of similarly spelled vocabulary words."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import extract

from dunnock.core.arrays import Arrays, Hashes, Ints
from dunnock.tasks.correct.words import Word
from dunnock.text.vocabulary import EOS_TOKEN_ID, PLACEHOLDER_IDS, UNK_TOKEN_ID, Vocabulary

BOS_TOKEN_ID = UNK_TOKEN_ID
"""A subword vocabulary never produces the unknown token, so its id marks the sentence start."""
VERBATIM_TOKEN_ID = PLACEHOLDER_IDS[-1]
"""Replaces an address, code or an emoji in the encoder input."""
MAX_TOKENS_PER_WORD = 10
SHAPE_COUNT = 9
NEIGHBOR_COUNT, SIMILARITY_CLASS_COUNT = 16, 32
CACHE_SIZE = 20_000
_SHORTLIST_SIZE = 160


class EncodedSentence(NamedTuple):
    """Encoder input for one sentence. Word i has `token_ids[offsets[i]:offsets[i + 1]]`."""

    token_ids: list[int]
    shapes: list[int]
    offsets: list[int]


def normalize_word(word: str) -> str:
    return normalize("NFC", word.lower()).replace("’", "'")


class Lexicon:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.encode_word = lru_cache(CACHE_SIZE)(self._encode_word)
        self.find_neighbors = lru_cache(CACHE_SIZE // 10)(self._find_neighbors)

    def encode_sentence(self, words: Sequence[Word]) -> EncodedSentence:
        """Encode `words` as lowercase tokens, with shape ids for word case and leading space."""
        token_ids, shapes, offsets, previous_end = [BOS_TOKEN_ID], [0], [1], -1
        for text, start, end, kind in words:
            word_token_ids = (
                self.encode_word(text[:60])[:MAX_TOKENS_PER_WORD]
                if kind in (None, "number")
                else (VERBATIM_TOKEN_ID,)
            )
            token_ids += word_token_ids
            shapes += [1 + _get_case_class(text) + 4 * (start == previous_end)] * len(
                word_token_ids
            )
            offsets.append(len(token_ids))
            previous_end = end
        return EncodedSentence([*token_ids, EOS_TOKEN_ID], [*shapes, 0], offsets)

    def _encode_word(self, word: str) -> tuple[int, ...]:
        return tuple(self.vocabulary.encode([" " + normalize_word(word)])[0])

    def _find_neighbors(self, word: str) -> Ints:
        """Return the single-token words nearest to `word` by edit distance, shape [2,
        NEIGHBOR_COUNT].

        Row 0 holds token ids and row 1 similarity classes, which encode how each neighbor differs
        from `word`. The padding is `BOS_TOKEN_ID`, which is never generated.
        """
        neighbors, word = np.zeros((2, NEIGHBOR_COUNT), np.int64), normalize_word(word)[:30]
        neighbors[0], (token_ids, spellings, signatures, lengths) = (
            BOS_TOKEN_ID,
            self._single_token_words,
        )
        if not word[0].isalpha() or not spellings:
            return neighbors
        letter_distances, bigram_distances = (
            np.bitwise_count(row ^ signature)
            for row, signature in zip(signatures, _compute_signatures(word), strict=True)
        )
        approximate_distances = letter_distances + bigram_distances + np.abs(lengths - len(word))
        shortlist = np.sort(
            np.argpartition(
                approximate_distances, min(_SHORTLIST_SIZE, len(approximate_distances) - 1)
            )[:_SHORTLIST_SIZE]
        )
        candidates = [spellings[i] for i in shortlist.tolist()]
        matches = extract(
            word,
            candidates,
            scorer=OSA.distance,
            limit=NEIGHBOR_COUNT + 1,
            score_cutoff=2 + len(word) // 4,
        )
        is_known = len(self.encode_word(word)) == 1
        for rank, (candidate, distance, i) in enumerate(
            [match for match in matches if match[1]][:NEIGHBOR_COUNT]
        ):
            has_common_stem = word.startswith(candidate) or candidate.startswith(
                word[: max(len(word) - 1, 2)]
            )
            similarity_class = (
                min(int(distance), 4)
                - 1
                + 4 * (candidate[0] == word[0])
                + 8 * has_common_stem
                + 16 * is_known
            )
            neighbors[:, rank] = token_ids[shortlist[i]], similarity_class
        return neighbors

    @cached_property
    def _single_token_words(self) -> tuple[Ints, list[str], Hashes, Ints]:
        decoded = (spelling.decode(errors="replace") for spelling in self.vocabulary.token_bytes)
        words_by_id = {
            i: spelling[1:]
            for i, spelling in enumerate(decoded)
            if spelling[:1] == " " and spelling[1:].isalpha()
        }
        spellings = list(words_by_id.values())
        signatures = (
            np.array(list(map(_compute_signatures, spellings)), np.uint64).reshape(-1, 2).T.copy()
        )
        return (
            np.array(list(words_by_id)),
            spellings,
            signatures,
            np.array(list(map(len, spellings)), np.int16),
        )


def _get_case_class(word: str) -> int:
    """Return 0, 1, 2 or 3 for the case patterns "word", "Word", "WORD" and "woRd"."""
    if word == word.lower():
        return 0
    if word[1:] == word[1:].lower():
        return 1
    return 2 if word.isupper() else 3


def _compute_signatures(word: str) -> tuple[int, int]:
    """Return bit sets of the letters and bigrams of `word`. Similar words differ in few bits."""
    letters = bigrams = previous_code = 0
    for code in map(ord, word):
        letters |= 1 << code % 64
        bigrams |= 1 << (previous_code * 11 + code) % 61
        previous_code = code
    return letters, bigrams


def build_encoder_inputs(sentences: Sequence[EncodedSentence], width: int = 0) -> Arrays:
    """Return the padded graph inputs for `sentences`.

    `places` holds four flat token indices per word: its first and last token, and the tokens just
    before and after it.
    """
    lengths = np.array([len(sentence.token_ids) for sentence in sentences])
    attention_mask = np.arange(max(lengths.max(), width)) < lengths[:, None]
    token_ids, shapes = np.zeros((2, *attention_mask.shape), np.int64)
    token_ids[attention_mask] = [
        token_id for sentence in sentences for token_id in sentence.token_ids
    ]
    shapes[attention_mask] = [shape for sentence in sentences for shape in sentence.shapes]
    row_starts = range(0, attention_mask.size, attention_mask.shape[1])
    pairs = list(zip(row_starts, sentences, strict=True))
    starts = np.array(
        [row_start + offset for row_start, sentence in pairs for offset in sentence.offsets[:-1]],
        np.int64,
    )
    ends = np.array(
        [row_start + offset for row_start, sentence in pairs for offset in sentence.offsets[1:]],
        np.int64,
    )
    boundary_indices = np.stack([starts, ends - 1, starts - 1, ends], axis=1)
    return {
        "units": token_ids,
        "shapes": shapes,
        "attended": attention_mask.astype(np.int64),
        "places": boundary_indices,
    }
