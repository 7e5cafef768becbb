"""The losses and the linear fits, on varied inputs."""

import numpy as np
import statsmodels.api as sm
from scipy import sparse, special
from sklearn.linear_model import HuberRegressor

import steadfit
from benchmarks import data, rivals
from benchmarks.cases import robust, textbook

SKLEARN = {"scale": "sklearn", "epsilon": 1.35}  # Our settings for scikit-learn's objective.
STOPS_EARLY = 5e-3  # scikit-learn's optimiser ends about this near the minimum, or nearer.


def rows():
    for size in (100, 1_000_000):
        yield f"`huber_loss`, {size:,} values", loss, size
        yield f"`huber_derivative`, {size:,} values", derivative, size
    for shape in ((50, 3), (500_000, 10), (3000, 500)):
        yield "`weighted_ridge`, {:,} × {}".format(*shape), ridge, *shape
    for shape in ((20, 2, 1000), (200_000, 1, 50), (300, 2000, 100)):
        yield "`gradient_descent`, {:,} × {:,}, {:,} steps".format(*shape), textbook.descent, *shape
    work = "`gradient_descent`, 100,000 × 20, 5 steps, Fortran order"
    yield work, textbook.descent, 100_000, 20, 5, 1, np.asfortranarray

    for shape in ((20, 2), (500_000, 2), (3000, 400)):
        yield "Huber, {:,} × {}".format(*shape), huber, *shape
    for layout in ("tied", "skewed"):
        yield f"Huber, 30,000 × 15, {layout} X", huber, 30_000, 15, layout
    yield "Huber, 30,000 × 15, 40% outliers", huber, 30_000, 15, "Gaussian", 0.4
    yield "Huber, 30,000 × 15, weights", huber, 30_000, 15, "Gaussian", 0.1, True
    for name in data.CONTAINERS:
        yield f"Huber, 30,000 × 15, {name}", contained, name
    for shape in ((50_000, 300), (100_000, 20_000)):
        yield "Huber, sparse {:,} × {:,}, ridge".format(*shape), sparse_huber, *shape
    yield '`scale="mad"`, 200 × 3', robust.mad, 200, 3
    yield "`delta=1.345`, 2,000 × 8", robust.fixed_delta, 2000, 8
    yield "Huber, 1,000 fits of 50 × 3", many_fits
    for size in (1, 1_000_000):
        yield f"Huber `predict`, {size:,} × 10", predict, size
    for size in (1, 100_000):
        yield f"Huber `predict_interval`, {size:,} × 10", interval, size
    yield "Huber `summary`, 10 features", summary
    for shape in ((60, 3), (5000, 2), (2000, 40)):
        yield "MM, {:,} × {}".format(*shape), robust.mm, *shape
    yield "Huber, 10,000,000 × 10", growth, "HuberRegressor", 10_000_000
    yield "MM, 1,000,000 × 10", growth, "MMRegressor", 1_000_000


def loss(run, size):
    a = 2 * data.features(run.size(size), 1)[:, 0]
    theirs = {"SciPy `huber`": lambda: special.huber(1.0, a)}
    return run.race(lambda: steadfit.huber_loss(a, 1.0), theirs, within=1e-14)


def derivative(run, size):
    a = 2 * data.features(run.size(size), 1)[:, 0]
    theirs = {"NumPy `clip`": lambda: np.clip(a, -1.0, 1.0)}
    return run.race(lambda: steadfit.huber_derivative(a, 1.0), theirs, within=1e-14)


def ridge(run, size, columns):
    X, y = data.linear(run.size(size), columns)
    problem = X, y, data.weights(len(y)), 0.1
    theirs = rivals.sklearn_ridge(*problem)
    return run.race(lambda: steadfit.weighted_ridge(*problem), theirs, within=1e-9)


def against_sklearn(run, X, y, weights=None, alpha=1e-4):
    ours = robust.our_huber(X, y, weights, alpha=alpha, **SKLEARN)
    return run.race(ours, rivals.sklearn_huber(X, y, weights, alpha=alpha), within=STOPS_EARLY)


def huber(run, size, columns, layout="Gaussian", outliers=0.1, weighted=False):
    X, y = data.linear(run.size(size, 3000), columns, layout, outliers)
    return against_sklearn(run, X, y, data.weights(len(y)) if weighted else None)


def contained(run, name):
    return against_sklearn(run, *map(data.CONTAINERS[name], data.linear(run.size(30_000), 15)))


def sparse_huber(run, size, columns):
    shape, rng = (run.size(size, 5000), run.size(columns, 1000)), np.random.default_rng(0)
    X = sparse.random_array(
        shape, density=10 / shape[1], format="csr", rng=rng, data_sampler=rng.standard_normal
    )
    y = data.linear_target(X)
    return run.race(
        robust.our_huber(X, y, alpha=1.0, **SKLEARN),
        rivals.sklearn_huber(X, y, alpha=1.0),
        within=STOPS_EARLY,
        # Its default of 100 steps leaves a wide design far from the optimum.
        reference=rivals.sklearn_huber(X, y, alpha=1.0, max_iter=5000)["scikit-learn"],
    )


def many_fits(run):
    tables = [data.linear(50, 3, seed=seed) for seed in range(run.size(1000, 20))]
    ours = [robust.our_huber(X, y, alpha=1e-4, **SKLEARN) for X, y in tables]
    theirs = [rivals.sklearn_huber(X, y)["scikit-learn"] for X, y in tables]
    return run.race(
        lambda: [fit() for fit in ours],
        {"scikit-learn": lambda: [fit() for fit in theirs]},
        within=STOPS_EARLY,
    )


def predict(run, size):
    X, y = data.linear(2000, 10)
    ours, theirs = steadfit.HuberRegressor(**SKLEARN).fit(X, y), HuberRegressor().fit(X, y)
    X_new = data.features(run.size(size), 10, seed=1)
    rival = {"scikit-learn": lambda: theirs.predict(X_new)}
    return run.race(lambda: ours.predict(X_new), rival, within=STOPS_EARLY)


def interval(run, size):
    X, y = data.linear(2000, 10)
    ours, theirs = steadfit.HuberRegressor().fit(X, y), sm.OLS(y, textbook.with_ones(X)).fit()
    X_new = data.features(run.size(size), 10, seed=1)
    design = textbook.with_ones(X_new)
    rival = {"statsmodels `OLS`": lambda: theirs.get_prediction(design).conf_int()}
    return run.race(lambda: ours.predict_interval(X_new), rival)


def summary(run):
    X, y = data.linear(2000, 10)
    ours, theirs = steadfit.HuberRegressor().fit(X, y), sm.RLM(y, textbook.with_ones(X)).fit()
    rival = {"statsmodels `RLM`": lambda: str(theirs.summary())}
    return run.race(lambda: str(ours.summary()), rival, read=len)


def growth(run, name, size):
    estimator = getattr(steadfit, name)
    X, y = data.linear(run.size(size), 10)
    tenth = len(y) // 10
    rival = {"steadfit, a tenth of the rows": lambda: estimator().fit(X[:tenth], y[:tenth])}
    return run.race(lambda: estimator().fit(X, y).coef_, rival, target=1 / 13)
