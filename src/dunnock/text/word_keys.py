"""Hash keys for word vector lookup: of words, and of their character n-grams."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Hashes, Ints, Mask
from dunnock.core.jit import kernel
from dunnock.text.characters import Characters
from dunnock.text.hashing import extend_hash, finalize_hash, read_letter
from dunnock.text.pretokenizer import PreTokens, pretokenize

MAX_WORD_LENGTH = 100
"""In characters. Only this prefix of a longer word gives n-grams."""
_WORD_START, _WORD_END = 2**28, 2**28 + 1  # No letter has these values.


def merge_pretokens(pretokens: PreTokens, token_indices: Ints | None = None) -> PreTokens:
    """Merge pretokens that no whitespace separates. An unmerged pretoken keeps its key.

    Pretokens with the same positive value in `token_indices` are also merged.
    """
    is_start = np.ones(len(pretokens.hashes) + 1, bool)
    is_start[1:-1] = pretokens.starts[1:] != pretokens.ends[:-1]
    if token_indices is not None:
        is_start[1:-1] &= (token_indices[1:] != token_indices[:-1]) | (token_indices[1:] == 0)
    is_start[pretokens.offsets] = True
    return _merge_groups(pretokens, is_start)


def hash_entries(entries: Sequence[str]) -> Hashes:
    """Return one key per entry, however many pretokens it has. A blank entry has key 0."""
    return hash_texts(pretokenize(entries))


def hash_texts(pretokens: PreTokens) -> Hashes:
    keys = np.zeros(len(pretokens.offsets) - 1, np.uint64)
    _hash_groups(pretokens.hashes, pretokens.offsets, keys)
    return keys


def _merge_groups(pretokens: PreTokens, is_start: Mask) -> PreTokens:
    group_offsets = np.flatnonzero(is_start)
    return pretokens._replace(
        offsets=np.searchsorted(group_offsets, pretokens.offsets),
        starts=pretokens.starts[group_offsets[:-1]],
        ends=pretokens.ends[group_offsets[1:] - 1],
        hashes=hash_texts(pretokens._replace(offsets=group_offsets)),
    )


@kernel
def _hash_groups(hashes: Hashes, group_offsets: Ints, keys: Hashes) -> None:
    for group in range(len(keys)):
        if group_offsets[group] < group_offsets[group + 1]:
            keys[group] = hashes[group_offsets[group]]
            for pretoken in range(group_offsets[group] + 1, group_offsets[group + 1]):
                keys[group] = finalize_hash(extend_hash(keys[group], hashes[pretoken]))


@kernel
def hash_character_ngrams(
    characters: Characters, starts: Ints, ends: Ints, min_length: int, max_length: int
) -> tuple[Hashes, Ints]:
    """Return the n-gram keys of all words, with boundary markers, and each word's offsets."""
    capacity = 0
    for word in range(len(starts)):
        capacity += (min(ends[word] - starts[word], MAX_WORD_LENGTH) + 2) * (
            max_length - min_length + 1
        )
    keys, offsets = np.empty(capacity, np.uint64), np.empty(len(starts) + 1, np.int64)
    letters = np.empty(MAX_WORD_LENGTH + 2, np.int64)
    offsets[0] = count = 0
    for word in range(len(starts)):
        letters[0], length, position = _WORD_START, 1, starts[word]
        while position < ends[word] and length <= MAX_WORD_LENGTH:
            letters[length], position = read_letter(characters, position, ends[word])
            length += 1
        letters[length] = _WORD_END
        for first in range(length + 1):
            hashed = np.uint64(0)
            for last in range(first, min(first + max_length, length + 1)):
                hashed = extend_hash(hashed, letters[last])
                if last - first + 1 >= min_length:
                    keys[count] = finalize_hash(hashed)
                    count += 1
        offsets[word + 1] = count
    return keys[:count], offsets
