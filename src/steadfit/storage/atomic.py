"""Writes a file whole or not at all, and reports a failure as the `OSError` that it was."""

import io
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MOST_LINKS = 40


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` once the block ends without an error.

    A device, a pipe or an open file such as /dev/stdout is written to, and never replaced.
    """
    name = os.fspath(path)
    descriptor = descriptor_of(path)
    if descriptor is not None or (Path(path).exists() and not Path(path).is_file()):
        if descriptor == 1:
            sys.stdout.flush()
        with (
            _failures_named(name),
            open(path if descriptor is None else os.dup(descriptor), "wb") as device,
            watched(device, name) as stream,
        ):
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".steadfit-{os.urandom(6).hex()}.part")
    with _cleaning_up_before_ending(), _failures_named(name, str(draft)):
        try:
            with draft.open("xb") as file, watched(file, name, can_seek=True) as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for, if it does."""
    name = os.path.abspath(path)
    for _ in range(_MOST_LINKS):
        folder, last = os.path.realpath(os.path.dirname(name)), os.path.basename(name)
        if re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/[0-9]{{1,9}}", f"{folder}/{last}"):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


@contextmanager
def watched(file: BinaryIO, name: str, *, can_seek: bool = False) -> Iterator[BinaryIO]:
    """A stream to `file`, whose failure is raised as itself whatever a library makes of it."""
    stream = _Watched(file, can_seek)
    with _failures_named(name):
        try:
            yield cast(BinaryIO, stream)
            stream.flush()
        finally:
            stream.is_over = True
            if stream.failure:
                raise stream.failure from None


class _Watched(io.BufferedIOBase):
    """Keeps its first failure. It has no descriptor, so that no library can write round it."""

    def __init__(self, file: BinaryIO, can_seek: bool) -> None:
        self._file, self._can_seek = file, can_seek
        self.failure: BaseException | None = None
        #: A zip file that was abandoned writes its index when it is collected, to no purpose.
        self.is_over = False

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if self.is_over:
            return 0
        try:
            return method(*arguments)
        except BaseException as error:
            self.failure = self.failure or error
            raise

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data if isinstance(data, bytes) else bytes(data))
        while rest and not self.is_over:  # An unbuffered file may take only a part.
            rest = rest[self._call(self._file.write, rest) :]
        return len(whole)

    def flush(self) -> None:
        self._call(self._file.flush)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self._can_seek:
            raise io.UnsupportedOperation("seek")
        return int(self._call(self._file.seek, offset, whence))

    def seekable(self) -> bool:
        return self._can_seek

    def writable(self) -> bool:
        return True


@contextmanager
def _failures_named(name: str, draft: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename in (None, draft):
            error.filename = name
        raise


@contextmanager
def _cleaning_up_before_ending() -> Iterator[None]:
    """Let a signal that would end the process at once first unwind the block, and then end it."""
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    taken = [
        number for number in _ENDINGS if is_main and signal.getsignal(number) == signal.SIG_DFL
    ]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            with suppress(OSError):
                signal.raise_signal(received[0])
