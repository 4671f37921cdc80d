"""Word-level attributions of n-gram predictions. The model is linear, so they are exact."""

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.tasks.classify.ngram_scorer import NgramScorer
from dunnock.tasks.classify.results import Evidence
from dunnock.text.characters import DIGIT, KIND_BITS, KIND_MASK
from dunnock.text.ngrams import PAIR, extract_ngrams
from dunnock.text.pretokenizer import PreTokens

MAX_WORDS = 5


def explain_prediction(
    scorer: NgramScorer, text: str, directions: dict[str, Floats]
) -> list[Evidence]:
    """Return the words that most increase each label's log-odds, `direction . logits`."""
    text_ngrams = extract_ngrams([text], scorer.shape)
    pretokens = text_ngrams.pretokens
    if not len(pretokens.hashes):
        return []
    inputs, known_indices = scorer.vocabulary.look_up_ngrams(text_ngrams)
    rows = inputs["rows"]
    importance = scorer.vocabulary.importance[rows]
    weights = importance * scorer.scales[rows] / np.sqrt(np.square(importance).sum() + 1e-12)

    # A word pair's contribution is split evenly between its words. The half that belongs to a text
    # boundary goes to the adjacent word.
    word_indices, first_indices, last_indices = _group_words(pretokens)
    right = text_ngrams.pretoken_indices[known_indices]
    left = right - np.maximum(text_ngrams.kinds[known_indices] - PAIR + 1, 0)
    ngram_words = word_indices[np.clip([left, right], 0, len(word_indices) - 1)]

    evidence = []
    for label, direction in directions.items():
        direction = direction if scorer.head is None else direction @ scorer.head
        contributions = weights * np.einsum("nw,w->n", scorer.rows[rows], direction)
        totals = np.bincount(ngram_words.ravel(), np.tile(contributions / 2, 2), len(first_indices))
        for word in _select_top_words(totals):
            start, end = (
                int(pretokens.starts[first_indices[word]]),
                int(pretokens.ends[last_indices[word]]),
            )
            weight = round(float(totals[word]), 4)
            evidence.append(Evidence(start, end, text[start:end], label, weight))
    return evidence


def _select_top_words(totals: Array) -> list[int]:
    return [word for word in np.argsort(-totals)[:MAX_WORDS].tolist() if totals[word] > 0]


def _group_words(pretokens: PreTokens) -> tuple[Ints, Ints, Ints]:
    """Group adjacent pretokens, such as "has", "n", "'" and "t", into words.

    Return each pretoken's word index, and each word's first and last pretoken.
    """
    first_characters = pretokens.characters[pretokens.starts]
    wordlike = (first_characters & KIND_MASK >= DIGIT) | (first_characters >> KIND_BITS == ord("'"))
    joined = wordlike[1:] & wordlike[:-1] & (pretokens.starts[1:] == pretokens.ends[:-1])
    is_first = np.r_[True, ~joined]
    return is_first.cumsum() - 1, np.flatnonzero(is_first), np.flatnonzero(np.r_[~joined, True])
