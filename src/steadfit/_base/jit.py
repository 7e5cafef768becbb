"""The decorators that compile a function.

The only liberty taken with arithmetic is to fuse a multiply with an add. Nothing is reordered, so a
loop that sums is vectorised by writing it with `lanes`.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

_Function = TypeVar("_Function", bound=Callable[..., Any])


_compile = partial(
    numba.njit, nogil=True, fastmath={"contract"}, error_model="numpy", no_cfunc_wrapper=True
)


def inner(function: _Function) -> _Function:
    """For a function that only compiled code calls, and that neither makes nor gets a new array.

    It compiles sooner, and keeps no count of references, which threads would contend for.
    """
    return cast("_Function", _compile(function, no_cpython_wrapper=True, _nrt=False))


def compiled(function: _Function) -> _Function:
    """Compile `function` on first call, without the GIL, and cache it on disk where possible."""
    # Numba's cache notices changes to a function's own file only. It names its files after the
    # function, so a fingerprint in the name makes it notice changes to the callees too.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    dispatcher = _compile(function, _nrt=True)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _QuickCache(function)
    return cast("_Function", dispatcher)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads code without first importing the whole compiler, which takes longer than most fits."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _fingerprint(module_name: str) -> int:
    """A checksum of a module's source and of every module whose compiled code it imports."""
    module = sys.modules[module_name]
    callees = {value.__module__ for value in vars(module).values() if is_jitted(value)}
    checksum = zlib.crc32(repr([_fingerprint(c) for c in sorted(callees - {module_name})]).encode())
    for path in (__file__, Path(__file__).with_name("lanes.py"), str(module.__file__)):
        checksum = zlib.crc32(Path(path).read_bytes(), checksum)
    return checksum
