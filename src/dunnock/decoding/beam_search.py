"""Batched beam search for all decoders. Finished sentences are removed from the batch.

Greedy decoding is a beam of size 1. Sampling and forced prefixes are logits processors.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import kernel, vector_kernel
from dunnock.decoding.generation_config import DEFAULT_GENERATION_CONFIG, GenerationConfig

MASKED_SCORE = np.float32(-1e30)
LOOKAHEAD_STEPS = 3
"""A full beam stops if this many extra zero-cost steps could not beat the finished hypotheses."""
_BLOCK_SIZE = 64


class IncrementalDecoder(Protocol):
    """A decoder that caches its hypotheses' state. It starts with one hypothesis per sentence."""

    def step(self, token_ids: Ints) -> Floats:
        """Append `token_ids` [sentence, beam]; return log probabilities [sentence, beam, token]."""

    def reorder(self, active_rows: Ints, parent_beams: Ints) -> None:
        """Keep the sentences `active_rows`, and in each the hypotheses `parent_beams`.

        A surviving entry keeps its index where possible, and is copied from there to any other.
        """


LogitsProcessor = Callable[[Floats, Ints, int], None]
"""Masks scores in place. It receives the scores, the active sentence indices and the step."""


class Hypothesis(NamedTuple):
    token_ids: list[int]
    """Excludes the start token, the prompt and the end token."""
    score: float
    """The log probability divided by `step_count ** length_penalty`."""
    log_probability: float
    is_truncated: bool


def beam_search(
    decoder: IncrementalDecoder,
    max_lengths: Ints,
    *,
    beam: int = 1,
    length_penalty: float = 1.0,
    n_best: int = 1,
    logits_processor: LogitsProcessor | None = None,
    config: GenerationConfig = DEFAULT_GENERATION_CONFIG,
) -> list[list[Hypothesis]]:
    """Return each sentence's `n_best` hypotheses.

    A hypothesis is truncated at `max_lengths` only if its sentence has no finished hypothesis.
    `logits_processor` runs after suppression, and its step 0 is the first after the prompt.
    """
    sentence_count, n_best = len(max_lengths), min(n_best, beam)
    # The last axis is (parent beam, token id).
    backpointers = np.empty((max_lengths.max(), sentence_count, beam, 2), np.int32)
    # The last axis is (score, log probability, step count, parent beam).
    finished = np.full((sentence_count, beam, 4), MASKED_SCORE, np.float64)
    sentences, log_probabilities = (
        np.arange(sentence_count),
        np.zeros((sentence_count, 1), np.float32),
    )
    token_ids = _feed_prompt(decoder, sentence_count, config)
    suppressed_ids = np.array(config.suppressed_token_ids, np.int64)
    for step in range(len(backpointers)):
        scores = decoder.step(token_ids)
        if step == 0:  # The kernels do not check bounds.
            config.check_vocabulary_size(scores.shape[2])
        if config.suppressed_token_ids:
            scores[:, :, suppressed_ids] = MASKED_SCORE
        if logits_processor:
            logits_processor(scores, sentences, step)
        active_rows, sentences, parent_beams, token_ids, log_probabilities = _advance_beams(
            scores,
            log_probabilities,
            sentences,
            max_lengths,
            step,
            length_penalty,
            n_best,
            config.end_token_id,
            config.padding_token_id,
            backpointers,
            finished,
        )
        if not len(active_rows):
            break
        decoder.reorder(active_rows, parent_beams)
    paths = _trace_back(backpointers, finished[:, :n_best].copy())
    return [
        [
            Hypothesis(
                path[: int(step_count)].tolist(), score, log_probability, step_count == max_length
            )
            for path, (score, log_probability, step_count, _) in zip(
                sentence_paths, records, strict=True
            )
            if score > MASKED_SCORE
        ]
        for sentence_paths, records, max_length in zip(
            paths, finished[:, :n_best].tolist(), max_lengths.tolist(), strict=True
        )
    ]


