"""The `steadfit` command. `options` declares its interface, and each command has a module."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from steadfit.cli.console import note


def main() -> NoReturn:
    """Run the command line as a process."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # The libraries' many objects live as long as the process: searching them for garbage, as they
    # load and again at exit, is wasted time.
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.0005)  # Reading a file takes turns with loading the models.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin meanwhile.
    status = run(sys.argv[1:])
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
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("STEADFIT_TRACEBACK"):
            raise
        note("Error: " + " ".join(_explain(error).split()))
        return int(getattr(error, "exit_code", 1))
    return int(status or 0)


def _explain(error: Exception) -> str:
    if hasattr(error, "format_message"):
        return str(error.format_message())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table."
    if isinstance(error, ValueError):
        return str(error)
    return (
        f"steadfit has a fault ({type(error).__name__}: {error}); "
        "set STEADFIT_TRACEBACK=1 to see where."
    )
