"""MM with a category of many levels, against our own Huber on the same rows."""

import numpy as np

import steadfit
from benchmarks import data
from benchmarks.harness import Case


def cases():
    yield Case("levels", "MM, 20,000 rows, 3 features and a category of 300 levels", many_levels)


def many_levels(run):
    rows, levels, rng = run.size(20_000, 4000), run.size(300, 60), np.random.default_rng(0)
    X, y = data.linear(rows, 3)
    level = rng.integers(levels, size=rows)
    X, y = np.column_stack([X, np.eye(levels)[level, 1:]]), y + rng.normal(0, 5, levels)[level]
    return run.race(
        lambda: steadfit.MMRegressor().fit(X, y).predict(X),
        {"our Huber": lambda: steadfit.HuberRegressor().fit(X, y).predict(X)},
        target=0.1,
        within=0.05,  # They are different estimates of one fit.
    )
