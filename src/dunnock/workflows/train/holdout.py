"""Stratified dev splits and cross-validation folds that do not depend on the order of the rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

from dunnock.core.messages import log
from dunnock.formats.examples import Example

TARGET_DEV_SIZE = 200
"""Small data holds out up to twice the requested fraction to reach this many examples."""
MAX_DEV_SIZE = 10_000

type Cluster = list[int]
"""Indices of examples that must stay on one side of a split: a group, or duplicates."""


def hold_out[E: Example[Any]](
    examples: Sequence[E],
    get_labels: Callable[[E], Sequence[str]],
    fraction: float,
    version: int = 2,
) -> tuple[list[E], list[E]]:
    """Split `examples` into train and dev. `version` is the setting `split_version`.

    Groups and duplicates stay together, and every label keeps a training example.
    """
    size = len(examples)
    fraction = min(
        max(fraction, min(2 * fraction, TARGET_DEV_SIZE / size)), MAX_DEV_SIZE / size, 0.5
    )
    indices = _select_dev_indices(_stratify(examples, get_labels), fraction, version)
    if not indices:
        ungrouped_strata = _stratify(examples, get_labels, use_groups=False)
        if indices := _select_dev_indices(ungrouped_strata, fraction, version):
            log.warning("There are too few groups or documents to hold one out, so they are split.")
    return _partition(examples, indices)


def split_folds[E: Example[Any]](
    examples: Sequence[E], get_labels: Callable[[E], Sequence[str]], fold_count: int
) -> list[tuple[list[E], list[E]]]:
    """Return train and dev for each of up to `fold_count` stratified folds."""
    folds: list[set[int]] = [set() for _ in range(fold_count)]
    for cluster in chain.from_iterable(_stratify(examples, get_labels)):
        min(folds, key=len).update(cluster)
    splits = (_partition(examples, indices) for indices in folds)
    return [(train, dev) for train, dev in splits if train and dev]


def _stratify[E: Example[Any]](
    examples: Sequence[E], get_labels: Callable[[E], Sequence[str]], *, use_groups: bool = True
) -> list[list[Cluster]]:
    """Assign each cluster to its rarest label. Rare labels come first, and clusters by hash."""
    clusters = defaultdict(list)
    for index, example in enumerate(examples):
        is_grouped = use_groups and example.group is not None
        clusters[
            is_grouped, example.group if is_grouped else example.compute_duplicate_key()
        ].append(index)

    counts = Counter(label for example in examples for label in get_labels(example))
    strata = defaultdict(list)
    for cluster in clusters.values():
        labels = (label for index in cluster for label in get_labels(examples[index]))
        rarest = min(((counts[label], label) for label in labels), default=(len(examples), ""))
        strata[rarest].append(cluster)
    for stratum in strata.values():
        stratum.sort(key=lambda cluster: min(_hash_text(examples[index]) for index in cluster))
    return [strata[key] for key in sorted(strata)]


def _select_dev_indices(strata: list[list[Cluster]], fraction: float, version: int) -> set[int]:
    """Take `fraction` of each stratum, rounded to whole clusters.

    The rounding error carries over to the next stratum, so that labels whose own quota is below
    one example are together represented in proportion. Version 1 discards it.
    """
    indices: set[int] = set()
    quota = 0.0
    for stratum in (stratum for stratum in strata if len(stratum) > 1):
        quota = (quota if version > 1 else 0) + fraction * sum(map(len, stratum))
        for cluster in stratum[:-1]:  # The last one stays in train, so that its label is learned.
            if len(cluster) < 2 * quota:
                indices.update(cluster)
                quota -= len(cluster)
    return indices


def _partition[E: Example[Any]](
    examples: Sequence[E], dev_indices: set[int]
) -> tuple[list[E], list[E]]:
    """A text that also occurs in another group, outside `dev_indices`, stays in train."""
    keys = list(map(Example.compute_duplicate_key, examples))
    train_keys = {key for index, key in enumerate(keys) if index not in dev_indices}
    train = [example for example, key in zip(examples, keys, strict=True) if key in train_keys]
    dev = [example for example, key in zip(examples, keys, strict=True) if key not in train_keys]
    return train, dev


def _hash_text(example: Example[Any]) -> bytes:
    return blake2b(
        example.compute_duplicate_key().encode(errors="surrogatepass"), digest_size=8
    ).digest()
