"""Compiles the local models in a second process, while `compare` compiles the linear ones.

Numba compiles on one thread, but two processes can fill one cache. If the second fails, the first
compiles for itself.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from steadfit._base.threads import thread_count

_ROWS, _MOST_FEATURES = 300, 13  # Enough to take the paths of a real table, in no time.


@contextmanager
def compiling_local_fits(features: int) -> Iterator[Callable[[], object]]:
    """Start the process if nothing is compiled yet. Call what this yields to wait for it."""
    process = None
    if thread_count() > 1 and not _is_compiled():
        code = f"from {__name__} import _fit; _fit({features})"
        with suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),  # type: ignore[call-overload]
            )
    if process is None:
        yield lambda: None
        return
    with process:
        try:
            yield process.wait
        finally:
            process.terminate()


def _is_compiled() -> bool:
    try:
        from steadfit._base.cache import folders
    except (ImportError, AttributeError):  # Numba's own cache is in use, and cannot be searched.
        return True
    return any(any(folder.glob("local.engines.*.nbc")) for folder in folders())


def _fit(features: int) -> None:
    from steadfit.local.model import Local

    X = np.random.default_rng(0).normal(size=(_ROWS, min(features, _MOST_FEATURES)))
    y = np.sin(X[:, 0]) + X[::-1, 0]
    # The second fit has too few neighbours, and so takes the path for awkward neighbourhoods.
    for model in (Local(), Local(span=3 / _ROWS)):
        model.fit(X, y).predict(X[:10] + 0.1)
