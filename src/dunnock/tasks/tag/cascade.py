"""A sentence-level cascade of taggers. Each probability row is one pretoken's tag marginals."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.decoding.crf import MASKED_SCORE, decode_viterbi
from dunnock.runtime.cascade import Cascade, CascadeSegments
from dunnock.runtime.model import ScoreOptions
from dunnock.tasks.tag.predictor import MARGIN, SPAN_DTYPE, SpanModel, Tagger, Tagging
from dunnock.text.pretokenizer import get_token_indices, pretokenize
from dunnock.text.ranges import Windows, expand_ranges, split_overlapping_windows
from dunnock.text.sentences import mask_sentence_starts
from dunnock.text.tokens import Tokens

MAX_SENTENCE_LENGTH = 300
"""In pretokens. A longer sentence is split into overlapping windows."""


class TaggerCascade(Cascade[Tagging], SpanModel):
    Member = Tagger
    members: list[Tagger]  # type: ignore[assignment]

    def prepare(self) -> None:
        super().prepare()
        self.calibration_scale = fmean(member.calibration_scale for member in self.members)
        self.calibration_bias = fmean(member.calibration_bias for member in self.members)
        self._transitions = np.where(
            self.scheme.get_allowed_transitions(), np.float32(0), np.float32(MASKED_SCORE)
        )

    def split_inputs(self, texts: Sequence[str]) -> CascadeSegments:
        has_tokens = any(isinstance(text, Tokens) for text in texts)
        pretokens = pretokenize(texts, at_tokens=has_tokens)
        is_sentence_start = mask_sentence_starts(pretokens)
        if has_tokens:
            token_ids = get_token_indices(texts, pretokens)
            is_sentence_start[1:] &= (token_ids[1:] != token_ids[:-1]) | (token_ids[1:] == 0)
        sentence_offsets = np.union1d(pretokens.offsets, np.flatnonzero(is_sentence_start))
        windows = split_overlapping_windows(
            sentence_offsets[:-1], np.diff(sentence_offsets), MAX_SENTENCE_LENGTH, MARGIN
        )
        text_indices = pretokens.offsets.searchsorted(windows.core_starts, "right") - 1
        char_offsets = pretokens.starts[windows.core_starts] - pretokens.text_starts[text_indices]
        row_offsets = np.append(windows.core_starts, sentence_offsets[-1])
        return CascadeSegments(texts, text_indices, char_offsets, row_offsets, (pretokens, windows))

    def predict_member(
        self, member: Tagger, segments: CascadeSegments, segment_indices: Ints
    ) -> Floats:
        """Return tag marginals, running `member` only on the texts with a selected sentence."""
        pretokens, windows = segments.layout
        _, starts, lengths, core_starts = Windows(*(column[segment_indices] for column in windows))
        selected_texts, text_indices = np.unique(
            segments.text_indices[segment_indices], return_inverse=True
        )
        texts = [segments.texts[i] for i in selected_texts]
        local_starts = starts - pretokens.offsets[selected_texts[text_indices]]
        probabilities = member.predict_marginals(texts, text_indices, local_starts, lengths)
        if len(probabilities) == (sizes := np.diff(segments.row_offsets)[segment_indices]).sum():
            return probabilities
        return probabilities[
            expand_ranges(lengths.cumsum() - lengths + core_starts - starts, sizes)[0]
        ]

    def decode_probabilities(
        self, segments: CascadeSegments, probabilities: Floats, options: ScoreOptions
    ) -> list[Tagging]:
        """Decode the best valid tag path. A span's probability is the minimum of its tags'."""
        pretokens, _ = segments.layout
        path = decode_viterbi(
            np.log(probabilities + np.float32(1e-30)),
            np.unique(pretokens.offsets),
            self._transitions,
        )
        first, last, label = self.scheme.decode(path)
        spans = np.empty(len(first), SPAN_DTYPE)
        spans["first"], spans["last"], spans["label"] = first, last, label
        span_probabilities = np.where(path > 0, probabilities[np.arange(len(path)), path], 1)
        spans["probability"] = np.minimum.reduceat(span_probabilities, first)
        return self.build_results(segments.texts, pretokens, spans, options)
