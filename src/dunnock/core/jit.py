"""Numba decorators. Kernels are cached on disk where possible, and release the GIL."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from dunnock.core.forking import register_lock

register_lock(global_compiler_lock._lock)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, without fastmath, so that results are reproducible."""
    return _compile(function)


def vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, but allow reassociation, so that reductions can be vectorized."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "nnan"})


def inner_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` to be inlined, without reference counting. It cannot allocate."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # No writable cache directory: compile in every process.
    with suppress(RuntimeError):
        dispatcher._cache = _DependencyAwareCache(function)
    return cast(F, dispatcher)


class _DependencyAwareCache(FunctionCache):  # type: ignore[misc]
    """Also invalidated by changes to imported kernels. Numba checks only the kernel's own file."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        files = sorted(_collect_source_files(self._py_func, set()))
        file_versions = [(file.stat().st_mtime_ns, file.stat().st_size) for file in files]
        return (*super()._index_key(signature, codegen), *file_versions)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk must not stop a prediction.
            super().save_overload(signature, compiled)


def _collect_source_files(function: Callable[..., Any], visited_files: set[Path]) -> set[Path]:
    file = Path(inspect.getfile(function))
    if file not in visited_files:
        visited_files.add(file)
        for value in function.__globals__.values():
            if isinstance(value, Dispatcher):
                _collect_source_files(value.py_func, visited_files)
            elif isinstance(value, _Intrinsic):
                visited_files.add(Path(inspect.getfile(value._defn)))
    return visited_files
