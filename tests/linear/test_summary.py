"""What a summary says of a fit that is not to be trusted, and the diagnostics of rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import steadfit
from steadfit import HuberRegressor, LeastSquaresRegressor, MMRegressor, QuantileRegressor, plot

TABLES = json.loads((Path(__file__).parents[1] / "fixtures/linear.json").read_text())["tables"]
MODELS = [LeastSquaresRegressor(), HuberRegressor(), MMRegressor()]


def table(name):
    return (np.array(TABLES[f"robustbase::{name}"][key], float) for key in "Xy")


def notes(model, **options):
    return " ".join(model.summary(**options).notes)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("broken", "invalid"),
    [("b", ["g_b", "x:g_b"]), ("a", ["intercept", "g_b", "g_c"])],
)
def test_mm_names_a_category_in_which_it_breaks_down(broken, invalid, tmp_path):
    rng = np.random.default_rng(0)
    levels, y = np.repeat(list("abc"), 200), rng.normal(10, 1, 600)
    y[np.flatnonzero(levels == broken)[30:]] = np.linspace(100, 1790, 170)
    X = pd.get_dummies(pd.DataFrame({"x": rng.normal(size=600), "g": levels}), drop_first=True)
    X["x:g_b"] = X.x * X.g_b
    steadfit.save(MMRegressor().fit(X, y), tmp_path / "m")
    model = steadfit.load(tmp_path / "m")
    frame = model.summary().to_frame()
    assert set(invalid) <= set(frame.index[frame[["p", "lower", "upper"]].isna().all(axis=1)])
    assert all(name in notes(model) for name in [*invalid, "unreliable", "85%"])
    assert_array_equal(np.isnan(model.predict_interval(X).lower), levels == broken)
    assert frame.p.notna().any()


def test_a_mostly_zero_y():
    data = sm.datasets.fair.load_pandas().data
    X, y = data.drop(columns="affairs"), data.affairs
    mm, huber = MMRegressor().fit(X, y), HuberRegressor().fit(X, y)
    assert all("One value (0) fills 68% of y" in notes(model) for model in (mm, huber))
    summary = mm.summary()
    assert not summary.estimate.any()
    assert np.isnan([summary.r_squared, *summary.lower, *summary.p]).all()
    assert "R-squared" not in summary.totals()
    assert huber.summary().r_squared == pytest.approx(0.04, abs=0.005)


@pytest.mark.parametrize(
    ("name", "rows"), [("hbk", "0, 1, 2, 3, 4, 5, 6, 7, 8 and 9"), ("wood", "3, 5, 7 and 18")]
)
def test_huber_names_the_rows_that_steer_it(name, rows):
    model = HuberRegressor().fit(*table(name))
    assert f"rows {rows}:" in notes(pickle.loads(pickle.dumps(model)))
    assert "use MM" in notes(model)
    assert "r3, " in notes(model, labels=[f"r{row}" for row in range(75)])


@pytest.mark.parametrize(("rows", "far"), [(200, 1), (200, 60), (50_000, 40), (50_000, 3000)])
def test_only_far_rows_that_pull_are_said_to_steer(rows, far):
    rng = np.random.default_rng(1)
    X, y = rng.lognormal(size=(rows, 3)), rng.standard_t(3, rows)
    X[-far:, 0] += 300
    y[: rows // 10] += 50
    assert not HuberRegressor().fit(X, y).summary().notes
    y[-far:] += 900
    assert "steer" in notes(HuberRegressor().fit(X, y))


def test_a_pickle_holds_no_training_row():
    X = np.random.default_rng(2).normal(size=(3000, 3))
    assert len(pickle.dumps(HuberRegressor().fit(X, X[:, 0] ** 2))) < 3000 * 3


@pytest.mark.parametrize("model", MODELS)
def test_columns_that_hold_an_intercept_give_the_same_r_squared(model):
    rng = np.random.default_rng(3)
    x, dummies = rng.normal(size=(90, 1)), np.eye(3)[np.arange(90) % 3]
    y, bare = 20 + x[:, 0] + rng.normal(size=90), clone(model).set_params(fit_intercept=False)
    expected = model.fit(np.c_[x, dummies[:, 1:]], y).summary().r_squared
    for X in np.c_[x, dummies[:, 1:], np.full(90, 7)], np.c_[x, dummies]:
        assert bare.fit(X, y).summary().r_squared == pytest.approx(expected, rel=1e-6)
    assert np.isnan(model.fit(x, np.full(90, 2.5)).summary().r_squared)


def test_a_ridge_hides_only_the_intervals_that_it_spoils():
    X, y = steadfit.datasets.load_boston()[:2]
    strong, plain = HuberRegressor(alpha=5000).fit(X, y), HuberRegressor().fit(X, y)
    assert np.isnan([strong.summary().p, strong.summary().lower]).all()
    assert "ridge biases" in notes(strong)
    bounds = strong.predict_interval(X)
    assert np.mean((bounds.lower < plain.predict(X)) & (plain.predict(X) < bounds.upper)) > 0.9
    assert_allclose(HuberRegressor(alpha=1e-4).fit(X, y).summary().p, plain.summary().p, atol=1e-3)
    twice = HuberRegressor(alpha=1e-4).fit(np.c_[X, X[:, 0]], y).summary()
    assert np.isnan(twice.p).nonzero()[0].tolist() == [1, 14]


def test_the_summary_shows_the_cut_off_for_outliers():
    X, y = table("salinity")
    model = MMRegressor().fit(X, y)
    cutoff = float(model.summary().totals().split("beyond ")[1].rstrip(")."))
    assert cutoff < 2.2
    assert_array_equal(model.outliers_, abs(y - model.predict(X)) > cutoff)


def test_the_diagnostics_tell_bad_leverage_from_good(ax):
    X, y = table("hbk")
    model = MMRegressor().fit(X, y)
    rows = model.diagnostics(X, y)
    assert_array_equal(rows.outlier, np.arange(75) < 10)
    assert_array_equal(rows.weight == 0, rows.outlier)
    assert_array_equal(rows.distance > stats.chi.ppf(0.975, 3), np.arange(75) < 14)
    assert_allclose(rows.standardised * model.scale_, y - rows.fit)
    plot.outlier_map(model, X, y, ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["Bad leverage (10)", "Good leverage (4)"]
    assert_allclose(ax.collections[2].get_offsets(), np.c_[rows.distance, rows.standardised][10:14])


def test_robust_distances_suit_normal_rows_and_ignore_dummies_and_units():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 4))
    wide, y = np.c_[X * [1e-9, 1, 1, 1e9] + [0, 0, 1e6, 0], X[:, 0] > 0], rng.normal(size=3000)
    distance = LeastSquaresRegressor().fit(wide, y).diagnostics(wide, y).distance
    classical = np.sqrt(np.sum(X @ np.linalg.inv(np.cov(X.T)) * X, axis=1))
    assert_allclose(distance, classical, rtol=0.08, atol=0.08)


@pytest.mark.parametrize("weight_type", ["counts", "precision"])
@pytest.mark.parametrize("draw", [plot.residuals, plot.robust_fit, plot.quantiles])
def test_plots_mark_the_outliers_of_a_weighted_fit(draw, weight_type, ax):
    rng = np.random.default_rng(5)
    x = np.geomspace(1, 30, 200)
    y, weights = x * rng.standard_t(2, 200), np.round(900 / x**2) * (np.arange(200) % 9 > 0)
    model = HuberRegressor(weight_type=weight_type).fit(x[:, None], y, weights)
    assert_array_equal(model.diagnostics(x[:, None], y, weights).outlier, model.outliers_)
    usual, marked = draw(model, x[:, None], y, sample_weight=weights, ax=ax).collections
    assert len(marked.get_offsets()) == model.outliers_.sum()
    assert len(usual.get_offsets()) == np.count_nonzero(weights) - model.outliers_.sum()


def test_coefficients_are_drawn_with_their_intervals(ax):
    X, y = table("salinity")
    fit = steadfit.fit("y ~ .", {"$a$": X[:, 0], "b": X[:, 1], "y": y})
    summary = fit.summary(0.8)
    plot.coefficients(fit, level=0.8, terms=["b"], ax=ax)
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], [summary.lower[2], summary.upper[2]])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b"]
    with pytest.raises(ValueError, match="no term 'c'"):
        plot.coefficients(fit, terms=["c"])


def test_coefficients_are_drawn_across_quantiles():
    X, y = table("salinity")
    model = QuantileRegressor(quantile=[0.75, 0.25, 0.5]).fit(X, y)
    panels = plot.coefficients(model).figure.axes
    assert [panel.get_title() for panel in panels] == ["intercept", "x0", "x1", "x2"]
    assert_allclose(
        panels[1].lines[0].get_xydata(), np.c_[[0.25, 0.5, 0.75], model.coef_[[1, 2, 0], 0]]
    )
