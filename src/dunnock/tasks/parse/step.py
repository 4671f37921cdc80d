"""Numba kernels that score one parser state, which is too little work for a graph call.

hidden = relu(sum of the rows of the state's features)

A slot feature is a pretoken in a role, such as "the last pretoken of s1"; the network precomputes
its row for every pretoken and slot. A categorical feature, such as the stack depth, has a row in
an embedding table (the array `facts.weight`).
"""

from typing import NamedTuple

from dunnock.core.arrays import Floats, Ints
from dunnock.core.jit import kernel, vector_kernel
from dunnock.tasks.parse.transitions import (
    BUFFER_SIZE,
    DEPTH,
    FIRST,
    IS_NEW_WORD,
    LAST,
    LAST_MOVE,
    LEFTMOST,
    MOVE_COUNT,
    NEXT_PRETOKEN,
    PART,
    RIGHTMOST,
    State,
    can_end_sentence,
)

MOVE_SLOTS, TAG_SLOTS = 8, 2
SLOTS = MOVE_SLOTS + TAG_SLOTS
STATE_FEATURES, CHILD_FEATURES = 9, 5
CATEGORICAL_FEATURES = STATE_FEATURES + CHILD_FEATURES
BUCKET_COUNT = 16
"""Rows per state feature. The table ends with CHILD_FEATURES rows for each label."""
FIRST_TAG_ROW = STATE_FEATURES * BUCKET_COUNT
FIRST_LABEL_ROW = FIRST_TAG_ROW + BUCKET_COUNT


class LinearWeights(NamedTuple):
    """A linear layer."""

    weight: Floats
    bias: Floats


@kernel
def extract_state_features(
    state: State, pretoken_count: int, slot_offset: int, features: Ints
) -> None:
    """Fill `features` with MOVE_SLOTS slot rows (-1 if absent), then the categorical rows.

    `slot_offset` is the index of this text's first pretoken in the batch's slot array.
    """
    words, stack, buffer, registers = state
    s0, s1, s2 = stack[registers[DEPTH] + 2], stack[registers[DEPTH] + 1], stack[registers[DEPTH]]
    b0, b1 = buffer[registers[BUFFER_SIZE]], buffer[max(registers[BUFFER_SIZE] - 1, 0)]
    for slot, word in enumerate((s0, s1, b0)):
        features[2 * slot] = words[word, FIRST] if word else -1
        features[2 * slot + 1] = words[word, LAST] if word else -1
        features[MOVE_SLOTS + slot] = _bucket_word_size(words, word)
    features[6] = words[s2, LAST] if s2 else -1
    features[7] = (
        words[b1, FIRST]
        if b1
        else registers[NEXT_PRETOKEN]
        if registers[NEXT_PRETOKEN] < pretoken_count
        else -1
    )
    for slot in range(MOVE_SLOTS):
        if features[slot] >= 0:
            features[slot] = (slot_offset + features[slot]) * SLOTS + slot

    categorical = features[MOVE_SLOTS:]
    categorical[3], categorical[4] = _bucket_distance(s0, b0), _bucket_distance(s1, s0)
    categorical[5] = min(registers[DEPTH], BUCKET_COUNT - 1)
    categorical[6] = 2 * registers[LAST_MOVE] + registers[IS_NEW_WORD]
    categorical[7] = 2 * min(registers[BUFFER_SIZE], 6) + can_end_sentence(state)
    categorical[8] = features[7] < 0
    for index in range(STATE_FEATURES):
        categorical[index] += index * BUCKET_COUNT
    labels = words[s0, LEFTMOST], words[s0, RIGHTMOST], words[b0, LEFTMOST]
    for child, label in enumerate(labels + (words[s1, LEFTMOST], words[s1, RIGHTMOST])):  # noqa: RUF005
        categorical[STATE_FEATURES + child] = FIRST_LABEL_ROW + label * CHILD_FEATURES + child


@kernel
def extract_word_features(words: Ints, word: int, slot_offset: int, features: Ints) -> None:
    """Fill `features` for tagging `word`: TAG_SLOTS slot rows, then one categorical row."""
    features[0] = (slot_offset + words[word, FIRST]) * SLOTS + MOVE_SLOTS
    features[1] = (slot_offset + words[word, LAST]) * SLOTS + MOVE_SLOTS + 1
    features[2] = FIRST_TAG_ROW + _bucket_word_size(words, word)


@kernel
def _bucket_word_size(words: Ints, word: int) -> int:
    """Return a bucket for the word's part number in a split token, or else its pretoken count."""
    if words[word, PART]:
        return int(7 + min(words[word, PART], 8))
    return int(min(words[word, LAST] - words[word, FIRST] + 1, 7) if word else 0)


@kernel
def _bucket_distance(left: int, right: int) -> int:
    if left == 0 or right == 0:
        return 0
    gap = right - left
    return 1 if gap < 0 else 1 + gap if gap < 8 else min(7 + gap // 4, BUCKET_COUNT - 1)


@kernel
def compute_hidden(
    features: Ints, slot_count: int, slots: Floats, categorical_table: Floats, hidden: Floats
) -> None:
    """Set `hidden` to the ReLU of the sum of the rows that `features` selects.

    The first `slot_count` features index `slots`, and the rest index `categorical_table`.
    """
    for column in range(len(hidden)):
        hidden[column] = 0
    for i in range(len(features)):
        if features[i] >= 0:
            row = slots[features[i]] if i < slot_count else categorical_table[features[i]]
            for column in range(len(hidden)):
                hidden[column] += row[column]
    for column in range(len(hidden)):
        hidden[column] = max(hidden[column], 0)


@vector_kernel
def _compute_logit(hidden: Floats, layer: LinearWeights, class_index: int) -> float:
    total, row = layer.bias[class_index], layer.weight[class_index]
    for column in range(len(hidden)):
        total += row[column] * hidden[column]
    return total  # type: ignore[no-any-return]


@kernel
def select_move(hidden: Floats, layer: LinearWeights, move_mask: int) -> int:
    """Return the highest-scoring move whose bit is set in `move_mask`."""
    best, best_score = -1, 0.0
    for move in range(MOVE_COUNT):
        if move_mask >> move & 1:
            score = _compute_logit(hidden, layer, move)
            if best < 0 or score > best_score:
                best, best_score = move, score
    return best


@kernel
def argmax_in_range(
    hidden: Floats, layer: LinearWeights, start: int, end: int, excluded: int
) -> int:
    """Return the highest-scoring class in [`start`, `end`) other than `excluded`."""
    best, best_score = -1, 0.0
    for class_index in range(start, end):
        if class_index != excluded:
            score = _compute_logit(hidden, layer, class_index)
            if best < 0 or score > best_score:
                best, best_score = class_index, score
    return best


class ParserWeights(NamedTuple):
    """The weights that the kernels use. `labels` has all left-arc rows, then all right-arc rows."""

    categorical_table: Floats
    moves: LinearWeights
    labels: LinearWeights
    root: int
    max_parts: int


@kernel
def select_label(hidden: Floats, weights: ParserWeights, side: int) -> int:
    label_count = len(weights.labels.bias) // 2
    start = side * label_count
    return (
        argmax_in_range(hidden, weights.labels, start, start + label_count, start + weights.root)
        - start
    )
