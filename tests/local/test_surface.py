import pickle

import numpy as np
import pytest

from steadfit import LocalRegressor
from steadfit.local.smoothing.surface import read_mesh

DRAWS = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "clustered": lambda rng, size: 3 * rng.integers(0, 3, size) + 0.3 * rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
}


def surface(shape, rows, features, noise=0.3):
    rng = np.random.default_rng(0)
    X = DRAWS[shape](rng, (rows + 2000, features))
    y = np.sin(2 * X[:, 0]) * np.cos(X[:, -1]) + noise * rng.normal(size=len(X))
    anywhere = rng.uniform(X.min(axis=0), X.max(axis=0), (500, features))
    return X[:rows], y[:rows], np.vstack([X[:2000], X[rows:], anywhere])


@pytest.mark.parametrize("shape", DRAWS)
@pytest.mark.parametrize(
    ("features", "options"),
    [
        (2, {"span": 0.3, "degree": 2}),
        (2, {"span": 0.05}),
        (2, {"span": 0.75, "degree": 2, "kernel": "epanechnikov"}),
        (3, {"span": 0.3}),
        (1, {"bandwidth": 0.2, "kernel": "gaussian"}),
    ],
)
def test_no_query_is_further_off_than_the_tolerance(shape, features, options):
    X, y, queries = surface(shape, 100_000 if features == 3 else 30_000, features)
    model = LocalRegressor(tolerance=0.01, **options).fit(X, y)
    errors = model.predict(queries) - LocalRegressor(**options).fit(X, y).predict(queries)
    assert np.abs(errors).max() <= 0.01 * y.std()
    assert np.isfinite(read_mesh(model.state_.mesh, model.state_.scaling.points(X), 1)).mean() > 0.3


@pytest.mark.parametrize(("noise", "share"), [(0.3, 0.9), (0.001, 0.5)])
def test_robustness_passes_and_intervals_keep_the_tolerance(noise, share):
    X, y, queries = surface("gaussian", 15_000, 2, noise)
    y[::20] += 5
    options = {"span": 0.2, "degree": 2, "robust_iterations": 2}
    rough, exact = (LocalRegressor(tolerance=t, **options).fit(X, y) for t in (0.01, 0))
    for method in ("adaptive", "classical"):
        found, expected = (
            m.predict_interval(queries[:4000], method=method) for m in (rough, exact)
        )
        assert np.abs(found.fit - expected.fit).max() <= 0.01 * y.std()
        # The adaptive error also holds the bias, which is a difference of two interpolated fits.
        gaps = np.abs(found.stderr / expected.stderr - 1)
        assert np.quantile(gaps, 1 if method == "classical" else share) <= 0.05
        assert gaps.any()


def test_a_narrow_peak_is_not_stepped_over():
    X = np.random.default_rng(0).uniform(size=(40_000, 2))
    y = np.exp(-(((X - 0.37) / 0.02) ** 2).sum(axis=1))
    rough, exact = (LocalRegressor(span=0.002, tolerance=t).fit(X, y).predict(X) for t in (0.01, 0))
    assert np.abs(rough - exact).max() <= 0.01 * y.std()


@pytest.mark.parametrize(("features", "kernel"), [(1, "tricube"), (4, "tricube"), (2, "uniform")])
def test_it_stays_exact_where_a_mesh_would_not_serve(features, kernel):
    X, y, queries = surface("gaussian", 2000, features)
    rough, exact = (
        LocalRegressor(span=0.3, kernel=kernel, tolerance=t).fit(X, y) for t in (0.1, 0)
    )
    np.testing.assert_array_equal(rough.predict(queries), exact.predict(queries))


def test_the_mesh_travels_with_the_model_and_a_broken_one_is_refused():
    X, y, queries = surface("gaussian", 8000, 2)
    model = LocalRegressor(span=0.3, tolerance=0.01).fit(X, y)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(queries), model.predict(queries)
    )
    broken = pickle.loads(pickle.dumps(model))
    broken.state_.mesh.child[0] = 10**6
    with pytest.raises(ValueError, match="mesh"):
        broken.predict(queries)


@pytest.mark.parametrize("steps", [(0.5, 0.5), (1.0, 0.1), (0.2, 1.0)])
@pytest.mark.parametrize("kernel", ["tricube", "epanechnikov"])
def test_rounded_x_and_gaps_keep_the_tolerance(steps, kernel):
    rng = np.random.default_rng(0)
    X = (rng.uniform(-2, 2, (8000, 2)) / steps).round() * steps
    X = X[np.abs(X).max(axis=1) > 0.8]
    y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.01 * rng.normal(size=len(X))
    queries = np.vstack([X[:500], rng.uniform(-2, 2, (3000, 2))])
    options = {"span": 0.3, "degree": 2, "kernel": kernel}
    rough, exact = (LocalRegressor(tolerance=t, **options).fit(X, y) for t in (0.1, 0))
    errors = rough.predict(queries) - exact.predict(queries)
    assert np.abs(errors).max() <= 0.1 * y.std()
    assert np.abs(errors[np.abs(queries).max(axis=1) < 0.3]).max() < 1e-9  # Deep in the gap.
