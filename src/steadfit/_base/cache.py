"""Keeps compiled code on disk, as a speed-up and nothing more.

Each specialisation is one file that starts with its own checksum, and is named after all that
its code depends on. There is no index to damage or to race for. A file that cannot be read, trusted
or written costs a compile.

This leans on Numba's private names. If they move, importing it fails, and `jit` takes Numba's own
cache instead.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_reduce, _rebuild, _start_runtime = CompileResult._reduce, CompileResult._rebuild, rtsys.initialize
_BESIDE_PACKAGE = Path(__file__).parents[1] / "__pycache__"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def folders() -> list[Path]:
    """Where code is looked for. It is written to the first that takes it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "steadfit")]
    return [_BESIDE_PACKAGE, Path(user_cache_dir("steadfit", False))]


class CheckedCache(NullCache):  # type: ignore[misc]
    """The cache of one function, whose name ends with the fingerprint of its sources."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}".removeprefix("steadfit.")

    def attach(self, dispatcher: Any) -> None:
        """Take the place of the dispatcher's own cache."""
        if not isinstance(dispatcher._cache, NullCache):
            raise AttributeError("Numba keeps its cache elsewhere.")
        dispatcher._cache = self

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with suppress(Exception):
                content = (folder / self._file(signature, context.codegen())).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    # Numba's own cache imports the whole compiler here, which outlasts most fits.
                    _start_runtime(context)
                    return _rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        payload = dumps(_reduce(result))
        for folder in folders():
            draft = folder / f"{os.urandom(8).hex()}.part"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file(signature, result.codegen))
                if folder == _BESIDE_PACKAGE:  # Any other may serve several installations.
                    self._remove_stale(folder)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def _file(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        key = repr((signature, codegen.magic_tuple(), versions, numba.config.BOUNDSCHECK))
        return f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"

    def _remove_stale(self, folder: Path) -> None:
        for path in folder.glob(self._name.rpartition("_")[0] + "_????????.*.nbc"):
            if not path.name.startswith(self._name):
                path.unlink(missing_ok=True)
