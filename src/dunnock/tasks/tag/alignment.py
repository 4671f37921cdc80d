"""Align character spans with pretokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Ints, Mask
from dunnock.formats.examples import TaggedText
from dunnock.text.pretokenizer import PreTokens


class SpanAlignment(NamedTuple):
    """The first and last pretoken that each span overlaps, over all examples in order."""

    first_indices: Ints
    last_indices: Ints
    exact: Mask
    usable: Mask
    """False for a span that covers no pretoken, or shares one with the previous span."""


def align_spans(examples: Sequence[TaggedText], pretokens: PreTokens) -> SpanAlignment:
    char_spans = [
        (offset + span.start, offset + span.end)
        for offset, example in zip(pretokens.text_starts.tolist(), examples, strict=False)
        for span in example.spans
    ]
    starts, ends = np.array(char_spans, np.int64).reshape(-1, 2).T
    first_indices = np.searchsorted(pretokens.ends, starts, "right")
    last_indices = np.searchsorted(pretokens.starts, ends) - 1
    usable = (first_indices <= last_indices) & (first_indices > np.r_[-1, last_indices][:-1])
    exact = usable & np.isin(starts, pretokens.starts) & np.isin(ends, pretokens.ends)
    return SpanAlignment(first_indices, last_indices, exact, usable)
