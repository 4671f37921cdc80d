"""Joins the translated sentences of a text."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from dunnock.text.scripts import has_unspaced


class DecodedHypothesis(NamedTuple):
    """One translation hypothesis for one sentence."""

    text: str
    log_probability: float = 0.0
    step_count: int = 0
    is_truncated: bool = False

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / max(self.step_count, 1)


class Alternative(NamedTuple):
    translation: str
    score: float


def join_hypotheses(gaps: Sequence[str], hypotheses: Sequence[DecodedHypothesis]) -> Alternative:
    """Join `hypotheses` with `gaps`, the source text before, between and after the sentences."""
    parts = [gaps[0]]
    for hypothesis, gap, following in zip(
        hypotheses, gaps[1:], [*hypotheses[1:], None], strict=False
    ):
        # Only one of the languages may use spaces.
        if following and gap in ("", " "):
            is_split_word = not gap and hypothesis.text[-1:].isalnum()
            gap = (
                ""
                if is_split_word or has_unspaced(hypothesis.text[-1:] + following.text[:1])
                else " "
            )
        parts += [hypothesis.text, gap]
    total, step_count = (
        sum(candidate.log_probability for candidate in hypotheses),
        sum(candidate.step_count for candidate in hypotheses),
    )
    return Alternative("".join(parts), round(math.exp(total / max(step_count, 1)), 6))


def build_alternatives(
    gaps: Sequence[str], n_best_lists: Sequence[Sequence[DecodedHypothesis]], count: int
) -> list[Alternative]:
    """Return the best translation, then the best variants that differ in one sentence."""
    best = [n_best[0] for n_best in n_best_lists]
    changes = (
        (n_best[0].mean_log_probability - candidate.mean_log_probability, index, candidate)
        for index, n_best in enumerate(n_best_lists)
        for candidate in n_best[1:]
    )
    best_changes = heapq.nsmallest(count - 1, changes)
    variants = [
        join_hypotheses(gaps, [*best[:index], replacement, *best[index + 1 :]])
        for _, index, replacement in best_changes
    ]
    distinct: dict[str, Alternative] = {}
    for alternative in (
        join_hypotheses(gaps, best),
        *sorted(variants, key=lambda candidate: -candidate.score),
    ):
        distinct.setdefault(alternative.translation, alternative)
    return list(distinct.values())
