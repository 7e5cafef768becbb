"""Huber and MM against R's stored answers, statsmodels and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model

from steadfit import HuberRegressor, MMRegressor, datasets, gradient_descent, huber_loss

TABLES = json.loads((Path(__file__).parents[1] / "fixtures/linear.json").read_text())["tables"]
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
