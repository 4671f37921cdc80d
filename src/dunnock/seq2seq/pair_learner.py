"""The learner for encoder-decoder networks on text pairs. Requires PyTorch."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dunnock.core.arrays import Array, Arrays, Ints
from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.formats.examples import SourceLocation, TextPair
from dunnock.nn.autoregressive import EncoderDecoder
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.learner import AutoregressiveLearner, shift_right
from dunnock.seq2seq.placeholders import encode_with_placeholders, find_standalone
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.seq2seq.shortlist import build_shortlist_table, sort_by_frequency
from dunnock.text.verbatim import find_verbatim
from dunnock.text.vocabulary import PLACEHOLDER_IDS, RESERVED_COUNT, RaggedTokenIds
from dunnock.training.learner import create_shuffled_batches

PLACEHOLDER_PROBABILITY = 0.06
"""The fraction of pairs in which a few words and their translations become placeholders."""
FUNCTION_WORD_COUNT = 40
"""The most frequent words are function words, which placeholders never replace."""


class Batch(NamedTuple):
    pairs: Ints
    seed: int


class PairLearner(AutoregressiveLearner):
    network: EncoderDecoder

    def __init__(
        self,
        examples: Sequence[TextPair],
        settings: Seq2SeqSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> None:
        super().__init__(self.get_vocabulary_texts(examples), settings, base_model)
        self._verbatim_kinds = manifest.details["kept"]
        self._skipped_locations = set[SourceLocation]()
        self._sources = self._targets = RaggedTokenIds.from_sequences([])
        self.study(examples)
        tables = {"vocabulary": self.vocabulary.packed} | self._build_tables(base_model)
        self.network = self.build_network(settings, tables)
        self.initialize_weights(self._targets, base_model)

    def get_vocabulary_texts(self, examples: Sequence[TextPair]) -> Iterable[str]:
        """Return the texts from which the vocabulary is learned."""
        return chain(*((example.text, example.target) for example in examples))

    def build_network(self, settings: Seq2SeqSettings, tables: Arrays) -> EncoderDecoder:
        return EncoderDecoder(self.vocabulary.size, settings, settings.encoder, tables)

    def study(self, examples: Sequence[TextPair]) -> None:
        rng = np.random.default_rng(0)
        placeholder_spans = [self._find_placeholder_spans(example, rng) for example in examples]
        sources = encode_with_placeholders(
            self.vocabulary,
            [example.text for example in examples],
            [spans[0] for spans in placeholder_spans],
        )
        targets = encode_with_placeholders(
            self.vocabulary,
            [example.target for example in examples],
            [spans[1] for spans in placeholder_spans],
        )
        max_length = self.settings.vocabulary.longest
        fits = [max(len(a), len(b)) <= max_length for a, b in zip(sources, targets, strict=True)]
        skipped_locations = [
            example.place for example, is_kept in zip(examples, fits, strict=True) if not is_kept
        ]
        problem = (
            f"{format_count(len(skipped_locations), 'pair')} with over {max_length} units a side"
        )
        advice = "Split them into sentences, or raise vocabulary.longest"
        if not any(fits) and not len(self._sources.ids):
            raise DataError(f"{skipped_locations[0].source} has only {problem}. {advice}.")
        # A streamed shard is reloaded each epoch.
        if not self._skipped_locations.issuperset(skipped_locations):
            log.warning(
                "Skipping %s: %s. %s.", problem, format_truncated_list(skipped_locations), advice
            )
            self._skipped_locations.update(skipped_locations)
        if not any(fits):
            return
        self._example_indices = np.flatnonzero(fits)
        self._sources, self._targets = (
            RaggedTokenIds.from_sequences(
                [row for row, is_kept in zip(side, fits, strict=True) if is_kept]
            )
            for side in (sources, targets)
        )

    def create_batches(self, rng: np.random.Generator) -> Sequence[Batch]:
        return self.create_pair_batches(np.arange(len(self._example_indices)), rng)

    def create_pair_batches(self, pairs: Ints, rng: np.random.Generator) -> list[Batch]:
        sources, targets = self._sources.lengths[pairs], self._targets.lengths[pairs]
        lengths = np.maximum(sources, targets) + 1
        tie_breakers = (sources - targets) / (4 * lengths)
        groups = create_shuffled_batches(lengths, self.settings.training, rng, tie_breakers)
        return [Batch(pairs[group], int(rng.integers(2**62))) for group in groups]

    def get_source_rows(self, batch: Batch) -> tuple[Ints, Array]:
        return self._sources.to_padded(batch.pairs)

    def compute_loss(self, batch: Batch) -> Tensor:
        (source, source_mask), (target, target_mask) = (
            self.get_source_rows(batch),
            self._targets.to_padded(batch.pairs),
        )
        self._insert_placeholders(source, target, np.random.default_rng(batch.seed))
        outputs = self.run_network(
            {"source": source, "real": source_mask, "units": shift_right(target)}
        )
        target_log_probs, mean_log_probs = self.compute_log_likelihoods(
            outputs["states"], target, target_mask
        )
        if "copying" in outputs:
            # p = (1 - c) p_vocabulary + c (the attention mass on that token in the source)
            is_same = self.to_tensor(target[:, :, None] == source[:, None])
            copied = (outputs["attention"].float().mean(dim=1) * is_same).sum(dim=-1)
            copied, copy_probability = (
                values[self.to_tensor(target_mask)] for values in (copied, outputs["copying"])
            )
            target_log_probs = torch.logaddexp(
                (1 - copy_probability + 1e-9).log() + target_log_probs,
                (copy_probability * copied + 1e-30).log(),
            )
        return self.compute_smoothed_loss(target_log_probs, mean_log_probs)

    def get_sample_inputs(self) -> Arrays:
        return super().get_sample_inputs() | {"real": np.arange(5) < np.array([[5], [3]])}

    def _build_tables(self, base_model: ModelFile | None) -> Arrays:
        """Return the lexical shortlist, the token frequency order and length statistics."""
        size, (sources, targets) = self.vocabulary.size, (self._sources, self._targets)
        shortlist_table, frequency_order = (
            build_shortlist_table(sources, targets, size),
            sort_by_frequency(targets, size),
        )
        length_ratio = np.quantile((targets.lengths + 4) / (sources.lengths + 4), 0.99)
        lengths = np.array([sources.lengths.max(), length_ratio], np.float32)
        if base_model:
            old = base_model.arrays["partners"].view(np.uint16)
            shortlist_table = _interleave_shortlists(shortlist_table, old)
            frequency_order, lengths = (
                base_model.arrays["common"],
                np.maximum(lengths, base_model.arrays["lengths"]),
            )
        self._word_translations = self._find_word_translations(
            shortlist_table[:, 0], frequency_order
        )
        return {
            "partners": shortlist_table.view(np.int8),
            "common": frequency_order,
            "lengths": lengths,
        }

    def _find_word_translations(self, top_translations: Array, frequency_order: Ints) -> Array:
        """Return the top translation of each token that a placeholder may replace, and 0 for
        others.
        """
        starts_a_word = ~self.vocabulary.continuation_mask
        starts_a_word[:RESERVED_COUNT] = False
        is_eligible = (
            starts_a_word
            & starts_a_word[top_translations]
            & ~np.isin(top_translations, frequency_order[:FUNCTION_WORD_COUNT])
        )
        return np.where(is_eligible, top_translations, 0)

    def _find_placeholder_spans(
        self, example: TextPair, rng: np.random.Generator
    ) -> tuple[list[tuple[int, int, int]], ...]:
        """Return spans to mask on both sides. Half of the numbers stay, as inference has both
        forms.
        """
        source: list[tuple[int, int, int]] = []
        target: list[tuple[int, int, int]] = []
        for match in find_verbatim(example.text, self._verbatim_kinds)[: len(PLACEHOLDER_IDS)]:
            start, placeholder_id = (
                find_standalone(example.target, match[0]),
                PLACEHOLDER_IDS[len(source)],
            )
            end = start + len(match[0])
            is_free = start >= 0 and all(end <= a or b <= start for a, b, _ in target)
            if is_free and (match.lastgroup != "number" or rng.random() < 0.5):
                source.append((*match.span(), placeholder_id))
                target.append((start, end, placeholder_id))
        return source, sorted(target)

    def _insert_placeholders(self, source: Ints, target: Ints, rng: np.random.Generator) -> None:
        """Replace aligned words with placeholders in place, so copying is learned without
        addresses.
        """
        is_continuation = self.vocabulary.continuation_mask
        for row in np.flatnonzero(
            rng.random(len(source)) < PLACEHOLDER_PROBABILITY * bool(self._verbatim_kinds)
        ):
            source_ids, target_ids = source[row], target[row]
            unused_ids = np.setdiff1d(PLACEHOLDER_IDS, source_ids)
            is_source_word_end, is_target_word_end = (
                ~is_continuation[source_ids[1:]],
                ~is_continuation[target_ids[1:]],
            )
            translations = (self._word_translations[source_ids[:-1]] * is_source_word_end)[:, None]
            matches = (
                (translations > 0) & (translations == target_ids[:-1]) & is_target_word_end
            )  # [source, target]
            is_unique = matches & (matches.sum(axis=0) == 1) & (matches.sum(axis=1) == 1)[:, None]
            selected_pairs = rng.permutation(np.argwhere(is_unique))[
                : min(rng.integers(1, 4), len(unused_ids))
            ]
            source_ids[selected_pairs[:, 0]] = target_ids[selected_pairs[:, 1]] = rng.permutation(
                unused_ids
            )[: len(selected_pairs)]


def _interleave_shortlists(new: Array, old: Array) -> Array:
    """Interleave the candidates of both shortlist tables, with padding last."""
    interleaved = np.stack([old, new], axis=-1).reshape(len(new), -1)
    order = np.argsort(interleaved == 0, axis=1, kind="stable")[:, : new.shape[1]]
    return np.take_along_axis(interleaved, order, axis=1)
