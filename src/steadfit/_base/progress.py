"""Shows that long work is under way, on standard error and only if someone is watching."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

_QUIET_SECONDS = 1.0  # Shorter work shows nothing.
_lock = threading.Lock()


def on_terminal() -> bool:
    """Whether standard error is a terminal."""
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


def tell(message: str) -> None:
    """Print one line on a terminal or in a notebook."""
    if on_terminal() or type(sys.stderr).__module__.startswith("ipykernel"):
        print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(task: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar on a terminal while the block runs. Call what it yields after each of `total` steps."""
    if not on_terminal():
        yield lambda: None
        return
    display = _display()
    bar = display.add_task(task, total=total)
    timer = threading.Timer(_QUIET_SECONDS, _follow_tasks)
    timer.start()
    try:
        yield partial(display.advance, bar)
    finally:
        timer.cancel()
        display.remove_task(bar)
        if not display.tasks:
            _follow_tasks()


def _follow_tasks() -> None:
    with _lock:
        display = _display()
        if display.tasks:
            display.start()
        elif display.live.is_started:
            display.stop()


@cache
def _display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
