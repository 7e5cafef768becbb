"""Runs compiled chunks of work on as many threads as BLAS may use.

Compiled functions are serial and release the GIL. Python threads run them side by side, which
stays safe under the caller's own threads and after a fork.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy  # noqa: F401  (loads the BLAS whose limit is read)
from threadpoolctl import ThreadpoolController

_Result = TypeVar("_Result")
_this_thread = threading.local()


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)
        # threadpoolctl 3.8 ignores every other thread until the first one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="steadfit")


class _BlasLimit:
    """Holds BLAS to one thread. The limit is the process's, so its holders are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.allowed: list[int] = []

    def thread_count(self) -> int:
        with self.lock:
            allowed = self.allowed if self.holders else [lib.num_threads for lib in _blas()]
        # Apple's Accelerate reports no limit.
        return min(allowed or [int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)])

    def acquire(self) -> None:
        with self.lock:
            if not self.holders:
                self.allowed = [library.num_threads for library in _blas()]
                _set_blas([1] * len(self.allowed))
            self.holders += 1

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                _set_blas(self.allowed)

    def restart_after_fork(self) -> None:
        self.lock = threading.Lock()
        self.holders = min(self.holders, 1)
        if self.holders:
            self.release()


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_limit.restart_after_fork)


def thread_count() -> int:
    """How many threads the calling thread's work may use."""
    return 1 if getattr(_this_thread, "serial", False) else _limit.thread_count()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that its spinning workers do not compete with the pool."""
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's work off the pool: for callers that are already one of many workers."""
    before = getattr(_this_thread, "serial", False)
    _this_thread.serial = True
    try:
        yield
    finally:
        _this_thread.serial = before


def map_chunks(work: Callable[[int, int], _Result], count: int, size: int) -> list[_Result]:
    """`work(start, stop)` for each run of `size` items out of `count`, in order.

    The chunks do not depend on the thread count, so neither does the result. The calling thread
    takes its share and sees Ctrl-C between chunks. A single chunk skips the pool.
    """
    if count <= size:
        return [work(0, count)]
    starts = range(0, count, size)
    waiting = list(reversed(starts))
    results: dict[int, _Result] = {}

    def drain() -> None:
        try:
            with serial():
                while True:
                    try:
                        start = waiting.pop()
                    except IndexError:
                        return
                    results[start] = work(start, min(start + size, count))
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

    helpers = [_pool().submit(drain) for _ in range(min(thread_count(), len(starts)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[start] for start in starts]
