"""Align a treebank's gold words with the pretokens of its raw text."""

import numpy as np

from dunnock.core.arrays import Ints, Mask
from dunnock.tasks.parse.oracle import ORDER
from dunnock.tasks.parse.transitions import (
    FIRST,
    HEAD,
    JOINS_PREVIOUS,
    LABEL,
    LAST,
    PART,
    PART_COUNT,
    SENTENCE_START,
    STARTS_SENTENCE,
)
from dunnock.text.doc import Columns
from dunnock.text.pretokenizer import PreTokens


def align_gold_words(columns: Columns, pretokens: PreTokens, labels: Ints) -> Ints:
    """Return the gold table [word, column].

    Words that share a pretoken, like "can" and "not", are parts of one split token.
    """
    pretoken_count = len(pretokens.hashes)
    first_pretokens = np.searchsorted(pretokens.ends, columns.starts, "right").clip(
        max=pretoken_count - 1
    )
    last_pretokens = np.maximum(
        np.searchsorted(pretokens.starts, columns.ends) - 1, first_pretokens
    )
    starts_token = first_pretokens > np.r_[-1, np.maximum.accumulate(last_pretokens)[:-1]]
    token_starts, token_indices = np.flatnonzero(starts_token), starts_token.cumsum() - 1
    is_split = np.bincount(token_indices)[token_indices] > 1

    gold = np.zeros((len(labels), ORDER + 1), np.int64)
    gold[:, FIRST] = first_pretokens[token_starts][token_indices]
    gold[:, LAST] = np.r_[first_pretokens[token_starts][1:], pretoken_count][token_indices] - 1
    gold[:, PART] = is_split * (np.arange(len(gold)) - token_starts[token_indices] + 1)
    gold[:, HEAD], gold[:, LABEL], gold[:, SENTENCE_START] = (
        columns.heads,
        labels,
        columns.opens_sentence,
    )
    gold[:, ORDER] = _compute_projective_order(columns.heads)
    return gold


def build_gold_constraints(gold: Ints, pretoken_count: int) -> Ints:
    """Return constraints that fix the gold segmentation, so that only the trees are predicted."""
    constraints = np.zeros((pretoken_count, 3), np.int64)
    constraints[:, JOINS_PREVIOUS] = constraints[:, PART_COUNT] = 1
    constraints[gold[:, FIRST], JOINS_PREVIOUS] = 0
    np.maximum.at(constraints[:, PART_COUNT], gold[:, LAST], gold[:, PART])
    constraints[gold[gold[:, SENTENCE_START] == 1, FIRST], STARTS_SENTENCE] = 1
    return constraints


def find_token_boundaries(gold: Ints) -> Mask:
    """Return whether a token boundary precedes each word, plus True for the end of the text."""
    return np.append(gold[:, PART] <= 1, True)


def find_phrases(gold: Ints) -> Ints:
    """Return the [start, end) word range of each contiguous subtree of complete tokens."""
    heads = gold[:, HEAD].tolist()
    starts, ends, sizes = list(range(len(heads))), list(range(1, len(heads) + 1)), [1] * len(heads)
    for word in reversed(_order_top_down(heads)):
        if heads[word]:
            head = word + heads[word]
            starts[head], ends[head] = min(starts[head], starts[word]), max(ends[head], ends[word])
            sizes[head] += sizes[word]
    ranges, is_boundary = np.array([starts, ends]).T, find_token_boundaries(gold)
    is_contiguous = (np.diff(ranges)[:, 0] == sizes) & is_boundary[ranges].all(axis=1)
    return ranges[is_contiguous & (np.array(sizes) > 1) & (gold[:, HEAD] != 0)]  # type: ignore[no-any-return]


def _list_children(heads: list[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in heads]
    for word, distance in enumerate(heads):
        if distance:
            children[word + distance].append(word)
    return children


def _order_top_down(heads: list[int]) -> list[int]:
    children, order = (
        _list_children(heads),
        [word for word, distance in enumerate(heads) if not distance],
    )
    for word in order:
        order += children[word]
    return order


def _compute_projective_order(heads: Ints) -> Ints:
    """Return each word's rank in an in-order traversal, in which every subtree is contiguous."""
    children, order = _list_children(heads.tolist()), []
    pending = [(word, False) for word in np.flatnonzero(heads == 0)[::-1].tolist()]
    while pending:
        word, is_ready = pending.pop()
        if is_ready:
            order.append(word)
        else:
            pending += [
                (node, node == word) for node in sorted([word, *children[word]], reverse=True)
            ]
    return np.argsort(order)
