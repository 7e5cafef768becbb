"""What the user hears: notes and progress on standard error, and mistakes as one sentence."""

import json
import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from steadfit._base.progress import progress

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
    """Print a message. A result is not lost for want of somewhere to say so."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr)


def working(task: str) -> AbstractContextManager[Callable[[], None]]:
    """Show a moving bar and the time taken while the block runs, if anyone is watching."""
    return progress(printable(task))


def prepare_streams() -> None:
    """Make the standard streams safe to write to, however the process was started."""
    # The next file to be opened would take a closed stream's place, and receive its text. Results
    # for a closed standard output must fail, so its stand-in is not writable.
    for stream, mode in ((0, os.O_RDONLY), (1, os.O_RDONLY), (2, os.O_WRONLY)):
        try:
            os.fstat(stream)
        except OSError:
            os.dup2(os.open(os.devnull, mode), stream)
    # Under PYTHONUNBUFFERED, Python's own stream drops whatever a full disk does not take.
    if not (sys.stdout and sys.stdout.isatty()):
        encoding = getattr(sys.stdout, "encoding", None)
        sys.stdout = open(1, "w", encoding=encoding, closefd=False)  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.stderr = sys.stderr or open(2, "w", errors="backslashreplace", closefd=False)  # noqa: SIM115


def finish_streams() -> None:
    """Discard what could not be written, which Python would try again and report as it ends."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
