"""Out-of-core data: rows are spilled to disk in blocks and loaded one shard at a time."""

import pickle
import random
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dunnock.core.errors import DataError
from dunnock.core.files import attach_error_path
from dunnock.formats.readers import Source, SourceOpener, Table, TableSource
from dunnock.formats.tables.rows import Row

BLOCKS_PER_SHARD = 256
"""Enough blocks, sampled from the entire source, to shuffle a file that is sorted by label."""
FIRST_BLOCK_ROWS = 24
"""The size of the first block, which must contain any title and header."""


class SpillHandle(NamedTuple):
    offset: int
    size: int


class SpillFile:
    """An anonymous temporary file of pickles, deleted with this object.

    Unpickling is safe because only this process can write to the file.
    """

    def __init__(self, directory: Path) -> None:
        # The system temporary directory may be tmpfs.
        directory.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._directory, self._lock = directory, threading.Lock()

    def put(self, value: object) -> SpillHandle:
        data = pickle.dumps(value)
        with self._lock, attach_error_path(self._directory):
            handle = SpillHandle(self._file.seek(0, 2), self._file.write(data))
            self._file.flush()
        return handle

    def get(self, handle: SpillHandle) -> Any:
        with self._lock:
            self._file.seek(handle.offset)
            data = self._file.read(handle.size)
        return pickle.loads(data)

    def __del__(self) -> None:
        with suppress(AttributeError, OSError):  # It was never opened, or the disk is full.
            self._file.close()


@dataclass
class SpooledSource(TableSource):
    """A source in `shard_count` shards. `build_table` spills all rows and returns shard 0."""

    source: Source
    spill_file: SpillFile
    shard_count: int
    shard_bytes: int
    _shards: list[list[SpillHandle]] = field(default_factory=list)
    _table: Table | None = None

    def build_table(self, open_source: SourceOpener) -> Table:
        with open_source(self.source) as table:
            blocks = list(self._spill_rows(iter(table.rows)))
        # The first block stays in the first shard, because layout detection uses the first rows.
        shuffled = blocks[:1] + random.Random(0).sample(blocks[1:], len(blocks[1:]))
        self._shards = [
            sorted(shuffled[index :: self.shard_count]) for index in range(self.shard_count)
        ]
        self._table = table
        if table.file:
            table.file.notes.append(f"streamed: the first of {self.shard_count} portions")
        return self.get_shard(0)

    def get_shard(self, index: int) -> Table:
        assert self._table is not None
        rows = (row for block in self._shards[index] for row in self.spill_file.get(block))
        return replace(self._table, rows=rows, is_continued=index > 0)

    def has_shard(self, index: int) -> bool:
        return bool(self._shards[index])

    def _spill_rows(self, rows: Iterator[Row]) -> Iterator[SpillHandle]:
        row_count = FIRST_BLOCK_ROWS
        while block := list(islice(rows, row_count)):
            for _, cells in block:
                if isinstance(cells, DataError):
                    raise cells
            yield (handle := self.spill_file.put(block))
            target_bytes = self.shard_bytes // BLOCKS_PER_SHARD
            row_count = max(1, min(row_count * target_bytes // handle.size, 8 * row_count))


@dataclass
class Shard(TableSource):
    spooled: SpooledSource
    index: int

    def build_table(self, open_source: SourceOpener) -> Table:
        return self.spooled.get_shard(self.index)
