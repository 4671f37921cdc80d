"""Text scoring and completion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from dunnock.config.seq2seq import LanguageModelSettings
from dunnock.core.arrays import Array, Floats, Ints, Mask
from dunnock.decoding.beam_search import MASKED_SCORE, beam_search, score_forced_tokens
from dunnock.decoding.logits_processors import create_prefix_processor
from dunnock.evaluation.perplexity import compute_perplexity
from dunnock.runtime.graph import Graph
from dunnock.runtime.model import Model, Result
from dunnock.seq2seq.incremental_decoder import GraphIncrementalDecoder
from dunnock.seq2seq.settings import GenerationOptions
from dunnock.tasks.lm.tokenization import LanguageModelTokenizer, count_words
from dunnock.text.ranges import batch_by_length, split_windows
from dunnock.text.vocabulary import RESERVED_COUNT, UNK_TOKEN_ID, RaggedTokenIds, Vocabulary

MAX_BATCH_ROWS, MAX_BATCH_TOKENS = 128, 4096
"""Batch limits. Each row holds a score for every token of the vocabulary."""
DEFAULT_BEAM_SIZE, DEFAULT_MAX_LENGTH = 4, 60


@dataclass(slots=True)
class Likelihood(Result):
    log_prob: float
    """The natural logarithm of the probability of the text, including the end token."""
    perplexity: float
    completion: str | None = None
    """The generated continuation, if `complete` is set."""
    truncated: bool | None = None

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in Result.record(self).items() if value is not None}

    def line(self) -> str:
        full_text = self.text + (self.completion or "")
        return str(self.log_prob) if self.completion is None else " ".join(full_text.splitlines())


class Prompt(NamedTuple):
    """The completion follows `token_ids`, and its first token starts with `partial_word`."""

    token_ids: list[int]
    partial_word: str
    banned_mask: Mask


class LanguageModelOptions(GenerationOptions):
    complete: bool = Field(default=False, description="Add a `completion` to each text.")


class LanguageModelDecoder(GraphIncrementalDecoder):
    def __init__(
        self, graph: Graph, batch_size: int, inputs: Ints, inverse_temperature: float
    ) -> None:
        super().__init__(graph, {"units": inputs[np.zeros((batch_size, 1), int)]})
        self._inputs, self._inverse_temperature = inputs, np.float32(inverse_temperature)

    def to_input_ids(self, token_ids: Ints) -> Ints:
        return self._inputs[token_ids]

    def score_states(self, states: Floats) -> Floats:
        return super().score_states(states * self._inverse_temperature)


class LanguageModel(Model[Likelihood]):
    Options = LanguageModelOptions
    result_type = Likelihood
    pipeline_tag = "text-generation"

    def prepare(self) -> None:
        settings, arrays = (
            LanguageModelSettings.from_manifest(self.file.manifest.settings),
            self.file.arrays,
        )
        self.vocabulary = Vocabulary(arrays["vocabulary"])
        if self.graph is None or self.vocabulary.size != len(arrays["embedding.bias"]):
            raise ValueError(
                "the vocabulary size does not match embedding.bias, or the graph is missing"
            )
        if "partners" in arrays or settings.embedding.characters != (
            "spelling.norm.bias" in arrays
        ):
            raise ValueError("the settings do not match the stored arrays of an lm model")
        self._graph, self.tokenizer = self.graph, LanguageModelTokenizer(self.vocabulary, settings)
        self._context_length = settings.vocabulary.longest // 4
        self._inverse_temperature = float(self.file.manifest.calibration.get("sharpness", 1.0))

    def generate(self, prefix: str = "", **options: Any) -> str:
        """Return `prefix` and its completion."""
        return prefix + (self(prefix, complete=True, **options).completion or "")

    def compute_running_log_prob(self, texts: Sequence[str]) -> float:
        """Return the log probability of the concatenated `texts`, with context across texts."""
        tokens, unknown_words = self.tokenizer.encode(texts)
        concatenated = RaggedTokenIds(tokens.ids, tokens.offsets[[0, -1]])
        log_probabilities = self._compute_log_probabilities(
            concatenated, self.tokenizer.build_input_table(unknown_words)
        )
        return float(
            log_probabilities.sum()
            + self.tokenizer.compute_spelling_log_probs(unknown_words)[tokens.ids].sum()
        )

    def predict(self, texts: Sequence[str], options: LanguageModelOptions) -> list[Likelihood]:
        tokens, unknown_words = self.tokenizer.encode(texts)
        inputs = self.tokenizer.build_input_table(unknown_words)
        log_probabilities = (
            self._compute_log_probabilities(tokens, inputs)
            + self.tokenizer.compute_spelling_log_probs(unknown_words)[tokens.ids]
        )
        totals = [
            math.fsum(values.tolist())
            for values in np.split(log_probabilities, tokens.offsets[1:-1])
        ]
        results = [
            Likelihood(
                text, round(total, 4), round(float(compute_perplexity(total, count_words(text))), 3)
            )
            for text, total in zip(texts, totals, strict=False)
        ]
        if options.complete:
            batch_size = max(MAX_BATCH_ROWS // (options.beam or DEFAULT_BEAM_SIZE), 1)
            for start in range(0, len(texts), batch_size):
                self._add_completions(results[start : start + batch_size], options)
        return results

    def _create_decoder(self, batch_size: int, inputs: Ints) -> GraphIncrementalDecoder:
        return LanguageModelDecoder(self._graph, batch_size, inputs, self._inverse_temperature)

    def _compute_log_probabilities(self, tokens: RaggedTokenIds, inputs: Ints) -> Array:
        """Score each token. Long texts use windows that overlap to provide context."""
        log_probabilities = np.zeros(len(tokens.ids))
        is_long = tokens.lengths > 4 * self._context_length
        text_indices, starts, lengths = split_windows(
            tokens.offsets, np.where(is_long, 3, 4) * self._context_length
        )
        context_lengths = np.minimum(starts - tokens.offsets[text_indices], self._context_length)
        starts, lengths = starts - context_lengths, lengths + context_lengths
        for group in batch_by_length(lengths, MAX_BATCH_TOKENS, MAX_BATCH_ROWS):
            indices = np.minimum(
                starts[group, None] + np.arange(lengths[group].max()), len(log_probabilities) - 1
            )
            rows = tokens.ids[indices]
            target_ids, window_scores = self.tokenizer.replace_unknown(rows), np.zeros(rows.shape)
            steps = score_forced_tokens(
                self._create_decoder(len(rows), inputs), rows, lengths[group]
            )
            for step, (active_rows, scores) in enumerate(steps):
                window_scores[active_rows, step] = scores[
                    np.arange(len(active_rows)), target_ids[active_rows, step]
                ]
            columns = np.arange(rows.shape[1])
            is_scored = (context_lengths[group, None] <= columns) & (columns < lengths[group, None])
            log_probabilities[indices[is_scored]] = window_scores[is_scored]
        return log_probabilities

    def _add_completions(
        self, results: Sequence[Likelihood], options: LanguageModelOptions
    ) -> None:
        prompts = [
            self._build_prompt(result.text[-64 * self._context_length :]) for result in results
        ]
        prefixes = [prompt.token_ids for prompt in prompts]
        lengths, sample = (
            np.array(list(map(len, prefixes))),
            options.create_logits_processor(prefixes),
        )

        def process_logits(scores: Floats, sentences: Ints, step: int) -> None:
            scores[:, :, UNK_TOKEN_ID:RESERVED_COUNT] = MASKED_SCORE
            if step == lengths[sentences[0]]:
                scores[:, :, prompts[sentences[0]].banned_mask] = MASKED_SCORE
            if sample:
                sample(scores, sentences, step)

        has_partial_word = np.array([bool(prompt.partial_word.strip()) for prompt in prompts])
        hypotheses = beam_search(
            self._create_decoder(len(results), self.tokenizer.build_input_table([])),
            lengths + has_partial_word + (options.max_length or DEFAULT_MAX_LENGTH),
            beam=1 if sample else options.beam or DEFAULT_BEAM_SIZE,
            length_penalty=options.length_penalty,
            logits_processor=create_prefix_processor(prefixes, process_logits),
        )
        for result, (best,), prompt in zip(results, hypotheses, prompts, strict=True):
            generated = self.vocabulary.decode(best.token_ids[len(prompt.token_ids) :]).rstrip()
            result.completion, result.truncated = (
                generated.removeprefix(prompt.partial_word),
                best.is_truncated,
            )

    def _build_prompt(self, text: str) -> Prompt:
        """Apply token healing: a partial word tokenizes differently, so it is regenerated."""
        vocabulary, partial_word = self.vocabulary, " " + text.rpartition(" ")[2]
        if not text[-1:].strip():
            partial_word, banned_mask = " ", vocabulary.continuation_mask
        else:
            prefix = partial_word.encode(errors="replace")
            banned_mask = np.array(
                [not token_bytes.startswith(prefix) for token_bytes in vocabulary.token_bytes]
            )
            if banned_mask.all():
                partial_word, banned_mask = "", ~banned_mask
        tokens, _ = self.tokenizer.encode(
            [text[: max(len(text) - len(partial_word), 0)] if partial_word.strip() else text]
        )
        return Prompt(
            self.tokenizer.replace_unknown(tokens.ids[:-1][-2 * self._context_length :]).tolist(),
            partial_word,
            banned_mask,
        )
