"""Tagger inference, from texts to spans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints, Mask, lengths_to_offsets
from dunnock.decoding.crf import (
    MASKED_SCORE,
    compute_marginals,
    compute_path_probabilities,
    decode_viterbi,
)
from dunnock.evaluation.calibration import logit, sigmoid
from dunnock.runtime.model import Model, Result, ScoreOptions, round_scores
from dunnock.runtime.weights import dequantize
from dunnock.tasks.tag.scheme import OUTSIDE, BioesScheme
from dunnock.tasks.tag.settings import TagSettings
from dunnock.text.pretokenizer import PreTokens, get_token_indices
from dunnock.text.ranges import batch_by_length, expand_ranges
from dunnock.text.tokens import Tokens
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer

WINDOW = 1024
"""Maximum pretokens per graph call. A longer text is processed in overlapping windows."""
MARGIN = 48
"""Pretokens this close to a window's edge lack context, so the next window decodes them."""


class Span(NamedTuple):
    """`text` is the input's `[start:end]`; `score` is the probability that the span is correct."""

    start: int
    end: int
    label: str
    text: str
    score: float


@dataclass(slots=True)
class Tagging(Result):
    spans: list[Span]

    def record(self) -> dict[str, Any]:
        return {"text": self.text, "spans": [span._asdict() for span in self.spans]}

    def svg(self) -> str:
        from dunnock.text.drawing import draw_spans

        return draw_spans(self.text, self.spans)

    _repr_svg_ = svg

    def line(self) -> str:
        """Return the text with inline span markup, as in "to [Oslo](CITY)"."""
        parts, position = [], 0
        for span in self.spans:
            parts += [self.text[position : span.start], f"[{span.text}]({span.label})"]
            position = span.end
        return "".join([*parts, self.text[position:]])


class TagConstraints(NamedTuple):
    """Per-pretoken boundary constraints that are known before decoding."""

    joins_previous: Mask
    joins_next: Mask
    starts_word: Mask


SPAN_DTYPE = np.dtype([("first", int), ("last", int), ("label", int), ("probability", float)])


class SpanModel(Model[Tagging]):
    """Base class of taggers. In `Tokens`, spans follow token boundaries; otherwise, pretokens'."""

    Options = ScoreOptions
    result_type = Tagging
    pipeline_tag = "token-classification"

    def prepare(self) -> None:
        self.scheme = BioesScheme(len(self.labels))
        self.calibration_scale = float(self.file.manifest.calibration.get("slope", 1.0))
        self.calibration_bias = float(self.file.manifest.calibration.get("shift", 0.0))
        self._label_names = np.array(self.labels, object)

    def build_results(
        self, texts: Sequence[str], pretokens: PreTokens, raw_spans: Array, options: ScoreOptions
    ) -> list[Tagging]:
        """Calibrate and filter the sorted `raw_spans`, and group them by text."""
        scores = round_scores(
            sigmoid(
                self.calibration_scale * logit(raw_spans["probability"]) + self.calibration_bias
            )
        )
        keep = scores >= options.min_score
        raw_spans, scores = raw_spans[keep], scores[keep]
        offsets = raw_spans["first"].searchsorted(pretokens.offsets)
        text_indices = np.arange(len(texts)).repeat(offsets[1:] - offsets[:-1])
        starts = pretokens.starts[raw_spans["first"]] - pretokens.text_starts[text_indices]
        ends = pretokens.ends[raw_spans["last"]] - pretokens.text_starts[text_indices]
        columns = text_indices, starts, ends, self._label_names[raw_spans["label"]], scores
        spans = [
            Span(start, end, label, texts[text_index][start:end], score)
            for text_index, start, end, label, score in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]
        return list(
            map(
                Tagging,
                texts,
                (spans[start:end] for start, end in pairwise(offsets.tolist())),
                strict=True,
            )
        )


