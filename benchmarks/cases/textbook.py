"""`lrls` and `gradient_descent`."""

import numpy as np

import steadfit
from benchmarks import data, rivals
from benchmarks.harness import Case, peak_bytes


def cases():
    yield Case("textbook", "The Boston sweep, 200 τ × 506 queries", boston_sweep)
    for columns, target in ((2, 10), (3, 10), (8, 20), (13, 20)):
        work = f"`lrls`, 20,000 rows, 2,000 queries, {columns} features"
        yield Case("textbook", work, lrls, (columns, target))
    for rows, columns, steps in ((506, 13, 1000), (1_000_000, 20, 50)):
        work = f"`gradient_descent`, {rows:,} × {columns}, {steps:,} steps"
        yield Case("textbook", work, descent, (rows, columns, steps, 3))
    yield Case("memory", "`lrls`, 1,000,000 × 13, 500 queries", lrls_memory)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def boston_sweep(run):
    boston = steadfit.datasets.load_boston()
    X, taus = with_ones(boston.data), np.logspace(1, 3, run.size(200, 3))
    train, _ = rivals.q2.split(len(X), 0.3)
    problem = X, X[train], boston.target[train], taus
    return run.race(
        lambda: steadfit.lrls(*problem), rivals.numpy_lrls(*problem), target=15, within=1e-5
    )


def lrls(run, columns, target):
    X, y = data.surface(run.size(20_000), columns)
    X_new, tau = data.features(run.size(2000, 100), columns, seed=1), 0.4 * np.sqrt(columns)
    design, queries = with_ones(X), with_ones(X_new)
    return run.race(
        lambda: steadfit.lrls(queries, design, y, tau, lam=1e-10),  # The rival's own ridge.
        rivals.kernelsmooth_fit(X_new, X, y, tau),
        target=target,
        within=1e-6,
    )


def descent(run, rows, columns, steps, target=1, contain=np.asarray):
    X, y = data.linear(run.size(rows), columns)
    X, settings = contain(X), (0.1, steps, 1.0)
    return run.race(
        lambda: np.append(*steadfit.gradient_descent(X, y, *settings)),
        rivals.numpy_descent(X, y, *settings),
        target=target,
        within=1e-10,
    )


def lrls_memory(run):
    X, y = data.surface(run.size(1_000_000), 13)
    steadfit.lrls(X[:500], X[:2000], y[:2000], 2.0)
    peak = peak_bytes(lambda: steadfit.lrls(X[:500], X, y, 2.0))
    return run.limit(peak / (X.nbytes + y.nbytes), 3, "× the input")
