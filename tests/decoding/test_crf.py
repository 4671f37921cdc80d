"""Compare CRF inference with brute-force enumeration of paths."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from dunnock.decoding.crf import MASKED_SCORE, compute_path_probabilities, decode_viterbi
from dunnock.nn.crf import CRF
from dunnock.tasks.tag.scheme import BioesScheme

OFFSETS = np.array([0, 1, 4, 6])
ALLOWED = BioesScheme(1).get_allowed_transitions()


def score_all_paths(emissions, transitions):
    """Score each allowed path, with tag 0 before and after it."""
    return {
        tags: emissions[range(len(emissions)), tags].sum()
        + sum(transitions[a, b] for a, b in pairwise((0, *tags, 0)))
        for tags in product(range(len(transitions)), repeat=len(emissions))
        if all(ALLOWED[a, b] for a, b in pairwise((0, *tags, 0)))
    }


@pytest.fixture(params=range(8))
def scores(request):
    rng = np.random.default_rng(request.param)
    emissions = 2 * rng.normal(size=(OFFSETS[-1], 5)).astype(np.float32)
    return emissions, np.where(ALLOWED, rng.normal(size=(5, 5)), MASKED_SCORE).astype(np.float32)


def test_viterbi_path_and_subpath_probabilities_match_brute_force(scores):
    emissions, transitions = scores
    path = decode_viterbi(emissions, OFFSETS, transitions)
    marginals, conditionals = compute_path_probabilities(emissions, OFFSETS, transitions, path)
    for start, end in pairwise(OFFSETS):
        paths = score_all_paths(emissions[start:end], transitions)
        best = max(paths, key=paths.get)
        assert tuple(path[start:end]) == best
        total = sum(np.exp(list(paths.values())))
        for a, b in product(range(end - start), range(1, end - start + 1)):
            if a < b:
                expected = (
                    sum(np.exp(score) for tags, score in paths.items() if tags[a:b] == best[a:b])
                    / total
                )
                actual = marginals[start + a] * conditionals[start + a + 1 : start + b].prod()
                assert actual == pytest.approx(expected, rel=1e-4)


def test_the_loss_and_its_gradients_match_autograd(scores):
    gold = np.array([4, 1, 2, 3, 0, 4])
    emissions, crf = torch.tensor(scores[0], requires_grad=True), CRF(ALLOWED)
    crf.transitions.data[:] = torch.tensor(np.where(ALLOWED, scores[1], 0))
    expected = 0
    for start, end in pairwise(OFFSETS):
        paths = score_all_paths(emissions[start:end], crf.transitions)
        expected += torch.stack(list(paths.values())).logsumexp(0) - paths[tuple(gold[start:end])]
    loss = crf.compute_loss(emissions, OFFSETS, gold)
    torch.testing.assert_close(loss, expected)
    inputs = emissions, crf.transitions
    torch.testing.assert_close(*(torch.autograd.grad(value, inputs) for value in (loss, expected)))


@pytest.mark.parametrize("seed", range(10))
def test_no_scores_can_force_an_invalid_sequence(seed):
    rng, scheme = np.random.default_rng(seed), BioesScheme(3)
    emissions = 1000 * rng.normal(size=(40, 13)).astype(np.float32)
    transitions = np.where(scheme.get_allowed_transitions(), 0, MASKED_SCORE).astype(np.float32)
    path = decode_viterbi(emissions, np.array([0, 40]), transitions)
    assert np.array_equal(scheme.encode(40, *scheme.decode(path)), path)
