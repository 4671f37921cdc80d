"""Beam search with other special token ids, a prompt and suppression, against brute force."""

from itertools import product

import numpy as np
import pytest

from dunnock.decoding.beam_search import beam_search, score_forced_tokens
from dunnock.decoding.generation_config import GenerationConfig
from dunnock.decoding.logits_processors import create_sampling_processor

VOCABULARY_SIZE = 5
CONFIGS = [
    GenerationConfig(),
    GenerationConfig(start_token_id=1, end_token_id=4, padding_token_id=2),
    GenerationConfig(start_token_id=3, end_token_id=1, prompt_ids=(2, 1, 0)),
    GenerationConfig(end_token_id=2, prompt_ids=(4,), suppressed_token_ids=(0, 4)),
]


def compute_scores(sentence, history):
    logits = np.random.default_rng([sentence, len(history), *history]).normal(size=VOCABULARY_SIZE)
    return (logits - np.logaddexp.reduce(logits)).astype(np.float32)


def compute_log_probability(sentence, token_ids, config):
    context = [config.start_token_id, *config.prompt_ids]
    path = [*context, *token_ids, config.end_token_id]
    return sum(compute_scores(sentence, path[:i])[path[i]] for i in range(len(context), len(path)))


class HistoryDecoder:
    """Its scores depend on the sentence and on every input token of the hypothesis."""

    def __init__(self, sentence_count):
        self.sentences = np.arange(sentence_count)
        self.histories = np.empty((sentence_count, 1, 0), np.int64)

    def step(self, token_ids):
        self.histories = np.concatenate([self.histories, token_ids[..., None]], axis=2)
        rows = zip(self.sentences, self.histories, strict=True)
        return np.array([[compute_scores(i, history) for history in row] for i, row in rows])

    def reorder(self, active_rows, parent_beams):
        self.sentences = self.sentences[active_rows]
        self.histories = self.histories[active_rows[:, None], parent_beams]


@pytest.mark.parametrize("config", CONFIGS)
def test_a_wide_beam_matches_brute_force(config):
    max_lengths = np.array([4, 2, 3])
    results = beam_search(HistoryDecoder(3), max_lengths, beam=100, n_best=3, config=config)
    allowed_ids = set(range(VOCABULARY_SIZE)) - {config.end_token_id, *config.suppressed_token_ids}
    for sentence, hypotheses in enumerate(results):
        scores = {
            candidate: compute_log_probability(sentence, candidate, config) / (length + 1)
            for length in range(max_lengths[sentence])
            for candidate in product(allowed_ids, repeat=length)
        }
        expected = sorted(scores, key=scores.get, reverse=True)[:3]
        assert [tuple(hypothesis.token_ids) for hypothesis in hypotheses] == expected
        assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
            [scores[candidate] for candidate in expected], 1e-5
        )


@pytest.mark.parametrize("config", CONFIGS)
def test_forced_scores_follow_the_prompt(config):
    rows = np.array([[3, 0, config.end_token_id]] * 2)
    steps = score_forced_tokens(HistoryDecoder(2), rows, np.array([3, 3]), config)
    totals = sum(scores[:, rows[0, step]] for step, (_, scores) in enumerate(steps))
    assert totals == pytest.approx([compute_log_probability(i, [3, 0], config) for i in range(2)])


def test_empty_beam_entries_receive_the_padding_token():
    decoder = HistoryDecoder(1)
    config = GenerationConfig(padding_token_id=9, suppressed_token_ids=(1, 2))
    beam_search(decoder, np.array([2]), beam=4, config=config)
    assert sorted(decoder.histories[0, :, 1]) == [3, 4, 9, 9]


def test_sampling_skips_suppressed_tokens():
    results = beam_search(
        HistoryDecoder(20),
        np.full(20, 6),
        logits_processor=create_sampling_processor(
            [[i] for i in range(20)], temperature=2, top_p=1, seed=0
        ),
        config=GenerationConfig(suppressed_token_ids=(0, 1, 3)),
    )
    assert all(best.is_truncated for (best,) in results)
    assert {token_id for (best,) in results for token_id in best.token_ids} == {2, 4}


@pytest.mark.parametrize(
    "options", [{"end_token_id": 5}, {"suppressed_token_ids": (5,)}, {"prompt_ids": (1, -1)}]
)
def test_out_of_range_ids_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        beam_search(HistoryDecoder(1), np.array([2]), config=GenerationConfig(**options))
