"""Runs compiled chunks of work on as many threads as BLAS may use.

Compiled functions are serial and release the GIL. Python threads run them side by side, which
stays safe under the caller's own threads and after a fork.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

from steadfit._base.blas import allowed_threads, serial_worker
from steadfit._base.blas import serial_blas as serial_blas

_Result = TypeVar("_Result")
_this_thread = threading.local()


@cache
def _pool() -> futures.Executor:
    return futures.ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="steadfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    """How many threads the calling thread's work may use."""
    return 1 if getattr(_this_thread, "serial", False) else allowed_threads()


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

    def help_out() -> None:
        with serial_worker():
            drain()

    helpers = []
    with suppress(RuntimeError):  # Once the main thread has ended, a pool takes no more work.
        for _ in range(min(thread_count(), len(starts)) - 1):
            helpers.append(_pool().submit(help_out))
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[start] for start in starts]
