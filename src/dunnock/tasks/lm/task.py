"""The `lm` task."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dunnock.config.seq2seq import LanguageModelSettings
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.perplexity import PerplexityEvaluation
from dunnock.formats.examples import Dataset, TextExample
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.unlabelled import read_raw
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.lm.predictor import LanguageModel, Likelihood
from dunnock.tasks.lm.tokenization import count_words
from dunnock.tasks.task import Task

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

MAX_BASELINE_TEXTS = 50_000
"""Maximum number of texts used to estimate the unigram baseline."""
RUNNING_CHUNK_SIZE = 5000
MAX_CALIBRATION_TEXTS, INVERSE_TEMPERATURES = 250, (0.7, 0.85, 1.0)


class LanguageModelingTask(Task[TextExample, LanguageModelSettings, LanguageModel]):
    settings = LanguageModelSettings
    model = LanguageModel

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[TextExample]:
        return read_raw(source, options, remembered)

    def get_target_key(self, example: TextExample) -> Hashable:
        return None

    def create_learner(
        self,
        examples: Sequence[TextExample],
        settings: LanguageModelSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.lm.learner import LanguageLearner

        return LanguageLearner(examples, settings, base_model)

    def fit_calibration(
        self, model: LanguageModel, examples: Sequence[TextExample]
    ) -> dict[str, Any]:
        """Fit the inverse temperature, since the network is overconfident without dropout.

        The loss is nearly quadratic in it, so a parabola is fitted to three values.
        """
        texts = [
            example.text[:2000]
            for example in examples[:: -(-len(examples) // MAX_CALIBRATION_TEXTS)]
        ]
        candidates = [
            model.with_calibration({"sharpness": value}) for value in INVERSE_TEMPERATURES
        ]
        losses = [
            -sum(result.log_prob for result in candidate.pipe(texts)) for candidate in candidates
        ]
        grid = np.linspace(INVERSE_TEMPERATURES[0], INVERSE_TEMPERATURES[-1], 31)
        best = grid[np.polyval(np.polyfit(INVERSE_TEMPERATURES, losses, 2), grid).argmin()]
        return {"sharpness": round(float(best), 2)}

    def score_predictions(
        self, model: LanguageModel, examples: Sequence[TextExample], results: Iterable[Likelihood]
    ) -> Evaluation:
        def compute_running_log_prob() -> float:
            texts = [example.text for example in examples]
            chunks = (
                texts[start : start + RUNNING_CHUNK_SIZE]
                for start in range(0, len(texts), RUNNING_CHUNK_SIZE)
            )
            return sum(map(model.compute_running_log_prob, chunks))

        return replace(
            _evaluate_perplexity(examples, [result.log_prob for result in results]),
            score_running_text=compute_running_log_prob,
        )

    def evaluate_baseline(
        self, train: Sequence[TextExample], dev: Sequence[TextExample], model: LanguageModel
    ) -> tuple[str, Evaluation]:
        tokenizer = model.tokenizer
        train_tokens, _ = tokenizer.encode(
            [example.text for example in train[:: -(-len(train) // MAX_BASELINE_TEXTS)]]
        )
        counts = (
            np.bincount(
                tokenizer.replace_unknown(train_tokens.ids), minlength=model.vocabulary.size
            )
            + 1
        )
        tokens, unknown_words = tokenizer.encode([example.text for example in dev])
        log_probabilities = np.log(counts / counts.sum())[tokenizer.replace_unknown(tokens.ids)]
        log_probabilities += tokenizer.compute_spelling_log_probs(unknown_words)[tokens.ids]
        return "ignoring the context", _evaluate_perplexity(
            dev, np.add.reduceat(log_probabilities, tokens.offsets[:-1]).tolist()
        )


def _evaluate_perplexity(
    examples: Sequence[TextExample], log_probabilities: Sequence[float]
) -> PerplexityEvaluation:
    pairs = zip(log_probabilities, examples, strict=True)
    sums = [
        (log_probability, count_words(example.text), len(" ".join(example.text.split())) + 1)
        for log_probability, example in pairs
    ]
    decisions = [
        Decision(i, None, None, math.exp(log_probability / word_count))
        for i, (log_probability, word_count, _) in enumerate(sums)
    ]
    return PerplexityEvaluation("perplexity", examples, decisions, sums=np.array(sums))
