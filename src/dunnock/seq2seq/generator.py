"""Batched beam search from source token ids to target hypotheses."""

from collections.abc import Iterator, Sequence

import numpy as np

from dunnock.core.arrays import Floats, Ints, Mask
from dunnock.decoding.beam_search import MASKED_SCORE, Hypothesis, beam_search, score_forced_tokens
from dunnock.runtime.graph import Graph
from dunnock.runtime.model_file import ModelFile
from dunnock.runtime.weights import get_rows_and_scales
from dunnock.seq2seq.incremental_decoder import GraphIncrementalDecoder
from dunnock.seq2seq.settings import GenerationOptions
from dunnock.seq2seq.shortlist import build_shortlists, get_shortlist_size, score_shortlists
from dunnock.text.ranges import batch_by_padded_width
from dunnock.text.vocabulary import EOS_TOKEN_ID, RESERVED_COUNT, UNK_TOKEN_ID, RaggedTokenIds

MAX_BATCH_TOKENS = 1024
"""Maximum source tokens per batch times beam size, so that the state fits in the CPU cache."""


class Seq2SeqIncrementalDecoder(GraphIncrementalDecoder):
    """With `shortlists`, the search's ids index the sentence's shortlist, not the vocabulary."""

    def __init__(
        self, generator: Seq2SeqGenerator, source: Ints, mask: Mask, shortlists: Ints | None
    ) -> None:
        super().__init__(generator.graph, {"units": source, "real": mask})
        self._head, self._is_first_step = generator.head, True
        # A placeholder can be generated only if the source contains it.
        bans = np.full((len(source), 1, RESERVED_COUNT), MASKED_SCORE)
        rows, columns = np.nonzero(source < RESERVED_COUNT)
        bans[rows, 0, source[rows, columns]] = 0
        bans[:, 0, UNK_TOKEN_ID] = MASKED_SCORE
        self.constants |= {"bans": bans, "read": source.copy()}
        if shortlists is not None:
            self.constants |= {
                "lists": shortlists.copy(),
                "read": (source[..., None] == shortlists[:, None]).argmax(2),
            }

    def to_input_ids(self, token_ids: Ints) -> Ints:
        shortlists = self.constants.get("lists")
        return (
            token_ids
            if shortlists is None
            else shortlists[np.arange(len(shortlists))[:, None], token_ids]
        )

    def score_states(self, states: Floats) -> Floats:
        if (shortlists := self.constants.get("lists")) is None:
            scores = super().score_states(states)
        else:
            scores = score_shortlists(states, shortlists, *self._head)
        if "copying" in self.outputs:
            scores = self._mix_copy_probabilities(scores)
        scores[:, :, :RESERVED_COUNT] += self.constants["bans"]
        if self._is_first_step:
            scores[:, :, EOS_TOKEN_ID], self._is_first_step = MASKED_SCORE, False
        return scores

    def _mix_copy_probabilities(self, scores: Floats) -> Floats:
        """p = (1 - c) p_vocabulary + c (the attention on that token in the source)"""
        copy_probability = self.outputs["copying"][..., None]
        probabilities = np.exp(scores) * (1 - copy_probability)
        sentence, hypothesis, _ = np.indices((*scores.shape[:2], 1), sparse=True)
        copied = copy_probability * self.outputs["attention"].mean(axis=1)
        np.add.at(probabilities, (sentence, hypothesis, self.constants["read"][:, None]), copied)
        return np.asarray(np.log(probabilities + np.float32(1e-30)))


