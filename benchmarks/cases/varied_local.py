"""The local fits, on varied inputs."""

import kernelsmooth
import numpy as np

import steadfit
from benchmarks import data, rivals
from benchmarks.cases import local, textbook
from benchmarks.cases.local import SPAN, our_lowess


def rows():
    for shape in ((50, 2, 1), (100_000, 5, 1), (100, 2, 5000), (3000, 50, 200)):
        yield "`lrls`, {:,} × {}, queries: {:,}".format(*shape), lrls, *shape

    yield "`lowess`, 20 rows", lowess, 20
    for layout in ("tied", "skewed", "clustered"):
        yield f"`lowess`, 3,000 rows, {layout} x", lowess, 3000, layout
    for span in (0.02, 0.95):
        yield f"`lowess`, 3,000 rows, span {span}", lowess, 3000, "uniform", span
    yield "`lowess`, 3,000 rows, weights", lowess, 3000, "uniform", SPAN, True
    yield "`lowess`, 3,000 rows, span 0.003", against_statsmodels, 0.003, None
    grid = np.linspace(-2.9, 2.9, 100)
    yield "`lowess`, 3,000 rows, at 100 points", against_statsmodels, SPAN, grid
    yield "`lowess`, 2,000 series of 40 rows", many_series
    for name in ("float32", "pandas", "Polars", "dates"):
        yield f"`lowess`, 100,000 rows, {name}", contained_lowess, name

    for columns, degree in ((1, 0), (1, 2), (2, 0), (3, 1), (10, 1), (6, 2)):
        yield f"Local, 3,000 × {columns}, degree {degree}", local.loess, 3000, columns, degree
    yield "Local, 60 × 2", local.loess, 60, 2, 1
    settings = {
        "Epanechnikov": {"kernel": "epanechnikov"},
        "uniform kernel": {"kernel": "uniform"},
        "weights": {"weights": True},
        "3 robustness iterations": {"iterations": 3},
        "span 0.01": {"span": 0.01},
    }
    for name, setting in settings.items():
        yield f"Local, 3,000 × 2, {name}", local.loess, 3000, 2, 1, 1, setting
    for layout in ("skewed", "clustered"):
        yield f"Local, 3,000 × 2, {layout} X", local.loess, 3000, 2, 1, 1, {}, layout
    for columns, degree in ((1, 0), (1, 1), (5, 0)):
        yield f"Local, 3,000 × {columns}, Gaussian, degree {degree}", gaussian, columns, degree
    for name in data.CONTAINERS:
        yield f"Local, 3,000 × 3, {name}", contained_estimator, name
    for columns in (1, 3):
        yield f"Local `predict`, one query, 3,000 × {columns}", one_query, columns
    yield "Local `slopes`, 3,000 × 3", slopes
    for columns in (2, 13):
        yield f"Adaptive band, 2,000 × {columns}", adaptive_band, columns
    yield "Automatic span, 2,000 × 3", tuned, {}
    yield "Learned metric, 2,000 × 3", tuned, {"metric": "learned"}


def lrls(run, size, columns, queries):
    X, y = data.surface(run.size(size), columns)
    X_new, tau = data.features(run.size(queries, 50), columns, seed=1), np.sqrt(columns)
    design, at = textbook.with_ones(X), textbook.with_ones(X_new)
    theirs = rivals.kernelsmooth_fit(X_new, X, y, tau) | rivals.numpy_lrls(at, design, y, [tau])
    return run.race(lambda: steadfit.lrls(at, design, y, tau), theirs, within=1e-3)


def lowess(run, size, layout="uniform", span=SPAN, weighted=False):
    x, y = data.curve(size, layout)
    weights = data.weights(size) if weighted else None
    theirs = rivals.fast_lowess(x, y, span, exact=True, weights=weights)
    return run.race(our_lowess(x, y, span, weights=weights), theirs, within=1e-6)


def against_statsmodels(run, span, at):
    """For new points, and for windows so narrow that fastlowess departs from the definition."""
    x, y = data.curve(3000)
    theirs = rivals.statsmodels_lowess(x, y, span, at)
    return run.race(our_lowess(x, y, span, at=at), theirs, within=1e-7)


def many_series(run):
    series = [data.curve(40, seed=seed) for seed in range(run.size(2000, 20))]
    name = "fastlowess, exact, serial"
    theirs = [rivals.fast_lowess(x, y, 0.5, exact=True)[name] for x, y in series]
    return run.race(
        lambda: [steadfit.lowess(x, y, span=0.5) for x, y in series],
        {name: lambda: [smooth() for smooth in theirs]},
        within=1e-5,
    )


def contained_lowess(run, name):
    x, y = data.curve(run.size(100_000))
    if name == "dates":
        given = np.datetime64("2020-01-01", "us") + (x * 1e13).astype("timedelta64[us]"), y
    else:
        given = map(data.CONTAINERS[name], (x, y))
    plain = {"steadfit, float64 arrays": our_lowess(x, y)}
    return run.race(our_lowess(*given), plain, target=1 / 1.5, within=1e-5)


def gaussian(run, columns, degree):
    X, y = data.surface(run.size(3000, 500), columns)
    model = steadfit.LocalRegressor(bandwidth=0.6, kernel="gaussian", degree=degree)
    theirs = rivals.kernelsmooth_fit(X, X, y, 0.6, degree)
    return run.race(lambda: model.fit(X, y).predict(X), theirs, within=1e-7)


def fit_and_predict(X, y, **settings):
    return lambda: steadfit.LocalRegressor(**settings).fit(X, y).predict(X)


def contained_estimator(run, name):
    X, y = data.surface(run.size(3000, 500), 3)
    ours = fit_and_predict(*map(data.CONTAINERS[name], (X, y)), span=SPAN)
    plain = {"steadfit, float64 arrays": fit_and_predict(X, y, span=SPAN)}
    return run.race(ours, plain, target=1 / 1.5, within=1e-5)


def one_query(run, columns):
    X, y = data.surface(3000, columns)
    ours = steadfit.LocalRegressor(bandwidth=0.6, kernel="gaussian").fit(X, y)
    widths = list(0.6 / X.std(axis=0, ddof=1))
    theirs = kernelsmooth.LocalLinearRegression(widths, diag_cov=True).fit(X, y)
    rival = {"kernelsmooth": lambda: theirs.predict(X[:1])}
    return run.race(lambda: ours.predict(X[:1]), rival, within=1e-7)


def slopes(run):
    X, y = data.surface(run.size(3000, 500), 3)
    model, X_new = steadfit.LocalRegressor(span=SPAN).fit(X, y), X + 0.01
    rival = {"steadfit `predict`": lambda: model.predict(X_new)}
    return run.race(lambda: model.slopes(X_new), rival, target=1 / 2)


def adaptive_band(run, columns):
    X, y = data.surface(run.size(2000, 500), columns)

    def band(method):
        return steadfit.LocalRegressor(span=0.5).fit(X, y).predict_interval(X[:200], method=method)

    rival = {"steadfit, classical band": lambda: band("classical")}
    return run.race(lambda: band("adaptive"), rival, target=None)


def tuned(run, settings):
    X, y = data.surface(run.size(2000, 300), 3)
    fixed = {"steadfit, a given span": fit_and_predict(X, y, span=SPAN)}
    return run.race(fit_and_predict(X, y, **settings), fixed, target=None)
