"""The parser's transition system and its oracle."""

import random
from copy import deepcopy

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dunnock.tasks.parse import oracle
from dunnock.tasks.parse import transitions as t
from dunnock.tasks.parse.gold import align_gold_words, build_gold_constraints
from dunnock.tasks.parse.heads import count_categorical_rows
from dunnock.tasks.parse.step import SLOTS, LinearWeights, ParserWeights
from dunnock.text.doc import Columns
from dunnock.text.pretokenizer import pretokenize

LABEL_COUNT = 4
SEEDS = st.integers(0, 10**6)


def create_random_tree(size, rng):
    order, heads = rng.sample(range(size), size), [0] * size
    for index, word in enumerate(order[1:], 1):
        heads[word] = rng.choice(order[:index]) - word
    return heads


def create_projective_tree(size, rng):
    heads = [0] * size

    def add_subtrees(start, end, parent):
        while start < end:
            stop = end if parent is None else rng.randint(start + 1, end)
            word = rng.randrange(start, stop)
            heads[word] = 0 if parent is None else parent - word
            add_subtrees(start, word, word)
            add_subtrees(word + 1, stop, word)
            start = stop

    add_subtrees(0, size, None)
    return heads


def create_gold_table(rng, sizes, make_tree, tokens=("a", "a-b", "split")):
    """Return a gold table for sentences of `sizes` words. Tokens may be merged or split."""
    text, offsets, heads, is_sentence_start = "", [], [], []
    for size in sizes:
        heads += make_tree(size, rng)
        is_sentence_start += [True] + [False] * (size - 1)
        while len(offsets) < len(heads):
            token = rng.choice(tokens)
            word_count = (
                min(rng.randint(2, 3), len(heads) - len(offsets)) if token == "split" else 1
            )
            offsets += [(len(text), len(text) + len(token))] * word_count
            text += token + " "
    columns = Columns(
        *np.array(offsets).T, np.array(heads), np.array(is_sentence_start), *[None] * 7
    )
    labels = np.array([rng.randrange(1, LABEL_COUNT) if head else 0 for head in heads])
    return align_gold_words(columns, pretokenize([text]), labels)


def run_random_oracle(gold, constraints, exploration, seed):
    rng = np.random.default_rng(seed)

    def sample_weights(*shape):
        return rng.normal(size=shape).astype(np.float32)

    heads = (
        LinearWeights(sample_weights(size, 8), sample_weights(size))
        for size in (t.MOVE_COUNT, 2 * LABEL_COUNT)
    )
    weights = ParserWeights(sample_weights(count_categorical_rows(LABEL_COUNT), 8), *heads, 0, 3)
    slots, ranges = sample_weights(len(constraints) * SLOTS, 8), np.array([[0, len(gold)]])
    return oracle.run_oracle(
        slots, np.zeros(1, int), ranges, gold, constraints, weights, exploration, seed
    )


@settings(max_examples=400)
@given(SEEDS, st.lists(st.integers(1, 12), min_size=1, max_size=4), st.booleans())
def test_every_gold_parse_is_reachable(seed, sizes, joint):
    gold = create_gold_table(random.Random(seed), sizes, create_random_tree)
    constraints = build_gold_constraints(gold, gold[-1, t.LAST] + 1)
    states, words = run_random_oracle(
        gold, np.full_like(constraints, t.UNCONSTRAINED) if joint else constraints, 0.0, seed
    )
    assert np.array_equal(words[:, -2:], gold[:, [t.HEAD, t.LABEL]])
    assert np.array_equal(words[:, :2] // SLOTS, gold[:, [t.FIRST, t.LAST]])
    assert np.count_nonzero(states[:, oracle.GOLD_LABEL] >= 0) >= len(gold) - len(sizes)


@settings(max_examples=200)
@given(SEEDS, st.lists(st.integers(1, 12), min_size=1, max_size=4))
def test_after_any_mistakes_some_move_is_correct_and_the_result_is_a_forest(seed, sizes):
    gold = create_gold_table(random.Random(seed), sizes, create_random_tree)
    states, words = run_random_oracle(
        gold, np.full((gold[-1, t.LAST] + 1, 3), t.UNCONSTRAINED), 1.0, seed
    )
    assert states[:, oracle.CORRECT].all()
    ancestors = np.arange(len(gold))
    for _ in gold:
        ancestors = ancestors + words[ancestors, -2]
    assert not words[ancestors, -2].any()
    assert (np.diff(ancestors) >= 0).all()  # Sentences do not interleave.


@settings(max_examples=60)
@given(SEEDS, st.integers(2, 5))
def test_oracle_moves_match_brute_force_search(seed, size):
    rng = random.Random(seed)
    gold = create_gold_table(rng, [size], create_projective_tree, tokens=["a"])
    constraints = build_gold_constraints(gold, size)

    def list_moves(state):
        return [
            move
            for move in range(t.MOVE_COUNT)
            if t.get_allowed_moves(state, constraints, 1) >> move & 1
        ]

    def count_best_attachments(state, move):
        t.apply_move(state := deepcopy(state), move, 0, size)
        if state.registers[t.DEPTH] or state.registers[t.BUFFER_SIZE]:
            return max(count_best_attachments(state, next_move) for next_move in list_moves(state))
        return sum(state.words[1 : size + 1, t.HEAD] - np.arange(1, size + 1) == gold[:, t.HEAD])

    state, arcs = t.create_state(size), oracle._build_arc_table(gold)
    t.reset_state(state, 0)
    while state.registers[t.DEPTH] or state.registers[t.BUFFER_SIZE]:
        results = {move: count_best_attachments(state, move) for move in list_moves(state)}
        correct, _ = oracle._find_correct_moves(
            state, gold, arcs, t.get_allowed_moves(state, constraints, 1)
        )
        correct_moves = [move for move in results if correct >> move & 1]
        if max(results.values()) == size:
            assert correct_moves == [move for move in results if results[move] == size]
        # With one root a sentence, a lost root can cost one more arc than the oracle counts.
        assert all(results[move] >= max(results.values()) - 1 for move in correct_moves)
        move = rng.choice(correct_moves if rng.random() < 0.6 else list(results))
        oracle._close_arcs_for_move(state, gold, arcs, move)
        t.apply_move(state, move, 0, size)
