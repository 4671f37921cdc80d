"""The parser's learner. It parses with the current weights, and an oracle labels each state."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dunnock.core.arrays import Arrays, Ints
from dunnock.formats.treebank import ParsedText
from dunnock.nn.transformer import MASK_VALUE
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.parse.constraints import add_gap_features, build_gap_constraints
from dunnock.tasks.parse.gold import (
    align_gold_words,
    build_gold_constraints,
    find_phrases,
    find_token_boundaries,
)
from dunnock.tasks.parse.heads import index_upos
from dunnock.tasks.parse.lexicon import Lexicon
from dunnock.tasks.parse.network import ParseNetwork, map_head_indices
from dunnock.tasks.parse.oracle import ALLOWED, CORRECT, GOLD_LABEL, run_oracle
from dunnock.tasks.parse.settings import ParseSettings
from dunnock.tasks.parse.step import MOVE_SLOTS, TAG_SLOTS, LinearWeights, ParserWeights
from dunnock.tasks.parse.tagset import get_full_tags, learn_lexicon
from dunnock.tasks.parse.transitions import (
    FIRST,
    HEAD,
    JOINS_PREVIOUS,
    LAST,
    MAX_PARTS,
    MOVE_COUNT,
    PART_COUNT,
    SENTENCE_START,
    STARTS_SENTENCE,
)
from dunnock.text.doc import Doc
from dunnock.text.ranges import expand_ranges
from dunnock.text.word_features import AnnotatedPreTokens, WordFeaturizer, lowercase_words
from dunnock.training.learner import Learner, create_shuffled_batches
from dunnock.training.warm_start import load_resized_weights, map_embedding_rows
from dunnock.training.word_tables import build_word_embedding, build_word_tables

MAX_SEGMENT_WORDS = 80
"""The word count at which sentence concatenation stops."""
DROP_LAST_WORD_PROBABILITY = 0.15
"""The probability of dropping a segment's last word if it is a leaf, usually a full stop."""


class Batch(NamedTuple):
    words: AnnotatedPreTokens
    ranges: Ints
    """[first, end) of the gold words."""
    seed: int


