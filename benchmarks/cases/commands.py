"""Whole processes: the command line, and the first call."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import data
from benchmarks.cases.robust import OTHER_SCALE
from benchmarks.harness import Case, SelfTimed

STEADFIT = str(Path(sys.executable).with_name("steadfit"))
# A child's peak memory starts at its parent's size, so a small process launches the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{seconds} {peak * (1 if sys.platform == 'darwin' else 1024)}", end="")
"""
PANDAS_AND_SKLEARN = """
import json, pandas
from sklearn.linear_model import HuberRegressor
X = pandas.read_csv("table.csv")
y = X.pop("y")
model = HuberRegressor().fit(X, y)
print(json.dumps({"coefficients": dict(enumerate([model.intercept_, *model.coef_]))}))
"""
SMALL_DATA = """
import numpy as np
X = np.random.default_rng(0).uniform(0, 6, (1000, 2))
x = X[:, 0]
y = np.sin(x) + np.random.default_rng(1).normal(0, 0.3, 1000)
"""
OUR_LOWESS = "import steadfit; print(steadfit.lowess(x, y).tolist())"
THEIR_LOWESS = """
from statsmodels.nonparametric.smoothers_lowess import lowess
print(lowess(y, x, return_sorted=False).tolist())
"""
README = Path(__file__).parents[2] / "README.md"
FIRST_CALLS = {
    "`lowess`": "lowess(x, y)",
    '`lowess(span="auto")` on tied x': 'lowess(x.round(1), y, span="auto")',
    "`smooth`": "smooth(x, y)",
    "`smooth` with a span and percentiles": "smooth(x, y, span=0.3, quantile=[0.1, 0.9])",
    "`stl`": "stl(y, 12, robust=True)",
    "`lrls`": "lrls(X, X, y, [0.001, 1])",
    "`huber_path`": "huber_path(X, y, [0.1, 0.01], 1.0)",
    "clustered `fit` and summary": "fit('y ~ x', dict(x=x, y=y), cluster=x // 0.2).summary()",
    "`HuberRegressor` fit": "HuberRegressor().fit(X, y)",
    "`MMRegressor` fit": "MMRegressor().fit(X, y)",
    "`QuantileRegressor` fit": "QuantileRegressor().fit(X, y)",
    "`HuberElasticNet` fit": "HuberElasticNet().fit(X, y)",
    "`LocalRegressor` fit": "LocalRegressor().fit(X, y)",
    "`GWRegressor` fit": "GWRegressor(coordinates=[0, 1]).fit(np.c_[X, x**2], y)",
    # Awkward rows take these through nearly all of the local engines' code.
    "`lowess` of tied groups, degree 2": (
        "lowess(x.round(), y + 1e6 * (x < 0.1), by=np.arange(1000) // 40, span=0.2, degree=2)"
    ),
    "`smooth` of tied groups, with a span": (
        "smooth(x.round(), y + 1e6 * (x < 0.1), by=np.arange(1000) // 40, span=0.2, robust=3)"
    ),
    "robust Gaussian search, 8,000 rows": (
        "LocalRegressor(kernel='gaussian', bandwidth='auto', robust_iterations=2)"
        ".fit(np.tile(X, (8, 1)) + np.sin(np.arange(16_000)).reshape(-1, 2) / 7,"
        " np.tile(y + 1e6 * (np.arange(1000) % 50 == 0), 8))"
    ),
}


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_bytes: float


def cases():
    yield Case("commands", "`fit --model huber`, CSV of 1,000,000 × 20", fit_time)
    yield Case("commands", "A `lowess` script, 1,000 rows, in a later process", later_process)
    yield Case("memory", "`fit --model huber`, the same CSV, against the script", fit_memory)
    yield Case("start", "`steadfit --help`", help_time)
    for name, call in FIRST_CALLS.items():
        script = SMALL_DATA + f"import steadfit; steadfit.{call}"
        yield Case("start", f"First {name}", first_run, (8, sys.executable, "-c", script))
    example = re.findall(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[0]
    yield Case(
        "start", "First run of the README's example", first_run, (13, sys.executable, "-c", example)
    )
    yield Case("start", "First `steadfit compare`", first_run, (11, STEADFIT, "compare"))
    yield Case("start", "`steadfit warm`", first_run, (60, STEADFIT, "warm"))


def launch(run, *command, **environment):
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command],
        cwd=run.folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, _, last = done.stdout.rpartition("\n")
    return Finished(output, *map(float, last.split()))


def process(run, *command):
    """A contender whose answer is what the command prints."""
    return lambda: SelfTimed(*launch(run, *command)[:2])


def write_table(run, X, y):
    table = data.CONTAINERS["Polars"](X).with_columns(y=y)
    table.write_csv(run.folder / "table.csv", float_precision=6)


def fit_commands(run):
    write_table(run, *data.linear(run.size(1_000_000), 20))
    ours = STEADFIT, "fit", "table.csv", "--y", "y", "--model", "huber", "--json"
    return ours, (sys.executable, "-c", PANDAS_AND_SKLEARN)


def fit_time(run):
    ours, theirs = fit_commands(run)
    return run.race(
        process(run, *ours),
        {"pandas and scikit-learn": process(run, *theirs)},
        target=3,
        within=OTHER_SCALE,
        read=lambda output: np.array(list(json.loads(output)["coefficients"].values())),
    )


def fit_memory(run):
    ours, theirs = fit_commands(run)
    launch(run, *ours)
    return run.limit(*(launch(run, *command).peak_bytes / 1e6 for command in (ours, theirs)), "MB")


def later_process(run):
    return run.race(
        process(run, sys.executable, "-c", SMALL_DATA + OUR_LOWESS),
        {"statsmodels": process(run, sys.executable, "-c", SMALL_DATA + THEIR_LOWESS)},
        within=1e-7,
        read=json.loads,
    )


def help_time(run):
    runs = range(run.size(5, 1))
    return run.limit(min(launch(run, STEADFIT, "--help").seconds for _ in runs), 0.3, "s")


def first_run(run, limit, *command):
    # A check has no use for the wait, and keeps the usual cache.
    empty = {} if run.check else {"NUMBA_CACHE_DIR": str(run.folder / "cache")}
    return run.limit(launch(run, *command, MPLBACKEND="agg", **empty).seconds, limit, "s")
