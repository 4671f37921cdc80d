"""The CoNLL 2018 shared task metrics, comparing gold and predicted parses of one text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dunnock.core.arrays import Ints
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.treebank import ParsedText
from dunnock.text.doc import Doc

_UNIVERSAL_FEATURES = frozenset(
    [
        "PronType",
        "NumType",
        "Poss",
        "Reflex",
        "Foreign",
        "Abbr",
        "Gender",
        "Animacy",
        "Number",
        "Case",
        "Definite",
        "Degree",
        "VerbForm",
        "Mood",
        "Tense",
        "Aspect",
        "Voice",
        "Evident",
        "Polarity",
        "Person",
        "Polite",
    ]
)


def score_parses(
    examples: Sequence[ParsedText], pairs: Iterable[tuple[int, Doc, Doc]], condition: str
) -> Evaluation:
    """Score `pairs` of (index of the first example, gold, predicted), one per paragraph.

    A word counts for LAS if its span, head and relation (without the subtype) are all correct.
    Without gold trees, the main metric is UPOS.
    """
    absent = find_absent_columns([example.doc for example in examples])
    hits, totals, decisions = Counter[str](), Counter[str](), list[Decision]()
    for first_example, gold, predicted in pairs:
        alignment = align_words(gold, predicted)
        predicted_indices, gold_indices = np.flatnonzero(alignment >= 0), alignment[alignment >= 0]
        gold_columns, predicted_columns = gold.columns, predicted.columns
        attached = np.zeros(len(predicted), bool)
        attached[predicted_indices] = (
            alignment[predicted_indices + predicted_columns.heads[predicted_indices]]
            == gold_indices + gold_columns.heads[gold_indices]
        )
        features = zip(
            gold_columns.feats[gold_indices],
            predicted_columns.feats[predicted_indices],
            strict=True,
        )
        hits.update(
            sentences=len(_get_sentence_spans(gold) & _get_sentence_spans(predicted)),
            words=len(predicted_indices),
            upos=(
                gold_columns.upos[gold_indices] == predicted_columns.upos[predicted_indices]
            ).sum(),
            xpos=(
                gold_columns.xpos[gold_indices] == predicted_columns.xpos[predicted_indices]
            ).sum(),
            feats=sum(
                a == b or _get_universal_features(a) == _get_universal_features(b)
                for a, b in features
            ),
            lemmas=(
                (gold_columns.lemmas[gold_indices] == predicted_columns.lemmas[predicted_indices])
                | (gold_columns.lemmas[gold_indices] == "_")
            ).sum(),
            uas=attached.sum(),
        )
        totals.update(
            words=len(gold) + len(predicted), sentences=len(gold.sents) + len(predicted.sents)
        )
        if "deps" in absent:
            decisions += _create_decisions(first_example, gold, predicted, alignment, "upos")
        else:
            decisions += _create_decisions(
                first_example, gold, predicted, np.where(attached, alignment, -1), "deps"
            )
    scores = {
        name: 2 * int(count) / totals.get(name, totals["words"]) for name, count in hits.items()
    }
    excluded = {*absent, "uas" if "deps" in absent else ""}
    scores = {name: score for name, score in scores.items() if name not in excluded}
    return Evaluation("upos" if "deps" in absent else "las", examples, decisions, condition, scores)


def find_absent_columns(docs: Sequence[Doc]) -> list[str]:
    names = "lemmas", "upos", "xpos", "feats", "deps"
    return [
        name for name in names if all((getattr(doc.columns, name) == "_").all() for doc in docs)
    ]


def align_words(gold: Doc, predicted: Doc) -> Ints:
    """Return the index of the `gold` word aligned with each `predicted` word, or -1.

    Words are aligned by offsets, and within multiword tokens by their forms, in order.
    """
    spans = [_get_token_spans(doc) for doc in (gold, predicted)]
    index_by_span = {span: word for word, span in enumerate(spans[0])}
    alignment = np.array([index_by_span.get(span, -1) for span in spans[1]], np.int64)
    fused = {
        spans[side][i]
        for side, doc in enumerate((gold, predicted))
        for i in np.flatnonzero(doc.columns.fused)
    }
    boundaries = [np.array(doc_spans).reshape(-1, 2).T for doc_spans in spans]
    for start, end in _merge_spans(fused):
        gold_indices, predicted_indices = (
            range(np.searchsorted(starts, start), np.searchsorted(ends, end, "right"))
            for starts, ends in boundaries
        )
        alignment[predicted_indices] = -1
        forms = (
            [doc.columns.forms[i].lower() for i in indices]
            for doc, indices in ((gold, gold_indices), (predicted, predicted_indices))
        )
        for gold_index, predicted_index in _align_lcs(*forms):
            alignment[predicted_indices[predicted_index]] = gold_indices[gold_index]
    return alignment


def _get_token_spans(doc: Doc) -> list[tuple[int, int]]:
    starts, ends, _, _, fused, *_ = doc.columns
    token_indices = (~fused).cumsum() - 1
    last_words = np.flatnonzero(np.r_[~fused, True])[1:] - 1
    return list(
        zip(
            starts[~fused][token_indices].tolist(),
            ends[last_words][token_indices].tolist(),
            strict=True,
        )
    )


def _merge_spans(spans: Iterable[tuple[int, int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


def _align_lcs(left: list[str], right: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of a longest common subsequence of `left` and `right`."""
    lcs_lengths = np.zeros((len(left) + 1, len(right) + 1), int)
    for i, j in reversed(list(np.ndindex(len(left), len(right)))):
        lcs_lengths[i, j] = max(
            lcs_lengths[i + 1, j],
            lcs_lengths[i, j + 1],
            (left[i] == right[j]) * (lcs_lengths[i + 1, j + 1] + 1),
        )
    i = j = 0
    while lcs_lengths[i, j]:
        if left[i] == right[j]:
            yield i, j
            i, j = i + 1, j + 1
        else:
            i, j = (i + 1, j) if lcs_lengths[i, j] == lcs_lengths[i + 1, j] else (i, j + 1)


