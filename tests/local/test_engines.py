"""Every engine against the naive reference, on data chosen to strain it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import Naive

from steadfit import LocalRegressor, lowess
from steadfit.local.engines import engine, sliding
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.neighbours import kth_squared_distance
from steadfit.local.engines.tree import leaf_boxes
from steadfit.local.smoothing.smoother import new_smoother

SHAPES = {
    "uniform": lambda rng, size: rng.uniform(size=size),
    "skewed": lambda rng, size: rng.lognormal(sigma=1.5, size=size),
    "tied": lambda rng, size: rng.integers(0, 9, size=size).astype(float),
    "clustered": lambda rng, size: rng.integers(0, 4, size=size) + 0.01 * rng.normal(size=size),
    "gap": lambda rng, size: rng.uniform(size=size) + 30 * (rng.uniform(size=size) < 0.4),
    "offset": lambda rng, size: 1e9 + rng.integers(0, 4096, size=size) / 64,
}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def sample(seed, shape, rows, features):
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng, (rows, features))
    y = np.sin(3 * (X - X.mean(0)) / X.std(0)).sum(axis=1) + 0.3 * rng.normal(size=rows)
    weights = rng.uniform(0.2, 3, rows) * (rng.uniform(size=rows) > 0.15)
    return X, y, weights, np.vstack([X[:20], SHAPES[shape](rng, (10, features))])


@seeded
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from(list(SHAPES)),
    rows=st.integers(40, 400),
    features=st.sampled_from([1, 1, 2, 3]),
    degree=st.integers(0, 2),
    kernel=st.sampled_from(KERNELS),
    span=st.sampled_from([0.25, 0.5, 0.8, 1.0, 3.0]),
    alpha=st.sampled_from([0.0, 0.0, 0.05]),
    weighted=st.booleans(),
)
def test_fit_matches_the_definition(
    seed, shape, rows, features, degree, kernel, span, alpha, weighted
):
    X, y, weights, queries = sample(seed, shape, rows, features)
    options = {"span": span, "degree": degree, "kernel": kernel, "alpha": alpha}
    weights = weights if weighted else None
    expected = Naive(**options).fit(X, y, weights).predict(queries)
    found = LocalRegressor(**options).fit(X, y, weights).predict(queries)
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@settings(seeded, max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from(list(SHAPES)),
    features=st.integers(1, 2),
    degree=st.integers(0, 2),
    span=st.sampled_from([0.3, 0.7]),
)
def test_robust_fit_matches_the_definition(seed, shape, features, degree, span):
    X, y, weights, queries = sample(seed, shape, 120, features)
    y[::11] += 25
    options = {"span": span, "degree": degree, "robust_iterations": 2}
    expected = Naive(**options).fit(X, y, weights).predict(queries)
    found = LocalRegressor(**options).fit(X, y, weights).predict(queries)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [0.45, [0.3, 0.8]])
@pytest.mark.parametrize("degree", [1, 2])
def test_bandwidth_fit_and_slopes_match_the_definition(kernel, bandwidth, degree):
    X, y, weights, queries = sample(1, "uniform", 300, 2)
    options = {"bandwidth": bandwidth, "degree": degree, "kernel": kernel, "alpha": 0.01}
    naive, model = Naive(**options).fit(X, y, weights), LocalRegressor(**options).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(queries), naive.predict(queries), atol=1e-10)
    np.testing.assert_allclose(model.slopes(queries), naive.slopes(queries), atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("span", [0.02, 0.04, 0.5])
def test_undetermined_polynomials_take_the_smallest_coefficients(degree, span):
    rng = np.random.default_rng(3)
    a, b, dummy = rng.normal(size=150), rng.normal(size=150), rng.uniform(size=150) < 0.1
    X, y = np.column_stack([a, b, 2 * a - b, dummy]), np.sin(a) + b**2 + dummy
    queries = np.vstack([X[:10], rng.normal(size=(10, 4))])
    naive = Naive(span=span, degree=degree).fit(X, y)
    model = LocalRegressor(span=span, degree=degree).fit(X, y)
    np.testing.assert_allclose(model.predict(queries), naive.predict(queries), atol=1e-8)
    np.testing.assert_allclose(model.slopes(queries), naive.slopes(queries), atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("degree", [1, 2])
def test_sliding_sums_hold_over_many_rows(shape, degree):
    X, y, _, _ = sample(5, shape, 20_000, 1)
    check = np.argsort(X[:, 0])[np.r_[0:20_000:700, -3:0]]
    expected = Naive(span=0.3, degree=degree).fit(X, y).predict(X[check])
    found = lowess(X[:, 0], y, span=0.3, degree=degree, robust_iterations=0)
    np.testing.assert_allclose(found[check], expected, atol=1e-9)


def test_a_huge_outlier_leaves_no_trace_once_it_is_out_of_the_window():
    X, y, _, _ = sample(6, "uniform", 5000, 1)
    clean = lowess(X[:, 0], y, span=0.1, robust_iterations=0)
    y[np.argmin(abs(X[:, 0] - 0.2))] = 1e15
    away = X[:, 0] > 0.27
    found = lowess(X[:, 0], y, span=0.1, robust_iterations=0)
    np.testing.assert_allclose(found[away], clean[away], atol=1e-10)


@pytest.mark.parametrize("features", [2, 5])
@pytest.mark.parametrize("shape", ["uniform", "tied", "clustered", "skewed"])
def test_neighbour_distances_are_exact(shape, features):
    X, _, _, _ = sample(8, shape, 9000, features)
    tree = new_smoother(X, X[:, 0], None, "tricube", 1).engine
    np.testing.assert_array_equal(tree.points.T, X[tree.order])
    _, queries = tree.arrange(X[:150] + 0.25)
    distances = np.sort(np.linalg.norm(queries.T[:, None] - X, axis=2), axis=1)
    for k in (1, 2, 100, 2700, 9000):
        np.testing.assert_allclose(tree.distance(queries, k), distances[:, k - 1], rtol=1e-14)


def test_sparse_rows_that_once_gave_nan():
    X = np.array([
        (0, 0, 0, 0, 0), (2, 27, 0, 69, 63), (36, 0, 0, 5, 0), (17, 0, 99, 54, 1),
        (0, 96, 39, 7, 37), (0, 22, 43, 0, 0), (0, 0, 0, 0, 0), (0, 43, 0, 0, 90),
    ], float)  # fmt: skip
    y, options = np.arange(8.0), {"span": 0.5, "degree": 2}
    queries = np.vstack([X, X[1:] / 2 + X[:-1] / 2])
    expected = Naive(**options).fit(X, y).predict(queries)
    found = LocalRegressor(**options).fit(X, y).predict(queries)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def sparse_table(seed):
    rng = np.random.default_rng(seed)
    rows, features, top = rng.integers(4, 25), rng.integers(1, 6), rng.choice([2, 4, 100])
    X = rng.integers(0, top, (rows + 3, features)) * (rng.random((rows + 3, features)) < 0.55)
    options = {
        "degree": int(rng.integers(3)),
        "kernel": str(rng.choice([kernel for kernel in KERNELS if kernel != "gaussian"])),
        "metric": str(rng.choice(["standard", "euclidean"])),
        "alpha": float(rng.choice([0, 0, 0.1])),
        "span": float(rng.choice([0.2, 0.5, 0.75, 1, 2])),
    }
    if rng.random() < 0.2:
        options |= {"kernel": "gaussian", "span": None, "bandwidth": 0.7 * top}
    weights = rng.integers(1, 4, rows) * 1.0
    return X[:rows] * 1.0, rng.integers(0, 9, rows) * 1.0, weights, X[-8:] * 1.0, options


@pytest.mark.parametrize("batch", range(8))
def test_small_sparse_integer_tables_match_the_definition(batch):
    for seed in range(40 * batch, 40 * batch + 40):
        X, y, weights, queries, options = sparse_table(seed)
        naive, model = (kind(**options).fit(X, y, weights) for kind in (Naive, LocalRegressor))
        close = {"rtol": 1e-6, "atol": 1e-6, "err_msg": f"seed {seed}"}
        np.testing.assert_allclose(model.predict(queries), naive.predict(queries), **close)
        if options["degree"]:
            np.testing.assert_allclose(model.slopes(queries), naive.slopes(queries), **close)


def test_an_infinite_bandwidth_keeps_its_column_in_the_polynomial():
    X = np.random.default_rng(0).uniform(size=(200, 2))
    y = X[:, 0] + 3 * X[:, 1]
    model = LocalRegressor(bandwidth=[0.3, np.inf]).fit(X, y)
    np.testing.assert_allclose(model.slopes(X), np.tile([1, 3], (200, 1)), atol=1e-9)


@pytest.mark.parametrize("width", [1e-4, 1e-6])
@pytest.mark.parametrize("options", [{"span": 0.75}, {"bandwidth": 1.6, "alpha": 1e-14}])
@pytest.mark.parametrize("outputs", ["every", "left out"])
def test_tight_clusters_are_fitted_without_qr_on_every_row(monkeypatch, width, options, outputs):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 3000) + width * rng.normal(size=3000)
    y = rng.normal(size=(2, 3000))
    smoother = new_smoother(x[:, None], y, rng.uniform(1, 2, 3000), "tricube", 2, **options)
    rows = np.arange(0, 3000, 5)
    names = ("leverage", "variance", "coefficients") if outputs == "every" else ()
    sites = smoother.sites_at(rows, None if names else smoother.weights[rows])
    with monkeypatch.context() as patch:
        patch.delattr(engine, "fit_direct")
        found = smoother.fit(sites, *names)
    monkeypatch.setattr(sliding, "fit_clusters", lambda *_: None)
    expected = smoother.fit(sites, *names)
    np.testing.assert_allclose(found.fit, expected.fit, atol=1e-8)
    for name in names:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5)
    if names:
        naive = Naive(degree=2, **options).fit(smoother.engine.points.T, y[0], smoother.weights)
        hat = naive.hat(smoother.engine.points.T[rows[::60]])
        np.testing.assert_allclose(found.fit[:, ::60], smoother.y @ hat.T, atol=1e-7)


@pytest.mark.parametrize("rows", [2, 33, 96, 97])
@pytest.mark.parametrize("queries", [3, 8, 21])
def test_the_kth_distance_among_few_rows_with_ties(rows, queries):
    rng = np.random.default_rng(rows)
    points, at = rng.integers(0, 5, (3, rows)) / 2, rng.integers(0, 5, (3, queries)) / 2
    squared = np.sort(np.square(at[:, :, None] - points[:, None]).sum(axis=0))
    for k in range(1, rows + 1):
        found = kth_squared_distance(points, leaf_boxes(points), at, k)
        assert found.tolist() == squared[:, k - 1].tolist()
