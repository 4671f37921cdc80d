"""Train on data that exceeds memory, in shards that are each sampled from the whole data.

Features, the vocabulary and any held-out split are computed from the first shard.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from dunnock.config.task_settings import TaskSettings
from dunnock.core.messages import format_count, log
from dunnock.formats.examples import Dataset, Example
from dunnock.formats.io.directories import list_files
from dunnock.formats.io.spool import Shard, SpillFile, SpillHandle, SpooledSource
from dunnock.formats.labels import fold_case
from dunnock.formats.options import ReadOptions
from dunnock.formats.pairs import AlignedFiles
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import DataRecord
from dunnock.tasks.task import Task
from dunnock.workflows.sources import collect_examples, create_data_record

SHARDS_AT_THRESHOLD = 4
COMPRESSION_RATIOS = {".gz": 4, ".parquet": 3, ".xlsx": 3}
"""The approximate ratio of text size to file size, by suffix."""


class ShardedDataset:
    def __init__(
        self, sources: Sequence[Source], size: int, settings: TaskSettings, spill_directory: Path
    ) -> None:
        shard_size = max(int(1e6 * settings.stream_above) // SHARDS_AT_THRESHOLD, 1)
        self._shard_count, self._spill_file = -(-size // shard_size), SpillFile(spill_directory)
        self.sources = [
            SpooledSource(source, self._spill_file, self._shard_count, shard_size)
            for source in sources
        ]
        self._spill_handles: list[SpillHandle] = []
        self.example_count = self.character_count = 0
        """These counts and `label_counts` exclude the first shard."""
        self.label_counts = Counter[str]()
        self.records: list[DataRecord] = []

    @classmethod
    def create_if_needed(
        cls, sources: Sequence[Source], settings: TaskSettings, spill_directory: Path
    ) -> Self | None:
        size = sum(map(_estimate_size, sources))
        return (
            cls(sources, size, settings, spill_directory)
            if size > 1e6 * settings.stream_above
            else None
        )

    @property
    def extra_shard_count(self) -> int:
        """The number of shards after the first."""
        return len(self._spill_handles)

    def scan_shards(
        self,
        task: Task[Any, Any, Any],
        first_shard: Sequence[Dataset[Any]],
        options: ReadOptions,
        known_labels: Sequence[str],
    ) -> None:
        """Read the remaining shards before training, so that an invalid row fails early.

        An example with a coverage key, such as a label, that `first_shard` lacks is moved there.
        """
        self.records = [create_data_record(dataset, "train") for dataset in first_shard]
        covered_keys = {
            key
            for example in collect_examples(first_shard)
            for key in task.get_coverage_keys(example)
        }
        spellings = [
            *known_labels,
            *sorted(
                {
                    label
                    for example in collect_examples(first_shard)
                    for label in task.get_labels(example)
                }
            ),
        ]
        for shard_index in range(1, self._shard_count):
            shard_examples = []
            for index, dataset in self._read_shard(task, shard_index, first_shard, options):
                (dataset,) = fold_case([dataset], spellings)
                self._update_record(index, dataset)
                for example in dataset.examples:
                    if covered_keys.issuperset(
                        coverage_keys := list(task.get_coverage_keys(example))
                    ):
                        shard_examples.append(example)
                    else:
                        first_shard[index].examples.append(example)
                        covered_keys.update(coverage_keys)
                        spellings += task.get_labels(example)
            self.label_counts.update(
                label for example in shard_examples for label in task.get_labels(example)
            )
            self.example_count += len(shard_examples)
            self.character_count += sum(example.get_size() for example in shard_examples)
            self._spill_handles += [self._spill_file.put(shard_examples)] if shard_examples else []
        log.info("The remaining shards have %s.", format_count(self.example_count, "example"))

    def load_shard(self, shard_index: int, held_out: Sequence[Example[Any]]) -> list[Example[Any]]:
        """Load a shard, without examples that share a text or a group with `held_out`."""
        held_out_keys = set(map(Example.compute_duplicate_key, held_out))
        held_out_groups = {example.group for example in held_out} - {None}
        examples: list[Example[Any]] = self._spill_file.get(self._spill_handles[shard_index])
        return [
            example
            for example in examples
            if example.group not in held_out_groups
            and example.compute_duplicate_key() not in held_out_keys
        ]

    def _read_shard(
        self,
        task: Task[Any, Any, Any],
        shard_index: int,
        first_shard: Sequence[Dataset[Any]],
        options: ReadOptions,
    ) -> Iterator[tuple[int, Dataset[Any]]]:
        for index, (source, first_dataset) in enumerate(
            zip(self.sources, first_shard, strict=True)
        ):
            if source.has_shard(shard_index):
                yield index, task.read(Shard(source, shard_index), options, first_dataset.options)

    def _update_record(self, index: int, dataset: Dataset[Any]) -> None:
        record = self.records[index]
        record.examples += len(dataset.examples)
        record.sha256 = hashlib.sha256((record.sha256 + dataset.sha256).encode()).hexdigest()


def _estimate_size(source: Source) -> int:
    """Estimate the text size in bytes. Piped and in-memory sources count as 0."""
    if isinstance(source, AlignedFiles):
        return _estimate_size(source.source) + _estimate_size(source.target)
    if not isinstance(source, str | PathLike) or not str(source):
        return 0
    paths = list_files(Path(source)) if Path(source).is_dir() else [Path(source)]
    return sum(
        path.stat().st_size * COMPRESSION_RATIOS.get(path.suffix.lower(), 1)
        for path in paths
        if path.is_file()
    )
