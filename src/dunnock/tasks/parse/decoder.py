"""Greedy transition-based decoding, followed by tagging of the decoded words."""

from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.core.jit import kernel
from dunnock.tasks.parse.step import (
    CATEGORICAL_FEATURES,
    MOVE_SLOTS,
    TAG_SLOTS,
    LinearWeights,
    ParserWeights,
    argmax_in_range,
    compute_hidden,
    extract_state_features,
    extract_word_features,
    select_label,
    select_move,
)
from dunnock.tasks.parse.transitions import (
    BUFFER_SIZE,
    DEPTH,
    FIELD_COUNT,
    FIRST,
    HEAD,
    LAST,
    LEFT,
    LEFTMOST,
    RIGHT,
    WORD_COUNT,
    apply_move,
    create_state,
    get_allowed_moves,
    reset_state,
)

TAG = LEFTMOST
"""After parsing, this column of the word table holds the tag id."""
MAX_SWAPS_PER_PRETOKEN = 3
"""Natural trees need far fewer swaps. Without a limit, time could be quadratic in the length."""


class TagHeads(NamedTuple):
    """Tag classifiers: `upos` selects the part of speech, then `tags` selects a full tag in that
    part of speech's range of `tag_offsets`.
    """

    upos: LinearWeights
    tags: LinearWeights
    tag_offsets: Ints


@kernel
def parse_ranges(
    slots: Floats,
    slot_offsets: Ints,
    starts: Ints,
    lengths: Ints,
    constraints: Ints,
    weights: ParserWeights,
    tag_heads: TagHeads,
) -> Ints:
    """Parse pretoken ranges whose rows in `slots` start at `slot_offsets`.

    Return the word table, with FIRST and LAST indexed like `starts`, and HEAD as a relative offset.
    """
    output, word_count = np.empty((lengths.sum() * weights.max_parts, FIELD_COUNT), np.int64), 0
    state = create_state(len(output))
    words, _, _, registers = state
    features, tag_features = (
        np.empty(MOVE_SLOTS + CATEGORICAL_FEATURES, np.int64),
        np.empty(TAG_SLOTS + 1, np.int64),
    )
    hidden = np.empty(slots.shape[1], np.float32)
    for range_index in range(len(starts)):
        first_pretoken, pretoken_count = starts[range_index], lengths[range_index]
        range_constraints = constraints[first_pretoken : first_pretoken + pretoken_count]
        reset_state(state, MAX_SWAPS_PER_PRETOKEN * pretoken_count)
        while registers[DEPTH] or registers[BUFFER_SIZE]:
            extract_state_features(state, pretoken_count, slot_offsets[range_index], features)
            compute_hidden(features, MOVE_SLOTS, slots, weights.categorical_table, hidden)
            move = select_move(
                hidden,
                weights.moves,
                get_allowed_moves(state, range_constraints, weights.max_parts),
            )
            label = (
                select_label(hidden, weights, move - LEFT)
                if LEFT <= move <= RIGHT
                else weights.root
            )
            apply_move(state, move, label, pretoken_count)

        for word in range(1, registers[WORD_COUNT] + 1):
            extract_word_features(words, word, slot_offsets[range_index], tag_features)
            compute_hidden(tag_features, TAG_SLOTS, slots, weights.categorical_table, hidden)
            upos = argmax_in_range(hidden, tag_heads.upos, 0, len(tag_heads.upos.bias), -1)
            low, high = tag_heads.tag_offsets[upos], tag_heads.tag_offsets[upos + 1]
            words[word, TAG] = argmax_in_range(hidden, tag_heads.tags, low, high, -1)
            words[word, FIRST] += first_pretoken
            words[word, LAST] += first_pretoken
            words[word, HEAD] -= word
            for field in range(FIELD_COUNT):
                output[word_count, field] = words[word, field]
            word_count += 1
    return output[:word_count]
