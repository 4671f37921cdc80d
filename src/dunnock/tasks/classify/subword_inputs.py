"""Inference with a pretrained encoder, over overlapping windows of subwords."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Floats
from dunnock.runtime.graph import Graph
from dunnock.tasks.classify.word_inputs import average_by_text
from dunnock.text.ranges import batch_by_length
from dunnock.text.subwords import SubwordTokenizer

BATCH_SUBWORDS = 256
"""Subwords per graph call. A larger batch would not fit in the CPU cache."""


def compute_encoder_logits(
    splitter: SubwordTokenizer, graph: Graph, texts: Sequence[str]
) -> Floats:
    ids, offsets, _, _ = splitter.tokenize(texts)
    text_indices, starts, lengths, _ = splitter.split_windows(offsets[:-1], np.diff(offsets))
    batches = batch_by_length(lengths + 2, max_tokens=BATCH_SUBWORDS, max_size=BATCH_SUBWORDS)
    logits = [
        graph(splitter.build_inputs(ids, starts[batch], lengths[batch]))["logits"]
        for batch in batches
    ]
    return average_by_text(logits, batches, text_indices)
