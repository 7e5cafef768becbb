"""The `steadfit` command. `options` declares its interface, and each command has a module."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from steadfit._base.errors import InputError
from steadfit.cli.console import finish_streams, note, prepare_streams


def main() -> NoReturn:
    """Run the command line as a process."""
    prepare_streams()
    # The libraries' many objects live as long as the process: searching them for garbage, as they
    # load and again at exit, is wasted time.
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.0005)  # Reading a file takes turns with loading the models.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin meanwhile.
    try:
        status = run(sys.argv[1:])
    finally:
        finish_streams()
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A failure is one sentence on standard error."""
    import typer

    from steadfit.cli.options import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            status = app(list(arguments) or ["--help"], "steadfit", standalone_mode=False)
        sys.stdout.flush()
    except BaseException as raised:  # A panic in a library that is written in Rust is no Exception.
        # Typer turns an interrupt, an EOFError and a broken pipe into exits of its own.
        is_typers = isinstance(raised, typer.Abort | SystemExit)
        error = (raised.__context__ or raised) if is_typers else raised
        if isinstance(error, KeyboardInterrupt):
            return 130
        if isinstance(error, BrokenPipeError):  # The reader has seen enough, as `head` does.
            return 141
        if isinstance(error, SystemExit) or os.environ.get("STEADFIT_TRACEBACK"):
            raise
        note("Error: " + " ".join(_explain(error).split()))
        return int(getattr(error, "exit_code", 1))
    return int(status or 0)


def _explain(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if hasattr(error, "format_message"):
        return str(error.format_message())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table."
    return (
        f"steadfit has a fault ({type(error).__name__}: {error}); "
        "set STEADFIT_TRACEBACK=1 to see where."
    )
