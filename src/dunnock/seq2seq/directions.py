"""Direction selection, by language identification, for a bidirectional translation model."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Arrays, Floats, Ints
from dunnock.runtime.graph import NETWORK, Graph
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.generator import Seq2SeqGenerator
from dunnock.text.vocabulary import RESERVED_COUNT, Vocabulary

REVERSE_GRAPHS = {"start": "start_back", "step": "step_back"}
"""The graphs that generate the first language. The default graphs generate the second."""
DETECTION_LENGTH = 1000
"""Number of leading characters used for language identification."""
MIN_EVIDENCE_RATIO = 5
"""Ratio of positive to negative log-odds above which a text's language is certain."""


class DirectionSelector:
    def __init__(self, file: ModelFile, graph: Graph, vocabulary: Vocabulary) -> None:
        def run_reverse_graph(inputs: Arrays, graph_name: str = NETWORK) -> Arrays:
            return graph(inputs, REVERSE_GRAPHS.get(graph_name, graph_name))

        self._first_language, self._second_language = map(str, file.manifest.details["languages"])
        self.generators = {
            self._first_language: Seq2SeqGenerator(file, run_reverse_graph),
            self._second_language: Seq2SeqGenerator(file, graph),
        }
        self._vocabulary, self._language_log_odds = vocabulary, file.arrays["leanings"]
        if self._language_log_odds.shape != file.arrays["common"].shape:
            raise ValueError("the language log-odds array (leanings) does not match the vocabulary")

    def select_targets(
        self, texts: Sequence[str], requested_language: str | None = None
    ) -> list[str | None]:
        """Return each text's target language: `requested_language`, or the one it is not in.

        The result is None for a text that is certainly in `requested_language` already: a network
        trained only to translate would output the other language regardless of the requested one.
        """
        prefixes = [" " + " ".join(text.lstrip()[:DETECTION_LENGTH].split()) for text in texts]
        return [
            self._select_target(self._language_log_odds[token_ids], requested_language)
            for token_ids in self._vocabulary.encode(prefixes)
        ]

    def _select_target(self, log_odds: Floats, requested_language: str | None) -> str | None:
        # Naive Bayes. Without evidence, the target is the second language.
        if requested_language is None:
            return str(self._first_language if log_odds.sum() > 0 else self._second_language)
        log_odds = log_odds if requested_language == self._second_language else -log_odds
        return (
            None
            if log_odds.clip(min=0).sum() > MIN_EVIDENCE_RATIO * (1 - log_odds.clip(max=0).sum())
            else requested_language
        )


def compute_language_log_odds(counts: Ints) -> Floats:
    """log P(token | second language) - log P(token | first), from `counts` [language, token]"""
    # Both languages get the same smoothing, so a token unseen in both has log-odds 0.
    frequencies = counts / counts.sum(axis=1, keepdims=True) + 1 / counts.sum()
    frequencies[:, :RESERVED_COUNT] = 1
    return np.asarray(np.log(frequencies[1] / frequencies[0]), np.float32)
