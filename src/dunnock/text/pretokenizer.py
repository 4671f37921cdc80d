"""Language-independent, rule-based pre-tokenization with character offsets.

A pretoken is a run of letters, a run of digits, one symbol, or one letter of a script written
without spaces. This over-segments on purpose: a model can merge pretokens, but cannot split one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Hashes, Ints
from dunnock.core.jit import kernel
from dunnock.text.characters import (
    DIGIT,
    KIND_BITS,
    KIND_MASK,
    LOWER,
    MARK,
    SPACE,
    SYMBOL,
    Characters,
    encode_characters,
)
from dunnock.text.hashing import MULTIPLIER, finalize_hash
from dunnock.text.tokens import Tokens

_N, _T, _APOSTROPHE = ord("n"), ord("t"), ord("'") << KIND_BITS | SYMBOL


def _compute_transition(state: int, kind: int) -> tuple[int, bool, bool, int]:
    """Apply the state machine. `state` is the current pretoken's kind, or SPACE if none.

    Return the next state, whether the character starts a pretoken, whether it is inside one, and
    the multiplier applied to the running hash before the character's value is added.
    """
    if kind == MARK and state != SPACE:
        return state, False, True, 1
    if kind <= MARK:
        return SPACE, False, False, 0
    kind = min(kind, LOWER)
    continues = kind == state and kind >= DIGIT
    return kind, not continues, True, int(MULTIPLIER) if continues else 0


_NEXT_STATE, _IS_START, _IS_INSIDE, _MULTIPLIERS = (
    np.array(column, np.uint64)
    for column in zip(
        *(_compute_transition(*divmod(transition, KIND_MASK + 1)) for transition in range(256)),
        strict=True,
    )
)


class PreTokens(NamedTuple):
    """The pretokens of several texts. Text i has pretokens `offsets[i]:offsets[i + 1]`."""

    characters: Characters
    text_starts: Ints
    """The start of each text in `characters`, followed by the end of the last text."""
    offsets: Ints
    starts: Ints
    ends: Ints
    hashes: Hashes
    """The hash of each pretoken's folded text."""


def pretokenize(texts: Sequence[str], *, at_tokens: bool = False) -> PreTokens:
    """Split `texts`. With `at_tokens`, also split at the token boundaries of `Tokens` inputs."""
    characters, text_starts = encode_characters(texts)
    boundaries = (
        np.union1d(text_starts, _get_token_spans(texts, text_starts)) if at_tokens else text_starts
    )
    offsets, starts, ends, hashes = find_pretokens(characters, boundaries)
    if at_tokens:
        offsets = offsets[np.searchsorted(boundaries, text_starts)]
    return PreTokens(characters, text_starts, offsets, starts, ends, hashes)


def get_token_indices(texts: Sequence[str], pretokens: PreTokens) -> Ints:
    """Return the 1-based index of the user-supplied token that contains each pretoken, or 0."""
    starts, ends = _get_token_spans(texts, pretokens.text_starts).T
    token_indices = np.searchsorted(starts, pretokens.starts, "right")
    return np.where(pretokens.starts < np.r_[0, ends][token_indices], token_indices, 0)


def _get_token_spans(texts: Sequence[str], text_starts: Ints) -> Ints:
    """Return [token, start / end] of all user-supplied tokens, in the concatenated `texts`."""
    spans = [
        np.array(text.offsets, np.int64).reshape(-1, 2) + text_starts[i]
        for i, text in enumerate(texts)
        if isinstance(text, Tokens)
    ]
    return np.concatenate([np.empty((0, 2), np.int64), *spans])


@kernel
def find_pretokens(characters: Characters, text_starts: Ints) -> tuple[Ints, Ints, Ints, Hashes]:
    """Return the last four fields of `PreTokens`.

    No branch depends on word boundaries, which the CPU would mispredict. Each character is written
    to the current pretoken; one outside any pretoken goes to the next slot and is overwritten.
    """
    capacity = len(characters) + 2
    offsets = np.empty(len(text_starts), np.int64)
    starts, ends = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    hashes = np.empty(capacity, np.uint64)
    offsets[0] = count = np.uint64(0)
    for text_index in range(len(text_starts) - 1):
        end = np.uint64(text_starts[text_index + 1])
        state, hashed = np.uint64(SPACE), np.uint64(0)
        for position in range(np.uint64(text_starts[text_index]), end):
            character, next_position = characters[position], position + np.uint64(1)
            precedes_apostrophe = next_position < end and characters[next_position] == _APOSTROPHE
            if precedes_apostrophe and _is_nt_clitic(characters, np.int64(position), np.int64(end)):
                state = np.uint64(SPACE)
            transition = state << np.uint64(KIND_BITS) | np.uint64(character & KIND_MASK)
            state = _NEXT_STATE[transition]
            hashed = hashed * _MULTIPLIERS[transition] + np.uint64(character >> KIND_BITS)
            starts[count] = position
            count += _IS_START[transition]
            pretoken = count - _IS_INSIDE[transition]
            ends[pretoken], hashes[pretoken] = next_position, hashed
        offsets[text_index + 1] = count
    for pretoken in range(count):
        hashes[pretoken] = finalize_hash(hashes[pretoken])
    return offsets, starts[:count], ends[:count], hashes[:count]


@kernel
def _is_nt_clitic(characters: Characters, position: np.int64, end: np.int64) -> bool:
    """Return whether "n't" starts at `position`. Corpora tokenize "won't" as "wo n't"."""
    return bool(
        position + 2 < end
        and characters[position] >> KIND_BITS == _N
        and characters[position + 2] >> KIND_BITS == _T
        and (position + 3 == end or characters[position + 3] & KIND_MASK < LOWER)
    )