class Seq2SeqGenerator:
    def __init__(self, file: ModelFile, graph: Graph) -> None:
        self.graph, arrays = graph, file.arrays
        self.head = *get_rows_and_scales(arrays, "embedding.table.weight"), arrays["embedding.bias"]
        self._shortlist_table, self._frequency_order = (
            arrays["partners"].view(np.uint16),
            arrays["common"],
        )
        self.max_training_length, self._length_ratio = arrays["lengths"].tolist()
        sizes = set(map(len, (*self.head, self._shortlist_table, self._frequency_order)))
        self.vocabulary_size = len(self._frequency_order)
        if (
            len(sizes) > 1
            or self._shortlist_table.max() >= self.vocabulary_size
            or not self._is_frequency_order_valid()
        ):
            raise ValueError("the shortlist arrays (partners, common) do not match the vocabulary")
        if not (0 <= self.max_training_length < 2**30 and 0 <= self._length_ratio < 2**20):
            raise ValueError("the values of the lengths array are out of range")

    def generate(
        self,
        sentences: Sequence[Sequence[int]],
        options: GenerationOptions,
        *,
        beam: int,
        n_best: int = 1,
        shortlist: bool = False,
    ) -> list[list[Hypothesis]]:
        """Return the `n_best` hypotheses of each sentence, with vocabulary token ids."""
        hypotheses: list[list[Hypothesis]] = [[]] * len(sentences)
        for batch, source, mask in _create_batches(sentences, beam):
            shortlists = self.create_shortlists(source) if shortlist else None
            results = beam_search(
                Seq2SeqIncrementalDecoder(self, source, mask, shortlists),
                self._compute_max_lengths(mask.sum(axis=1), options),
                beam=beam,
                length_penalty=options.length_penalty,
                n_best=n_best,
                logits_processor=options.create_logits_processor(
                    [sentences[index] for index in batch]
                ),
            )
            for row, (index, best) in enumerate(zip(batch, results, strict=True)):
                if shortlists is not None:
                    best = [
                        hypothesis._replace(
                            token_ids=shortlists[row, hypothesis.token_ids].tolist()
                        )
                        for hypothesis in best
                    ]
                hypotheses[index] = best
        return hypotheses

    def compute_shortlist_coverage(
        self, sentences: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]
    ) -> float:
        """Return the fraction of the tokens of `targets` that are in their sentence's shortlist."""
        missed_count = 0
        for batch, source, _ in _create_batches(sentences, 1):
            if (shortlists := self.create_shortlists(source)) is not None:
                for index, shortlist in zip(batch, map(set, shortlists.tolist()), strict=True):
                    missed_count += sum(token_id not in shortlist for token_id in targets[index])
        return 1 - missed_count / max(sum(map(len, targets)), 1)

    def create_shortlists(self, source: Ints) -> Ints | None:
        """Return a shortlist per row, or None if they would be too long to save time."""
        size = get_shortlist_size(source.shape[1])
        return (
            build_shortlists(source, self._shortlist_table, self._frequency_order, size)
            if 3 * size < self.vocabulary_size
            else None
        )

    def compute_attention(self, sentence: Sequence[int], target_ids: Sequence[int]) -> Floats:
        """Return the attention [target, source] when decoding `target_ids` and the end token."""
        source, mask = RaggedTokenIds.from_sequences([sentence]).to_padded(np.array([0]))
        decoder, target = (
            Seq2SeqIncrementalDecoder(self, source, mask, None),
            np.array([[*target_ids, EOS_TOKEN_ID]]),
        )
        steps = score_forced_tokens(decoder, target, np.array([target.size]))
        return np.stack([decoder.outputs["attention"][0, :, 0].mean(axis=0) for _ in steps])

    def _compute_max_lengths(self, lengths: Ints, options: GenerationOptions) -> Ints:
        """Return `max_length`, or 1.5 times the maximum length expected from the training data."""
        if options.max_length:
            return np.full(len(lengths), options.max_length)
        return np.array(1.5 * self._length_ratio * (lengths + 3) + 1, np.int64)

    def _is_frequency_order_valid(self) -> bool:
        return bool(np.array_equal(np.sort(self._frequency_order), np.arange(self.vocabulary_size)))


def _create_batches(
    sentences: Sequence[Sequence[int]], beam: int
) -> Iterator[tuple[list[int], Ints, Mask]]:
    """Yield (sentence indices, padded token ids, mask) for batches of similar length."""
    sizes = [len(sentence) + 1 for sentence in sentences]
    for batch, width in batch_by_padded_width(sizes, MAX_BATCH_TOKENS // beam):
        rows = [
            [*sentences[index], *[EOS_TOKEN_ID] * (width - sizes[index] + 1)] for index in batch
        ]
        yield (
            batch,
            np.array(rows),
            np.arange(width) < np.array([[sizes[index]] for index in batch]),
        )
