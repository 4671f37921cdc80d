"""Thread counts within the process's CPU quota, and a parallel map for GIL-free work."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from dunnock.core.errors import SettingsError

CGROUP = Path("/sys/fs/cgroup")

# PyTorch's OpenMP threads busy-wait at barriers, which makes training ten times slower on a loaded
# machine. GOMP_SPINCOUNT must be set before PyTorch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def resolve_thread_count(requested: int | None = None) -> int:
    """Return `requested`, else DUNNOCK_THREADS, else the number of CPUs available."""
    value = str(os.environ.get("DUNNOCK_THREADS", "") if requested is None else requested)
    if not value:  # Distributed processes on one machine share its CPUs.
        return max(count_available_cpus() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    if not value.isdecimal() or int(value) < 1:
        raise SettingsError(f"threads (--threads, DUNNOCK_THREADS) must be 1 or more, not {value}.")
    return int(value)


def get_world_size_and_rank() -> tuple[int, int]:
    """Return the world size and rank set by a launcher such as `torchrun`, or (1, 0)."""
    world_size = int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1
    return world_size, int(os.environ.get("RANK", 0)) if world_size > 1 else 0


def count_available_cpus() -> int:
    """Return the CPU count, capped by the cgroup quota: a container sees all the host's CPUs."""
    cpu_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / f).read_text() for f in files).split())
            if quota > 0:
                return min(cpu_count, math.ceil(quota / period))
    return cpu_count


def map_in_order[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """A lazy parallel `map` that prefetches two items per thread and joins its threads on exit."""
    items = iter(items)
    yield from map(function, islice(items, None if threads == 1 else 1))  # One item needs no pool.
    for second_item in items:
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[R]] = deque()
            for item in chain([second_item], items):
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
