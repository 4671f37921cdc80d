"""Warm start from a base model's weights, for a network that may have more words and labels."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import nn

from dunnock.core.arrays import Array, Arrays, Ints
from dunnock.runtime.weights import dequantize

IndexMaps = Mapping[str, Sequence[Ints | None]]
"""For each resized parameter or module, the new indices of its old rows and columns."""


def load_resized_weights(network: nn.Module, arrays: Arrays, index_maps: IndexMaps) -> None:
    """Copy `arrays` into `network`. New rows and columns keep their initial values."""
    for name, weight in network.named_parameters():
        old = dequantize(arrays, name) if arrays[name].ndim == 2 else arrays[name]
        axis_maps = index_maps.get(name) or index_maps.get(name.rpartition(".")[0]) or ()
        axes = [np.arange(size) for size in old.shape]
        for axis, indices in enumerate(axis_maps[: old.ndim]):
            axes[axis] = axes[axis] if indices is None else indices
        weight.detach().numpy()[np.ix_(*axes)] = old


def map_indices(old: Sequence[str], new: Sequence[str]) -> Ints:
    index_by_name = {name: i for i, name in enumerate(new)}
    return np.array([index_by_name[name] for name in old], np.int64)


def map_key_indices(old: Array, new: Array) -> Ints:
    """Return the indices of `old` keys in `new`. Both are sorted as unsigned hashes."""
    return np.searchsorted(new.view(np.uint64), old.view(np.uint64))


def map_embedding_rows(arrays: Arrays, tables: Arrays) -> Ints:
    """Return the row map of the `WordEmbedding` named `embedding`, whose row 0 has no key."""
    return np.append(0, map_key_indices(arrays["embedding.keys"], tables["keys"]) + 1)