class ParseLearner(Learner):
    network: ParseNetwork

    def __init__(
        self,
        examples: Sequence[ParsedText],
        relations: Callable[[ParsedText], Sequence[str]],
        settings: ParseSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> None:
        self._settings, details = settings, manifest.details
        self._manifest, self._relations = manifest, relations
        tables, words = build_word_tables(
            _get_texts(examples),
            settings,
            base_model=base_model,
            transform=lambda words: add_gap_features(words)[0],
        )
        self._features = WordFeaturizer(settings.embedding, tables)
        doc = self._encode_examples(examples, words)
        self._upos_by_tag = np.array(index_upos(details["tags"])[1])
        self._root, self._max_parts = manifest.labels.index(details["root"]), details["most_parts"]
        base_lexicon = Lexicon.unpack(base_model.arrays["lexicon"]) if base_model else None
        lexicon = learn_lexicon(doc, self._gold, base_lexicon)
        embedding = build_word_embedding(tables, settings, base_model)
        self.network = ParseNetwork(embedding, lexicon.pack(), settings, manifest)
        if base_model:
            index_maps = {"embedding.table": [map_embedding_rows(base_model.arrays, tables)]}
            load_resized_weights(
                self.network,
                base_model.arrays,
                index_maps | map_head_indices(base_model.manifest, manifest),
            )

    def study(self, examples: Sequence[ParsedText]) -> None:
        self._encode_examples(
            examples,
            add_gap_features(self._features.annotate(_get_texts(examples), at_tokens=True))[0],
        )

    def _encode_examples(self, examples: Sequence[ParsedText], words: AnnotatedPreTokens) -> Doc:
        details, deps = (
            self._manifest.details,
            [relation for example in examples for relation in self._relations(example)],
        )
        self._words, self._lower_cased = words, lowercase_words(words)
        # Tokenize jointly to avoid leaking sentence starts.
        if splitter := self._features.subword_tokenizer:
            joined_text = "".join(_get_texts(examples))
            # Only "İ" lowercases to two characters.
            lowered = joined_text.replace("İ", "I").lower()
            self._words = words._replace(alignment=splitter.align([joined_text], words.pretokens))
            self._lower_cased = self._lower_cased._replace(
                alignment=splitter.align([lowered], words.pretokens)
            )

        doc = Doc.join([example.doc for example in examples], [example.gap for example in examples])
        labels = np.searchsorted(self._manifest.labels, deps)
        self._gold = align_gold_words(doc.columns, words.pretokens, labels)
        self._phrases, self._edges = find_phrases(self._gold), find_token_boundaries(self._gold)
        self._limits = self._gold_limits = build_gold_constraints(self._gold, len(words.shapes))
        if self._settings.parser.joint:
            self._limits = build_gap_constraints(
                add_gap_features(words)[1], allow_spaces=details["spaced_words"]
            )
        self._tags = np.searchsorted(details["tags"], get_full_tags(doc))
        return doc

    def create_batches(self, rng: np.random.Generator) -> Sequence[Batch]:
        parser = self._settings.parser
        fragment_count = min(
            len(self._phrases), int(parser.fragments * self._gold[:, SENTENCE_START].sum())
        )
        ranges = np.array(
            [*self._sample_segments(rng), *rng.choice(self._phrases, fragment_count, replace=False)]
        )
        sizes = self._words.get_encoder_lengths(*self._get_pretoken_ranges(ranges))
        cases = self._words, self._lower_cased
        return [
            Batch(cases[rng.random() < parser.lower_case], ranges[group], int(rng.integers(2**62)))
            for group in create_shuffled_batches(sizes, self._settings.training, rng)
        ]

    def compute_loss(self, batch: Batch) -> Tensor:
        network, parser = self.network, self._settings.parser
        starts, lengths = self._get_pretoken_ranges(batch.ranges)
        outputs = self.run_network(self._features.build_inputs(batch.words, starts, lengths))
        slots = outputs["slots"].float().view(-1, network.hidden)
        offsets = np.arange(len(starts)) * lengths.max()
        states, words = run_oracle(
            slots.numpy(force=True),
            *(offsets, batch.ranges, self._gold, self._limits),
            *(self._get_step_weights(), parser.exploration, batch.seed),
        )
        indices, _ = expand_ranges(batch.ranges[:, 0], np.diff(batch.ranges)[:, 0])
        # The number of states varies, and on a CPU each new size builds a new 16-bit kernel.
        with torch.autocast(slots.device.type, enabled=False):
            loss = self._compute_transition_loss(slots, states) + self._compute_tag_loss(
                slots, words, self._tags[indices]
            )
        loss += self._compute_boundary_loss(outputs["edges"], starts, lengths)
        return loss / self._settings.training.batch_pieces

    def get_sample_inputs(self) -> Arrays:
        length = min(len(self._words.shapes), 10)
        return self._features.build_inputs(self._words, np.array([0, 0]), np.array([length, 1]))

    def _sample_segments(self, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Split the treebank into multi-sentence segments, to train sentence segmentation."""
        gold, segment_start = self._gold, 0
        offsets = np.flatnonzero(np.r_[gold[:, SENTENCE_START] == 1, True] & self._edges).tolist()
        for start, end in pairwise(offsets):
            joins = (
                end - segment_start < MAX_SEGMENT_WORDS
                and rng.random() < self._settings.parser.joining
            )
            if end == len(gold) or not joins:
                drops_last_word = (
                    rng.random() < DROP_LAST_WORD_PROBABILITY
                    and end - start > 1
                    and self._edges[end - 1]
                )
                heads = gold[start:end, HEAD] + np.arange(start, end)
                yield segment_start, end - bool(drops_last_word and end - 1 not in heads)
                segment_start = end

    def _get_pretoken_ranges(self, ranges: Ints) -> tuple[Ints, Ints]:
        starts = self._gold[ranges[:, 0], FIRST]
        return starts, self._gold[ranges[:, 1] - 1, LAST] + 1 - starts

    def _get_step_weights(self) -> ParserWeights:
        network = self.network
        moves, labels = (
            LinearWeights(layer.weight.numpy(force=True), layer.bias.numpy(force=True))
            for layer in (network.moves, network.labels)
        )
        state_embeddings = network.facts.weight.numpy(force=True)
        return ParserWeights(state_embeddings, moves, labels, self._root, self._max_parts)

    def _compute_transition_loss(self, slots: Tensor, states: Ints) -> Tensor:
        """Return the negative log-likelihood of all correct transitions and the gold label."""
        rows = self.to_tensor(states)
        hidden = self.network.compute_hidden(slots, rows[:, :ALLOWED], MOVE_SLOTS)
        scores, bits = (
            self.network.moves(hidden).float(),
            1 << torch.arange(MOVE_COUNT, device=rows.device),
        )
        allowed, correct = (
            scores.masked_fill(rows[:, column, None] & bits == 0, MASK_VALUE).logsumexp(dim=1)
            for column in (ALLOWED, CORRECT)
        )
        labelled = self.to_tensor(np.flatnonzero(states[:, GOLD_LABEL] >= 0))
        labels = self.network.labels(hidden.index_select(0, labelled))
        moves: Tensor = (allowed - correct).sum()
        return moves + _sum_cross_entropy(labels, rows[labelled, GOLD_LABEL])

    def _compute_tag_loss(self, slots: Tensor, words: Ints, tags: Ints) -> Tensor:
        hidden = self.network.compute_hidden(
            slots, self.to_tensor(words[:, : TAG_SLOTS + 1]), TAG_SLOTS
        )
        upos = self.to_tensor(self._upos_by_tag[tags])
        other_upos_mask = self.to_tensor(self._upos_by_tag) != upos[:, None]
        tag_scores = self.network.tags(hidden).masked_fill(other_upos_mask, MASK_VALUE)
        return _sum_cross_entropy(self.network.upos(hidden), upos) + _sum_cross_entropy(
            tag_scores, self.to_tensor(tags)
        )

    def _compute_boundary_loss(self, edges: Tensor, starts: Ints, lengths: Ints) -> Tensor:
        """Return the segmentation loss. It is an auxiliary loss for the joint parser."""
        indices, mask = expand_ranges(starts, lengths)
        gold_limits, targets = self._gold_limits[indices], np.full((*mask.shape, 2), -100)
        boundary_classes = np.where(
            gold_limits[:, JOINS_PREVIOUS], 0, 1 + gold_limits[:, STARTS_SENTENCE]
        )
        targets[mask] = np.c_[
            boundary_classes, np.minimum(gold_limits[:, PART_COUNT], MAX_PARTS) - 1
        ]
        targets[:, 0, 0] = -100
        scores, flat_targets = edges.flatten(0, 1), self.to_tensor(targets).flatten(0, 1)
        return _sum_cross_entropy(scores[:, :3], flat_targets[:, 0]) + _sum_cross_entropy(
            scores[:, 3:], flat_targets[:, 1]
        )


def _get_texts(examples: Sequence[ParsedText]) -> list[str]:
    return [example.text + example.gap for example in examples]


def _sum_cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(scores.float(), targets, reduction="sum")
