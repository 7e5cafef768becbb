"""Compiles in another process, as `compare` does with the local models while it fits the linear.

Numba compiles on one thread, but processes can fill one cache side by side. A job is a function
that makes small calls. If its process fails, whoever needs the code compiles it for itself.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.threads import thread_count
from steadfit.registry import MODELS

_ROWS, _MOST_FEATURES = 300, 13  # Enough to take the paths of a real table, in no time.


@contextmanager
def running(job: Callable[..., None], *arguments: int) -> Iterator[Callable[[], int]]:
    """Run a module's function in a silent process, which ends with the block or with this one.

    Call what this yields to wait for the exit status.
    """
    call = f"_serve({job.__module__!r}, {job.__name__!r}, {arguments!r})"
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; {call}"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process.wait
        finally:
            process.kill()
            process.wait()


def _serve(module: str, job: str, arguments: tuple[int, ...]) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)  # Nothing is sent, and the pipe closes even if the parent is killed.
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    getattr(import_module(module), job)(*arguments)


@contextmanager
def compiling_local_fits(features: int) -> Iterator[Callable[[], object]]:
    """Start on `local_fits` if that would save time. Call what this yields to wait for it."""
    with ExitStack() as stack:
        wait: Callable[[], object] = lambda: None  # noqa: E731
        if thread_count() > 1 and _cache_awaits_local_fits():
            with suppress(OSError):
                wait = stack.enter_context(running(local_fits, min(features, _MOST_FEATURES)))
        yield wait


def _cache_awaits_local_fits() -> bool:
    """Whether the cache lacks them, and could pass them from one process to another."""
    try:
        is_filled = any(any(folder.glob("local.engines.*.nbc")) for folder in _folders())
    except OSError:
        return False
    return not is_filled and any(map(_is_writable, _folders()))


def can_cache() -> bool:
    """Whether compiled code can be kept, as far as can be told."""
    return not _folders() or any(map(_is_writable, _folders()))


def _folders() -> list[Path]:
    """None, if Numba's own cache is in use: that cannot be searched."""
    try:
        from steadfit._base.cache import folders
    except (ImportError, AttributeError):
        return []
    return folders()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            file.write(b"\0")  # A full disk still takes an empty file.
    except OSError:
        return False
    return True


def sample_table(rows: int, columns: int) -> tuple[Floats, Floats]:
    """A bent plane with noise and a few gross outliers."""
    random = np.random.default_rng(0)
    X = random.uniform(size=(rows, columns))
    y = np.sin(6 * X[:, 0]) + X[:, -1] + random.normal(0, 0.2, rows)
    y[::40] += 50
    return X, y


def local_fits(features: int) -> None:
    """The job for local regression with its defaults."""
    X, y = sample_table(_ROWS, features)
    local = MODELS["local"].model
    # The second fit has too few neighbours, and so takes the path for awkward neighbourhoods.
    for model in (local(), local(span=3 / _ROWS)):
        model.fit(X, y).predict(X[:10] + 0.03)
