"""The Gaussian kernel's grid engine, against the naive reference."""

import tracemalloc

import numpy as np
import pytest
from naive import KERNELS, Naive, operator
from numpy.testing import assert_allclose

from steadfit import LocalRegressor, lrls
from steadfit.local.engines import choice, grid, grid_fit
from steadfit.local.smoothing.smoother import new_smoother

EVERYTHING = ("leverage", "variance", "coefficients", "coefficient_variances")
DRAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "far outliers": lambda rng, size: rng.normal(size=size) + 1e7 * (rng.random(size) < 0.002),
    "two clusters": lambda rng, size: (
        rng.normal(size=size) + 1e5 * rng.integers(0, 2, (size[0], 1))
    ),
    "rounded": lambda rng, size: 1e9 + rng.normal(size=size).round(1),
}


@pytest.fixture
def solved(monkeypatch):
    """Makes small problems take the grid, and lists the share of each fit that it solves."""
    shares, fit_on_grids = [], grid.fit_on_grids

    def counted(training, queries, problem, results):
        count = fit_on_grids(training, queries, problem, results)
        shares.append(count / len(queries.radius))
        return count

    monkeypatch.setattr(choice, "ENGINES", (grid.GridEngine,))
    monkeypatch.setattr(grid, "_FEW_PAIRS", 0)
    monkeypatch.setattr(grid_fit, "_repays", lambda *_: True)
    monkeypatch.setattr(grid, "fit_on_grids", counted)
    return shares


def sample(shape, dimensions, rows=1500):
    rng = np.random.default_rng(dimensions)
    points = DRAWS[shape](rng, (rows, dimensions))
    y = np.sin(2 * points).sum(axis=1) + 0.3 * rng.normal(size=rows)
    weights = rng.uniform(0.2, 3, rows)
    extremes = np.r_[points.argmin(axis=0), points.argmax(axis=0)]
    return rng, points, y, weights / weights.mean(), np.r_[0:12, extremes]


@pytest.mark.parametrize("shape", DRAWS)
@pytest.mark.parametrize(
    ("dimensions", "degree", "bandwidth"),
    [(1, 0, 1e-3), (1, 1, 0.05), (1, 2, 0.2), (1, 4, 0.4), (1, 2, 1e6),
     (2, 1, 0.3), (2, 2, 0.5), (2, 2, 30), (3, 1, 0.7)],
)  # fmt: skip
def test_every_output_matches_the_definition(solved, shape, dimensions, degree, bandwidth):
    if shape in ("far outliers", "two clusters") and bandwidth > 1e3:
        bandwidth = 1e3  # Beyond this the reference itself loses the digits.
    _, points, y, weights, rows = sample(shape, dimensions)
    if degree > 2:  # So high a degree is barely determined in the tails.
        rows = rows[(np.abs(points[rows] - points.T) < 0.3).sum(axis=1) > 60]
    smoother = new_smoother(points, y, weights, "gaussian", degree, bandwidth=bandwidth)
    fits = smoother.exact(points[rows], *EVERYTHING)
    assert solved[0] > 0.5
    for i, row in enumerate(rows):
        offsets = points - points[row]
        share = KERNELS["gaussian"](np.linalg.norm(offsets, axis=1) / bandwidth) * weights
        lines, rank = operator(offsets, share, degree, 0.0)
        assert_allclose(fits.fit[i], lines[0] @ (y - smoother.level), atol=1e-8)
        assert_allclose(fits.leverage[i] * weights[row], lines[0, row], rtol=1e-6)
        assert_allclose(fits.variance[i], lines[0] ** 2 @ (1 / weights), rtol=1e-6)
        if i < 12 and rank == len(lines):
            expected = lines @ (y - smoother.level)
            assert_allclose(fits.coefficients[:, i], expected, rtol=1e-6, atol=1e-7)
            assert_allclose(fits.coefficient_variances[:, i], lines**2 @ (1 / weights), rtol=1e-6)


