"""Lexical shortlists: only a few hundred candidate tokens are scored per sentence.

Translation probabilities are estimated with IBM Model 1 (Brown and others 1993).
"""

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import kernel, vector_kernel
from dunnock.decoding.softmax import fast_exp
from dunnock.text.vocabulary import RESERVED_COUNT, RaggedTokenIds

TRANSLATIONS_PER_TOKEN = 48
MAX_COOCCURRENCES = 20_000_000
"""Maximum (source, target) token pairs to train on. Each temporarily takes about 30 bytes."""
FREQUENT_TOKEN_COUNT, CANDIDATES_PER_TOKEN = 128, 20


def build_shortlist_table(
    sources: RaggedTokenIds, targets: RaggedTokenIds, vocabulary_size: int
) -> Array:
    """Return each token's translations [token, rank], most probable first, padded with 0."""
    cumulative_pairs = np.cumsum(sources.lengths * targets.lengths)
    sentence_count = max(int(cumulative_pairs.searchsorted(MAX_COOCCURRENCES)), 1)
    pair_keys = _list_cooccurrences(*sources, *targets, sentence_count, vocabulary_size)
    keys = np.unique(pair_keys)
    pair_ids, (source, target) = keys.searchsorted(pair_keys), np.divmod(keys, vocabulary_size)
    probabilities = np.ones(len(keys))
    for _ in range(4):
        counts = _compute_expected_counts(
            pair_ids,
            probabilities,
            sources.lengths[:sentence_count],
            targets.lengths[:sentence_count],
        )
        # Add-one smoothing keeps a rare source token from aligning to all co-occurring tokens.
        probabilities = counts / (np.bincount(source, counts)[source] + 1)
    order = np.lexsort((-probabilities, source))
    rank = np.arange(len(keys)) - source.searchsorted(source)
    shortlist_table, is_kept = (
        np.zeros((vocabulary_size, TRANSLATIONS_PER_TOKEN), np.uint16),
        rank < TRANSLATIONS_PER_TOKEN,
    )
    shortlist_table[source[is_kept], rank[is_kept]] = target[order][is_kept]
    return shortlist_table


def sort_by_frequency(targets: RaggedTokenIds, vocabulary_size: int) -> Ints:
    return np.argsort(-np.bincount(targets.ids, minlength=vocabulary_size), kind="stable")


def get_shortlist_size(width: int) -> int:
    """Depends only on the padded `width` of a source, so it is independent of the batch."""
    return FREQUENT_TOKEN_COUNT + CANDIDATES_PER_TOKEN * width


@kernel
def build_shortlists(
    sources: Ints, shortlist_table: Array, frequency_order: Ints, size: int
) -> Ints:
    """List per row: reserved, frequent and source tokens, then their translations by rank."""
    shortlists = np.empty((len(sources), size), np.int64)
    for row, source in enumerate(sources):
        is_included, length = np.zeros(len(frequency_order), np.bool_), 0
        for token_id in range(RESERVED_COUNT):
            length = _append_unique(shortlists[row], length, is_included, token_id)
        for token_id in frequency_order[:FREQUENT_TOKEN_COUNT]:
            length = _append_unique(shortlists[row], length, is_included, token_id)
        for rank in range(-1, shortlist_table.shape[1]):
            for token_id in source:
                length = _append_unique(
                    shortlists[row],
                    length,
                    is_included,
                    token_id if rank < 0 else int(shortlist_table[token_id, rank]),
                )
        for token_id in frequency_order:
            length = _append_unique(shortlists[row], length, is_included, token_id)
            if length == size:
                break
    return shortlists


@kernel
def _append_unique(shortlist: Ints, length: int, is_included: Array, token_id: int) -> int:
    if is_included[token_id] or length == len(shortlist):
        return length
    shortlist[length], is_included[token_id] = token_id, True
    return length + 1


@vector_kernel
def score_shortlists(
    states: Floats, shortlists: Ints, table: Array, scales: Floats, bias: Floats
) -> Floats:
    """Compute the network's `head` on each sentence's shortlist: [sentence, beam, candidate]."""
    sentence_count, beam, width = states.shape
    scores = np.empty((sentence_count, beam, shortlists.shape[1]), np.float32)
    for sentence in range(sentence_count):
        beam_states, out = states[sentence], scores[sentence]
        # Each table row is loaded once for four hypotheses.
        for start in range(0, beam, 4):
            last = beam - 1
            a, b, c, d = start, min(start + 1, last), min(start + 2, last), min(start + 3, last)
            state_a, state_b, state_c, state_d = (
                beam_states[a],
                beam_states[b],
                beam_states[c],
                beam_states[d],
            )
            out_a, out_b, out_c, out_d = out[a], out[b], out[c], out[d]
            for choice in range(shortlists.shape[1]):
                token_id = shortlists[sentence, choice]
                sum_a = sum_b = sum_c = sum_d = np.float32(0)
                for i in range(width):
                    weight = np.float32(table[token_id, i])
                    sum_a += weight * state_a[i]
                    sum_b += weight * state_b[i]
                    sum_c += weight * state_c[i]
                    sum_d += weight * state_d[i]
                scale, shift = scales[token_id], bias[token_id]
                out_d[choice], out_c[choice] = sum_d * scale + shift, sum_c * scale + shift
                out_b[choice], out_a[choice] = sum_b * scale + shift, sum_a * scale + shift
        for hypothesis in range(beam):
            _log_softmax(out[hypothesis])
    return scores


@vector_kernel
def _log_softmax(row: Floats) -> None:
    maximum, total = row[0], np.float32(0)
    for i in range(len(row)):
        maximum = max(maximum, row[i])
    for i in range(len(row)):
        total += fast_exp(row[i] - maximum)
    shift = maximum + np.log(total)
    for i in range(len(row)):
        row[i] -= shift


@kernel
def _list_cooccurrences(
    sources: Ints,
    source_offsets: Ints,
    targets: Ints,
    target_offsets: Ints,
    sentence_count: int,
    vocabulary_size: int,
) -> Ints:
    """Return `source * vocabulary_size + target` for each token pair of each sentence pair."""
    lengths = np.diff(source_offsets[: sentence_count + 1]) * np.diff(
        target_offsets[: sentence_count + 1]
    )
    pair_keys, offset = np.empty(lengths.sum(), np.int64), 0
    for i in range(sentence_count):
        for target in targets[target_offsets[i] : target_offsets[i + 1]]:
            for source in sources[source_offsets[i] : source_offsets[i + 1]]:
                pair_keys[offset] = source * vocabulary_size + target
                offset += 1
    return pair_keys


@kernel
def _compute_expected_counts(
    pair_ids: Ints, probabilities: Array, source_lengths: Ints, target_lengths: Ints
) -> Array:
    """E-step: distribute each target token over the source tokens by alignment probability."""
    counts, offset = np.zeros_like(probabilities), 0
    for i in range(len(source_lengths)):
        for _ in range(target_lengths[i]):
            candidates, total = pair_ids[offset : offset + source_lengths[i]], 0.0
            for j in candidates:
                total += probabilities[j]
            for j in candidates:
                counts[j] += probabilities[j] / total
            offset += source_lengths[i]
    return counts
