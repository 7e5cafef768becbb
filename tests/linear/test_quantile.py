"""Quantile regression against R's quantreg, a linear program, and its own invariances."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_pinball_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadfit
from steadfit import QuantileRegressor
from steadfit.linear.solvers import quantile_fit

R = json.loads((Path(__file__).parents[1] / "fixtures" / "quantile.json").read_text())
DECILES = np.array([0.1, 0.5, 0.9])


def table(name):
    given = R["tables"][name]
    return np.array(given["X"], float), np.array(given["y"], float), given["w"]


def losses(model, X, y, weights=None):
    residuals = y[:, None] - model.predict(X).reshape(len(y), -1)
    each = residuals * (np.asarray(model.quantile) - (residuals < 0))
    return each.sum(axis=0) if weights is None else weights @ each


def plane(rows, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X.sum(axis=1) + rng.standard_t(4, rows)


@pytest.mark.parametrize("name", R["tables"])
def test_the_loss_is_that_of_rq(name):
    X, y, weights = table(name)
    together = QuantileRegressor(quantile=R["quantiles"]).fit(X, y, weights)
    assert_allclose(losses(together, X, y, weights), R["tables"][name]["losses"], rtol=1e-10)
    for quantile, part in zip(R["quantiles"], together.split(), strict=True):
        alone = QuantileRegressor(quantile=quantile).fit(X, y, weights)
        assert_allclose(losses(alone, X, y, weights), losses(part, X, y, weights), rtol=1e-10)


def test_engel_has_the_coefficients_of_rq_and_errors_near_its_bootstrap():
    X, y, _ = table("quantreg::engel")
    model = QuantileRegressor(quantile=R["quantiles"]).fit(X, y)
    found = np.column_stack([model.intercept_, model.coef_])
    assert_allclose(found, R["tables"]["quantreg::engel"]["coefficients"], rtol=1e-10)
    assert_allclose(model.summary().stderr.reshape(-1, 2)[2:5], R["engel_stderr"], rtol=0.3)


@pytest.mark.parametrize("seed", range(12))
def test_tied_collinear_and_weighted_rows_reach_the_linear_programs_minimum(seed):
    rng = np.random.default_rng(seed)
    rows, quantile = rng.integers(5, 200), rng.choice([0.01, 0.3, 0.5, 0.99])
    X = rng.integers(0, 3, (rows, 6)).astype(float)
    X[:, 2] = X[:, 0] - X[:, 1]
    y, weights = rng.poisson(1 + X[:, 0]) + 0.0, rng.integers(0, 4, rows) + 0.0
    Z, bounds = np.column_stack([np.ones(rows), X]), np.outer(weights, [quantile - 1, quantile])
    least = -linprog(-y, A_eq=Z.T, b_eq=np.zeros(7), bounds=bounds).fun
    model = QuantileRegressor(quantile=quantile).fit(X, y, weights)
    assert losses(model, X, y, weights)[0] == pytest.approx(least, rel=1e-10, abs=1e-12)
    assert model.coef_[2] == 0


def tall(kind, rows=20_000):
    rng = np.random.default_rng(1)
    X, noise, weights = rng.normal(size=(rows, 5)), rng.normal(size=rows), None
    y = X[:, 0] + noise
    if kind == "skewed X":
        X = np.exp(1.5 * X)
        y = X[:, 1] + noise * X[:, 0]
    elif kind == "all discrete":
        X, y = (X > 0.5) + 0.0, np.round(y)
    elif kind == "mostly zero":
        y = np.maximum(y - 1, 0)
    elif kind == "rare dummies":
        X[:, 1:] = np.arange(rows)[:, None] // [1, 2, 5, 40] == [900, 800, 700, 300]
        y += X[:, 1:] @ [1e6, -50, 3, 1]
    elif kind == "timestamps":
        X[:, 1], X[:, 2] = 1.7e9 + 60 * np.arange(rows), X[:, 0] + 1e-5 * X[:, 2]
    elif kind == "weights":
        weights = rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.7)
    elif kind == "periodic":
        y += 100 * (np.arange(rows) % 3)
    return X, y, weights


@pytest.mark.parametrize(
    "kind",
    [
        "skewed X",
        "all discrete",
        "mostly zero",
        "rare dummies",
        "timestamps",
        "weights",
        "periodic",
    ],
)
def test_the_near_rows_give_the_fit_of_all_the_rows(kind, monkeypatch):
    X, y, weights = tall(kind)
    quantiles = [0.99, 0.01, 0.4, 0.45, 0.5, 0.8]
    together = QuantileRegressor(quantile=quantiles).fit(X, y, weights)
    alone = [QuantileRegressor(quantile=q).fit(X, y, weights) for q in quantiles]
    monkeypatch.setattr(quantile_fit, "_FEW_ROWS", len(y))
    least = losses(QuantileRegressor(quantile=quantiles).fit(X, y, weights), X, y, weights)
    assert_allclose(losses(together, X, y, weights), least, rtol=1e-11)
    assert_allclose([losses(each, X, y, weights)[0] for each in alone], least, rtol=1e-11)


@pytest.mark.parametrize("kind", ["plain", "all discrete"])
def test_a_tall_fit_makes_no_copy_of_x(kind):
    X, y = plane(120_000, 30)
    if kind == "all discrete":
        X, y = (X > 0.5) + 0.0, np.round(y / 5)
    QuantileRegressor().fit(X[:10_000], y[:10_000])
    tracemalloc.start()
    QuantileRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


def test_one_huge_y_in_a_level_of_its_own_leaves_the_other_coefficients():
    X, y = plane(300)
    level = np.arange(300) == 0
    model = QuantileRegressor().fit(np.column_stack([X, level]), np.where(level, 1e15, y))
    assert_allclose(model.coef_[:3], QuantileRegressor().fit(X[1:], y[1:]).coef_, rtol=1e-12)


def test_of_several_minima_it_takes_the_lowest():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), np.array([4.0, 1, 3, 2, 10, 40, 20, 30])
    model = QuantileRegressor(quantile=[0.25, 0.5, 0.75]).fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [[1, 2, 3], [10, 20, 30]])


@pytest.mark.parametrize("rows", [300, 9000])
def test_several_quantiles_are_the_single_fits_side_by_side(rows, tmp_path):
    X, y = plane(rows)
    quantiles = [0.9, 0.2, 0.5]
    steadfit.save(QuantileRegressor(quantile=quantiles).fit(X, y), tmp_path / "model.npz")
    model = steadfit.load(tmp_path / "model.npz")
    assert_array_equal(model.summary().quantile, np.repeat(quantiles, 4))
    for k, quantile in enumerate(quantiles):
        alone = QuantileRegressor(quantile=quantile).fit(X, y)
        assert_allclose(model.coef_[k], alone.coef_, rtol=1e-10)
        assert_allclose(model.covariance_[k], alone.covariance_, rtol=1e-7)
        assert_allclose(
            np.array(model.predict_interval(X[:5]))[..., k], alone.predict_interval(X[:5])
        )
        assert_array_equal(model.outliers_[:, k], alone.outliers_)
        share = d2_pinball_score(y, alone.predict(X), alpha=quantile)
        assert model.split()[k].summary().r_squared == pytest.approx(share, abs=1e-5)


def test_each_kind_of_weight_means_what_it_says():
    X, y = plane(150)
    weights = np.random.default_rng(1).integers(0, 4, 150)

    def fitted(kind, *data, intercept=True):
        model = QuantileRegressor(quantile=0.3, weight_type=kind, fit_intercept=intercept)
        summary = model.fit(*data).summary()
        return summary.estimate, summary.stderr

    repeated = fitted("auto", X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(fitted("auto", X, y, weights), repeated)
    assert_allclose(fitted("sampling", X, y, weights)[0], repeated[0])
    assert_allclose(fitted("sampling", X, y, weights), fitted("auto", X, y, 1e-9 * weights))
    roots = np.sqrt(weights + 1.0)
    scaled = np.column_stack([np.ones(150), X]) * roots[:, None], y * roots
    expected = fitted("auto", *scaled, intercept=False)
    assert_allclose(fitted("precision", X, y, weights + 1.0), expected, rtol=1e-7)


def coverage(draw, truth, runs):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        X, y, groups = draw(rng)
        summary = QuantileRegressor(quantile=DECILES).fit(X, y, groups=groups).summary()
        hits += (summary.lower <= truth.ravel()) & (truth.ravel() <= summary.upper)
    return hits / runs


def test_intervals_cover_when_the_noise_grows_with_x():
    def draw(rng):
        X = rng.uniform(0, 2, (200, 1))
        return X, (0.5 + X[:, 0]) * rng.normal(size=200), None

    found = coverage(draw, np.outer(ndtri(DECILES), [0.5, 1]), 800)
    assert found.min() >= 0.92
    assert found.max() <= 0.98


def test_clustered_intervals_cover():
    groups = np.arange(600) // 10

    def draw(rng):
        x, noise = (rng.normal(size=(2, 60))[:, groups] + rng.normal(size=(2, 600))) / np.sqrt(2)
        return x[:, None], noise, groups

    assert 0.92 <= coverage(draw, np.outer(ndtri(DECILES), [1, 0]), 250).mean() <= 0.98


def test_a_rare_level_has_few_degrees_of_freedom():
    X, y = plane(2000)
    X[:, 0] = np.arange(2000) < 10
    freedom = QuantileRegressor().fit(X, y).summary().freedom
    assert freedom[1] < 10 < 1000 < freedom[2]


def test_the_summary_says_when_the_errors_are_doubtful():
    X, y = plane(100)
    assert "beyond quantile 0.99" in str(QuantileRegressor(quantile=0.99).fit(X, y).summary())
    tied = QuantileRegressor().fit(np.round(X), np.round(y - X.sum(axis=1)))
    assert "exactly on the fit" in str(tied.summary())
    assert tied.summary().stderr.min() > 0


@pytest.mark.parametrize("quantile", [0, 1, 50, "0.5", None, True, np.nan, [], [[0.5]], [0.5, 1]])
def test_a_bad_quantile_is_named(quantile):
    with pytest.raises(ValueError, match="quantile must be"):
        QuantileRegressor(quantile=quantile).fit(*plane(20))


@pytest.mark.parametrize("rows", [300, 9000])
def test_a_fit_that_is_cut_off_warns(rows):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = QuantileRegressor(max_iter=2).fit(*plane(rows))
    assert "stopped before it converged" in str(model.summary())


def test_what_needs_one_quantile_says_so():
    X, y = plane(50)
    model = QuantileRegressor(quantile=[0.2, 0.8]).fit(X, y)
    for call in (lambda: model.wald_test(np.eye(4)), lambda: model.diagnostics(X, y)):
        with pytest.raises(ValueError, match="split"):
            call()
    with pytest.raises(ValueError, match=r"quantile=\[0.025, 0.975\]"):
        model.predict_interval(X, kind="prediction")


@parametrize_with_checks([QuantileRegressor()])
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_intervals_cover_when_the_noise_grows_towards_both_ends():
    rng, covered = np.random.default_rng(0), []
    for _ in range(500):
        x = rng.normal(size=(200, 1))
        y = (0.5 + np.abs(x[:, 0])) * (rng.normal(size=200) - ndtri(0.9))
        summary = QuantileRegressor(quantile=0.9).fit(x, y).summary()
        covered.append(summary.lower[1] < 0 < summary.upper[1])
    assert 0.92 <= np.mean(covered) <= 0.98
