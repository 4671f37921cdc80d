"""Word co-occurrence counts, stored on disk in shards that each fit in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import kernel
from dunnock.formats.io.spool import SpillHandle
from dunnock.runtime.threads import map_in_order
from dunnock.tasks.vectors.corpus import BLOCK_SIZE, Vocabulary
from dunnock.tasks.vectors.settings import MAX_WORDS

SORT_BATCH_SIZE = 2**22
"""Number of word pairs sorted at a time."""
SHARD_SIZE = 2**22
"""Number of word pairs per shard, before duplicates are summed."""
MIN_SHARDS, MAX_SHARDS = 16, 2**12
TARGET_WORD_COUNT, MAX_PASSES = 10_000_000, 20
"""A smaller corpus is subsampled in several passes, so that few of its pairs are lost."""
_WORD_BITS, _DISTANCE_BITS = (MAX_WORDS - 1).bit_length(), 7


class Shard(NamedTuple):
    """Shard `s` of `n` holds every pair with `word % n == s`."""

    words: Array
    contexts: Array
    counts: Floats


class Cooccurrences:
    def __init__(self, vocabulary: Vocabulary, weights: Array, seed: int, threads: int) -> None:
        """Count each pair in both directions, with weight `weights[distance - 1]`."""
        pass_count = int(np.clip(TARGET_WORD_COUNT // vocabulary.corpus.word_count, 1, MAX_PASSES))
        pass_count = pass_count if vocabulary.is_subsampled else 1
        self._vocabulary, self._weights, self._seed = vocabulary, weights / pass_count, seed
        self._spill_file, block_count = (
            vocabulary.corpus.spill_file,
            pass_count * len(vocabulary.corpus.blocks),
        )
        pairs_per_block = 2 * len(weights) * BLOCK_SIZE
        self.shard_count = min(
            max(block_count * pairs_per_block // SHARD_SIZE, MIN_SHARDS), MAX_SHARDS
        )
        self._rows_per_shard = -(-len(vocabulary.words) // self.shard_count)
        blocks_per_group = max(SORT_BATCH_SIZE // pairs_per_block, 1)
        groups = (
            range(start, min(start + blocks_per_group, block_count))
            for start in range(0, block_count, blocks_per_group)
        )
        # [group, shard, (offset, size)]
        parts = np.array(list(map_in_order(self._count_pairs, groups, threads)))
        self._handles = list(map_in_order(self._merge_shard, parts.swapaxes(0, 1), threads))

    def load_shard(self, shard_index: int) -> Shard:
        pairs, counts = self._spill_file.get(self._handles[shard_index])
        words = (pairs >> _WORD_BITS) % self._rows_per_shard * self.shard_count + shard_index
        return Shard(words.astype(np.int32), (pairs % MAX_WORDS).astype(np.int32), counts)

    def __iter__(self) -> Iterator[Shard]:
        return map(self.load_shard, range(self.shard_count))

    def _count_pairs(self, blocks: range) -> Ints:
        encoded_pairs = np.empty(len(blocks) * 2 * len(self._weights) * BLOCK_SIZE, np.int64)
        rows, count = np.arange(len(self._vocabulary.words)), 0
        ranks = (
            rows % self.shard_count * self._rows_per_shard + rows // self.shard_count
        )  # Sorted by shard.
        for block in blocks:
            rng = np.random.default_rng([self._seed, block])
            sampled_block = self._vocabulary.sample_block(
                block % len(self._vocabulary.corpus.blocks), rng
            )
            count += _list_pairs(*sampled_block, ranks, len(self._weights), encoded_pairs[count:])
        encoded_pairs = encoded_pairs[:count]
        encoded_pairs.sort()
        pairs, counts = _sum_runs(
            encoded_pairs >> _DISTANCE_BITS, self._weights[encoded_pairs % 2**_DISTANCE_BITS]
        )
        split_indices = np.searchsorted(
            pairs, np.arange(1, self.shard_count) * self._rows_per_shard << _WORD_BITS
        )
        parts = zip(np.split(pairs, split_indices), np.split(counts, split_indices), strict=True)
        # An array saves memory: a large corpus has millions of handles.
        return np.array(list(map(self._spill_file.put, parts)))

    def _merge_shard(self, handles: Ints) -> SpillHandle:
        parts: list[tuple[Ints, Floats]] = []
        for handle in handles.tolist():
            parts.append(self._spill_file.get(SpillHandle(*handle)))
            if sum(len(pairs) for pairs, _ in parts[1:]) > SHARD_SIZE:
                parts = [_merge_counts(parts)]
        return self._spill_file.put(_merge_counts(parts))


def _merge_counts(parts: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    pairs, counts = map(np.concatenate, zip(*parts, strict=True))
    # The stable sort exploits the runs that are already sorted.
    order = np.argsort(pairs, kind="stable")
    return _sum_runs(pairs[order], counts[order])


@kernel
def _list_pairs(
    words: Array, line_offsets: Array, ranks: Ints, window: int, encoded_pairs: Ints
) -> int:
    count = 0
    for line in range(len(line_offsets) - 1):
        for index in range(line_offsets[line], line_offsets[line + 1]):
            for context_index in range(max(index - window, line_offsets[line]), index):
                for word, context in (
                    (words[index], words[context_index]),
                    (words[context_index], words[index]),
                ):
                    pair = ranks[word] << _WORD_BITS | context
                    encoded_pairs[count] = pair << _DISTANCE_BITS | index - context_index - 1
                    count += 1
    return count


@kernel
def _sum_runs(pairs: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Return the unique values of the sorted `pairs` and their summed `counts`.

    Both arrays are overwritten.
    """
    last, total = -1, 0.0
    for i in range(len(pairs)):
        if last < 0 or pairs[i] != pairs[last]:
            last, total = last + 1, 0.0
        total += counts[i]
        pairs[last], counts[last] = pairs[i], total
    return pairs[: last + 1], counts[: last + 1]
