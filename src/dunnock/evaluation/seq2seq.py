"""BLEU and chrF, computed by sacreBLEU, with bootstrap intervals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.text.scripts import UNSPACED


class AttentionMap(NamedTuple):
    """The attention weights of each output token over the source tokens."""

    source_tokens: list[str]
    output_tokens: list[str]
    weights: Floats


@dataclass(frozen=True, repr=False)
class Seq2SeqEvaluation(Evaluation):
    """An evaluation of generated text: each decision's label is a whole text."""

    attention_maps: Sequence[AttentionMap] = field(default=(), compare=False)
    """Attention maps of a few examples, for the report."""

    @cached_property
    def labels(self) -> list[str]:
        return []

    @cached_property
    def scores(self) -> dict[str, float]:
        exact_match = np.mean(
            [decision.expected == decision.predicted for decision in self.decisions]
        )
        corpus_scores = {
            name: self._compute_score(name, self._get_statistics(name).sum(axis=0))
            for name in self._scorers
        }
        return corpus_scores | {"exact_match": float(exact_match)}

    @cached_property
    def signatures(self) -> dict[str, str]:
        """The sacreBLEU signature of each metric, to cite with a score for reproducibility."""
        for name in self._scorers:
            self._get_statistics(name)  # This sets the scorer's reference count.
        return {name: scorer.get_signature().format() for name, scorer in self._scorers.items()}

    def compute_sentence_scores(self) -> list[float]:
        """Return each example's chrF."""
        return [
            self._compute_score("chrf", statistics) for statistics in self._get_statistics("chrf")
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"signatures": self.signatures}

    @cached_property
    def _scorers(self) -> dict[str, Any]:
        from sacrebleu.metrics.bleu import BLEU
        from sacrebleu.metrics.chrf import CHRF

        tokenizer = _select_tokenizer([decision.expected or "" for decision in self.decisions])
        return {"bleu": BLEU(tokenize=tokenizer, force=True), "chrf": CHRF()}

    @cached_property
    def _statistics_cache(self) -> dict[str, Array]:
        return {}

    def _get_statistics(self, name: str) -> Array:
        """Return the sufficient statistics [example, count] of the metric `name`."""
        if name not in self._statistics_cache:
            hypotheses = [decision.predicted or "" for decision in self.decisions]
            references = [decision.expected or "" for decision in self.decisions]
            statistics = self._scorers[name]._extract_corpus_statistics(hypotheses, [references])
            self._statistics_cache[name] = np.array(statistics, np.float64)
        return self._statistics_cache[name]

    def _compute_score(self, name: str, counts: Array) -> float:
        score = self._scorers[name]._compute_score_from_stats(counts.astype(int).tolist()).score
        return min(float(score) / 100, 1.0)

    def _compute_counts(self, sample_counts: Array | None = None) -> Array:
        statistics = self._get_statistics(self.metric)
        return np.asarray(
            statistics.sum(axis=0) if sample_counts is None else sample_counts @ statistics
        )

    def _compute_overall_scores(self, counts: Array) -> dict[str, Array]:
        return {
            self.metric: np.apply_along_axis(
                lambda column: self._compute_score(self.metric, column), 0, counts
            )
        }


def evaluate_seq2seq(
    examples: Sequence[Any],
    outputs: Sequence[tuple[str, float]],
    attention_maps: Sequence[AttentionMap] = (),
) -> Seq2SeqEvaluation:
    """Evaluate `outputs`. BLEU needs 4-grams, so chrF is the main metric for shorter targets."""
    targets = [example.target for example in examples]
    has_sentences = (
        _select_tokenizer(targets) != "13a"
        or np.mean([len(target.split()) for target in targets]) >= 4
    )
    metric = "bleu" if has_sentences else "chrf"
    pairs = enumerate(zip(targets, outputs, strict=True))
    decisions = [Decision(index, target, text, score) for index, (target, (text, score)) in pairs]
    return Seq2SeqEvaluation(metric, examples, decisions, attention_maps=attention_maps)


def _select_tokenizer(targets: Sequence[str]) -> str:
    """Select the sacreBLEU tokenizer: "zh" for Chinese, "char" for other unspaced scripts."""
    text = "".join(targets[:1000])
    unspaced_count, han_count = (
        len(re.findall(f"[{script_range}]", text)) for script_range in (UNSPACED, "\u4e00-\u9fff")
    )
    return (
        "13a"
        if 4 * unspaced_count < len(text)
        else "zh"
        if han_count > 0.7 * unspaced_count
        else "char"
    )