def score_forced_tokens(
    decoder: IncrementalDecoder,
    rows: Ints,
    lengths: Ints,
    config: GenerationConfig = DEFAULT_GENERATION_CONFIG,
) -> Iterator[tuple[Ints, Floats]]:
    """Force-decode `rows`. At each step, yield the active rows and their scores [row, token].

    `rows` follow the prompt of `config`. No token is suppressed.
    """
    row_indices, token_ids = np.arange(len(rows)), _feed_prompt(decoder, len(rows), config)
    for step in range(lengths.max()):
        yield row_indices, decoder.step(token_ids)[:, 0]
        active_rows = _compact_rows(lengths[row_indices] > step + 1)
        decoder.reorder(active_rows, np.zeros((len(active_rows), 1), np.int64))
        row_indices = row_indices[active_rows]
        token_ids = rows[row_indices, step, None]


def _feed_prompt(
    decoder: IncrementalDecoder, sentence_count: int, config: GenerationConfig
) -> Ints:
    """Feed the start token and the prompt except for the last id, and return it [sentence, 1]."""
    *context_ids, last_id = config.start_token_id, *config.prompt_ids
    for token_id in context_ids:
        decoder.step(np.full((sentence_count, 1), token_id))
        decoder.reorder(np.arange(sentence_count), np.zeros((sentence_count, 1), np.int64))
    return np.full((sentence_count, 1), last_id)


@kernel
def _advance_beams(
    scores: Floats,
    log_probabilities: Floats,
    sentences: Ints,
    max_lengths: Ints,
    step: int,
    length_penalty: float,
    n_best: int,
    end_token_id: int,
    padding_token_id: int,
    backpointers: Array,
    finished: Array,
) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """Extend each sentence's hypotheses by one token, and return those that remain active."""
    sentence_count, beam_size = len(sentences), backpointers.shape[2]
    best = np.full((sentence_count, beam_size), MASKED_SCORE, np.float32)
    parent_beams, token_ids = (
        np.zeros((sentence_count, beam_size), np.int64),
        np.full((sentence_count, beam_size), padding_token_id, np.int64),
    )
    is_active, order = np.zeros(sentence_count, np.bool_), np.empty(beam_size, np.int64)
    divisor, lookahead_divisor = (
        (step + 1.0) ** length_penalty,
        (step + 1.0 + LOOKAHEAD_STEPS) ** length_penalty,
    )
    for row, sentence in enumerate(sentences):
        beam_scores, hypotheses = best[row], finished[sentence]
        for parent in range(log_probabilities.shape[1]):
            _insert_candidates(
                scores[row, parent],
                log_probabilities[row, parent],
                parent,
                end_token_id,
                beam_scores,
                parent_beams[row],
                token_ids[row],
            )
        for parent in range(log_probabilities.shape[1]):
            log_probability = log_probabilities[row, parent] + scores[row, parent, end_token_id]
            if log_probability > beam_scores[-1]:  # It ranks within the beam.
                _insert_finished(
                    hypotheses, log_probability / divisor, log_probability, step, parent
                )
        top_score, is_full = beam_scores[0], beam_scores[-1] > MASKED_SCORE
        _assign_beam_indices(beam_scores, parent_beams[row], token_ids[row], order)
        for beam_index in range(beam_size):
            backpointers[step, sentence, beam_index, 0] = parent_beams[row, beam_index]
            backpointers[step, sentence, beam_index, 1] = token_ids[row, beam_index]
        if top_score > MASKED_SCORE and step + 1 < max_lengths[sentence]:
            is_done = hypotheses[-1, 0] > MASKED_SCORE and hypotheses[0, 0] >= top_score / divisor
            cannot_improve = is_full and hypotheses[n_best - 1, 0] >= top_score / lookahead_divisor
            is_active[row] = not (is_done or cannot_improve)
        elif top_score > MASKED_SCORE and hypotheses[0, 0] == MASKED_SCORE:
            _insert_finished(hypotheses, top_score / divisor, top_score, step + 1, order[0])
    active_rows = _compact_rows(is_active)
    return (
        active_rows,
        sentences[active_rows],
        parent_beams[active_rows],
        token_ids[active_rows],
        best[active_rows],
    )


