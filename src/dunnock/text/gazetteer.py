"""Gazetteer matching and features. Only the hashes of the names are stored."""

from collections.abc import Iterable, Sequence
from zlib import crc32

import numpy as np

from dunnock.core.arrays import Array, Hashes, Ints
from dunnock.core.jit import kernel
from dunnock.text.hashing import KeyTable, extend_hash, find_keys
from dunnock.text.pretokenizer import PreTokens, pretokenize

MAX_NAME_LENGTH = 12
"""In pretokens. A longer entry never matches."""


def compile_gazetteer(entries: Sequence[tuple[str, str]]) -> tuple[Ints, Ints]:
    """Convert (name, kind) `entries` to sorted keys and a code for each key's set of kinds."""
    kinds = _group_kinds_by_key(entries)
    keys = sorted(kinds)
    codes = [hash_kinds(kinds[key]) for key in keys]
    return np.array(keys, np.uint64).view(np.int64), np.array(codes, np.int64)


def _group_kinds_by_key(entries: Sequence[tuple[str, str]]) -> dict[int, set[str]]:
    pretokens = pretokenize([name for name, _ in entries])
    kinds: dict[int, set[str]] = {}
    for key, (_, kind) in zip(
        _hash_names(pretokens.hashes, pretokens.offsets).tolist(), entries, strict=True
    ):
        kinds.setdefault(key, set()).add(kind)
    return kinds


def hash_kinds(kinds: Iterable[str]) -> int:
    return crc32(ascii(sorted(kinds)).encode()) + 1


class Gazetteer:
    def __init__(self, keys: Ints, codes: Ints) -> None:
        if keys.shape != codes.shape:
            raise ValueError(
                f"gazetteer keys have shape {keys.shape} but codes have shape {codes.shape}; "
                "expected equal shapes"
            )
        self._names, self._codes = KeyTable.from_keys(keys), codes

    def match_pretokens(self, pretokens: PreTokens) -> Ints:
        """Return `4 * code + 2 * is_first + is_last` per pretoken, or 0 outside a match."""
        return _match_names(pretokens.hashes, pretokens.offsets, *self._names, self._codes)


class PhraseMatcher:
    """A case-insensitive phrase matcher for the names in (name, kind) `entries`."""

    def __init__(self, entries: Sequence[tuple[str, str]]) -> None:
        pretokens = pretokenize([name for name, _ in entries])
        lengths = np.diff(pretokens.offsets).tolist()
        self.skipped_names = [
            name
            for (name, _), length in zip(entries, lengths, strict=True)
            if not 0 < length <= MAX_NAME_LENGTH
        ]
        self._kinds = {
            hash_kinds(kinds): sorted(kinds) for kinds in _group_kinds_by_key(entries).values()
        }
        self._gazetteer = Gazetteer(*compile_gazetteer(entries))

    def find_matches(self, texts: Sequence[str]) -> list[list[tuple[int, int, list[str]]]]:
        """Return the start, end and kinds of each text's matches."""
        pretokens = pretokenize(texts, at_tokens=True)
        matches = self._gazetteer.match_pretokens(pretokens)
        first_indices, last_indices = np.flatnonzero(matches & 2), np.flatnonzero(matches & 1)
        text_indices = pretokens.offsets.searchsorted(first_indices, "right") - 1
        text_starts = pretokens.text_starts[text_indices]
        columns = (
            text_indices,
            pretokens.starts[first_indices] - text_starts,
            pretokens.ends[last_indices] - text_starts,
        )
        spans: list[list[tuple[int, int, list[str]]]] = [[] for _ in texts]
        for text_index, start, end, code in np.c_[*columns, matches[first_indices] // 4].tolist():
            spans[text_index].append((start, end, self._kinds[code]))
        return spans


@kernel
def _hash_names(hashes: Hashes, offsets: Ints) -> Hashes:
    keys = np.zeros(len(offsets) - 1, np.uint64)
    for name_index in range(len(keys)):
        for pretoken in range(offsets[name_index], offsets[name_index + 1]):
            keys[name_index] = extend_hash(keys[name_index], hashes[pretoken])
    return keys


@kernel
def _match_names(
    hashes: Hashes, offsets: Ints, keys: Hashes, bucket_starts: Array, codes: Ints
) -> Ints:
    """Match greedily from left to right, taking the longest name at each position."""
    matches = np.zeros(len(hashes), np.int64)
    prefixes, key_indices = (
        np.empty(MAX_NAME_LENGTH, np.uint64),
        np.empty(MAX_NAME_LENGTH, np.int64),
    )
    for text_index in range(len(offsets) - 1):
        first = offsets[text_index]
        while first < offsets[text_index + 1]:
            key, max_length = np.uint64(0), min(MAX_NAME_LENGTH, offsets[text_index + 1] - first)
            for i in range(max_length):
                prefixes[i] = key = extend_hash(key, hashes[first + i])
            find_keys(prefixes[:max_length], keys, bucket_starts, key_indices)
            code, last = 0, first
            for i in range(max_length):
                if key_indices[i] >= 0:
                    code, last = codes[key_indices[i]], first + i
            if code:
                matches[first : last + 1] = 4 * code
                matches[first] += 2
                matches[last] += 1
            first = last + 1
    return matches
