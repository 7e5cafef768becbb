"""The Gaussian kernel at scale, many series, small calls and tight clusters."""

import time
from unittest import mock

import numpy as np

import steadfit
from benchmarks import data, r, rivals
from benchmarks.cases import local, varied_local
from benchmarks.harness import Case, SelfTimed, gap, peak_bytes, require
from steadfit.local.engines import choice
from steadfit.local.engines.tiled import TiledEngine

ROWS = 1_000_000
BANDWIDTHS = {1: 0.1, 2: 0.2, 3: 0.4}
CHECKED = 480  # Queries at which the tiled engine checks the grid's answer, and is timed.
SERIES, LENGTH, SPAN = 5000, 40, 0.5


def cases():
    work = "Gaussian local linear at all of 1,000,000 rows, "
    yield Case("engines", work + "1 feature", against_locpoly)
    yield Case("engines", work + "2 features", against_loess)
    yield Case("engines", work + "3 features", against_tiles)
    yield Case("engines", "`lowess`, 5,000 series of 40 rows on one x", many_series)
    yield Case("engines", "`lowess`, 5,000 groups of 40 rows", many_groups)
    yield Case("engines", "`lowess`, 40 rows", varied_local.lowess, (LENGTH, "uniform", SPAN))
    yield Case("engines", "Degree 2 on two tight clusters, 200,000 rows", tight_clusters)
    yield Case("memory", "Gaussian local linear at all of 1,000,000 × 2", gaussian_memory)


def gaussian(X, y):
    model = steadfit.LocalRegressor(kernel="gaussian", bandwidth=BANDWIDTHS[X.shape[1]])
    return lambda: model.fit(X, y).predict(X)


def by_tiles(X, y):
    """The tiled engine at the first few rows, with the time that all of them would take."""
    with mock.patch.object(choice, "ENGINES", (TiledEngine,)):
        model = steadfit.LocalRegressor(kernel="gaussian", bandwidth=BANDWIDTHS[X.shape[1]])
        model.fit(X, y)
    start = time.perf_counter()
    fits = model.predict(X[:CHECKED])
    return SelfTimed(fits, (time.perf_counter() - start) * len(X) / CHECKED)


def race_gaussian(run, X, y, theirs, target, within):
    """The rows are in random order, so the first ones are a fair sample."""
    exact = by_tiles(X, y).answer
    ours = gaussian(X, y)
    require(gap(ours()[:CHECKED], exact), 1e-9)
    return run.race(ours, theirs, target=target, within=within, read=lambda fits: fits[:CHECKED])


def against_locpoly(run):
    X, y = data.surface(run.size(ROWS, 20_000), 1, "uniform")
    curve = f"KernSmooth::locpoly(X[, 1], y, degree = 1, bandwidth = {BANDWIDTHS[1]})"
    body = f"curve <- {curve}; approx(curve$x, curve$y, X[, 1], rule = 2)$y"
    theirs = {"R `locpoly`, binned": r.contender(run, X, y, body, "KernSmooth")}
    return race_gaussian(run, X, y, theirs, 2, 1e-2)


def against_loess(run):
    """R has no Gaussian kernel here, so its tricube's answer is not compared."""
    X, y = data.surface(run.size(ROWS, 20_000), 2)
    body = 'fitted(loess(y ~ X, span = 0.3, degree = 1, normalize = FALSE, statistics = "none"))'
    theirs = {"R `loess`, interpolated": r.contender(run, X, y, body)}
    return race_gaussian(run, X, y, theirs, 3, None)


def against_tiles(run):
    X, y = data.surface(run.size(ROWS, 40_000), 3)
    theirs = {"steadfit's tiled engine, from a sample": lambda: by_tiles(X, y)}
    return race_gaussian(run, X, y, theirs, 20, 1e-9)


def gaussian_memory(run):
    X, y = data.surface(run.size(ROWS, 20_000), 2)
    return run.limit(peak_bytes(gaussian(X, y)) / len(y), 250, "bytes a row")


def in_a_loop(xs, ys):
    name = "fastlowess, exact, serial"
    calls = [rivals.fast_lowess(x, y, SPAN, exact=True)[name] for x, y in zip(xs, ys, strict=True)]
    return {name + ", in a loop": lambda: np.array([call() for call in calls])}


def many_series(run):
    rng, x = np.random.default_rng(0), np.linspace(-3, 3, LENGTH)
    ys = np.sin(x) + rng.normal(0, 0.3, (run.size(SERIES, 50), LENGTH))
    y, theirs = ys.T.copy(), in_a_loop([x] * len(ys), ys)
    return run.race(lambda: steadfit.lowess(x, y, span=SPAN).T, theirs, target=8, within=1e-4)


def many_groups(run):
    rng = np.random.default_rng(0)
    xs = rng.uniform(-3, 3, (run.size(SERIES, 50), LENGTH))
    ys, by = np.sin(xs) + rng.normal(0, 0.3, xs.shape), np.arange(xs.size) // LENGTH
    ours = local.our_lowess(xs.ravel(), ys.ravel(), SPAN, by=by)
    return run.race(ours, in_a_loop(xs, ys), target=3, within=1e-4)


def tight_clusters(run):
    def fit(rows):
        rng = np.random.default_rng(0)
        x = rng.integers(0, 2, rows) + 1e-5 * rng.normal(size=rows)
        return local.our_lowess(x, x + rng.normal(size=rows), 0.75, degree=2)

    rows = run.size(200_000, 20_000)
    return run.race(fit(rows), {"steadfit, a tenth of the rows": fit(rows // 10)}, target=1 / 13)
