"""Rule-based sentence boundaries, for uses that tolerate misses. A parser predicts its own."""

import numpy as np

from dunnock.core.arrays import Ints, Mask
from dunnock.text.characters import KIND_BITS, KIND_MASK, LOWER, UPPER
from dunnock.text.pretokenizer import PreTokens

_TERMINATORS = [ord(terminator) for terminator in ".!?"]
MAX_ABBREVIATION_LENGTH = 4


def follows_terminator(pretokens: PreTokens, indices: Ints) -> Mask:
    """Return whether each pretoken in `indices` follows ".", "!" or "?" and whitespace."""
    characters, _, _, starts, ends, _ = pretokens
    after_terminator = np.isin(characters[starts[indices - 1]] >> KIND_BITS, _TERMINATORS)
    return after_terminator & (ends[indices - 1] < starts[indices])


def mask_sentence_starts(pretokens: PreTokens) -> Mask:
    """Return a high-precision mask of the pretokens that start a sentence.

    It excludes lower-case words and words after an abbreviation such as "Prof." or "e.g.", so that
    no name is split.
    """
    characters, _, offsets, starts, ends, _ = pretokens
    kinds, lengths = characters[starts] & KIND_MASK, ends - starts
    may_be_abbreviation = (lengths <= np.where(kinds == UPPER, MAX_ABBREVIATION_LENGTH, 2)) & (
        kinds >= LOWER
    )
    # Do not carry an abbreviation over into the next text.
    may_be_abbreviation[offsets[1:][np.diff(offsets) > 0] - 1] = False
    after_terminator = follows_terminator(pretokens, np.arange(len(starts)))
    return np.asarray(after_terminator & ~np.roll(may_be_abbreviation, 2) & (kinds != LOWER))
