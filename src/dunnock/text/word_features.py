"""Hashed pretoken features for the embedding layer, computed once per word type.

A feature is identified only by its 64-bit hash. The embedding table has one row per feature seen in
training, so features never collide and an unseen feature contributes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunnock.config.task_settings import EmbeddingSettings
from dunnock.core.arrays import Arrays, Hashes, Ints, lengths_to_offsets
from dunnock.core.jit import kernel
from dunnock.text.characters import KIND_MASK, LOWER, UPPER, Characters
from dunnock.text.gazetteer import Gazetteer
from dunnock.text.hashing import (
    KeyTable,
    extend_hash,
    factorize_hashes,
    finalize_hash,
    get_bucket,
    read_letter,
)
from dunnock.text.ngrams import hash_word_pairs
from dunnock.text.pretokenizer import PreTokens, pretokenize
from dunnock.text.ranges import expand_ranges
from dunnock.text.shapes import LINE_START, compute_spacing, hash_shapes
from dunnock.text.subwords import SubwordAlignment, SubwordTokenizer

# Feature columns. From AFFIXES on, prefixes and suffixes alternate, shortest first.
GAZETTEER, SHAPE, SPACING, WORD, CASED_WORD, AFFIXES = range(6)
MAX_AFFIX_LENGTH = 5
FEATURE_COUNT = AFFIXES + 2 * MAX_AFFIX_LENGTH

MAX_CNN_LETTERS = 20
"""The number of letters of a word that the character CNN reads, half from each end."""
LETTER_BUCKET_COUNT = 2**12


class AnnotatedPreTokens(NamedTuple):
    """Pieces, each with its shape, spacing and gazetteer code."""

    pretokens: PreTokens
    shapes: Hashes
    spacing: Ints
    gazetteer_codes: Ints
    alignment: SubwordAlignment | None = None
    """The subword alignment, for a model with a pretrained encoder."""

    def get_encoder_lengths(self, starts: Ints, lengths: Ints) -> Ints:
        """Return the lengths of these ranges in the most expensive layer: in subwords, if any."""
        return (
            lengths if self.alignment is None else self.alignment.map_ranges(starts, lengths)[1] + 2
        )


class WordFeaturizer:
    """Builds the inputs of `nn.embeddings.WordEmbedding` from that layer's `tables`."""

    def __init__(self, settings: EmbeddingSettings, tables: Arrays) -> None:
        self._spelling, self._uses_pairs = settings.spelling, settings.pairs
        self._feature_table = KeyTable.from_keys(tables["keys"])
        self._vector_table = (
            KeyTable.from_keys(tables["vector_keys"]) if "vector_keys" in tables else None
        )
        self._gazetteer = None
        if "gazetteer_keys" in tables:
            self._gazetteer = Gazetteer(tables["gazetteer_keys"], tables["gazetteer_codes"])
        self.subword_tokenizer = (
            SubwordTokenizer(tables["splitter"]) if "splitter" in tables else None
        )

    def annotate(self, texts: Sequence[str], *, at_tokens: bool = False) -> AnnotatedPreTokens:
        pretokens = characters, _, offsets, starts, ends, _ = pretokenize(
            texts, at_tokens=at_tokens
        )
        return AnnotatedPreTokens(
            pretokens,
            hash_shapes(characters, starts, ends),
            compute_spacing(characters, offsets, starts, ends),
            self._gazetteer.match_pretokens(pretokens)
            if self._gazetteer
            else np.zeros_like(starts),
            self.subword_tokenizer.align(texts, pretokens) if self.subword_tokenizer else None,
        )

    def build_inputs(self, words: AnnotatedPreTokens, starts: Ints, lengths: Ints) -> Arrays:
        """Return the inputs for ranges of `words`. `types` [range, time] indexes the others.

        Type 0 is padding, and row 0 of each table is for unknown keys.
        """
        types, representatives, keys = self.assign_types(words, starts, lengths)
        rows = np.zeros((len(keys) + 1, keys.shape[1]), np.int64)
        rows[1:] = self._feature_table.find_indices(keys.ravel()).reshape(keys.shape) + 1
        inputs = {"types": types, "rows": rows}
        if self._spelling == "characters":
            inputs["letters"] = _build_letter_ids(words.pretokens, representatives)
        if self._vector_table:
            inputs["vectors"] = np.r_[
                0, self._vector_table.find_indices(words.pretokens.hashes[representatives]) + 1
            ]
        if self.subword_tokenizer and words.alignment:
            inputs |= self.subword_tokenizer.build_pretoken_inputs(words.alignment, starts, lengths)
        return inputs

    def assign_types(
        self, words: AnnotatedPreTokens, starts: Ints, lengths: Ints
    ) -> tuple[Ints, Ints, Hashes]:
        """Return the pretokens' 1-based type ids, and each type's first pretoken and keys."""
        indices, mask = expand_ranges(starts, lengths)
        spacing = words.spacing[indices]
        spacing[(lengths.cumsum() - lengths)[lengths > 0]] = LINE_START
        type_hashes = _hash_types(words, indices, spacing)
        if self._uses_pairs:
            pairs, _ = hash_word_pairs(
                words.pretokens.hashes[indices], lengths_to_offsets(lengths), 1
            )
            left_pairs = np.arange(len(indices)) + np.repeat(np.arange(len(lengths)), lengths)
            pairs = np.c_[pairs[left_pairs], ~pairs[left_pairs + 1]]
            type_hashes ^= pairs[:, 0] + 3 * pairs[:, 1]
        type_ids, representatives = factorize_hashes(type_hashes)
        types = np.zeros(mask.shape, np.int64)
        types[mask] = type_ids + 1
        keys = _hash_features(words, indices[representatives], spacing[representatives])
        if self._spelling != "affixes":
            keys = keys[:, : WORD + 1].copy()
            keys[:, SHAPE:WORD] = 0
        return (
            types,
            indices[representatives],
            np.c_[keys, pairs[representatives]] if self._uses_pairs else keys,
        )


