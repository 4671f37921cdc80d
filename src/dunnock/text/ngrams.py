"""Bags of hashed n-grams: words, their character n-grams, and word pairs (skip-bigrams)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Hashes, Ints, Mask
from dunnock.core.jit import kernel
from dunnock.text.characters import Characters
from dunnock.text.hashing import extend_hash, finalize_hash, read_letter
from dunnock.text.pretokenizer import PreTokens, pretokenize

# The n-gram kind of a key. A pair of words at distance d has kind `PAIR + d - 1`.
WORD, CHARACTER_NGRAM, PAIR = range(3)

MAX_WORD_LENGTH = 40
"""A longer pretoken keeps its word key, but only this many leading letters give n-grams."""
MAX_NGRAM_LENGTH = 8
MAX_KEYS_PER_WORD = 1 + (MAX_WORD_LENGTH + 2) * MAX_NGRAM_LENGTH
_BOUNDARY = np.uint64(2**30)


class NgramConfig(NamedTuple):
    """The length range of character n-grams, and the maximum distance within a word pair."""

    min_length: int
    max_length: int
    max_distance: int


class Ngrams(NamedTuple):
    """Text i has the n-grams `offsets[i]:offsets[i + 1]`. A repeated word or pair counts once."""

    pretokens: PreTokens
    offsets: Ints
    keys: Hashes
    kinds: Array
    pretoken_indices: Ints
    """The last pretoken of each n-gram; one past the text's last pretoken for the end marker."""


def extract_ngrams(texts: Sequence[str], config: NgramConfig) -> Ngrams:
    pretokens = pretokenize(texts)
    pairs, pair_offsets = hash_word_pairs(pretokens.hashes, pretokens.offsets, config.max_distance)
    is_new_word = mask_first_occurrences(pretokens.hashes, pretokens.offsets)
    is_new_pair = mask_first_occurrences(pairs, pair_offsets)
    letter_counts = np.minimum(pretokens.ends - pretokens.starts, MAX_WORD_LENGTH)[is_new_word] + 2
    capacity = (
        letter_counts.sum() * max(config.max_length - config.min_length + 1, 0)
        + len(letter_counts)
        + len(pairs)
    )
    offsets, keys = np.zeros(len(texts) + 1, np.int64), np.empty(capacity, np.uint64)
    kinds, pretoken_indices = np.empty(capacity, np.int8), np.empty(capacity, np.int64)
    count = _collect_ngrams(
        pretokens, is_new_word, pairs, is_new_pair, config, offsets, keys, kinds, pretoken_indices
    )
    return Ngrams(pretokens, offsets, keys[:count], kinds[:count], pretoken_indices[:count])


@kernel
def _collect_ngrams(
    pretokens: PreTokens,
    is_new_word: Mask,
    pairs: Hashes,
    is_new_pair: Mask,
    config: NgramConfig,
    offsets: Ints,
    keys: Hashes,
    kinds: Array,
    pretoken_indices: Ints,
) -> int:
    characters, _, text_offsets, starts, ends, hashes = pretokens
    count = pair = 0
    for text_index in range(len(text_offsets) - 1):
        first, end = text_offsets[text_index], text_offsets[text_index + 1]
        for pretoken in range(first, end):
            if is_new_word[pretoken]:
                start, stop = starts[pretoken], ends[pretoken]
                for i in range(
                    write_word_keys(characters, start, stop, hashes[pretoken], config, keys[count:])
                ):
                    kinds[count], pretoken_indices[count] = CHARACTER_NGRAM if i else WORD, pretoken
                    count += 1
        for gap in range(config.max_distance):
            for pretoken in range(first + gap, end + 1):
                if is_new_pair[pair]:
                    keys[count], kinds[count], pretoken_indices[count] = (
                        pairs[pair],
                        PAIR + gap,
                        pretoken,
                    )
                    count += 1
                pair += 1
        offsets[text_index + 1] = count
    return count


@kernel
def write_word_keys(
    characters: Characters, start: int, end: int, word: np.uint64, config: NgramConfig, keys: Hashes
) -> int:
    """Write the word key and then the n-gram keys of a pretoken to `keys`. Return the count."""
    keys[0], count = word, 1
    letters = np.empty(MAX_WORD_LENGTH + 2, np.uint64)
    letters[0], length = _BOUNDARY, 1
    while start < end and length <= MAX_WORD_LENGTH:
        letters[length], start = read_letter(characters, start, end)
        length += 1
    letters[length] = _BOUNDARY
    for first in range(length + 1):
        hashed = np.uint64(CHARACTER_NGRAM)
        for size in range(1, min(config.max_length, length + 1 - first) + 1):
            hashed = extend_hash(hashed, letters[first + size - 1])
            if size >= config.min_length:
                keys[count] = finalize_hash(hashed)
                count += 1
    return count


@kernel
def hash_word_pairs(hashes: Hashes, offsets: Ints, max_distance: int) -> tuple[Hashes, Ints]:
    """Hash each word with each of the `max_distance` previous words.

    The start and end of a text count as words. A text's adjacent pairs come first, then those with
    a gap of one word, and so on.
    """
    keys = np.empty(max_distance * (len(hashes) + len(offsets)), np.uint64)
    key_offsets = np.empty(len(offsets), np.int64)
    key_offsets[0] = count = 0
    for text_index in range(len(offsets) - 1):
        text_hashes = hashes[offsets[text_index] : offsets[text_index + 1]]
        for gap in range(min(max_distance, len(text_hashes) + 1)):
            pairs = keys[count : count + len(text_hashes) + 1 - gap]
            lefts, rights, inner = (
                text_hashes[: len(text_hashes) - gap],
                text_hashes[gap:],
                pairs[1:],
            )
            pairs[0] = _hash_pair(_BOUNDARY, rights[0] if len(rights) else _BOUNDARY, gap)
            for i in range(len(lefts)):
                inner[i] = _hash_pair(
                    lefts[i], rights[i + 1] if i + 1 < len(rights) else _BOUNDARY, gap
                )
            count += len(pairs)
        key_offsets[text_index + 1] = count
    return keys[:count], key_offsets


@kernel
def _hash_pair(left: np.uint64, right: np.uint64, gap: int) -> np.uint64:
    return finalize_hash(extend_hash(left + np.uint64(gap), right))


@kernel
def mask_first_occurrences(keys: Hashes, offsets: Ints) -> Mask:
    """Return a mask of the first occurrence of each key within its text."""
    is_first = np.empty(len(keys), np.bool_)
    slot_count = 16
    # A low load factor keeps probe sequences short.
    while slot_count < min(16 * len(keys), 8192):
        slot_count *= 2
    for text_index in range(len(offsets) - 1):
        while slot_count < 2 * (offsets[text_index + 1] - offsets[text_index]):
            slot_count *= 2
    # Each slot holds a key's index + 1; entries from previous texts are stale.
    seen = np.empty(slot_count, np.uint32)
    for index in range(slot_count):
        seen[index] = 0
    one, slot_mask = np.uint64(1), np.uint64(slot_count - 1)
    for text_index in range(len(offsets) - 1):
        first = np.uint64(offsets[text_index])
        for i in range(first, np.uint64(offsets[text_index + 1])):
            slot = keys[i] & slot_mask
            while (seen[slot] > first) & (keys[max(np.uint64(seen[slot]), one) - one] != keys[i]):
                slot = slot + one & slot_mask
            is_first[i] = seen[slot] <= first
            seen[slot] = i + one
    return is_first
