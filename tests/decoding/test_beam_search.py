from collections import Counter
from itertools import product

import numpy as np
import pytest

from dunnock.decoding.beam_search import beam_search, score_forced_tokens
from dunnock.decoding.logits_processors import create_prefix_processor, create_sampling_processor
from dunnock.text.vocabulary import EOS_TOKEN_ID


def compute_next_scores(sentence, history, size):
    """Return log probabilities that depend on the entire `history`."""
    logits = 1.5 * np.random.default_rng([sentence, len(history), *history]).normal(size=size)
    return (logits - np.logaddexp.reduce(logits)).astype(np.float32)


class FakeDecoder:
    """A fake decoder whose state is each hypothesis's entire history."""

    def __init__(self, sentences, size):
        self.rows, self.size, self.batch_sizes = (
            [[(sentence, ())] for sentence in sentences],
            size,
            [],
        )

    def step(self, token_ids):
        self.batch_sizes.append(len(token_ids))
        self.rows = [
            [
                (sentence, (*history, token_id))
                for (sentence, history), token_id in zip(*pair, strict=True)
            ]
            for pair in zip(self.rows, token_ids.tolist(), strict=True)
        ]
        return np.array(
            [[compute_next_scores(*state, self.size) for state in row] for row in self.rows]
        )

    def reorder(self, active_rows, parent_beams):
        self.rows = [
            [self.rows[row][parent] for parent in beams]
            for row, beams in zip(active_rows, parent_beams, strict=True)
        ]


def compute_log_probability(sentence, token_ids, size):
    path = [EOS_TOKEN_ID, *token_ids, EOS_TOKEN_ID]
    return sum(compute_next_scores(sentence, path[:i], size)[path[i]] for i in range(1, len(path)))


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0, 2.0])
def test_a_wide_beam_is_an_exhaustive_search(penalty):
    sentences, max_lengths = [3, 4, 5, 6], np.array([4, 2, 3, 4])
    results = beam_search(
        FakeDecoder(sentences, 4), max_lengths, beam=121, length_penalty=penalty, n_best=4
    )
    for sentence, max_length, best in zip(sentences, max_lengths, results, strict=True):
        candidates = [
            candidate
            for length in range(max_length)
            for candidate in product([1, 2, 3], repeat=length)
        ]
        scores = {
            candidate: compute_log_probability(sentence, candidate, 4)
            / (len(candidate) + 1) ** penalty
            for candidate in candidates
        }
        expected = sorted(scores, key=scores.get, reverse=True)[:4]
        assert [tuple(hypothesis.token_ids) for hypothesis in best] == expected
        assert [hypothesis.score for hypothesis in best] == pytest.approx(
            [scores[candidate] for candidate in expected], 1e-5
        )


@pytest.mark.parametrize("size", [3, 200])
def test_beam_size_one_is_greedy_and_reports_truncation(size):
    for sentence, (best,) in enumerate(beam_search(FakeDecoder(range(12), size), np.full(12, 5))):
        path = [EOS_TOKEN_ID]
        while (
            len(path) <= 5
            and (token_id := int(compute_next_scores(sentence, path, size).argmax()))
            != EOS_TOKEN_ID
        ):
            path.append(token_id)
        assert (best.token_ids, best.is_truncated) == (path[1:], len(path) == 6)


def test_finished_sentences_are_removed_without_affecting_others():
    max_lengths, batched_decoder = np.arange(4, 14), FakeDecoder(range(10), 5)
    results = beam_search(batched_decoder, max_lengths, beam=3, n_best=3)
    assert results == [
        beam_search(FakeDecoder([sentence], 5), max_lengths[[sentence]], beam=3, n_best=3)[0]
        for sentence in range(10)
    ]
    assert batched_decoder.batch_sizes == sorted(batched_decoder.batch_sizes, reverse=True)
    assert batched_decoder.batch_sizes[-1] < 5


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (1, 0.6)])
def test_sample_frequencies_match_probabilities(temperature, top_p):
    count = 2000
    processor = create_sampling_processor(
        [[i] for i in range(count)], temperature=temperature, top_p=top_p, seed=1
    )
    results = beam_search(
        FakeDecoder([7] * count, 5), np.ones(count, int), logits_processor=processor
    )
    sample_counts = Counter((best.token_ids or [EOS_TOKEN_ID])[0] for (best,) in results)
    probabilities = np.exp(compute_next_scores(7, [EOS_TOKEN_ID], 5) / temperature)
    mass_above = (
        np.array(
            [probabilities[probabilities > probability].sum() for probability in probabilities]
        )
        / probabilities.sum()
    )
    probabilities[mass_above >= top_p] = 0
    assert [sample_counts[i] / count for i in range(5)] == pytest.approx(
        probabilities / probabilities.sum(), abs=0.03
    )


def test_forced_prefixes_and_forced_token_scores():
    prefixes = [[2, 1], [], [3]]
    processor = create_prefix_processor(prefixes, lambda *_: None)
    results = beam_search(
        FakeDecoder(range(3), 4), np.full(3, 9), beam=2, logits_processor=processor
    )
    assert [
        best.token_ids[: len(prefix)] for (best,), prefix in zip(results, prefixes, strict=True)
    ] == prefixes

    rows, sums = (
        np.array([[2, 1, EOS_TOKEN_ID], [EOS_TOKEN_ID] * 3, [3, EOS_TOKEN_ID, EOS_TOKEN_ID]]),
        np.zeros(3),
    )
    for step, (row_indices, scores) in enumerate(
        score_forced_tokens(FakeDecoder(range(3), 4), rows, np.array([3, 1, 2]))
    ):
        sums[row_indices] += scores[np.arange(len(row_indices)), rows[row_indices, step]]
    assert sums == pytest.approx(
        [compute_log_probability(i, prefix, 4) for i, prefix in enumerate(prefixes)]
    )