def _get_sentence_spans(doc: Doc) -> set[tuple[int, int]]:
    starts, ends, _, is_sentence_start, *_ = doc.columns
    return {
        (starts[start], ends[end - 1])
        for start, end in pairwise([*np.flatnonzero(is_sentence_start), len(doc)])
    }


def _get_universal_features(features: str) -> set[str]:
    return {pair for pair in features.split("|") if pair.partition("=")[0] in _UNIVERSAL_FEATURES}


def _create_decisions(
    first_example: int, gold: Doc, predicted: Doc, alignment: Ints, column: str
) -> Iterator[Decision]:
    """Compare `column` for aligned words. Each decision is assigned to its gold sentence."""
    sentence_starts = gold.columns.starts[gold.columns.opens_sentence]

    def list_words(doc: Doc) -> list[tuple[int, str, tuple[int, int]]]:
        starts, ends = doc.columns.starts, doc.columns.ends
        sentence_indices = np.maximum(np.searchsorted(sentence_starts, starts, "right") - 1, 0)
        spans = zip(
            *((offsets - sentence_starts[sentence_indices]).tolist() for offsets in (starts, ends)),
            strict=True,
        )
        labels = (label.partition(":")[0] for label in getattr(doc.columns, column))
        return list(zip((first_example + sentence_indices).tolist(), labels, spans, strict=True))

    expected = dict(enumerate(list_words(gold)))
    for (example_index, label, span), word in zip(
        list_words(predicted), alignment.tolist(), strict=True
    ):
        yield Decision(
            example_index, expected.pop(word)[1] if word >= 0 else None, label, 1.0, span
        )
    for example_index, label, span in expected.values():
        yield Decision(example_index, label, None, 0.0, span)
