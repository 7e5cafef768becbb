"""After `steadfit warm`, nothing is left to compile."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import steadfit
from steadfit._base.cache import CheckedCache, folders


def compiled_functions():
    names = (each.name for each in pkgutil.walk_packages(steadfit.__path__, "steadfit."))
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    caches = (getattr(value, "_cache", None) for m in modules for value in vars(m).values())
    return {cache._name for cache in caches if isinstance(cache, CheckedCache)}


def test_every_compiled_function_is_in_the_cache():
    subprocess.run([sys.executable, "-m", "steadfit", "warm"], check=True)
    files = [path.name for folder in folders() for path in folder.glob("*.nbc")]
    cached = {name.rsplit(".", 2)[0] for name in files}
    assert len(cached) > 30
    assert compiled_functions() - cached == set()