@pytest.mark.parametrize("bandwidth", [0.3, [0.3, np.inf], [5.0, 0.2]])
def test_the_estimator_matches_at_new_and_distant_points(solved, bandwidth):
    rng, points, y, weights, _ = sample("normal", 2, 250)
    y[::25] += 9
    queries = np.vstack([rng.normal(size=(30, 2)), [[5.0, 0.0], [0.0, -6.0]]])
    options = {"bandwidth": bandwidth, "kernel": "gaussian", "degree": 0, "robust_iterations": 1}
    expected = Naive(**options).fit(points, y, weights).predict(queries)
    found = (
        LocalRegressor(**options, robust_scale="global").fit(points, y, weights).predict(queries)
    )
    assert_allclose(found, expected, atol=1e-8)
    assert min(solved) > 0.8


@pytest.mark.parametrize("size", [1e6, 1e15])
def test_a_huge_y_does_not_leak_in_from_beyond_the_window(solved, size):
    _, points, y, _, _ = sample("normal", 1)
    y[np.argmin(np.abs(points[:, 0]))] = size
    queries = np.linspace(0.3, 2, 60)[:, None]
    options = {"bandwidth": 0.08, "kernel": "gaussian"}
    expected = Naive(**options).fit(points, y).hat(queries) @ y
    found = LocalRegressor(**options).fit(points, y).predict(queries)
    assert_allclose(found, expected, rtol=1e-8, atol=1e-8)
    assert solved[-1] > 0.4


def test_leaving_a_row_out_matches_the_definition(solved):
    _, points, y, weights, _ = sample("normal", 2, 200)
    options = {"bandwidth": 0.6, "alpha": 0.01}
    smoother = new_smoother(points, y, weights, "gaussian", 1, **options)
    fits = smoother.fit(smoother.sites_at(np.arange(200), smoother.weights)).fit
    expected = Naive(kernel="gaussian", **options).fit(points, y, weights).leave_one_out()
    assert_allclose(smoother.y - fits, expected, atol=1e-8)
    assert solved[0] > 0.9


def test_a_design_of_other_columns_and_several_targets(solved):
    rng, points, y, weights, rows = sample("normal", 2)
    design, y = rng.normal(5, 1, (len(y), 2)), np.array([y, y**2])
    smoother = new_smoother(points, y, weights, "gaussian", 1, design=design, bandwidth=0.4)
    fits = smoother.exact(points[rows], *EVERYTHING, design=design[rows])
    assert solved[0] > 0.7
    for i, row in enumerate(rows):
        roots = np.sqrt(
            KERNELS["gaussian"](np.linalg.norm(points - points[row], axis=1) / 0.4) * weights
        )
        lines = np.linalg.pinv(np.column_stack([roots, design * roots[:, None]])) * roots
        assert_allclose(fits.coefficients[:, :, i], (y - smoother.level) @ lines.T, atol=1e-8)
        assert_allclose(fits.coefficient_variances[:, i], lines**2 @ (1 / weights), rtol=1e-7)


def test_lrls_takes_the_grid_beside_a_column_of_ones(solved):
    _, points, y, _, _ = sample("normal", 3)
    X = np.column_stack([np.ones(len(y)), points])
    found = lrls(X[:100], X, y, 0.8, 1e-3)
    assert solved[0] > 0.9
    for query, fit in zip(X[:20], found, strict=False):
        share = KERNELS["gaussian"](np.linalg.norm(X - query, axis=1) / 0.8)
        weighted = X.T * share / share.sum()
        expected = query @ np.linalg.solve(weighted @ X + 1e-3 * np.eye(4), weighted @ y)
        assert fit == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("dimensions", "shape"), [(1, "normal"), (2, "far outliers")])
def test_large_problems_take_the_grid_in_linear_memory(monkeypatch, dimensions, shape):
    _, points, y, _, rows = sample(shape, dimensions, 200_000)
    pairs, fit_from_sums = [0], grid.TiledEngine.fit_from_sums

    def counted(self, training, sites, problem, results):
        pairs.append(len(results.rank))
        return fit_from_sums(self, training, sites, problem, results)

    monkeypatch.setattr(grid.TiledEngine, "fit_from_sums", counted)
    options = {"bandwidth": 0.15, "kernel": "gaussian"}
    tracemalloc.start()
    found = LocalRegressor(**options).fit(points, y).predict(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(pairs) < 0.02 * len(y)
    assert peak < 400 * len(y)
    assert_allclose(
        found[rows[:4]], Naive(**options).fit(points, y).predict(points[rows[:4]]), atol=1e-9
    )