@vector_kernel
def _insert_candidates(
    scores: Floats,
    log_probability: np.float32,
    parent: int,
    end_token_id: int,
    best: Floats,
    parent_beams: Ints,
    token_ids: Ints,
) -> None:
    """Insert a hypothesis's extensions into the top-k list `best`.

    Few blocks contain a candidate, so each block's candidates are counted first.
    """
    for start in range(0, len(scores), _BLOCK_SIZE):
        block, threshold, candidate_count = (
            scores[start : start + _BLOCK_SIZE],
            best[-1],
            np.int32(0),
        )
        for i in range(len(block)):
            candidate_count = np.int32(candidate_count + (log_probability + block[i] > threshold))
        for i in range(len(block) if candidate_count else 0):
            rank, score = len(best) - 1, log_probability + block[i]
            if score > best[rank] and start + i != end_token_id:
                while rank and score > best[rank - 1]:
                    best[rank], parent_beams[rank] = best[rank - 1], parent_beams[rank - 1]
                    token_ids[rank] = token_ids[rank - 1]
                    rank -= 1
                best[rank], parent_beams[rank], token_ids[rank] = score, parent, start + i


@kernel
def _assign_beam_indices(
    log_probabilities: Floats, parent_beams: Ints, token_ids: Ints, beam_indices: Ints
) -> None:
    """Put each parent's best extension at the parent's beam index, to avoid a cache copy."""
    beam_size = len(beam_indices)
    is_taken = np.zeros(beam_size, np.bool_)
    for rank in range(beam_size):
        beam_indices[rank] = -1 if is_taken[parent_beams[rank]] else parent_beams[rank]
        is_taken[parent_beams[rank]] = True
    free = 0
    for rank in range(beam_size):
        while beam_indices[rank] < 0:
            beam_indices[rank] = -1 if is_taken[free] else free
            free += 1
    ranked_log_probabilities, ranked_parents, ranked_token_ids = (
        log_probabilities.copy(),
        parent_beams.copy(),
        token_ids.copy(),
    )
    for rank, beam_index in enumerate(beam_indices):
        log_probabilities[beam_index], parent_beams[beam_index] = (
            ranked_log_probabilities[rank],
            ranked_parents[rank],
        )
        token_ids[beam_index] = ranked_token_ids[rank]


@kernel
def _insert_finished(
    hypotheses: Array, score: float, log_probability: float, step_count: int, parent: int
) -> None:
    rank = len(hypotheses) - 1
    if score > hypotheses[rank, 0]:
        while rank and score > hypotheses[rank - 1, 0]:
            for field in range(4):
                hypotheses[rank, field] = hypotheses[rank - 1, field]
            rank -= 1
        hypotheses[rank, 0], hypotheses[rank, 1], hypotheses[rank, 2], hypotheses[rank, 3] = (
            score,
            log_probability,
            step_count,
            parent,
        )


@kernel
def _compact_rows(is_active: Array) -> Ints:
    """Return the active rows, ordered so that most keep their index and need no cache copy."""
    active_rows, last = np.arange(is_active.sum()), len(is_active) - 1
    for row in range(len(active_rows)):
        if not is_active[row]:
            while not is_active[last]:
                last -= 1
            active_rows[row] = last
            last -= 1
    return active_rows


@kernel
def _trace_back(backpointers: Array, finished: Array) -> Ints:
    paths = np.zeros((len(finished), finished.shape[1], len(backpointers)), np.int64)
    for sentence in range(len(finished)):
        for rank in range(finished.shape[1]):
            if finished[sentence, rank, 0] > MASKED_SCORE:
                beam_index = int(finished[sentence, rank, 3])
                for step in range(int(finished[sentence, rank, 2]) - 1, -1, -1):
                    paths[sentence, rank, step] = backpointers[step, sentence, beam_index, 1]
                    beam_index = backpointers[step, sentence, beam_index, 0]
    return paths
