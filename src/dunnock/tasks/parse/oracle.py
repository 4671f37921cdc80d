"""Dynamic oracle: the minimum-cost moves from any state that training can reach.

Arc move costs follow de Lhoneux, Stymne and Nivre (2017). They are exact except for SWAP, which is
static: it is required whenever s0 follows b0 in the projective order. MERGE and SPLIT always
follow the gold segmentation, so the parser's words are the treebank's words.
"""

from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.core.jit import kernel
from dunnock.tasks.parse.step import (
    CATEGORICAL_FEATURES,
    MOVE_SLOTS,
    TAG_SLOTS,
    ParserWeights,
    compute_hidden,
    extract_state_features,
    extract_word_features,
    select_label,
    select_move,
)
from dunnock.tasks.parse.transitions import (
    BUFFER_SIZE,
    DEPTH,
    END,
    FIRST,
    HEAD,
    LABEL,
    LAST,
    LEFT,
    MERGE,
    MOVE_COUNT,
    PART,
    RIGHT,
    SENTENCE_START,
    SHIFT,
    SPLIT,
    SWAP,
    WORD_COUNT,
    State,
    apply_move,
    can_end_sentence,
    create_state,
    get_allowed_moves,
    reset_state,
)
from dunnock.text.hashing import get_bucket

ORDER = 6
"""The gold table has the columns FIRST to SENTENCE_START (HEAD is relative), then this rank."""

# The columns of the oracle's arc table.
PARENT, REACHABLE, OPEN_CHILDREN, MIN_LATER_ORDER = range(4)

# The columns of `OracleTrace.states` that follow the features.
ALLOWED, CORRECT, GOLD_LABEL = range(
    MOVE_SLOTS + CATEGORICAL_FEATURES, MOVE_SLOTS + CATEGORICAL_FEATURES + 3
)
SENTENCE_COST = 2


class OracleTrace(NamedTuple):
    states: Ints
    """Per step: features, bit masks of the allowed and the correct moves, and a label or -1."""
    words: Ints
    """Per word: the tagging features, then the assigned head and label."""


