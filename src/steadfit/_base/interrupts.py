"""Holds Ctrl-C back during work that cannot be left half done, such as loading a library."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_waiting: list[Callable[[], object]] = []


@contextmanager
def held() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, or when another `held` block starts within it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
    elif isinstance(handler, partial) and handler.func is _postpone:
        _deliver()
        yield
    else:
        signal.signal(signal.SIGINT, partial(_postpone, handler))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            _deliver()


def _postpone(handler: Callable[..., object], *call: object) -> None:
    _waiting[:] = [partial(handler, *call)]


def _deliver() -> None:
    if _waiting:
        _waiting.pop()()
