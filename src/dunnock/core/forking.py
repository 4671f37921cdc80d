"""Delay a fork until no other thread is loading a model or predicting.

A child inherits each lock in the state that it had at the fork, but not the thread that would
release it. That applies to module import locks, Numba's compiler lock and the mutexes inside ONNX
Runtime and tokenizers, most of which cannot be reset from Python. So each thread holds a lock of
its own around such work, and a fork first acquires all of them.
"""

# Hooks run in reverse order of registration. These two modules take a lock before a fork, and must
# do so after `_acquire_locks`, because a thread that it waits for may need that lock.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import time
from contextlib import ExitStack
from weakref import WeakSet

_INITIAL_TIMEOUT_SECONDS = 0.05
_registry_lock = threading.RLock()
_registered_locks = WeakSet[threading.RLock]()


def register_lock(lock: threading.RLock) -> None:
    """Make every fork wait until no other thread holds `lock`."""
    with _registry_lock:
        _registered_locks.add(lock)


class _ForkGuard(threading.local):
    """`with fork_guard.lock:` delays forks by other threads. Only a fork contends for the lock."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.acquired_locks = ExitStack()
        register_lock(self.lock)


fork_guard = _ForkGuard()


def _acquire_locks() -> None:
    """Back off after a timeout: the awaited thread may itself wait for a lock acquired here."""
    timeout = _INITIAL_TIMEOUT_SECONDS
    while not _try_acquire_locks(timeout):
        time.sleep(_INITIAL_TIMEOUT_SECONDS)
        timeout *= 2


def _try_acquire_locks(timeout: float) -> bool:
    with ExitStack() as stack:
        stack.enter_context(_registry_lock)
        for lock in list(_registered_locks):
            if not lock.acquire(timeout=timeout):
                return False
            stack.callback(lock.release)
        fork_guard.acquired_locks = stack.pop_all()
    return True


def _release_locks() -> None:
    fork_guard.acquired_locks.close()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
