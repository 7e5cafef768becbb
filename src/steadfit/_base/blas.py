"""Reads BLAS's thread limit, and holds it at one while steadfit's own threads work.

OpenBLAS has one limit for the process, so its holders are counted. MKL, and any BLAS on OpenMP, has
one for each thread, which that thread sets and restores.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401  (loads the BLAS whose limit is read)
from threadpoolctl import ThreadpoolController


def _libraries() -> list[Any]:
    return _find_libraries("scipy.linalg._fblas" in sys.modules)


@cache
def _find_libraries(has_scipy: bool) -> list[Any]:
    """The search takes milliseconds, so it is repeated only once SciPy has loaded its own BLAS."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # threadpoolctl 3.8 ignores every other thread until the first one lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _Limit:
    """One thread for some libraries, for as long as anyone holds it."""

    def __init__(self) -> None:
        self.holders = 0
        self.before: dict[str, tuple[Any, int]] = {}

    def acquire(self, libraries: list[Any]) -> None:
        self.holders += 1
        for library in libraries:
            if library.filepath not in self.before:
                self.before[library.filepath] = library, library.num_threads
                _set_threads(library, 1)

    def release(self) -> None:
        self.holders = max(self.holders - 1, 0)
        while self.before and not self.holders:
            _set_threads(*self.before.popitem()[1])


class _ThreadLimit(_Limit, threading.local):
    """Each thread has its own."""


_lock, _of_process, _of_thread = threading.Lock(), _Limit(), _ThreadLimit()


def allowed_threads() -> int:
    """The threads that BLAS may use when steadfit is not holding it back."""
    with _lock:
        before = _of_process.before | _of_thread.before
        counts = [
            before[library.filepath][1] if library.filepath in before else library.num_threads
            for library in _libraries()
        ]
    # Apple's Accelerate reports no limit.
    return min(counts or [int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)])


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that its spinning workers do not compete with the pool."""
    libraries = _libraries()
    try:
        with _lock:
            _of_process.acquire([each for each in libraries if not _is_per_thread(each)])
        _of_thread.acquire([each for each in libraries if _is_per_thread(each)])
        yield
    finally:
        _of_thread.release()
        with _lock:
            _of_process.release()


@contextmanager
def serial_worker() -> Iterator[None]:
    """For a thread of the pool: the limits that its caller cannot set for it."""
    try:
        _of_thread.acquire([each for each in _libraries() if _is_per_thread(each)])
        yield
    finally:
        _of_thread.release()


def _restart_after_fork() -> None:
    global _lock
    _lock, _of_process.holders = threading.Lock(), 0
    _of_process.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)
