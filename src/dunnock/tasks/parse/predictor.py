"""Parser inference, from raw text to a `Doc`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import Any

import numpy as np
from pydantic import Field

from dunnock.core.arrays import Array, Arrays, Ints
from dunnock.core.settings import Settings
from dunnock.formats.tables.rows import align_tokens
from dunnock.runtime.model import Model
from dunnock.tasks.parse.constraints import (
    PARAGRAPH,
    add_gap_features,
    build_gap_constraints,
    constrain_to_tokens,
)
from dunnock.tasks.parse.decoder import parse_ranges
from dunnock.tasks.parse.doc_builder import DocBuilder, Parse
from dunnock.tasks.parse.heads import load_heads
from dunnock.tasks.parse.settings import ParseSettings
from dunnock.tasks.parse.step import SLOTS
from dunnock.tasks.parse.transitions import (
    FIELD_COUNT,
    FIRST,
    JOINS_PREVIOUS,
    PART_COUNT,
    SENTENCE_START,
    STARTS_SENTENCE,
    UNCONSTRAINED,
)
from dunnock.text.doc import Doc
from dunnock.text.ranges import batch_by_length, expand_ranges, split_windows
from dunnock.text.tokens import Tokens
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer

BATCH_SIZE = 512
WINDOW, MARGIN = 256, 24
"""A longer paragraph is encoded in windows, each with MARGIN pretokens of context per side."""
BLOCK_SIZE = 2048
"""Pretokens decoded at a time in such a paragraph. This also bounds the sentence length."""
SECTION = 100_000


class ParseOptions(Settings):
    sentences: bool = Field(default=False, description="Each text is one sentence.")


class Parser(Model[Parse]):
    """Returns a `Parse` per text. A blank line ends a sentence, and `Tokens` fix the words."""

    Options = ParseOptions
    result_type = Parse

    def prepare(self) -> None:
        assert self.graph is not None
        self._graph, manifest = self.graph, self.file.manifest
        settings = ParseSettings.from_manifest(manifest.settings)
        self._joint, self._allow_spaces = settings.parser.joint, manifest.details["spaced_words"]
        self._features = WordFeaturizer(settings.embedding, self.file.get_layer_arrays("embedding"))
        self._weights, self._tag_heads = load_heads(self.file.arrays, manifest)
        self._build_docs = DocBuilder(self.file)

    def predict(self, texts: Sequence[str], options: ParseOptions) -> list[Parse]:
        has_tokens = any(isinstance(text, Tokens) for text in texts)
        words, gaps = add_gap_features(self._features.annotate(texts, at_tokens=has_tokens))
        constraints = build_gap_constraints(gaps, allow_spaces=self._allow_spaces)
        if has_tokens:
            constrain_to_tokens(constraints, texts, words.pretokens)
        offsets = words.pretokens.offsets
        if options.sentences:
            constraints[:, STARTS_SENTENCE] = 0
        else:
            offsets = np.append(
                offsets, np.flatnonzero((gaps == PARAGRAPH) & (constraints[:, JOINS_PREVIOUS] != 1))
            )
        offsets = np.unique(offsets)
        word_table = self._parse_ranges(words, constraints, offsets[:-1], np.diff(offsets))
        # Reparse, without that split, each sentence with a split that no lexicon rule can expand.
        while unknown := self._build_docs.find_unknown_splits(texts, words.pretokens, word_table):
            constraints[unknown, PART_COUNT] = 1
            offsets = np.append(
                word_table[word_table[:, SENTENCE_START] == 1, FIRST], len(constraints)
            )
            invalid_sentences = np.unique(offsets.searchsorted(unknown, "right") - 1)
            valid_words = word_table[
                ~np.isin(word_table[:, SENTENCE_START].cumsum() - 1, invalid_sentences)
            ]
            reparsed_words = self._parse_ranges(
                words, constraints, offsets[invalid_sentences], np.diff(offsets)[invalid_sentences]
            )
            word_table = _merge_word_tables([valid_words, reparsed_words])
        return self._build_docs(texts, words.pretokens, word_table)

    def annotate(self, docs: Iterable[Doc]) -> Iterator[Parse]:
        """Tag and parse single-sentence `docs`, keeping their text, tokens and words."""
        docs, docs_copy = tee(docs)
        for doc, parsed in zip(
            docs, self.pipe(map(_to_tokens, docs_copy), sentences=True), strict=True
        ):
            input_columns = {
                name: getattr(doc.columns, name) for name in ("starts", "ends", "fused", "forms")
            }
            yield Parse(doc.text, parsed.columns._replace(**input_columns))

    def sections(self, text: str, **options: Any) -> Iterator[tuple[int, Parse]]:
        """Parse a long `text` in bounded memory, yielding (offset, `Parse` of full sentences)."""
        start = 0
        while len(text) - start > SECTION and not isinstance(text, Tokens):
            doc = self(text[start : start + SECTION], **options)
            sentence_starts = np.flatnonzero(doc.columns.opens_sentence)
            # The last sentence may be truncated, so defer it to the next section.
            if len(sentence_starts) > 1:
                end = doc.columns.starts[sentence_starts[-1]]
                doc = Parse(doc.text[:end], doc.columns.get_slice(0, sentence_starts[-1]))
            yield start, doc
            start += len(doc.text)
        yield start, self(text[start:] if start else text, **options)

    def create_lazy_record(self, text: str, **options: Any) -> dict[str, Any]:
        sentences = (
            sentence
            for offset, doc in self.sections(text, **options)
            for sentence in doc.get_sentence_records(offset)
        )
        return {"text": text, "sentences": sentences}

    def _parse_ranges(
        self, words: AnnotatedPreTokens, constraints: Ints, starts: Ints, lengths: Ints
    ) -> Ints:
        return _merge_word_tables(self._parse_batches(words, constraints, starts, lengths))

    def _parse_batches(
        self, words: AnnotatedPreTokens, constraints: Ints, starts: Ints, lengths: Ints
    ) -> Iterator[Ints]:
        short_indices = np.flatnonzero(lengths <= WINDOW + 2 * MARGIN)
        for batch in batch_by_length(
            words.get_encoder_lengths(starts[short_indices], lengths[short_indices]),
            BATCH_SIZE,
            BATCH_SIZE,
        ):
            ranges = starts[short_indices[batch]], lengths[short_indices[batch]]
            outputs = self._graph(self._features.build_inputs(words, *ranges))
            slot_offsets = np.arange(len(batch)) * outputs["slots"].shape[1]
            yield self._decode(outputs, slot_offsets, *ranges, constraints)
        for index in np.flatnonzero(lengths > WINDOW + 2 * MARGIN):
            yield from self._parse_long_range(
                words, constraints, starts[index], starts[index] + lengths[index]
            )

    def _parse_long_range(
        self, words: AnnotatedPreTokens, constraints: Ints, start: int, end: int
    ) -> Iterator[Ints]:
        """Parse block by block. A block's last sentence may be truncated, so it starts the next."""
        while start < end:
            stop = min(start + BLOCK_SIZE, end)
            while stop < end and constraints[stop, JOINS_PREVIOUS] == 1:
                stop += 1
            block = np.array([start]), np.array([stop - start])
            word_table = self._decode(
                self._encode_windows(words, start, stop), np.zeros(1, np.int64), *block, constraints
            )
            last_sentence = np.flatnonzero(word_table[:, SENTENCE_START])[-1]
            keep_all = stop == end or last_sentence == 0
            yield word_table if keep_all else word_table[:last_sentence]
            start = stop if keep_all else word_table[last_sentence, FIRST]

    def _encode_windows(self, words: AnnotatedPreTokens, start: int, end: int) -> Arrays:
        """Run the network on overlapping windows, and concatenate the outputs without margins."""
        _, core_starts, sizes = split_windows(np.array([start, end]), WINDOW)
        starts = np.maximum(core_starts - MARGIN, start)
        lengths = np.minimum(core_starts + sizes + MARGIN, end) - starts
        outputs = self._graph(self._features.build_inputs(words, starts, lengths))
        core_indices, _ = expand_ranges(
            np.arange(len(sizes)) * lengths.max() + core_starts - starts, sizes
        )
        return {
            name: output.reshape(-1, output.shape[-1])[None, core_indices]
            for name, output in outputs.items()
        }

    def _decode(
        self, outputs: Arrays, slot_offsets: Ints, starts: Ints, lengths: Ints, constraints: Ints
    ) -> Ints:
        slots, hidden_size = outputs["slots"], self._weights.categorical_table.shape[1]
        if (
            slots.shape[2] != SLOTS * hidden_size
            or slots.shape[0] * slots.shape[1] < slot_offsets[-1] + lengths[-1]
        ):
            raise ValueError(
                f"the graph's slots output has shape {slots.shape}; expected {SLOTS * hidden_size} "
                f"columns and at least {slot_offsets[-1] + lengths[-1]} positions"
            )
        if not self._joint:
            indices, mask = expand_ranges(starts, lengths)
            constraints[indices] = self._predict_segmentation(
                outputs["edges"][mask], constraints[indices]
            )
        return parse_ranges(
            slots.reshape(-1, hidden_size),
            slot_offsets,
            starts,
            lengths,
            constraints,
            self._weights,
            self._tag_heads,
        )

    def _predict_segmentation(self, edges: Array, constraints: Ints) -> Ints:
        """Pipeline mode: set UNCONSTRAINED entries from the per-pretoken `edges` logits."""
        predicted = np.empty_like(constraints)
        predicted[:, JOINS_PREVIOUS] = edges[:, :3].argmax(axis=1) == 0
        predicted[:, STARTS_SENTENCE] = edges[:, 2] > edges[:, 1]
        predicted[:, PART_COUNT] = edges[:, 3 : 3 + self._weights.max_parts].argmax(axis=1) + 1
        return np.where(constraints == UNCONSTRAINED, predicted, constraints)


def _merge_word_tables(tables: Iterable[Ints]) -> Ints:
    words = np.concatenate([np.empty((0, FIELD_COUNT), np.int64), *tables])
    return words.take(words[:, FIRST].argsort(kind="stable"), axis=0)


def _to_tokens(doc: Doc) -> Tokens:
    """Return the words of `doc` as `Tokens`, aligned with its text if they occur in it."""
    return align_tokens(doc.text, doc.columns.forms)
