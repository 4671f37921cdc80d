"""Single-pass corpus reading: word counts are kept in memory, and word ids are stored on disk."""

import hashlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats, Hashes, Ints
from dunnock.core.jit import kernel
from dunnock.formats.io.spool import SpillFile, SpillHandle
from dunnock.text.hashing import get_bucket
from dunnock.text.pretokenizer import get_token_indices, pretokenize
from dunnock.text.word_keys import MAX_WORD_LENGTH, merge_pretokens

BLOCK_SIZE = 2**15
"""Words per block. A block is the unit of shuffling and of a thread's work."""
LINE_END = 0
"""The word id that marks the end of a line."""
SKIPPED, BREAK = -2, -1


class Corpus:
    def __init__(self, directory: Path) -> None:
        self.spill_file = SpillFile(directory)
        self.blocks: list[SpillHandle] = []
        self.spellings = [""]
        self.word_count, self.has_word_pairs = 0, False
        self._keys, self._counts = np.zeros(2**10, np.uint64), np.zeros(2**10, np.int64)
        self._slots = np.zeros(2**11, np.int32)
        self._pending_ids = np.empty(0, np.int32)
        self._digest = hashlib.sha256()

    @property
    def counts(self) -> Ints:
        return self._counts[: len(self.spellings)]

    def add_texts(self, texts: Sequence[str], *, tokenized: bool) -> None:
        pretokens, known_count = pretokenize(texts), len(self.spellings)
        pretokens = (
            merge_pretokens(pretokens, get_token_indices(texts, pretokens))
            if tokenized
            else pretokens
        )
        self._ensure_capacity(known_count + len(pretokens.hashes))
        word_ids, first_indices = _assign_ids(
            pretokens.hashes, self._slots, self._keys, self._counts, known_count
        )
        joined_text = "".join(texts)
        ends = np.minimum(
            pretokens.ends[first_indices], pretokens.starts[first_indices] + MAX_WORD_LENGTH + 1
        )
        for start, end in zip(pretokens.starts[first_indices].tolist(), ends.tolist(), strict=True):
            self.spellings.append(unicodedata.normalize("NFC", joined_text[start:end].lower()))
        self.word_count += len(word_ids)
        line_ends = pretokens.offsets[1:][np.diff(pretokens.offsets) > 0]
        self.has_word_pairs |= len(line_ends) < len(word_ids)
        self._pending_ids = np.concatenate(
            [self._pending_ids, np.insert(word_ids, line_ends, LINE_END)]
        )
        while len(self._pending_ids) >= BLOCK_SIZE:
            self._flush_block()

    def finish_source(self) -> str:
        """Flush pending ids and return the SHA-256 digest of the data added since the last call."""
        if len(self._pending_ids):
            self._flush_block()
        self._digest.update(self._keys[: len(self.spellings)].tobytes())
        digest, self._digest = self._digest, hashlib.sha256()
        return digest.hexdigest()

    def _flush_block(self) -> None:
        block, self._pending_ids = self._pending_ids[:BLOCK_SIZE], self._pending_ids[BLOCK_SIZE:]
        self.blocks.append(self.spill_file.put(block))
        self._digest.update(block.tobytes())

    def _ensure_capacity(self, size: int) -> None:
        if size > len(self._keys):
            padding = 2 ** size.bit_length() - len(self._keys)
            self._keys = np.pad(self._keys, (0, padding))
            self._counts = np.pad(self._counts, (0, padding))
            self._slots = np.zeros(2 * len(self._keys), np.int32)
            known_keys = self._keys[1 : len(self.spellings)].copy()
            _assign_ids(known_keys, self._slots, self._keys, np.zeros_like(self._counts), 1)


@kernel
def _assign_ids(
    word_keys: Hashes, slots: Array, keys: Hashes, counts: Ints, known_count: int
) -> tuple[Array, Ints]:
    """Assign ids to `word_keys` and update `counts`.

    Return the ids and the index of the first occurrence of each new word.
    """
    word_ids, first_indices, new_count = (
        np.empty(len(word_keys), np.int32),
        np.empty(len(word_keys), np.int64),
        0,
    )
    for i in range(len(word_keys)):
        slot = get_bucket(word_keys[i], len(slots))
        while slots[slot] and keys[slots[slot]] != word_keys[i]:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            slots[slot], keys[known_count + new_count], first_indices[new_count] = (
                known_count + new_count,
                word_keys[i],
                i,
            )
            new_count += 1
        word_ids[i] = slots[slot]
        counts[slots[slot]] += 1
    return word_ids, first_indices[:new_count]


class SampledBlock(NamedTuple):
    """A block after subsampling. Context windows do not cross line boundaries."""

    words: Array
    """Vocabulary row indices."""
    line_offsets: Array
    """The start of each line, followed by the end of the last."""


class Vocabulary:
    """The words of a corpus that get vectors, in descending order of frequency."""

    def __init__(self, corpus: Corpus, min_count: int, max_words: int, sample: float) -> None:
        self.corpus, self.is_subsampled = corpus, sample > 0
        lengths = np.fromiter(map(len, corpus.spellings), np.int64)
        counts = corpus.counts * (lengths <= MAX_WORD_LENGTH)
        kept_ids = np.argsort(-counts, kind="stable")[: min((counts >= min_count).sum(), max_words)]
        self.words = [corpus.spellings[word_id] for word_id in kept_ids.tolist()]
        self.counts = counts[kept_ids]
        self._rows = np.full(len(counts), SKIPPED, np.int32)
        self._rows[kept_ids], self._rows[LINE_END] = np.arange(len(kept_ids)), BREAK
        self._keep_probabilities = np.zeros(len(counts), np.float32)
        threshold_ratios = sample * self.counts.sum() / self.counts
        self._keep_probabilities[kept_ids] = (
            np.sqrt(threshold_ratios) + threshold_ratios if sample else 1
        )

    def sample_block(self, block_index: int, rng: np.random.Generator) -> SampledBlock:
        """Load a block, drop out-of-vocabulary words and randomly subsample frequent ones."""
        word_ids = self.corpus.spill_file.get(self.corpus.blocks[block_index])
        draws = rng.random(len(word_ids), np.float32)
        return SampledBlock(*_subsample(word_ids, self._rows, self._keep_probabilities, draws))


@kernel
def _subsample(
    word_ids: Array, rows: Array, keep_probabilities: Floats, draws: Floats
) -> tuple[Array, Array]:
    words, line_offsets = (
        np.empty(len(word_ids) + 1, np.int32),
        np.empty(len(word_ids) + 2, np.int32),
    )
    line_offsets[0] = count = line = 0
    for i in range(len(word_ids)):
        words[count], line_offsets[line + 1] = rows[word_ids[i]], count
        count += draws[i] < keep_probabilities[word_ids[i]]
        line += word_ids[i] == LINE_END
    line_offsets[line + 1] = count
    return words[:count], line_offsets[: line + 2]
