"""Whatever happens to the compile cache, it costs a compile and nothing else."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import steadfit

CALL = """
from numba.core import event
recorder = event.RecordingListener()
event.register("numba:compile", recorder)
import steadfit
print(steadfit.huber_loss(3, 1), "compiled" if recorder.buffer else "loaded")
"""


@pytest.fixture
def python(tmp_path):
    def run(script=CALL, before="", **environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | environment
        command = [sys.executable, "-c", textwrap.dedent(before) + textwrap.dedent(script)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_a_damaged_file_is_compiled_again_and_replaced(python, tmp_path):
    assert python() == "2.5 compiled"
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:600] + bytes(512) + whole[1112:]):
        file.write_bytes(damaged)
        assert python() == "2.5 compiled"
    assert python() == "2.5 loaded"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_write_that_fails_leaves_nothing_behind(python, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert python(before=limit, PYTHONDONTWRITEBYTECODE="1") == "2.5 compiled"
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_folder_that_cannot_be_made(python, tmp_path):
    (tmp_path / "file").touch()
    assert python(NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache")) == "2.5 compiled"


def test_a_constant_in_another_file_makes_the_code_stale(python, tmp_path):
    package = tmp_path / "copy" / "steadfit"
    shutil.copytree(Path(steadfit.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "reader.py").write_text(
        "from steadfit._base.jit import compiled\nfrom steadfit.relay import VALUE\n"
        "@compiled\ndef read(): return VALUE\n"
    )
    (package / "relay.py").write_text("from steadfit.constant import VALUE\n")
    script = "from steadfit.reader import read; print(read())"
    for value in ("1", "22"):
        (package / "constant.py").write_text(f"VALUE = {value}\n")
        assert python(script, PYTHONPATH=str(package.parent), NUMBA_CACHE_DIR="") == value
    assert len(list(package.rglob("*.nbc"))) == 1


def test_numbas_own_cache_serves_if_its_private_names_move(python, tmp_path):
    moved = "import numba.misc.appdirs; del numba.misc.appdirs.user_cache_dir"
    assert [python(before=moved) for _ in range(2)] == ["2.5 compiled", "2.5 loaded"]
    assert list(tmp_path.rglob("*.nbi"))


def test_numbas_own_pipeline_serves_if_its_private_names_move(python):
    moved = "import sys; sys.modules['steadfit._base.pipeline'] = None"
    assert [python(before=moved) for _ in range(2)] == ["2.5 compiled", "2.5 loaded"]


def test_the_short_pipeline_computes_as_python_does_and_leaves_numba_as_it_was(python):
    script = """
        import math
        from numba.core.types import BaseFunction
        from steadfit._base.jit import compiled

        def mixed(a, b, n):
            return min(a, b), max(a, b), min(n, 2), max(n, 2.5), int(-n / 2)

        before, fast = BaseFunction.get_call_type, compiled(mixed)
        cases = [(1.0, 2.0, 3), (math.nan, 1.0, -3), (1.0, math.nan, 1), (-0.0, 0.0, 2)]
        alike = all(str(fast(*case)[:3]) == str(mixed(*case)[:3]) for case in cases)
        alike &= all(fast(*case)[3:] == mixed(*case)[3:] for case in cases)
        print(alike, BaseFunction.get_call_type is before)
    """
    assert python(script) == "True True"


def test_a_generic_processor(python):
    script = """
        import numpy as np
        from steadfit._base.order import median_abs
        print(median_abs(np.arange(-50.0, 1)))
    """
    assert python(script, NUMBA_CPU_NAME="generic") == "25.0"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("moment", ["import", "numba:compiler_lock", "numba:llvm_lock"])
def test_ctrl_c_during_the_first_call_stops_it_and_leaves_the_process_usable(python, moment):
    script = f"""
        import signal, sys, threading, steadfit
        signal.signal(signal.SIGINT, signal.default_int_handler)
        shots = [signal.SIGINT]

        def press(*_):
            if shots:
                signal.raise_signal(shots.pop())

        if {moment!r} == "import":
            sys.addaudithook(lambda _, args: args[:1] == ("numba.np.ufunc",) and press())
        else:
            from numba.core import event
            steadfit.huber_loss

            class Press(event.Listener):
                on_start, on_end = staticmethod(id), press

            event.register({moment!r}, Press())
        try:
            steadfit.huber_loss(3, 1)
        except KeyboardInterrupt:
            print("stopped", end=" ")
        other = threading.Thread(target=lambda: print(steadfit.huber_loss(3, 1)), daemon=True)
        other.start()
        other.join(60)
    """
    assert python(script) == "stopped 2.5"
