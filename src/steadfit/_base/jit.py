"""The decorators that compile a function.

The only liberty taken with arithmetic is to fuse a multiply with an add. Nothing is reordered, so a
loop that sums is vectorised by writing it with `lanes`.
"""

import gc
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from steadfit._base.interrupts import held
from steadfit._base.progress import tell

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (steadfit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def inner(function: _Function) -> _Function:
    """For a function that only compiled code calls, and that neither makes nor gets a new array.

    It compiles sooner, and keeps no count of references, which threads would contend for.
    """
    return cast("_Function", _callee(function))


def inlined(function: _Function) -> _Function:
    """An `inner` function that is copied into its callers, whose constants then shape its loops."""
    return cast("_Function", _callee(function, forceinline=True))


def _callee(function: Callable[..., Any], **options: Any) -> Any:
    return _dispatcher(function, no_cpython_wrapper=True, _nrt=False, **options)


def compiled(function: _Function) -> _Function:
    """Compile `function` on first call, without the GIL, and cache it on disk where possible."""
    # A cache names its files after the function, so with this it notices a change to a callee or
    # to a constant in another file.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    dispatcher = _dispatcher(function, _nrt=True)
    try:
        from steadfit._base.cache import CheckedCache

        CheckedCache(function).attach(dispatcher)
    except (ImportError, AttributeError):
        with suppress(RuntimeError):  # No folder is writable: compile in each process.
            dispatcher.enable_caching()
    return cast("_Function", dispatcher)


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with suppress(ImportError, AttributeError):
        from steadfit._base.pipeline import ShortCompiler

        options["pipeline_class"] = ShortCompiler
    dispatcher = numba.njit(
        nogil=True, fastmath={"contract"}, error_model="numpy", no_cfunc_wrapper=True, **options
    )(function)
    compile_signature = dispatcher.compile
    call_template = getattr(dispatcher, "get_call_template", None)

    def compile_whole(signature: Any) -> Any:
        # Inside Numba, Ctrl-C can be swallowed or leave a lock held. It is safe between functions.
        with held(), _no_garbage_collection():
            _notice.before_compiling(is_callee="no_cpython_wrapper" in options)
            return compile_signature(signature)

    dispatcher.compile = compile_whole
    if call_template:  # A constant argument would otherwise compile a copy of its own.
        dispatcher.get_call_template = lambda kinds, keywords: call_template(
            tuple(map(numba.types.unliteral, kinds)), keywords
        )
    return dispatcher


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them again and again slows it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Notice:
    """Says once that a wait is for the compiler. Only a real compile ever reaches a callee."""

    _QUIET_SECONDS = 1.0

    def __init__(self) -> None:
        self.due: float | None = None

    def before_compiling(self, *, is_callee: bool) -> None:
        if not is_callee:
            return
        if self.due is None:
            self.due = time.monotonic() + self._QUIET_SECONDS
        elif time.monotonic() > self.due:
            self.due = float("inf")
            tell(
                "steadfit is compiling for this machine, which takes a few seconds and is then "
                "cached. `steadfit warm` compiles everything at once."
            )


_notice = _Notice()


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of all of steadfit that it imports at its top."""
    stem = _SOURCES.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():  # A name within a module.
        return 0
    source, imported = path.read_bytes(), []
    for home, names in _IMPORT.findall(source):
        imported.append(home.decode())
        if _SOURCES.joinpath(*imported[-1].split(".")).is_dir():
            imported += [(home + b"." + name).decode() for name in re.findall(rb"\w+", names)]
    others = [_fingerprint(name) for name in imported if not f"{name}.".startswith(f"{module}.")]
    return zlib.crc32(source, zlib.crc32(repr(others).encode()))