class Tagger(SpanModel):
    batch_characters = 2**15

    def prepare(self) -> None:
        super().prepare()
        assert self.graph is not None
        self._graph, manifest = self.graph, self.file.manifest
        settings = TagSettings.from_manifest(manifest.settings)
        self._features = WordFeaturizer(settings.embedding, self.file.get_layer_arrays("embedding"))
        self._batch_pretokens = WINDOW // 4 if settings.pretrained.model else WINDOW
        transitions = dequantize(self.file.arrays, "crf.transitions")
        if transitions.shape != self.scheme.get_allowed_transitions().shape:
            raise ValueError(
                f"crf.transitions has shape {transitions.shape}; expected "
                f"{self.scheme.get_allowed_transitions().shape} for {len(self.labels)} labels"
            )
        self._transitions = np.where(
            self.scheme.get_allowed_transitions(), transitions, np.float32(MASKED_SCORE)
        )
        self._outside_tag_penalty = float(manifest.calibration.get("boldness", 0.0))
        if manifest.details["tags_everything"]:
            self._outside_tag_penalty = -MASKED_SCORE
        self._single_word_spans = bool(manifest.details["word_by_word"])

    def predict(self, texts: Sequence[str], options: ScoreOptions) -> list[Tagging]:
        words, constraints = self._preprocess(texts)
        parts = list(self._decode_texts(words, constraints)) or [np.empty(0, SPAN_DTYPE)]
        spans = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return self.build_results(texts, words.pretokens, spans[spans["first"].argsort()], options)

    def spans(self, text: str, **options: Any) -> Iterator[Span]:
        """Yield the spans of a long `text` incrementally, without holding them all in memory."""
        resolved_options: Any = self.resolve_options(**options)
        words, constraints = self._preprocess([text])
        for spans in self._decode_texts(words, constraints):
            yield from self.build_results([text], words.pretokens, spans, resolved_options)[0].spans

    def create_lazy_record(self, text: str, **options: Any) -> dict[str, Any]:
        return {"text": text, "spans": (span._asdict() for span in self.spans(text, **options))}

    def predict_marginals(
        self, texts: Sequence[str], text_indices: Ints, local_starts: Ints, lengths: Ints
    ) -> Floats:
        """Return the concatenated marginals [pretoken, tag] of pretoken ranges.

        Range i starts at pretoken `local_starts[i]` of `texts[text_indices[i]]`.
        """
        words, constraints = self._preprocess(texts)
        starts, row_offsets = (
            words.pretokens.offsets[text_indices] + local_starts,
            lengths_to_offsets(lengths),
        )
        probabilities = np.empty((row_offsets[-1], len(self._transitions)), np.float32)
        for batch in batch_by_length(
            words.get_encoder_lengths(starts, lengths), self._batch_pretokens, WINDOW
        ):
            _, emissions, offsets = self._compute_emissions(
                words, constraints, starts[batch], lengths[batch]
            )
            row_indices, _ = expand_ranges(row_offsets[batch], lengths[batch])
            probabilities[row_indices] = compute_marginals(emissions, offsets, self._transitions)
        return probabilities

    def _preprocess(self, texts: Sequence[str]) -> tuple[AnnotatedPreTokens, TagConstraints | None]:
        has_tokens = any(isinstance(text, Tokens) for text in texts)
        words = self._features.annotate(texts, at_tokens=has_tokens)
        return words, self._build_constraints(
            texts, words.pretokens
        ) if has_tokens or self._single_word_spans else None

    def _decode_texts(
        self, words: AnnotatedPreTokens, constraints: TagConstraints | None
    ) -> Iterator[Array]:
        starts, lengths = words.pretokens.offsets[:-1], np.diff(words.pretokens.offsets)
        # Fast path: a single text needs no batching.
        if len(lengths) == 1 and 0 < lengths[0] <= WINDOW:
            yield self._decode_ranges(words, constraints, starts, lengths)
            return
        short_indices = np.flatnonzero((lengths > 0) & (lengths <= WINDOW))
        for batch in batch_by_length(
            words.get_encoder_lengths(starts[short_indices], lengths[short_indices]),
            self._batch_pretokens,
            WINDOW,
        ):
            yield self._decode_ranges(
                words, constraints, starts[short_indices[batch]], lengths[short_indices[batch]]
            )
        for text_index in np.flatnonzero(lengths > WINDOW):
            yield from self._decode_windows(
                words, constraints, *words.pretokens.offsets[text_index : text_index + 2]
            )

    def _decode_windows(
        self,
        words: AnnotatedPreTokens,
        constraints: TagConstraints | None,
        text_start: int,
        end: int,
    ) -> Iterator[Array]:
        """Decode window by window, advancing only to positions outside any span.

        No span is therefore truncated by a window boundary.
        """
        decoded_until, last_span_end, window_size = text_start, text_start - 1, WINDOW
        while decoded_until < end:
            start = max(decoded_until - MARGIN, text_start)
            stop = min(start + window_size, end)
            spans = self._decode_ranges(
                words, constraints, np.array([start]), np.array([stop - start])
            )
            spans = spans[(spans["last"] >= decoded_until) & (spans["first"] > last_span_end)]
            cutoff = end if stop == end else stop - MARGIN
            cutoff = spans["first"][spans["last"] >= cutoff].min(initial=cutoff)
            if cutoff <= decoded_until:  # One span fills the window.
                window_size *= 2
                continue
            yield (spans := spans[spans["last"] < cutoff])
            decoded_until, last_span_end, window_size = (
                cutoff,
                spans["last"].max(initial=last_span_end),
                WINDOW,
            )

    def _decode_ranges(
        self,
        words: AnnotatedPreTokens,
        constraints: TagConstraints | None,
        starts: Ints,
        lengths: Ints,
    ) -> Array:
        """Tag ranges of pretokens, and return their spans."""
        indices, emissions, offsets = self._compute_emissions(words, constraints, starts, lengths)
        path = decode_viterbi(emissions, offsets, self._transitions)
        start_probabilities, step_probabilities = compute_path_probabilities(
            emissions, offsets, self._transitions, path
        )

        first, last, label = self.scheme.decode(path)
        spans = np.empty(len(first), SPAN_DTYPE)
        spans["first"], spans["last"], spans["label"] = indices[first], indices[last], label
        factors = np.where(self.scheme.continues_span[path], step_probabilities, 1)
        spans["probability"] = start_probabilities[first] * np.multiply.reduceat(factors, first)
        return spans

    def _compute_emissions(
        self,
        words: AnnotatedPreTokens,
        constraints: TagConstraints | None,
        starts: Ints,
        lengths: Ints,
    ) -> tuple[Ints, Floats, Ints]:
        """Return the concatenated pretoken indices and emissions, and each range's offset."""
        indices, mask = expand_ranges(starts, lengths)
        offsets = lengths_to_offsets(lengths)
        emissions = self._graph(self._features.build_inputs(words, starts, lengths))["emissions"][
            mask
        ]
        self._constrain_emissions(
            emissions,
            offsets,
            constraints and TagConstraints(*(field[indices] for field in constraints)),
        )
        return indices, emissions, offsets

    def _constrain_emissions(
        self, emissions: Floats, offsets: Ints, constraints: TagConstraints | None
    ) -> None:
        if emissions.shape[1] != len(self._transitions):
            raise ValueError(
                f"the graph emits {emissions.shape[1]} tags; expected {len(self._transitions)}"
            )
        emissions[:, OUTSIDE] -= self._outside_tag_penalty
        if constraints is not None:
            constraints.joins_previous[offsets[:-1]] = constraints.joins_next[offsets[1:] - 1] = (
                False
            )
            forbidden_tags = (
                self.scheme.starts_span,
                self.scheme.ends_span,
                self.scheme.continues_span,
            )
            for positions_mask, tags in zip(constraints, forbidden_tags, strict=True):
                emissions[np.ix_(positions_mask, tags)] = MASKED_SCORE

    def _build_constraints(self, texts: Sequence[str], pretokens: PreTokens) -> TagConstraints:
        """Forbid span boundaries inside input tokens, and multi-word spans if none is valid."""
        token_ids = get_token_indices(texts, pretokens)
        joined = (token_ids[1:] == token_ids[:-1]) & (token_ids[1:] > 0)
        starts_word = ~joined & ((token_ids[1:] > 0) | (pretokens.starts[1:] > pretokens.ends[:-1]))
        starts_word &= self._single_word_spans
        return TagConstraints(np.r_[False, joined], np.r_[joined, False], np.r_[False, starts_word])
