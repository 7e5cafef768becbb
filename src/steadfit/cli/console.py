"""What the user hears: notes and progress on standard error, and mistakes as one sentence."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` without the control characters by which a cell could steer the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def show(text: str = "") -> None:
    """Print a result."""
    print(printable(text))


def show_json(result: dict[str, Any]) -> None:
    """Print a result as strict JSON, in which NaN and infinity are null."""

    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(result), indent=2))


def note(text: str) -> None:
    """Print a message."""
    print(printable(text), file=sys.stderr)


@contextmanager
def working(task: str) -> Iterator[None]:
    """Show a moving bar and the time taken while the block runs, if anyone is watching."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as progress:
        progress.add_task(printable(task), total=None)
        yield
