import os
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnock import SettingsError
from dunnock.runtime import threads
from dunnock.runtime.batching import batch_texts


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_thread_count_follows_the_cgroup_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(threads, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("DUNNOCK_THREADS", raising=False)
    assert threads.resolve_thread_count() == expected


def test_argument_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("DUNNOCK_THREADS", "5")
    assert (threads.resolve_thread_count(), threads.resolve_thread_count(3)) == (5, 3)
    with pytest.raises(SettingsError, match="1 or more"):
        threads.resolve_thread_count(0)


@pytest.mark.parametrize("size", [1, 3])
def test_the_pool_is_lazy_and_keeps_order(size):
    source = count()
    assert list(islice(threads.map_in_order(abs, source, size), 20)) == list(range(20))
    assert next(source) <= 21 + 2 * size


@given(st.lists(st.integers(0, 300), max_size=100))
def test_batches_keep_every_text_and_stay_small(lengths):
    texts = ["x" * length for length in lengths]
    batches = list(batch_texts(texts, 100))
    assert [text for batch in batches for text in batch] == texts
    assert all(batch and sum(map(len, batch[1:])) <= 200 for batch in batches)
