"""`lowess` and `LocalRegressor`: exact fits, bands and automatic smoothing."""

import numpy as np

import steadfit
from benchmarks import data, r, rivals
from benchmarks.harness import Case, peak_bytes

SPAN = 0.3
INTERPOLATED = 0.02  # How close fastlowess's default approximation must come.


def cases():
    yield Case("local", "`lowess`, 10,000 rows, against an exact rival", exact, (10_000, 150))
    for rows in (100, 1000, 10_000, 100_000, 1_000_000):
        target = 2 if rows > 100 else 1
        yield Case("local", f"`lowess`, {rows:,} rows", against_approximate, (rows, target))
    for columns in (2, 4):
        work = f"Degree 2 at all of 10,000 rows, {columns} features"
        yield Case("local", work, loess, (10_000, columns, 2, 8))
    yield Case("local", "`lowess`, 10,000,000 rows", growth)
    for layout in ("tied", "skewed", "clustered"):
        yield Case("local", f"`lowess`, 1,000,000 rows, {layout} x", awkward, (layout,))
    yield Case("memory", "`lowess`, 10,000,000 rows", lowess_memory)

    for columns, noun, target in ((1, "feature", 200), (2, "features", 30)):
        work = f"Fit and classical band at all of 10,000 rows, degree 2, {columns} {noun}"
        yield Case("bands", work, classical_band, (columns, target))
    yield Case("bands", 'Gaussian `bandwidth="auto"`, 1,000 rows', bandwidth_search)
    work = "Automatic span and adaptive band on a 200-point grid, 1,000,000 rows"
    yield Case("bands", work, automatic_band)
    yield Case("memory", "Adaptive band at all of 100,000 rows, growth from 10,000", band_memory)


def our_lowess(x, y, span=SPAN, **settings):
    return lambda: steadfit.lowess(x, y, span=span, **settings)


def exact(run, rows, target):
    x, y = data.curve(run.size(rows))
    theirs = rivals.fast_lowess(x, y, SPAN, exact=True) | rivals.statsmodels_lowess(x, y, SPAN)
    return run.race(our_lowess(x, y), theirs, target=target, within=1e-6)


def against_approximate(run, rows, target):
    x, y = data.curve(run.size(rows))
    theirs = rivals.fast_lowess(x, y, SPAN, exact=False)
    return run.race(our_lowess(x, y), theirs, target=target, within=INTERPOLATED)


def loess(run, rows, columns, degree, target=1, settings=(), layout="Gaussian"):
    X, y = data.surface(run.size(rows, 600), columns, layout)
    chosen = {
        "kernel": "tricube",
        "iterations": 0,
        "span": SPAN,
        "weights": False,
        **dict(settings),
    }
    kernel, iterations, span = chosen["kernel"], chosen["iterations"], chosen["span"]
    weights = data.weights(len(y)) if chosen["weights"] else None
    model = steadfit.LocalRegressor(
        span=span, degree=degree, kernel=kernel, robust_iterations=iterations, metric="euclidean"
    )
    return run.race(
        lambda: model.fit(X, y, weights).predict(X),
        rivals.fast_loess(
            X, y, span, degree, kernel=kernel, iterations=iterations, weights=weights
        ),
        target=target,
        within=1e-6,
    )


def growth(run):
    x, y = data.curve(run.size(10_000_000))
    tenth = {"steadfit, a tenth of the rows": our_lowess(x[: len(x) // 10], y[: len(x) // 10])}
    return run.race(our_lowess(x, y), tenth, target=1 / 13)


def awkward(run, layout):
    rows = run.size(1_000_000)
    uniform = {"steadfit, uniform x": our_lowess(*data.curve(rows))}
    return run.race(our_lowess(*data.curve(rows, layout)), uniform, target=1 / 3)


def lowess_memory(run):
    x, y = data.curve(run.size(10_000_000))
    our_lowess(x[:2000], y[:2000])()
    return run.limit(peak_bytes(our_lowess(x, y)) / len(x), 120, "bytes a row")


def classical_band(run, columns, target):
    """R's default interpolates its surface, so its answer is only near the exact one."""
    X, y = data.surface(run.size(10_000, 1000), columns, "uniform")

    def ours():
        model = steadfit.LocalRegressor(span=SPAN, degree=2).fit(X, y)
        band = model.predict_interval(X, method="classical")
        return np.append(band.fit, band.stderr)

    return run.race(ours, r.loess_band(run, X, y, SPAN), target=target, within=0.15)


def bandwidth_search(run):
    """Two searches of one flat minimum end on nearby bandwidths, and so on nearby fits."""
    X, y = data.surface(run.size(1000, 200), 1, "uniform")
    model = steadfit.LocalRegressor(bandwidth="auto", kernel="gaussian")
    theirs = rivals.statsmodels_search(X, y)
    return run.race(lambda: model.fit(X, y).predict(X), theirs, target=50, within=0.05)


def automatic_band(run):
    x, y = data.curve(run.size(1_000_000))
    grid = np.linspace(x.min(), x.max(), 200)[:, None]
    return run.race(
        lambda: steadfit.LocalRegressor().fit(x[:, None], y).predict_interval(grid),
        {"steadfit `lowess`": our_lowess(x, y)},
        target=1 / 5,
    )


def band_memory(run):
    def band(rows):
        X, y = data.surface(rows, 1)
        return peak_bytes(lambda: steadfit.LocalRegressor(span=SPAN).fit(X, y).predict_interval(X))

    rows = run.size(100_000)
    band(rows // 10)
    return run.limit(band(rows) / band(rows // 10), 13, "× as much")
