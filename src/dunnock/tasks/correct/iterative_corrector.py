"""Iterative correction: the network runs in several passes, since one edit can require another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Floats, Ints
from dunnock.decoding.beam_search import MASKED_SCORE, beam_search
from dunnock.runtime.graph import Graph
from dunnock.seq2seq.incremental_decoder import GraphIncrementalDecoder
from dunnock.tasks.correct.edit_scripts import MAX_SCRIPT_LENGTH, NEXT, EditScript, run_script
from dunnock.tasks.correct.edits import Edit, apply_edits, create_spaced_edit, extract_edits
from dunnock.tasks.correct.lexicon import (
    BOS_TOKEN_ID,
    VERBATIM_TOKEN_ID,
    Lexicon,
    build_encoder_inputs,
)
from dunnock.tasks.correct.protected_spans import (
    IgnoreList,
    count_complete_words,
    is_foreign,
    is_near_abbreviation,
    is_prose,
    preserve_uppercase,
)
from dunnock.tasks.correct.segments import Segment
from dunnock.tasks.correct.words import Word, split_words
from dunnock.text.ranges import batch_by_padded_width

MAX_PASSES, MIN_CHANGE_PROBABILITY = 3, 0.02
MAX_BATCH_TOKENS, MAX_BATCH_SCRIPTS = 1024, 64
"""Tokens per encoder batch, and edit scripts per decoder batch."""


@dataclass(eq=False)
class SegmentState:
    """A segment's current text, and the edits of each pass in that pass's offsets."""

    segment: Segment
    text: str
    words: list[Word]
    passes: list[list[Edit]] = field(default_factory=list)

    def apply_pass(self, edits: list[Edit]) -> None:
        self.passes.append(edits)
        self.text = apply_edits(self.text, edits)
        self.words = split_words(self.text)

    def get_score(self, start: int, end: int) -> float:
        """Return the lowest score of any pass's edits that overlap `start:end` of the original."""
        scores = []
        for edits in self.passes:
            scores += [edit.score for edit in edits if edit.start < end and start < edit.end]
            length_changes = [
                (edit.start, edit.end, len(edit.replacement) - (edit.end - edit.start))
                for edit in edits
            ]
            start += sum(delta for _, edit_end, delta in length_changes if edit_end <= start)
            end += sum(delta for edit_start, _, delta in length_changes if edit_start < end)
        return min(scores or [edit.score for edits in self.passes for edit in edits])


class EditThresholds(NamedTuple):
    """Minimum edit scores for the `first` pass over a sentence and for any `further` pass."""

    first: float
    further: float


class EditCandidate(NamedTuple):
    """A word that probably needs an edit, with its encoder output `context` for the decoder."""

    state: SegmentState
    word_index: int
    probability: float
    context: Floats


class IncrementalScriptDecoder(GraphIncrementalDecoder):
    def __init__(self, graph: Graph, contexts: Floats, neighbors: Sequence[Ints]) -> None:
        super().__init__(graph, {"units": np.zeros((len(neighbors), 1), int), "context": contexts})
        self.constants |= dict(
            zip(("neighbours", "likenesses"), np.stack(neighbors, axis=1), strict=True)
        )

    def score_states(self, states: Floats) -> Floats:
        neighbor_inputs = {name: self.constants[name] for name in ("neighbours", "likenesses")}
        scores = self._graph({"states": states} | neighbor_inputs, "head")["log_probabilities"]
        scores[:, :, [BOS_TOKEN_ID, VERBATIM_TOKEN_ID]] = MASKED_SCORE
        return scores


