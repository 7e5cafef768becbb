"""`HuberRegressor` and `MMRegressor`, with a tenth of the rows outliers."""

import numpy as np

import steadfit
from benchmarks import data, r, rivals
from benchmarks.harness import Case, peak_bytes

# scikit-learn's default estimates the scale differently, so the fits are close and not equal.
OTHER_SCALE = 0.05


def cases():
    for rows, columns, target in ((500, 13, 5), (1_000_000, 20, 8), (100_000, 100, 8)):
        yield Case("robust", f"Huber, {rows:,} × {columns}", huber, (rows, columns, target))
    yield Case("robust", "Huber, 100,000 × 20, correlated and unscaled", unscaled)
    work = '`scale="mad"`, 100,000 × 20, against '
    yield Case("robust", work + "statsmodels", mad, (100_000, 20, 100))
    yield Case("robust", work + "R", mad_against_r)
    work = "`delta=1.345, covariance=None`, 1,000,000 × 20"
    yield Case("robust", work, fixed_delta, (1_000_000, 20, 2))
    yield Case("robust", "MM, 100,000 × 20", mm, (100_000, 20, 10))
    for order in ("C", "Fortran"):
        yield Case("memory", f"Huber, 1,000,000 × 20, {order} order", memory, (order[0],))


def our_huber(X, y, weights=None, **settings):
    return lambda: rivals.coefficients(steadfit.HuberRegressor(**settings).fit(X, y, weights))


def huber(run, rows, columns, target):
    X, y = data.linear(run.size(rows, 5000), columns)
    return run.race(our_huber(X, y), rivals.sklearn_huber(X, y), target=target, within=OTHER_SCALE)


def unscaled(run):
    """scikit-learn stops short here, so we are held to its fit of the well-scaled columns."""
    scaled, y = data.linear(run.size(100_000), 20)
    X = data.unscaled(scaled)

    def reference():
        theta = rivals.sklearn_huber(scaled, y)["scikit-learn"]()
        return theta[0] + scaled @ theta[1:]

    return run.race(
        our_huber(X, y),
        rivals.sklearn_huber(X, y),
        target=80,
        within=OTHER_SCALE,
        reference=reference,
        read=lambda theta: theta[0] + X @ theta[1:],
    )


def mad(run, rows, columns, target=1):
    X, y = data.linear(run.size(rows), columns)
    theirs = rivals.statsmodels_rlm(X, y)
    return run.race(our_huber(X, y, scale="mad"), theirs, target=target, within=1e-6)


def mad_against_r(run):
    X, y = data.linear(run.size(100_000), 20)
    return run.race(our_huber(X, y, scale="mad"), r.rlm(run, X, y), target=20, within=1e-3)


def fixed_delta(run, rows, columns, target=1):
    X, y = data.linear(run.size(rows), columns)
    ours = our_huber(X, y, delta=1.345, covariance=None)
    return run.race(ours, rivals.renewable_huber(X, y, 1.345), target=target, within=1e-4)


def mm(run, rows, columns, target=1):
    X, y = data.linear(run.size(rows), columns)
    return run.race(
        lambda: rivals.coefficients(steadfit.MMRegressor().fit(X, y)),
        r.lmrob(run, X, y),
        target=target,
        within=1e-4,
    )


def memory(run, order):
    X, y = data.linear(run.size(1_000_000), 20)
    fit = our_huber(np.asarray(X, order=order), y)
    fit()
    return run.limit(peak_bytes(fit) / X.nbytes, 1, "× the size of X")
