"""`huber_path` against its optimality conditions and a naive solver, and the tuned estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, enet_path

import steadfit
from steadfit import HuberElasticNet, HuberRegressor, huber_path
from steadfit.linear.solvers.lasso import path as solver

pytestmark = pytest.mark.filterwarnings("error")
EFFECTS = np.array([3, -2, 2, 1.5])


def problem(rows, columns, seed=0, wild=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    errors = rng.normal(size=rows) + (np.arange(rows) < wild * rows) * rng.normal(50, 100, rows)
    return X, 1 + X[:, :4] @ EFFECTS + errors


def alphas_for(X, y, delta, count=12):
    largest = np.abs(X.T @ np.clip(y - np.median(y), -delta, delta)).max() / len(y)
    return 1.5 * largest * np.geomspace(1, 1e-3, count)


def assert_optimal(X, y, alphas, delta, l1_ratio, accuracy=1e-8):
    """Returns the coefficients, whose zeros must be exact for their conditions to hold."""
    coefs, intercepts = huber_path(X, y, alphas, delta, l1_ratio)
    X = X.toarray() if sparse.issparse(X) else X
    for alpha, coef, intercept in zip(alphas, coefs, intercepts, strict=True):
        psi = np.clip(y - intercept - X @ coef, -delta, delta)
        pull = (X - X.mean(axis=0)).T @ psi / len(y) - alpha * (1 - l1_ratio) * coef
        l1 = alpha * l1_ratio
        excess = np.where(coef == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(coef)))
        assert np.all(excess <= accuracy * delta * X.std(axis=0) + 1e-300)
        assert abs(psi.mean()) <= accuracy * delta
    return coefs


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("shape", [(200, 10), (700, 80), (40, 300), (3, 5)])
def test_the_path_is_optimal(shape, l1_ratio):
    X, y = problem(*shape)
    coefs = assert_optimal(X, y, alphas_for(X, y, 1.345), 1.345, l1_ratio)
    assert coefs[0].any() == (l1_ratio < 1)


@pytest.mark.parametrize("seed", range(24))
def test_and_on_awkward_columns_with_any_delta(seed):
    rng = np.random.default_rng(seed)
    X, y = problem(rng.choice([12, 90, 400]), rng.choice([8, 30, 150]), seed)
    X = [X + 9 * X[:, -1:], np.sign(X), 1.0 * (X > 1.5)][seed % 3]
    X[:, 4], X[:, 5], X[:, 6] = X[:, 0], 0.25, X[:, 1] + X[:, 2]
    X *= 10 ** rng.uniform(-3, 3, X.shape[1]) if seed % 2 else 1
    y, delta = np.round(y) if seed % 4 < 2 else y, rng.choice([1e-3, 0.3, 1e3])
    alphas = rng.permutation(np.append(alphas_for(X, y, delta, 6), 0))
    contain = sparse.csc_array if seed % 5 == 0 else np.asarray
    assert_optimal(contain(X), y, alphas, delta, rng.choice([1, 1, 0.7]), 1e-6)


@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_coordinate_descent_gives_the_same_path(monkeypatch, contain, l1_ratio):
    X, y = problem(150, 100)
    X, alphas = contain(X * (np.abs(X) > 1)), alphas_for(X, y, 2.0)[:7]
    expected = huber_path(X, y, alphas, 2.0, l1_ratio)[0]
    monkeypatch.setattr(solver, "MAX_TERMS", 10)
    coefs = assert_optimal(X, y, alphas, 2.0, l1_ratio)
    assert_allclose(coefs, expected, atol=1e-7)
    assert_array_equal(coefs == 0, expected == 0)


def test_a_huge_delta_gives_the_ordinary_elastic_net_and_no_penalty_gives_huber():
    X, y = problem(100, 20)
    X, y, alphas = X - X.mean(axis=0), y - y.mean(), [3.0, 1.0, 0.1]
    expected = enet_path(X, y, l1_ratio=0.6, alphas=alphas, tol=1e-13)[1].T
    assert_allclose(huber_path(X, y, alphas, 1e9, 0.6)[0], expected, atol=1e-8)
    assert_allclose(huber_path(X, y, [0], 1.0)[0][0], HuberRegressor(delta=1.0).fit(X, y).coef_)


def test_it_finds_four_effects_among_300_columns_in_any_units_where_the_lasso_fails():
    X, y = problem(200, 300)
    units = 10 ** np.random.default_rng(1).uniform(-6, 6, 300)
    model = HuberElasticNet().fit(X * units, y)
    assert_allclose(model.coef_ * units, np.append(EFFECTS, np.zeros(296)), atol=0.45)
    assert 1 < model.delta_ < 2.5
    assert np.abs(LassoCV(alphas=20, tol=1e-2).fit(X, y).coef_[:4] - EFFECTS).max() > 1


def test_many_outliers_on_one_side_do_not_hold_delta_wide():
    X, y = problem(200, 300, wild=0)
    y[:60] += 100
    assert_allclose(HuberElasticNet().fit(X, y).coef_[:4], EFFECTS, atol=0.7)


def test_on_clean_data_it_is_as_good_as_the_lasso():
    errors = np.zeros(2)
    for seed in range(12):
        X, y = problem(150, 40, seed, wild=0)
        for k, model in enumerate([HuberElasticNet(), LassoCV(alphas=30)]):
            errors[k] += np.linalg.norm(model.fit(X, y).coef_ - np.append(EFFECTS, np.zeros(36)))
    assert errors[0] < 1.1 * errors[1]


def test_the_tuned_fit_is_the_path_on_standardised_columns():
    X, y = problem(80, 30)
    X *= np.geomspace(0.01, 100, 30)
    model = HuberElasticNet(l1_ratio=0.8).fit(X, y)
    coefs, intercepts = huber_path(X / X.std(axis=0), y, [model.alpha_], model.delta_, 0.8)
    assert_allclose(model.coef_ * X.std(axis=0), coefs[0], atol=1e-8)
    assert model.intercept_ == pytest.approx(intercepts[0])
    parameter, candidates, scores = model.selection_
    assert (parameter, candidates[scores.argmin()]) == ("alpha", model.alpha_)
    plain = HuberElasticNet(alpha=0.2, delta=1.0, standardize=False).fit(X, y)
    assert_allclose(plain.coef_, huber_path(X, y, [0.2], 1.0)[0][0], atol=1e-9)
    assert plain.selection_ is None


def test_the_order_of_the_rows_the_unit_of_y_and_the_container_change_nothing():
    X, y = problem(80, 90)
    X[np.abs(X) < 0.8], order = 0, np.random.default_rng(0).permutation(80)
    expected = HuberElasticNet().fit(X, y).coef_
    moved = HuberElasticNet().fit(sparse.csr_array(X[order]), 1e7 - 1e4 * y[order])
    assert_allclose(moved.coef_ / -1e4, expected, atol=1e-7)


def test_precisions_are_rows_divided_by_their_noise():
    X, y = problem(60, 8)
    roots = np.linspace(3, 40, 60)
    settings = {"alpha": 5.0, "delta": 9.0, "standardize": False, "fit_intercept": False}
    model = HuberElasticNet(weight_type="precision", **settings).fit(X, y, roots**2)
    assert_allclose(
        model.coef_, HuberElasticNet(**settings).fit(X * roots[:, None], y * roots).coef_
    )


def test_a_discrete_y_on_a_few_dummies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (4000, 3))
    y = rng.binomial(4, 0.3 + 0.25 * X[:, 0])
    assert_allclose(HuberElasticNet().fit(X, y).coef_, [1, 0, 0], atol=0.1)


def test_groups_stay_together_in_the_folds():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 10
    X = rng.normal(size=(20, 60))[groups] + rng.normal(0, 0.01, (200, 60))
    y = rng.normal(size=20)[groups] + rng.normal(0, 0.01, 200)
    assert HuberElasticNet().fit(X, y).selection_.scores.min() < 0.05
    assert HuberElasticNet().fit(X, y, groups=groups).selection_.scores.min() > 0.5


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_nothing_to_explain(rows):
    model = HuberElasticNet().fit(problem(rows, 6)[0], np.full(rows, 4.2))
    assert (model.intercept_, model.coef_.any()) == (4.2, False)


def test_the_summary_the_pictures_and_the_file(tmp_path):
    X, y = problem(100, 40)
    table = pd.DataFrame(X).add_prefix("c").assign(y=y)
    fit = steadfit.fit("y ~ .", table, model="elasticnet")
    steadfit.save(fit, tmp_path / "fit.npz")
    loaded, summary = steadfit.load(tmp_path / "fit.npz"), fit.summary()
    assert summary.names == ["intercept", *table.columns[fit.estimator.coef_.nonzero()[0]]]
    assert 5 <= len(summary.names) < 30
    assert np.isnan(summary.p).all()
    assert str(loaded.summary()) == str(summary)
    assert_array_equal(loaded.predict(table), fit.predict(table))
    labels = steadfit.plot.path(loaded).get_legend_handles_labels()[1]
    assert set(labels[:4]) == {"c0", "c1", "c2", "c3"}
    drawn = steadfit.plot.selection(loaded.estimator).lines[0].get_ydata()
    assert_array_equal(drawn, fit.estimator.selection_.scores)


def test_a_fit_that_is_cut_off_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        HuberElasticNet(max_iter=1).fit(*problem(60, 20))


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": "best"},
        {"alpha": -1},
        {"l1_ratio": 1.5},
        {"epsilon": 0},
        {"delta": np.inf},
        {"standardize": "yes"},
        {"max_iter": 0},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        HuberElasticNet(**setting).fit(*problem(20, 5))


def test_bad_input_to_the_path_is_named():
    X, y = problem(20, 5)
    holed = np.where(np.arange(100).reshape(20, 5) == 17, np.nan, X)
    for arguments, cause in [
        ((X, y, [1, -1], 1.0), "alphas"),
        ((X, y, [], 1.0), "alphas"),
        ((X, y, [1], 0), "delta"),
        ((X, y, [1], 1.0, 2), "l1_ratio"),
        ((X, y[1:], [1], 1.0), "y has 19 values"),
        ((holed, y, [1], 1.0), "NaN in row 3, column 2"),
        ((sparse.coo_array(holed), y, [1], 1.0), "NaN in row 3, column 2"),
    ]:
        with pytest.raises(ValueError, match=cause):
            huber_path(*arguments)