class IterativeCorrector:
    def __init__(
        self, graph: Graph, lexicon: Lexicon, max_length: int, *, english_only: bool
    ) -> None:
        self._graph, self._lexicon, self._max_length = graph, lexicon, max_length
        self._english_only = english_only

    def fits_max_length(self, text: str) -> bool:
        capacity = self._max_length - MAX_SCRIPT_LENGTH  # The text may grow between passes.
        return len(text) <= 12 * capacity and (
            len(text.encode(errors="replace")) < capacity // 2
            or len(self._lexicon.encode_sentence(split_words(text)).token_ids) <= capacity
        )

    def correct_segments(
        self, segments: Sequence[Segment], thresholds: EditThresholds, ignored: IgnoreList
    ) -> dict[Segment, list[Edit]]:
        states = active = [
            SegmentState(segment, segment.text, split_words(segment.text)) for segment in segments
        ]
        for min_score in (thresholds.first, *[thresholds.further] * (MAX_PASSES - 1)):
            active = self._run_pass(active, min_score, ignored) if active else []
        return {state.segment: self._extract_edits(state, ignored) for state in states}

    def _extract_edits(self, state: SegmentState, ignored: IgnoreList) -> list[Edit]:
        old, new = state.segment.text, state.text
        if old == new or (self._english_only and is_foreign(old, new, self._lexicon)):
            return []
        protected = ignored.find_protected_words(split_words(old))
        return extract_edits(
            old, preserve_uppercase(old, new), state.get_score, protected.__contains__
        )

    def _run_pass(
        self, states: list[SegmentState], min_score: float, ignored: IgnoreList
    ) -> list[SegmentState]:
        """Run one correction pass and return the states that changed."""
        candidates = list(self._find_candidates(states, max(min_score, MIN_CHANGE_PROBABILITY)))
        edits_by_state: dict[SegmentState, list[Edit]] = {}
        for start in range(0, len(candidates), MAX_BATCH_SCRIPTS):
            batch = candidates[start : start + MAX_BATCH_SCRIPTS]
            neighbors = [
                self._lexicon.find_neighbors(candidate.state.words[candidate.word_index].text)
                for candidate in batch
            ]
            decoder = IncrementalScriptDecoder(
                self._graph, np.stack([candidate.context for candidate in batch]), neighbors
            )
            hypotheses = beam_search(decoder, np.full(len(batch), MAX_SCRIPT_LENGTH + 1))
            for candidate, (best,) in zip(batch, hypotheses, strict=True):
                score = round(candidate.probability * math.exp(best.log_probability), 6)
                is_accepted = score >= min_score and not best.is_truncated
                if is_accepted and (
                    edit := self._create_edit(candidate, best.token_ids, score, ignored)
                ):
                    edits_by_state.setdefault(candidate.state, []).append(edit)
        for state, edits in edits_by_state.items():
            state.apply_pass(_select_disjoint_edits(edits))
        return list(edits_by_state)

    def _find_candidates(
        self, states: list[SegmentState], min_probability: float
    ) -> Iterator[EditCandidate]:
        encoded = [self._lexicon.encode_sentence(state.words) for state in states]
        valid_indices = [
            i
            for i, sentence in enumerate(encoded)
            if 2 < len(sentence.token_ids) <= self._max_length
        ]
        for batch, width in batch_by_padded_width(
            [len(encoded[i].token_ids) for i in valid_indices], MAX_BATCH_TOKENS
        ):
            state_indices = [valid_indices[i] for i in batch]
            outputs = self._graph(build_encoder_inputs([encoded[i] for i in state_indices], width))
            probabilities = 1 / (1 + np.exp(-outputs["change"].astype(np.float64).clip(-50)))
            word_locations = [
                (states[i], word_index)
                for i in state_indices
                for word_index in range(len(states[i].words))
            ]
            for flat_index in np.flatnonzero(probabilities >= min_probability).tolist():
                state, word_index = word_locations[flat_index]
                # Skip the start of a continuation segment: it would get a capital or a subject.
                if word_index < count_complete_words(state.text, state.words) and (
                    state.segment.is_sentence_start or word_index > 1
                ):
                    yield EditCandidate(
                        state,
                        word_index,
                        float(probabilities[flat_index]),
                        outputs["context"][flat_index],
                    )

    def _create_edit(
        self, candidate: EditCandidate, script: EditScript, score: float, ignored: IgnoreList
    ) -> Edit | None:
        """Return the edit that `script` produces, or None for a no-op or for protected text."""
        text, words, word_index = candidate.state.text, candidate.state.words, candidate.word_index
        end = word_index + 1 + (NEXT in script)
        if end > count_complete_words(text, words):
            return None
        first, last = words[word_index], words[end - 1]
        replacement = run_script(script, first.text, last.text, self._lexicon.vocabulary)
        replacement = (
            replacement.replace("'", "’") if "’" in text and "'" not in text else replacement
        )
        if replacement == text[first.start : last.end] or not is_prose(text, first.start, last.end):
            return None
        if replacement.lower() == first.text.lower() and is_near_abbreviation(
            text, words, word_index
        ):
            return None
        new_words, protected = (
            [word.text for word in split_words(replacement)],
            ignored.find_protected_words(words),
        )
        if any(
            new_words.count(word.text) != 1
            for word in words[word_index:end]
            if word.kind or word in protected
        ):
            return None
        edit = create_spaced_edit(text, words, word_index, end, replacement, score)
        keeps_lines = text.count("\n", edit.start, edit.end) == edit.replacement.count("\n")
        return edit if keeps_lines else None


def _select_disjoint_edits(edits: list[Edit]) -> list[Edit]:
    """Keep the best of overlapping or adjacent edits. The next pass may apply another."""
    selected: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: -edit.score):
        if all(edit.end < other.start or other.end < edit.start for other in selected):
            selected.append(edit)
    return sorted(selected)
