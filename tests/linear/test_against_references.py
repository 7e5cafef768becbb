"""The linear models against R's stored answers, statsmodels and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model

from steadfit import (
    HuberRegressor,
    LeastSquaresRegressor,
    MMRegressor,
    datasets,
    gradient_descent,
    huber_loss,
)

ANSWERS = json.loads((Path(__file__).parents[1] / "fixtures/linear.json").read_text())
TABLES = ANSWERS["tables"]
each_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def errors_apart(model, answer):
    return np.abs((model.summary().estimate - answer["coefficients"]) / answer["stderr"]).max()


@each_table
@pytest.mark.parametrize(("scale", "tolerance"), [("joint", 1e-5), ("mad", 1e-3)])
def test_huber_equals_rlm(table, scale, tolerance):
    model = HuberRegressor(scale=scale).fit(table["X"], table["y"])
    assert errors_apart(model, table[scale]) < tolerance
    assert model.scale_ == pytest.approx(table[scale]["scale"], rel=tolerance)


@each_table
def test_the_mad_scale_and_classical_errors_equal_statsmodels(table):
    X, y = np.array(table["X"], float), np.array(table["y"], float)
    theirs = sm.RLM(y, sm.add_constant(X)).fit(maxiter=5000, tol=1e-14, conv="coefs")
    model = HuberRegressor(scale="mad", covariance="classical").fit(X, y)
    assert errors_apart(model, {"coefficients": theirs.params, "stderr": theirs.bse}) < 1e-5
    assert_allclose(model.summary().stderr, theirs.bse, rtol=1e-6)


@each_table
@pytest.mark.parametrize(("name", "efficiency"), [("mm", 0.95), ("mm_85", 0.85)])
def test_mm_equals_lmrob(table, name, efficiency):
    model, answer = MMRegressor(efficiency=efficiency, covariance="lmrob"), table[name]
    model.fit(table["X"], table["y"])
    assert errors_apart(model, answer) < 1e-3
    assert model.scale_ == pytest.approx(answer["scale"], rel=1e-6)
    assert_allclose(model.summary().stderr, answer["stderr"], rtol=1e-2)
    if name == "mm":
        assert model.summary().r_squared == pytest.approx(answer["r_squared"], abs=1e-4)


@each_table
@pytest.mark.parametrize("alpha", [0.0, 1e-4, 3.0])
@pytest.mark.filterwarnings("ignore:lbfgs failed")
def test_the_objective_is_never_above_scikit_learns(table, alpha):
    X, y = np.array(table["X"], float), np.array(table["y"], float)

    def objective(model):
        losses = huber_loss((y - model.predict(X)) / model.scale_, 1.35)
        return model.scale_ * (losses.sum() + len(y) / 2) + alpha / 2 * model.coef_ @ model.coef_

    ours = HuberRegressor(scale="sklearn", epsilon=1.35, alpha=alpha).fit(X, y)
    theirs = linear_model.HuberRegressor(alpha=alpha, max_iter=2000).fit(X, y)
    assert objective(ours) <= objective(theirs) * (1 + 1e-12)


def test_a_fixed_delta_is_the_limit_of_gradient_descent():
    boston = datasets.load_boston()
    X, y = (boston.data - boston.data.mean(axis=0)) / boston.data.std(axis=0), boston.target
    w, b = gradient_descent(X, y, 0.3, 20_000, 2.0)
    model = HuberRegressor(delta=2.0).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*w, b], atol=1e-8)


def test_mm_sees_through_the_giant_stars():
    X, y = (TABLES["robustbase::starsCYG"][key] for key in "Xy")
    assert MMRegressor().fit(X, y).coef_[0] == pytest.approx(2.253, abs=5e-4)
    assert HuberRegressor().fit(X, y).coef_[0] < 0


@pytest.mark.parametrize("model", [HuberRegressor(), HuberRegressor(scale="mad"), MMRegressor()])
@pytest.mark.parametrize(("y_unit", "x_unit"), [(1e6, 1), (1e-6, 1), (1, 1e8), (1e-100, 1e100)])
def test_stackloss_in_other_units(model, y_unit, x_unit):
    X, y = (np.array(TABLES["datasets::stackloss"][key], float) for key in "Xy")
    plain, units = model.fit(X, y).summary(), np.array([1, x_unit, 1, 1])
    scaled = model.fit(X * units[1:], y * y_unit).summary()
    assert_allclose(scaled.estimate * units / y_unit, plain.estimate, rtol=1e-7)
    assert_allclose(scaled.stderr * units / y_unit, plain.stderr, rtol=1e-6)
    assert scaled.n_outliers == plain.n_outliers


@each_table
@pytest.mark.parametrize(("scale", "tolerance"), [("joint", 1e-5), ("mad", 1e-3)])
def test_with_precisions_huber_equals_rlm(table, scale, tolerance):
    weighted = table["weighted"]
    model = HuberRegressor(scale=scale, weight_type="precision")
    model.fit(table["X"], table["y"], weighted["precisions"])
    assert errors_apart(model, weighted[scale]) < tolerance
    assert model.scale_ == pytest.approx(weighted[scale]["scale"], rel=tolerance)


@each_table
def test_with_precisions_mm_equals_lmrob(table):
    answer, model = (
        table["weighted"]["mm"],
        MMRegressor(weight_type="precision", covariance="lmrob"),
    )
    model.fit(table["X"], table["y"], table["weighted"]["precisions"])
    assert errors_apart(model, answer) < 1e-3
    assert model.scale_ == pytest.approx(answer["scale"], rel=1e-6)
    assert_allclose(model.summary().stderr, answer["stderr"], rtol=1e-2)


def test_equal_precisions_leave_the_errors_as_they_are():
    x, y = np.arange(1.0, 9)[:, None], [2.6, 2.9, 3.6, 3.9, 4.4, 5.1, 5.4, 6.1]
    model = MMRegressor(weight_type="precision", covariance="lmrob").fit(x, y, np.full(8, 100))
    assert model.summary().stderr[1] == pytest.approx(0.01649, rel=1e-2)


@each_table
@pytest.mark.parametrize("is_weighted", [False, True])
def test_least_squares_equals_statsmodels(table, is_weighted):
    X, y = np.array(table["X"], float), np.array(table["y"], float)
    weights = np.array(table["weighted"]["precisions"]) if is_weighted else np.ones(len(y))
    theirs = sm.WLS(y, sm.add_constant(X), weights).fit()
    model = LeastSquaresRegressor(covariance="classical", weight_type="precision")
    ours = model.fit(X, y, weights).summary()
    assert_allclose([ours.estimate, ours.stderr], [theirs.params, theirs.bse], rtol=1e-8)
    assert_allclose([ours.p, ours.lower], [theirs.pvalues, theirs.conf_int()[:, 0]], rtol=1e-6)
    assert_allclose([ours.scale**2, ours.r_squared], [theirs.scale, theirs.rsquared], rtol=1e-9)
    slopes = np.eye(len(ours.names))[1:]
    test = model.wald_test(np.vstack([slopes, slopes.sum(axis=0)]))
    assert_allclose([test.statistic, test.p], [theirs.fvalue, theirs.f_pvalue], rtol=1e-6)
    assert test.df == (theirs.df_model, theirs.df_resid)
    hat = sm.OLS(theirs.model.wendog, theirs.model.wexog).fit().get_influence().hat_matrix_diag
    assert_allclose(model.diagnostics(X, y, weights).leverage, hat, rtol=1e-7)


@pytest.mark.parametrize("lags", [None, 0, 7, 40])
def test_on_ordinary_rows_the_errors_are_near_hc3_and_newey_west(lags):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    y = X[:, 0] + np.convolve(rng.normal(size=1003), np.ones(4), "valid") * (1 + abs(X[:, 1]))
    theirs = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(LeastSquaresRegressor().fit(X, y).summary().stderr, theirs.HC3_se, rtol=0.01)
    model = LeastSquaresRegressor(covariance="hac", lags=lags).fit(X, y)
    expected = theirs.get_robustcov_results("HAC", maxlags=model.lags_, use_correction=True)
    assert_allclose(model.summary().stderr, expected.bse, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "name", "columns", "tolerance"),
    [
        (LeastSquaresRegressor(), "ols", ["firm"], 0.02),
        (HuberRegressor(), "huber", ["firm"], 0.02),
        (LeastSquaresRegressor(), "two_way", ["firm", "region"], 0.03),
        (LeastSquaresRegressor(), "blocks_hc2", ["block"], 0.005),
    ],
)
def test_clustered_errors_are_near_vcovcl(model, name, columns, tolerance):
    rows = ANSWERS["clusters"]["rows"]
    model.fit(np.c_[rows["x"]], rows["y"], groups={column: rows[column] for column in columns})
    assert_allclose(model.summary().stderr, ANSWERS["clusters"][name], rtol=tolerance)
