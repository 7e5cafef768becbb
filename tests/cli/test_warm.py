"""After `steadfit warm`, nothing is left to compile."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module

import steadfit
from steadfit._base.cache import CheckedCache, folders

COMMAND = [sys.executable, "-m", "steadfit", "warm"]


def compiled_functions():
    names = (each.name for each in pkgutil.walk_packages(steadfit.__path__, "steadfit."))
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    caches = (getattr(value, "_cache", None) for m in modules for value in vars(m).values())
    return {cache._name for cache in caches if isinstance(cache, CheckedCache)}


def test_every_compiled_function_is_in_the_cache():
    subprocess.run(COMMAND, check=True)
    files = [path.name for folder in folders() for path in folder.glob("*.nbc")]
    cached = {name.rsplit(".", 2)[0] for name in files}
    assert len(cached) > 30
    assert compiled_functions() - cached == set()


def test_it_says_when_nothing_can_be_kept(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file")}
    done = subprocess.run(COMMAND, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "NUMBA_CACHE_DIR" in done.stderr
