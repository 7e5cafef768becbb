"""Every output of every route through a local fit, against the naive reference."""

import numpy as np
import pytest
from naive import KERNELS, operator

from steadfit.local.engines import choice
from steadfit.local.engines.problem import UNSOLVED
from steadfit.local.engines.tiled import TiledEngine
from steadfit.local.smoothing.smoother import new_smoother

EVERYTHING = ("leverage", "variance", "coefficients", "coefficient_variances")


@pytest.fixture(params=["chosen", "tiled", "direct"])
def route(request, monkeypatch):
    def fail(self, training, sites, problem, results):
        results.rank.fill(UNSOLVED)
        return 1

    if request.param != "chosen":
        monkeypatch.setattr(choice, "ENGINES", (TiledEngine,))
    if request.param == "direct":
        monkeypatch.setattr(TiledEngine, "fit_from_sums", fail)


def sample(dimensions, rows=300):
    rng = np.random.default_rng(dimensions)
    points = rng.lognormal(sigma=0.5, size=(rows, dimensions)).round(2)
    y = np.array([np.sin(3 * points).sum(axis=1), 50 + points[:, 0]]) + rng.normal(size=(2, rows))
    weights = rng.uniform(0.2, 3, rows)
    return rng, points, y, weights / weights.mean()


def near(distances, kernel, k):
    return KERNELS[kernel](distances / np.sort(distances)[k - 1])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("dimensions", "degree", "alpha"), [(1, 1, 0), (1, 2, 0.01), (2, 2, 0)])
def test_all_outputs_come_together_for_several_targets(kernel, dimensions, degree, alpha):
    rng, points, y, weights = sample(dimensions)
    variances = rng.uniform(1, 2, len(points))
    smoother = new_smoother(points, y, weights, kernel, degree, span=0.3, alpha=alpha)
    fits = smoother.exact(points[:9], *EVERYTHING, variances=variances[smoother.engine.order])
    for i, query in enumerate(points[:9]):
        share = near(np.linalg.norm(points - query, axis=1), kernel, 90) * weights
        lines, rank = operator(points - query, share, degree, alpha)
        assert_close(fits.fit[:, i] + smoother.level[:, 0], y @ lines[0])
        assert_close(fits.coefficients[:, :, i], (y - smoother.level) @ lines.T)
        assert_close(fits.coefficient_variances[:, i], lines**2 @ variances)
        assert_close(fits.variance[i], lines[0] ** 2 @ variances)
        assert_close(fits.leverage[i] * weights[i], lines[0, i])
        assert fits.rank[i] == rank


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kernel", ["bisquare", "gaussian"])
@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_design_need_not_measure_the_distance(kernel, spherical, intercept):
    rng, points, y, weights = sample(3)
    points[1] = points[0]
    if spherical:
        points = (points - 1.001) / np.linalg.norm(points - 1.001, axis=1, keepdims=True)
    design = rng.normal(5, 1, (len(points), 2))
    full = np.column_stack([np.ones(len(points)), design])[:, 1 - intercept :]
    options = {"design": design, "span": 0.6, "spherical": spherical, "intercept": intercept}
    smoother = new_smoother(points, y[0], weights, kernel, 1, **options)
    fits = smoother.exact(points[:9], *EVERYTHING, design=design[:9])
    everyone = np.arange(len(points))
    left_out = smoother.fit(smoother.sites_at(everyone, smoother.weights)).fit
    for i, query in enumerate(points[:9]):
        distances = np.linalg.norm(points - query, axis=1)
        share = near(2 * np.arcsin(distances / 2) if spherical else distances, kernel, 180)
        roots = np.sqrt(share * weights)
        lines = np.linalg.pinv(full * roots[:, None]) * roots
        assert_close(fits.coefficients[:, i], lines @ (y[0] - smoother.level))
        assert_close(fits.coefficient_variances[:, i], lines**2 @ (1 / weights))
        assert_close(fits.variance[i], (full[i] @ lines) ** 2 @ (1 / weights))
        assert_close(fits.leverage[i] * weights[i], full[i] @ lines[:, i])
        roots[i] = 0
        without = full[i] @ np.linalg.pinv(full * roots[:, None]) @ (roots * y[0])
        assert_close(left_out[smoother.engine.order == i] + smoother.level, without)


@pytest.mark.usefixtures("route")
def test_sites_serve_new_targets_and_weights():
    _, points, y, weights = sample(1)
    smoother = new_smoother(points, y[0], None, "tricube", 1, span=0.3)
    order = smoother.engine.order
    again = smoother.with_y(y[1][order], weights[order])
    fresh = new_smoother(points, y[1], weights, "tricube", 1, span=0.3)
    assert_close(again.fit(smoother.sites()).fit + again.level, fresh.exact(None).fit + fresh.level)


@pytest.mark.usefixtures("route")
def test_a_slope_is_dropped_where_x_is_flat_and_an_empty_window_has_no_rank():
    x = np.arange(200.0)
    weights = 1.0 * (x < 150)
    smoother = new_smoother(x[:, None], x, None, "tricube", 1, bandwidth=10.0)
    order, sites = smoother.engine.order, smoother.sites()
    sites = sites._replace(queries=sites.queries._replace(flat_below=np.full(200, 5.0)))
    line = smoother.with_y(x[order], weights[order])
    fits, means = line.fit(sites), line.but(degree=0).fit(smoother.sites())
    np.testing.assert_array_equal(fits.rank, order < 159)
    assert_close(fits.fit[order < 159], means.fit[order < 159])


def test_a_misspelt_name_is_an_error():
    _, points, y, _ = sample(1)
    smoother = new_smoother(points, y[0], None, "tricube", 1, span=0.3)
    with pytest.raises(TypeError, match="spam"):
        smoother.but(spam=0.5)
    with pytest.raises(TypeError, match="levrage"):
        smoother.exact(None, "levrage")
    with pytest.raises(AttributeError, match="variance"):
        _ = smoother.exact(None, "leverage").variance
