"""Pretoken features that folding removes: word shape (letter case) and spacing."""

import numpy as np

from dunnock.core.arrays import Hashes, Ints
from dunnock.core.jit import kernel
from dunnock.text.characters import DIGIT, KIND_BITS, KIND_MASK, LINE_END, MARK, SYMBOL, Characters
from dunnock.text.hashing import extend_hash

LINE_START, JOINS_WORDS, AFTER_SPACE = 1, 2, 3
_APOSTROPHE = ord("'")


@kernel
def hash_shapes(characters: Characters, starts: Ints, ends: Ints) -> Hashes:
    """Hash each pretoken's word shape, like "Xxxxx" or "dd". Runs are capped at four."""
    shapes = np.zeros(len(starts), np.uint64)
    for pretoken in range(len(starts)):
        previous_kind = run_length = 0
        for position in range(starts[pretoken], ends[pretoken]):
            kind = characters[position] & KIND_MASK
            if kind != MARK:
                run_length = run_length + 1 if kind == previous_kind else 1
                previous_kind = kind
                if run_length <= 4:
                    shapes[pretoken] = extend_hash(shapes[pretoken], kind)
    return shapes


@kernel
def compute_spacing(characters: Characters, offsets: Ints, starts: Ints, ends: Ints) -> Ints:
    """Return spacing flags, limited to those that are equal in raw and in tokenized text.

    The period in "U.S" joins words in both. "Oslo." and "John's" become "Oslo ." and "John 's".
    """
    spacing = np.zeros(len(starts), np.int64)
    for text_index in range(len(offsets) - 1):
        for pretoken in range(offsets[text_index] + 1, offsets[text_index + 1]):
            for position in range(ends[pretoken - 1], starts[pretoken]):
                if characters[position] & KIND_MASK == LINE_END:
                    spacing[pretoken] = LINE_START
            character = characters[starts[pretoken]]
            if (
                character & KIND_MASK == SYMBOL
                and character >> KIND_BITS != _APOSTROPHE
                and pretoken + 1 < offsets[text_index + 1]
                and ends[pretoken - 1] == starts[pretoken]
                and characters[starts[pretoken - 1]] & KIND_MASK >= DIGIT
                and characters[ends[pretoken]] & KIND_MASK >= DIGIT
            ):
                spacing[pretoken] = JOINS_WORDS
    return spacing