@kernel
def run_oracle(
    slots: Floats,
    slot_offsets: Ints,
    ranges: Ints,
    gold: Ints,
    constraints: Ints,
    weights: ParserWeights,
    exploration: float,
    seed: int,
) -> OracleTrace:
    """Parse the [start, end) `ranges` of `gold` words, recording the correct moves at each step.

    The parser's best move is followed if it is correct, and otherwise with probability
    `exploration`.
    """
    states, step_count = np.empty((1024, GOLD_LABEL + 1), np.int64), 0
    word_rows, word_count = (
        np.empty(((ranges[:, 1] - ranges[:, 0]).sum(), TAG_SLOTS + 3), np.int64),
        0,
    )
    state, hidden = create_state(len(word_rows)), np.empty(slots.shape[1], np.float32)
    words, stack, _, registers = state
    for range_index in range(len(ranges)):
        range_gold = gold[ranges[range_index, 0] : ranges[range_index, 1]]
        first_pretoken, pretoken_count = (
            range_gold[0, FIRST],
            range_gold[-1, LAST] + 1 - range_gold[0, FIRST],
        )
        range_constraints, arcs = (
            constraints[first_pretoken : first_pretoken + pretoken_count],
            _build_arc_table(range_gold),
        )
        reset_state(state, len(range_gold) ** 2)
        while registers[DEPTH] or registers[BUFFER_SIZE]:
            if step_count == len(states):
                states = np.concatenate((states, states))
            row, s0 = states[step_count], stack[registers[DEPTH] + 2]
            extract_state_features(state, pretoken_count, slot_offsets[range_index], row[:ALLOWED])
            compute_hidden(row[:ALLOWED], MOVE_SLOTS, slots, weights.categorical_table, hidden)
            allowed = get_allowed_moves(state, range_constraints, weights.max_parts)
            correct, explorable = _find_correct_moves(state, range_gold, arcs, allowed)
            row[ALLOWED], row[CORRECT], row[GOLD_LABEL] = allowed | correct, correct, -1

            explores = get_bucket(np.uint64(seed + step_count), 1000) < 1000 * exploration
            move = select_move(hidden, weights.moves, explorable if explores else correct)
            label = weights.root
            for side in range(2):
                if correct >> LEFT + side & 1 and arcs[s0, PARENT] == _get_candidate_head(
                    state, side
                ):
                    row[GOLD_LABEL] = (
                        side * (len(weights.labels.bias) // 2) + range_gold[s0 - 1, LABEL]
                    )
            if LEFT <= move <= RIGHT:
                use_gold_label = (
                    arcs[s0, PARENT] == _get_candidate_head(state, move - LEFT) and not explores
                )
                label = (
                    range_gold[s0 - 1, LABEL]
                    if use_gold_label
                    else select_label(hidden, weights, move - LEFT)
                )
            _close_arcs_for_move(state, range_gold, arcs, move)
            apply_move(state, move, label, pretoken_count)
            step_count += 1
        for word in range(1, registers[WORD_COUNT] + 1):
            extract_word_features(words, word, slot_offsets[range_index], word_rows[word_count])
            word_rows[word_count, -2], word_rows[word_count, -1] = (
                words[word, HEAD] - word,
                words[word, LABEL],
            )
            word_count += 1
    return OracleTrace(states[:step_count], word_rows)


@kernel
def _build_arc_table(gold: Ints) -> Ints:
    """Return the arc table, with a row per word.

    PARENT is its head, or the word itself if the head is out of range. REACHABLE is whether that
    arc can still be built. OPEN_CHILDREN counts the children whose arcs can. MIN_LATER_ORDER is the
    lowest ORDER among the following words.
    """
    arcs = np.zeros((len(gold) + 1, 4), np.int64)
    min_order = 2**62
    for word in range(len(gold), 0, -1):
        head = word + gold[word - 1, HEAD]
        arcs[word, PARENT] = head = head if 1 <= head <= len(gold) else word
        arcs[word, REACHABLE], arcs[word, MIN_LATER_ORDER] = 1, min_order
        arcs[head, OPEN_CHILDREN] += head != word
        min_order = min(min_order, gold[word - 1, ORDER])
    return arcs


@kernel
def _get_candidate_head(state: State, side: int) -> int:
    _, stack, buffer, registers = state
    return int(stack[registers[DEPTH] + 1] if side else buffer[registers[BUFFER_SIZE]])


@kernel
def _find_correct_moves(state: State, gold: Ints, arcs: Ints, allowed: int) -> tuple[int, int]:
    """Return bit masks of the correct moves and of the moves that training may explore."""
    words, stack, buffer, registers = state
    s0, s1, b0 = (
        stack[registers[DEPTH] + 2],
        stack[registers[DEPTH] + 1],
        buffer[registers[BUFFER_SIZE]],
    )
    forced_move = -1
    if b0 and words[b0, LAST] < gold[b0 - 1, LAST] - gold[0, FIRST]:
        forced_move = MERGE
    elif registers[WORD_COUNT] < len(gold) and gold[registers[WORD_COUNT], PART] > 1:
        forced_move = SPLIT
    elif allowed >> SWAP & 1 and gold[s0 - 1, ORDER] > gold[b0 - 1, ORDER]:
        forced_move = SWAP
    if forced_move >= 0:
        return 1 << forced_move, 1 << forced_move

    is_break = b0 == 0 or (can_end_sentence(state) and gold[b0 - 1, SENTENCE_START] == 1)
    costs = np.zeros(MOVE_COUNT, np.int64)
    for move, head in ((LEFT, b0), (RIGHT, s1), (END, s0)):
        costs[move] = arcs[s0, OPEN_CHILDREN] + (
            _is_reachable(arcs, s0) and arcs[s0, PARENT] != head
        )
    if b0 and not _will_swap(state, gold, arcs):
        for index in range(3, registers[DEPTH] + 3):
            costs[SHIFT] += _find_arc_lost_by_shift(state, arcs, index) > 0
        costs[SHIFT] += s0 > 0 and arcs[b0, PARENT] == b0 and _is_reachable(arcs, b0)
    if s0 and is_break:
        costs[SHIFT] += SENTENCE_COST
        costs[LEFT] += SENTENCE_COST
    costs[END] += 0 if is_break else SENTENCE_COST

    explorable, correct, min_cost = allowed & ~(1 << MERGE | 1 << SPLIT | 1 << SWAP), 0, 2**62
    for move in range(MOVE_COUNT):
        if explorable >> move & 1 and costs[move] <= min_cost:
            correct = 1 << move | (correct if costs[move] == min_cost else 0)
            min_cost = costs[move]
    return correct, explorable


@kernel
def _is_reachable(arcs: Ints, word: int) -> bool:
    """Return whether the gold arc from `word` to its head can still be built.

    REACHABLE is -1 for a popped word, which makes its children's arcs unreachable too.
    """
    return bool(arcs[word, REACHABLE] == 1 and arcs[arcs[word, PARENT], REACHABLE] >= 0)


@kernel
def _will_swap(state: State, gold: Ints, arcs: Ints) -> bool:
    """Return whether b0 will be swapped back later, in which case shifting it has no cost."""
    _, _, buffer, registers = state
    b0 = buffer[registers[BUFFER_SIZE]]
    min_order = arcs[registers[WORD_COUNT], MIN_LATER_ORDER]
    for index in range(1, registers[BUFFER_SIZE]):
        if buffer[index] > b0:
            min_order = min(min_order, gold[buffer[index] - 1, ORDER])
    return bool(min_order < gold[b0 - 1, ORDER])


@kernel
def _find_arc_lost_by_shift(state: State, arcs: Ints, index: int) -> int:
    """Return the child of the arc between b0 and `stack[index]` that SHIFT would lose, or 0."""
    _, stack, buffer, registers = state
    word, b0 = stack[index], buffer[registers[BUFFER_SIZE]]
    if arcs[word, PARENT] == b0 and _is_reachable(arcs, word):
        return int(word)
    is_below_top = index < registers[DEPTH] + 2
    return int(b0 if is_below_top and arcs[b0, PARENT] == word and _is_reachable(arcs, b0) else 0)


@kernel
def _close_arcs_for_move(state: State, gold: Ints, arcs: Ints, move: int) -> None:
    """Close the arcs that `move` builds or makes unreachable."""
    _, stack, _, registers = state
    if move in (LEFT, RIGHT, END):
        _close_arc(arcs, stack[registers[DEPTH] + 2])
        arcs[stack[registers[DEPTH] + 2], REACHABLE] = -1
    elif move == SHIFT and not _will_swap(state, gold, arcs):
        for index in range(3, registers[DEPTH] + 3):
            _close_arc(arcs, _find_arc_lost_by_shift(state, arcs, index))


@kernel
def _close_arc(arcs: Ints, word: int) -> None:
    if arcs[word, REACHABLE] == 1:
        arcs[word, REACHABLE] = 0
        arcs[arcs[word, PARENT], OPEN_CHILDREN] -= arcs[word, PARENT] != word
