"""Robust and local regression: exact answers, fast, with honest intervals.

Each name is imported on first use, so a program pays only for what it calls.
"""

from typing import Any

import lazy_loader

from steadfit._base import interrupts

__version__ = "0.2.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with interrupts.held():  # Numba, stopped halfway through its import, cannot be imported again.
        globals()[name] = _load(name)
    return globals()[name]
