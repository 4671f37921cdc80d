"""Segmentation constraints derived from whitespace and from pretokenized input."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Ints
from dunnock.core.errors import DataError
from dunnock.core.jit import kernel
from dunnock.tasks.parse.transitions import (
    JOINS_PREVIOUS,
    PART_COUNT,
    STARTS_SENTENCE,
    UNCONSTRAINED,
)
from dunnock.text.characters import KIND_BITS, LINE_END, SPACE, Characters
from dunnock.text.pretokenizer import PreTokens, get_token_indices
from dunnock.text.shapes import AFTER_SPACE
from dunnock.text.tokens import Tokens
from dunnock.text.word_features import AnnotatedPreTokens

NO_GAP, ONE_SPACE, WIDE_GAP, PARAGRAPH = range(4)
_SPACE, _NEWLINE = ord(" ") << KIND_BITS | SPACE, ord("\n") << KIND_BITS | LINE_END


@kernel
def classify_gaps(characters: Characters, starts: Ints, ends: Ints) -> Ints:
    gaps = np.empty(len(starts), np.int64)
    for index in range(len(starts)):
        start, end = ends[index - 1] if index else 0, starts[index]
        newline_count = 0
        for position in range(start, end):
            newline_count += characters[position] == _NEWLINE
        is_space = end == start + 1 and characters[start] == _SPACE
        gap = NO_GAP if end == start else ONE_SPACE if is_space else WIDE_GAP
        gaps[index] = PARAGRAPH if newline_count > 1 else gap
    return gaps


def add_gap_features(words: AnnotatedPreTokens) -> tuple[AnnotatedPreTokens, Ints]:
    """Return `words` with exact spacing features, and the gap type before each pretoken.

    The parser is trained on raw text, so it can rely on all whitespace.
    """
    gaps = classify_gaps(words.pretokens.characters, words.pretokens.starts, words.pretokens.ends)
    return words._replace(spacing=(gaps != NO_GAP) * AFTER_SPACE), gaps


def build_gap_constraints(gaps: Ints, *, allow_spaces: bool) -> Ints:
    """Return constraints that forbid merging across whitespace.

    Single spaces are exempt if `allow_spaces`, which is true if a training word contained one.
    """
    constraints = np.full((len(gaps), 3), UNCONSTRAINED)
    constraints[gaps > (ONE_SPACE if allow_spaces else NO_GAP), JOINS_PREVIOUS] = 0
    return constraints


def constrain_to_tokens(constraints: Ints, texts: Sequence[str], pretokens: PreTokens) -> None:
    """Update `constraints` so that the words of each `Tokens` in `texts` are exactly its tokens."""
    is_pretokenized = np.repeat(
        [isinstance(text, Tokens) for text in texts], np.diff(pretokens.offsets)
    )
    token_ids = get_token_indices(texts, pretokens)
    tokens = [
        text[start:end] for text in texts if isinstance(text, Tokens) for start, end in text.offsets
    ]
    for index in np.setdiff1d(np.arange(len(tokens)), token_ids - 1)[:1].tolist():
        raise DataError(
            f"The token {tokens[index]!r} is blank or invisible, so it cannot be a word. "
            f"Remove it from {tokens[max(index - 3, 0) : index + 4]}."
        )
    joins = np.r_[False, (token_ids[1:] == token_ids[:-1]) & (token_ids[1:] > 0)]
    constraints[is_pretokenized, JOINS_PREVIOUS], constraints[is_pretokenized, PART_COUNT] = (
        joins[is_pretokenized],
        1,
    )
    constraints[is_pretokenized & joins, STARTS_SENTENCE] = 0
