"""The transition system: arc-hybrid with SWAP, extended to word and sentence segmentation.

A state has a stack of words (s0 on top), a buffer of words (b0 in front) and unread pretokens.
When the buffer is empty, the next pretoken becomes a *new* word, which can be merged or split.

    MERGE   append the next pretoken to a new b0
    SPLIT   add a word to the token of a new b0: "du" expands to "de" and "le"
    SHIFT   push b0 onto the stack
    LEFT    attach s0 to b0
    RIGHT   attach s0 to s1
    SWAP    move s0 back behind b0, which allows non-projective arcs
    END     make the only word on the stack the root of its sentence

One softmax scores all seven moves, so the partial tree informs word and sentence boundaries.
"""

from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Ints
from dunnock.core.jit import kernel

MERGE, SPLIT, SHIFT, LEFT, RIGHT, SWAP, END = range(7)
MOVE_COUNT = 7
MAX_PARTS = 8

# The columns of `State.words`. PART is 0 for an unsplit token, and 1-based in a split one.
FIRST, LAST, PART, HEAD, LABEL, SENTENCE_START, LEFTMOST, RIGHTMOST = range(8)
FIELD_COUNT = 8

# The indices of `State.registers`. No SHIFT, LEFT or SWAP has involved words from FIRST_UNUSED on.
DEPTH, BUFFER_SIZE, WORD_COUNT, NEXT_PRETOKEN, IS_NEW_WORD, FIRST_UNUSED, LAST_MOVE, SWAPS_LEFT = (
    range(8)
)

# The columns of `constraints` [pretoken, column]. The parser predicts UNCONSTRAINED entries.
JOINS_PREVIOUS, PART_COUNT, STARTS_SENTENCE = range(3)
"""Whether the pretoken continues the previous token; the word count of the token that ends here;
whether the pretoken starts a sentence.
"""
UNCONSTRAINED = -1


class State(NamedTuple):
    """A parser configuration. Words are indexed from 1 in text order; 0 means no word."""

    words: Ints
    stack: Ints
    """s0 is at index DEPTH + 2, above three padding zeros."""
    buffer: Ints
    """b0 is at index BUFFER_SIZE, above one padding zero."""
    registers: Ints


@kernel
def create_state(capacity: int) -> State:
    words, registers = np.empty((capacity + 1, FIELD_COUNT), np.int64), np.empty(8, np.int64)
    return State(
        words, np.empty(capacity + 3, np.int64), np.empty(capacity + 1, np.int64), registers
    )


@kernel
def reset_state(state: State, max_swaps: int) -> None:
    words, stack, buffer, registers = state
    for field in range(FIELD_COUNT):
        words[0, field] = registers[field] = 0
    stack[0] = stack[1] = stack[2] = buffer[0] = 0
    registers[FIRST_UNUSED], registers[LAST_MOVE], registers[SWAPS_LEFT] = 1, END, max_swaps
    words[_add_word(state), SENTENCE_START] = 1
    registers[NEXT_PRETOKEN] = registers[IS_NEW_WORD] = 1


@kernel
def _add_word(state: State) -> int:
    """Create a word from the next pretoken at the front of the buffer, and return its index."""
    words, _, buffer, registers = state
    registers[WORD_COUNT] += 1
    registers[BUFFER_SIZE] += 1
    buffer[registers[BUFFER_SIZE]] = word = registers[WORD_COUNT]
    for field in range(FIELD_COUNT):
        words[word, field] = 0
    words[word, FIRST] = words[word, LAST] = registers[NEXT_PRETOKEN]
    return int(word)


@kernel
def can_end_sentence(state: State) -> bool:
    """Return whether a sentence can end before b0: no arc or token crosses that position."""
    words, _, buffer, registers = state
    b0 = buffer[registers[BUFFER_SIZE]]
    return bool(b0 == 0 or (b0 == registers[FIRST_UNUSED] and words[b0, PART] <= 1))


@kernel
def get_allowed_moves(state: State, constraints: Ints, max_parts: int) -> int:
    """Return a bit mask of the valid moves. It is nonzero until stack and buffer are empty."""
    words, stack, buffer, registers = state
    depth, s0, b0 = registers[DEPTH], stack[registers[DEPTH] + 2], buffer[registers[BUFFER_SIZE]]
    moves = 0
    if registers[IS_NEW_WORD]:
        if words[b0, PART] == 0 and registers[NEXT_PRETOKEN] < len(constraints):
            if constraints[registers[NEXT_PRETOKEN], JOINS_PREVIOUS] == 1:
                return 1 << MERGE
            moves |= (
                constraints[registers[NEXT_PRETOKEN], JOINS_PREVIOUS] == UNCONSTRAINED
            ) << MERGE
        part_count = constraints[words[b0, LAST], PART_COUNT]
        if registers[BUFFER_SIZE] < part_count:
            return 1 << SPLIT
        moves |= (part_count == UNCONSTRAINED and registers[BUFFER_SIZE] < max_parts) << SPLIT

    can_end = can_end_sentence(state)
    starts_sentence = (
        1 if b0 == 0 else constraints[words[b0, FIRST], STARTS_SENTENCE] if can_end else 0
    )
    moves |= (depth > 1) << RIGHT | (depth == 1 and starts_sentence != 0) << END
    if b0 and (depth == 0 or starts_sentence != 1):
        can_swap = 0 < s0 < b0 and registers[SWAPS_LEFT] > 0
        moves |= 1 << SHIFT | (depth > 0) << LEFT | can_swap << SWAP
    return int(moves)


@kernel
def apply_move(state: State, move: int, label: int, pretoken_count: int) -> None:
    words, stack, buffer, registers = state
    s0, b0 = stack[registers[DEPTH] + 2], buffer[registers[BUFFER_SIZE]]
    registers[LAST_MOVE] = move
    if move == MERGE:
        words[b0, LAST] = registers[NEXT_PRETOKEN]
        registers[NEXT_PRETOKEN] += 1
        return
    if move == SPLIT:
        word = _add_word(state)
        words[word, FIRST], words[word, LAST] = words[b0, FIRST], words[b0, LAST]
        for part in range(registers[BUFFER_SIZE]):
            buffer[registers[BUFFER_SIZE] - part], words[b0 + part, PART] = b0 + part, part + 1
        return

    registers[IS_NEW_WORD] = 0
    if move in (SHIFT, LEFT, SWAP):
        registers[FIRST_UNUSED] = max(registers[FIRST_UNUSED], b0 + 1)
    registers[DEPTH] += 1 if move == SHIFT else -1
    if move == SHIFT:
        stack[registers[DEPTH] + 2] = b0
        registers[BUFFER_SIZE] -= 1
        if registers[BUFFER_SIZE] == 0 and registers[NEXT_PRETOKEN] < pretoken_count:
            _add_word(state)
            registers[NEXT_PRETOKEN] += 1
            registers[IS_NEW_WORD] = 1
    elif move == SWAP:
        registers[BUFFER_SIZE] += 1
        registers[SWAPS_LEFT] -= 1
        buffer[registers[BUFFER_SIZE] - 1], buffer[registers[BUFFER_SIZE]] = s0, b0
    elif move == END:
        words[s0, HEAD], words[s0, LABEL] = s0, label
        words[b0, SENTENCE_START] = 1
    else:
        head = b0 if move == LEFT else stack[registers[DEPTH] + 2]
        words[s0, HEAD], words[s0, LABEL] = head, label
        words[head, LEFTMOST if move == LEFT else RIGHTMOST] = label + 1
