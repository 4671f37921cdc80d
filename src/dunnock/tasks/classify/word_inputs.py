"""Inputs of the word-level classifiers: pretoken windows, optionally split into sentences."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Arrays, Floats, Ints, lengths_to_offsets
from dunnock.runtime.graph import Graph
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.text.ranges import batch_by_length, expand_ranges, split_windows
from dunnock.text.sentences import follows_terminator
from dunnock.text.shapes import LINE_START
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer

WINDOW = 2000
"""A longer text is split into windows, whose logits are averaged."""
MAX_SENTENCE_LENGTH = 40


class WordInputs:
    def __init__(self, settings: ClassifySettings, tables: Arrays) -> None:
        self.features = WordFeaturizer(settings.embedding, tables)
        self._by_sentence = settings.head.by_sentence

    def __call__(self, words: AnnotatedPreTokens, starts: Ints, lengths: Ints) -> Arrays:
        """Return the graph inputs for the pretoken ranges at `starts`.

        With `head.by_sentence`, `types` has a row per sentence, and `sentences` [text, position]
        holds 1-based row indices.
        """
        if not self._by_sentence:
            return self.features.build_inputs(words, starts, lengths)
        indices, _ = expand_ranges(starts, np.maximum(lengths, 1))
        offsets = lengths_to_offsets(np.maximum(lengths, 1))
        is_nonempty = np.repeat(lengths > 0, np.diff(offsets))
        breaks = np.flatnonzero(is_nonempty)[_find_sentence_starts(words, indices[is_nonempty])]
        _, sentence_starts, sizes = split_windows(np.union1d(offsets, breaks), MAX_SENTENCE_LENGTH)
        sentence_offsets = np.searchsorted(sentence_starts, offsets)
        sentence_ids, mask = expand_ranges(sentence_offsets[:-1] + 1, np.diff(sentence_offsets))
        sentences = np.zeros(mask.shape, np.int64)
        sentences[mask] = sentence_ids
        inputs = self.features.build_inputs(
            words, indices[sentence_starts], sizes * is_nonempty[sentence_starts]
        )
        return inputs | {"sentences": sentences}


def _find_sentence_starts(words: AnnotatedPreTokens, indices: Ints) -> Ints:
    return np.flatnonzero(
        follows_terminator(words.pretokens, indices) | (words.spacing[indices] == LINE_START)
    )


def compute_network_logits(inputs: WordInputs, graph: Graph, texts: Sequence[str]) -> Floats:
    words = inputs.features.annotate(texts)
    text_indices, starts, lengths = split_windows(words.pretokens.offsets, WINDOW)
    batches = batch_by_length(lengths, max_tokens=WINDOW, max_size=256)
    logits = [graph(inputs(words, starts[batch], lengths[batch]))["logits"] for batch in batches]
    return average_by_text(logits, batches, text_indices)


def average_by_text(
    logits: Sequence[Floats], batches: Sequence[Ints], text_indices: Ints
) -> Floats:
    """Average the `logits` of each text's windows. `batches` has each batch's window indices."""
    ordered_logits = np.concatenate(logits)[np.argsort(np.concatenate(batches))]
    counts = np.bincount(text_indices)
    sums = np.add.reduceat(ordered_logits, lengths_to_offsets(counts)[:-1])
    return np.divide(sums, counts[:, None], dtype=np.float32)
