"""Splits a stream of model inputs into batches."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from dunnock.core.modality import Modality
from dunnock.text.modality import TEXT

MAX_BATCH_SIZE = 1024


def batch_inputs[I](
    values: Iterable[Any], modality: Modality[I], target_size: int, batch_size: int = 16
) -> Iterator[list[I]]:
    """Convert `values` and yield them in order, with little read-ahead.

    The sizes in a batch sum to about `target_size`. The first batch has up to `batch_size` values.
    """
    values = iter(values)
    while batch := list(islice(values, batch_size)):
        # Fast path: no Python call per text.
        if modality is TEXT and all(issubclass(kind, str) for kind in set(map(type, batch))):
            sizes = list(map(len, batch))
        else:
            batch = list(map(modality.convert_value, batch))
            sizes = list(map(modality.get_size, batch))
        total_size = sum(sizes) + 1
        if total_size <= 2 * target_size:
            yield batch
        else:
            blocks = np.cumsum(sizes) // target_size
            offsets = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(batch)]
            yield from (batch[start:end] for start, end in pairwise(offsets))
        batch_size = max(
            1, min(batch_size * target_size // total_size, 8 * batch_size, MAX_BATCH_SIZE)
        )


def batch_texts(texts: Iterable[str], batch_characters: int) -> Iterator[list[str]]:
    return batch_inputs(texts, TEXT, batch_characters)