def lowercase_words(words: AnnotatedPreTokens) -> AnnotatedPreTokens:
    characters, _, _, starts, ends, _ = words.pretokens
    lowered = np.where(characters & KIND_MASK == UPPER, characters - (UPPER - LOWER), characters)
    pretokens = words.pretokens._replace(characters=lowered)
    return words._replace(pretokens=pretokens, shapes=hash_shapes(lowered, starts, ends))


@kernel
def _hash_types(words: AnnotatedPreTokens, indices: Ints, spacing: Ints) -> Hashes:
    """Hash each pretoken's type: pretokens with equal hashes have the same inputs."""
    type_hashes = np.empty(len(indices), np.uint64)
    for i, pretoken in enumerate(indices):
        cased = extend_hash(words.pretokens.hashes[pretoken], words.shapes[pretoken])
        type_hashes[i] = extend_hash(cased, 4 * words.gazetteer_codes[pretoken] + spacing[i])
    return type_hashes


@kernel
def _hash_features(words: AnnotatedPreTokens, indices: Ints, spacing: Ints) -> Hashes:
    """Return feature keys [pretoken, column], with 0 for a feature that a pretoken lacks."""
    characters, _, _, starts, ends, hashes = words.pretokens
    keys = np.zeros((len(indices), FEATURE_COUNT), np.uint64)
    # A ring buffer of the last letters read.
    recent_letters = np.empty(MAX_AFFIX_LENGTH, np.int64)
    for i, pretoken in enumerate(indices):
        position, length, affix = starts[pretoken], 0, np.uint64(1)
        while position < ends[pretoken]:
            letter, position = read_letter(characters, position, ends[pretoken])
            recent_letters[length % MAX_AFFIX_LENGTH] = letter
            if length < MAX_AFFIX_LENGTH:
                keys[i, AFFIXES + 2 * length] = affix = extend_hash(affix, letter)
            length += 1
        affix = np.uint64(1)
        for distance in range(min(length, MAX_AFFIX_LENGTH)):
            letter = recent_letters[(length - 1 - distance) % MAX_AFFIX_LENGTH]
            keys[i, AFFIXES + 2 * distance + 1] = affix = extend_hash(affix, letter)
        keys[i, GAZETTEER], keys[i, SHAPE] = words.gazetteer_codes[pretoken], words.shapes[pretoken]
        keys[i, SPACING] = 4 * min(length, 12) + spacing[i]
        keys[i, WORD] = hashes[pretoken]
        keys[i, CASED_WORD] = extend_hash(hashes[pretoken], words.shapes[pretoken])
        for column in range(FEATURE_COUNT):
            if keys[i, column]:
                keys[i, column] = finalize_hash(extend_hash(keys[i, column], column))
    return keys


@kernel
def _build_letter_ids(pretokens: PreTokens, indices: Ints) -> Ints:
    letters = np.zeros((len(indices) + 1, MAX_CNN_LETTERS), np.int64)
    for i, pretoken in enumerate(indices):
        letter_ids = _hash_letters(
            pretokens.characters, pretokens.starts[pretoken], pretokens.ends[pretoken]
        )
        skipped = max(len(letter_ids) - MAX_CNN_LETTERS, 0)
        for position in range(len(letter_ids) - skipped):
            letters[i + 1, position] = letter_ids[
                position if position < MAX_CNN_LETTERS // 2 else position + skipped
            ]
    return letters


@kernel
def _hash_letters(characters: Characters, position: int, end: int) -> Ints:
    letter_ids, length = np.empty(end - position, np.int64), 0
    while position < end:
        is_capital = characters[position] & KIND_MASK == UPPER
        letter, position = read_letter(characters, position, end)
        letter_ids[length] = 1 + get_bucket(
            np.uint64(2 * letter + is_capital), LETTER_BUCKET_COUNT - 1
        )
        length += 1
    return letter_ids[:length]
