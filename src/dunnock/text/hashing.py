"""64-bit hashing of words and features. The hash values are part of the file format."""

from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Hashes, Ints, lengths_to_offsets
from dunnock.core.jit import kernel
from dunnock.text.characters import KIND_BITS, KIND_MASK, MARK, VALUE_MASK, Characters

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PADDING = 2


@kernel
def extend_hash(hashed: np.uint64, value: np.uint64 | int) -> np.uint64:
    """Return the hash of the sequence `hashed` with `value` appended."""
    return finalize_hash(hashed) + np.uint64(value)


@kernel
def finalize_hash(hashed: np.uint64) -> np.uint64:
    """Mix the last value into the high bits, which determine the hash table bucket."""
    mixed = hashed * MULTIPLIER
    return mixed ^ mixed >> np.uint64(32)


@kernel
def get_bucket(hashed: np.uint64, bucket_count: int) -> int:
    """Map `hashed` uniformly to `range(bucket_count)`."""
    return int(np.int64(finalize_hash(hashed) >> np.uint64(32)) * bucket_count >> 32)


@kernel
def read_letter(characters: Characters, position: int, end: int) -> tuple[int, int]:
    """Return the value at `position` plus its combining marks, and the next letter's position."""
    value = np.int64(characters[position] >> KIND_BITS)
    position += 1
    while position < end and characters[position] & KIND_MASK == MARK:
        value += characters[position] >> KIND_BITS
        position += 1
    return int(value & VALUE_MASK), position


@kernel
def factorize_hashes(hashes: Hashes) -> tuple[Ints, Ints]:
    """Number distinct `hashes` by first occurrence. Return the ids and each id's first index."""
    slots = np.empty(2 * len(hashes) + 1, np.int32)
    slots[:] = -1
    ids = np.empty(len(hashes), np.int64)
    first_indices = np.empty(len(hashes), np.int64)
    count = 0
    for i in range(len(hashes)):
        slot = get_bucket(hashes[i], len(slots))
        while slots[slot] >= 0 and hashes[first_indices[slots[slot]]] != hashes[i]:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot] < 0:
            slots[slot], first_indices[count] = count, i
            count += 1
        ids[i] = slots[slot]
    return ids, first_indices[:count]


class KeyTable(NamedTuple):
    """Sorted hashes, indexed by their high bits so that a lookup takes one or two probes."""

    keys: Hashes
    """Ends with `_PADDING` sentinels (the largest hash), so that a search needs no bounds check."""
    bucket_starts: Array

    @classmethod
    def from_keys(cls, keys: Array) -> KeyTable:
        keys, bits = keys.view(np.uint64), max(len(keys), 1).bit_length()
        counts = np.bincount((keys >> np.uint64(64 - bits)).astype(np.int64), minlength=2**bits)
        padded = np.concatenate([keys, np.full(_PADDING, 2**64 - 1, np.uint64)])
        return cls(padded, lengths_to_offsets(counts)[:-1].astype(np.uint32))

    def find_indices(self, queries: Hashes) -> Ints:
        """Return the index in `keys` of each of `queries`, or -1 if it is absent."""
        indices = np.empty(len(queries), np.int64)
        find_keys(queries, self.keys, self.bucket_starts, indices)
        return indices


@kernel
def find_keys(queries: Hashes, keys: Hashes, bucket_starts: Array, indices: Ints) -> None:
    """Write the index in `keys` of each of `queries` to `indices`, or -1 if it is absent.

    Two nearly branchless passes let the CPU overlap many cache misses.
    """
    one, shift, bucket_count = np.uint64(1), np.uint64(32), np.uint64(len(bucket_starts))
    for i in range(len(queries)):
        indices[i] = bucket_starts[(queries[i] >> shift) * bucket_count >> shift]
    for i in range(len(queries)):
        key, index = queries[i], np.uint64(indices[i])
        index += np.uint64(keys[index] < key) + np.uint64(keys[index + one] < key)
        while keys[index] < key:
            index += one
        is_present = (keys[index] == key) & (np.int64(index) < len(keys) - _PADDING)
        indices[i] = np.int64(index) | np.int64(is_present) - 1
