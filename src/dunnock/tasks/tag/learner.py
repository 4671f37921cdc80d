"""The learner for span tagging."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dunnock.core.arrays import Arrays, Ints, lengths_to_offsets
from dunnock.formats.examples import TaggedText
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.tag.alignment import align_spans
from dunnock.tasks.tag.network import TagNetwork
from dunnock.tasks.tag.scheme import OUTSIDE, BioesScheme
from dunnock.tasks.tag.settings import TagSettings
from dunnock.text.ranges import expand_ranges
from dunnock.text.shapes import LINE_START
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer
from dunnock.training.learner import Learner, create_shuffled_batches
from dunnock.training.warm_start import load_resized_weights, map_embedding_rows, map_indices
from dunnock.training.word_tables import build_word_embedding, build_word_tables

SEGMENT_LENGTH = 150
"""The approximate maximum length of a training segment, in pretokens, also for joined texts."""


class Batch(NamedTuple):
    words: AnnotatedPreTokens
    starts: Ints
    lengths: Ints


class TagLearner(Learner):
    network: TagNetwork

    def __init__(
        self,
        examples: Sequence[TaggedText],
        settings: TagSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> None:
        self._settings, self._scheme = settings, BioesScheme(len(manifest.labels))
        texts = [example.text for example in examples]
        tables, words = build_word_tables(
            texts, settings, settings.gazetteer, base_model=base_model
        )
        self._features = WordFeaturizer(settings.embedding, tables)
        self._labels = manifest.labels
        self._encode_examples(examples, words)
        embedding = build_word_embedding(tables, settings, base_model)
        self.network = TagNetwork(embedding, self._scheme.get_allowed_transitions(), settings)
        if base_model:
            labels = map_indices(base_model.manifest.labels, manifest.labels)
            tags = np.append(OUTSIDE, 1 + 4 * labels[:, None] + np.arange(4))
            rows = map_embedding_rows(base_model.arrays, tables)
            index_maps = {"embedding.table": [rows], "head": [tags], "crf": [tags, tags]}
            load_resized_weights(self.network, base_model.arrays, index_maps)

    def study(self, examples: Sequence[TaggedText]) -> None:
        self._encode_examples(
            examples,
            self._features.annotate([example.text for example in examples], at_tokens=True),
        )

    def _encode_examples(self, examples: Sequence[TaggedText], words: AnnotatedPreTokens) -> None:
        self._gold_tags = self._encode_gold_tags(examples, words, self._labels)
        self._text_starts = np.unique(words.pretokens.offsets)

        # Joined texts are seen both as lines and as one paragraph.
        as_lines = words._replace(spacing=words.spacing.copy())
        as_lines.spacing[self._text_starts[:-1]] = LINE_START
        self._layouts = words, as_lines

    def create_batches(self, rng: np.random.Generator) -> Sequence[Batch]:
        joins = rng.random(len(self._text_starts)) < self._settings.joining
        joins[[0, -1]] = False
        offsets = np.array([0, *self._sample_segment_ends(self._text_starts[~joins], rng)])
        lengths = np.diff(offsets)
        sizes = self._layouts[0].get_encoder_lengths(offsets[:-1], lengths)
        return [
            Batch(self._layouts[rng.integers(2)], offsets[group], lengths[group])
            for group in create_shuffled_batches(sizes, self._settings.training, rng)
        ]

    def compute_loss(self, batch: Batch) -> Tensor:
        indices, mask = expand_ranges(batch.starts, batch.lengths)
        padded = self.run_network(self._features.build_inputs(*batch))["emissions"].flatten(0, 1)
        emissions = padded.index_select(0, self.to_tensor(np.flatnonzero(mask)))
        loss = self.network.crf.compute_loss(
            emissions, lengths_to_offsets(batch.lengths), self._gold_tags[indices]
        )
        return loss / self._settings.training.batch_pieces

    def get_sample_inputs(self) -> Arrays:
        length = min(len(self._gold_tags), 10)
        return self._features.build_inputs(
            self._layouts[0], np.array([0, 0]), np.array([length, 1])
        )

    def _encode_gold_tags(
        self, examples: Sequence[TaggedText], words: AnnotatedPreTokens, labels: list[str]
    ) -> Ints:
        label_indices = {label: i for i, label in enumerate(labels)}
        label_ids = np.array(
            [label_indices[span.label] for example in examples for span in example.spans], int
        )
        starts, last_indices, _, usable = align_spans(examples, words.pretokens)
        return self._scheme.encode(
            len(words.shapes), starts[usable], last_indices[usable], label_ids[usable]
        )

    def _sample_segment_ends(self, offsets: Ints, rng: np.random.Generator) -> Iterator[int]:
        """Yield segment ends, splitting long texts at random positions outside spans."""
        for position, end in pairwise(offsets.tolist()):
            while position < end:
                is_too_long = end - position > SEGMENT_LENGTH
                position = (
                    position + int(rng.integers(SEGMENT_LENGTH // 2, SEGMENT_LENGTH))
                    if is_too_long
                    else end
                )
                while position < end and self._scheme.continues_span[self._gold_tags[position]]:
                    position += 1
                yield position
