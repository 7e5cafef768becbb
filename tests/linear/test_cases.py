"""Small and awkward inputs, and bad ones."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from steadfit import HuberRegressor, MMRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
MODELS = {
    "joint": HuberRegressor(),
    "mad": HuberRegressor(scale="mad"),
    "sklearn": HuberRegressor(scale="sklearn"),
    "mm": MMRegressor(),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def column(values):
    return np.array(values, dtype=float)[:, None]


def noisy(rows=80, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, 1 + X.sum(axis=1) + rng.standard_t(3, rows)


def test_very_few_rows():
    model = HuberRegressor().fit(column([20, 90, 170]), [2, 4, 6])
    assert_allclose([model.coef_[0], model.intercept_], [0.02662722, 1.5147929], rtol=2e-7)


def test_timestamps_as_a_feature(model):
    X, y = column(1.6e12 + 1000 * np.arange(30)), 7 + 3.0 * np.arange(30)
    assert model.fit(X, y).coef_[0] == pytest.approx(0.003, rel=1e-12)
    assert_allclose(model.predict(X), y, atol=1e-10)
    assert not model.outliers_.any()


def test_a_constant_target(model):
    model.fit(noisy()[0], np.full(80, 4.2))
    assert_allclose([*model.coef_, model.intercept_], [0, 0, 0, 4.2], atol=1e-14)
    assert model.scale_ == 0
    assert not model.outliers_.any()


def test_an_exact_line_and_one_outlier(model):
    x = np.arange(1.0, 14)
    model.fit(column(x), np.append(2 * x[:-1], 900))
    assert_allclose([model.coef_[0], model.intercept_], [2, 0], atol=1e-10)
    assert model.scale_ == 0
    assert_array_equal(model.outliers_, x == 13)


@pytest.mark.parametrize("model", [HuberRegressor(), MMRegressor()])
def test_mostly_zeros(model):
    assert abs(model.fit(column(range(10)), [0] * 9 + [40]).coef_[0]) < 1e-11


def test_as_many_rows_as_coefficients(model):
    assert model.fit(column([1, 4]), [3, 9]).coef_[0] == pytest.approx(2)
    assert "no degrees of freedom" in str(model.summary())
    with pytest.raises(ValueError, match="no degrees of freedom"):
        model.predict_interval([[2]])


def test_collinear_and_constant_columns_give_the_reduced_fit(model):
    X, y = noisy()
    dummies = np.eye(3)[np.arange(80) % 3]
    names = ["a", "b", "c", "copy", "one", "d1", "d2", "d3"]
    full = pd.DataFrame(np.column_stack([X, X[:, 0], np.full(80, 0.1), dummies]), columns=names)
    reduced = full.drop(columns=["copy", "one", "d3"])
    expected = clone(model).fit(reduced, y).predict_interval(reduced)
    assert_allclose(model.fit(full, y).predict_interval(full), expected, atol=1e-6)
    assert "set to zero: copy, one, d3" in " ".join(model.summary().notes)


def test_only_a_constant_column_and_no_intercept(model):
    model.set_params(fit_intercept=False).fit(np.zeros((9, 1)), np.arange(9.0) ** 2)
    assert_array_equal(model.predict([[5.0]]), [0])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, object])
def test_any_numeric_type_equals_floats(model, dtype):
    X, y = noisy()
    X = (X > 0).astype(float)
    assert_array_equal(clone(model).fit(X.astype(dtype), y).coef_, model.fit(X, y).coef_)


def test_weights_that_sum_to_one_equal_those_that_average_one(model):
    (X, y), weights = noisy(), np.random.default_rng(1).uniform(0.5, 2, 80)
    small = clone(model).fit(X, y, weights / weights.sum())
    model.fit(X, y, weights / weights.mean())
    assert_allclose(small.coef_, model.coef_, rtol=1e-7)
    assert_allclose(small.covariance_, model.covariance_, rtol=1e-5)


@pytest.mark.parametrize("rows", [100, 1_000_000])
@pytest.mark.parametrize("model", [HuberRegressor(), MMRegressor()])
def test_rare_levels(model, rows):
    rng = np.random.default_rng(2)
    X = np.zeros((rows, 11))
    X[:, 0] = rng.normal(size=rows)
    X[rng.choice(rows, 20, replace=False), 1 + np.arange(20) // 2] = 1
    truth = np.arange(1.0, 12) * 10
    model.fit(X, X @ truth + rng.normal(size=rows))
    assert_allclose(model.coef_, truth, atol=3)
    assert np.isfinite(model.covariance_).all()


@pytest.mark.parametrize("seed", range(3))
def test_mm_fits_each_rare_level_to_its_majority(seed):
    rng = np.random.default_rng(seed)
    X = np.zeros((50_000, 21))
    X[:, 0] = rng.normal(size=len(X))
    X[np.arange(200), 1 + np.arange(200) // 10] = 1
    y = X @ np.full(21, 30.0) + rng.normal(size=len(X))
    y[::5] += 500
    assert_allclose(MMRegressor().fit(X, y).coef_, 30, atol=1.5)


@pytest.mark.parametrize(("rows", "columns"), [(60, 2), (300, 8), (600, 20), (20_000, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_mm_recovers_the_clean_fit_from_40_percent_leverage(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y, bad = X.sum(axis=1) + rng.normal(size=rows), int(0.4 * rows)
    X[:bad] = rng.normal(10, 3, (bad, columns))
    y[:bad] = rng.normal(-300, 30, bad)
    model = MMRegressor().fit(X, y)
    assert_allclose(model.coef_, 1, atol=6 / np.sqrt(rows))
    assert model.outliers_[:bad].all()
    assert_array_equal(MMRegressor().fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize("size", [1e9, 1e30, 1e300])
def test_the_size_of_a_gross_outlier_does_not_matter(model, size):
    X, y = noisy()
    near = clone(model).fit(X, np.append(1e4, y[1:]))
    assert_allclose(model.fit(X, np.append(size, y[1:])).coef_, near.coef_, rtol=1e-7)


@pytest.mark.parametrize("size", [1e9, 1e30])
def test_nor_does_that_of_a_gross_leverage_point_to_mm(size):
    X, y = noisy()
    near, far = X.copy(), X.copy()
    near[0], far[0] = 1e3, size
    assert_allclose(MMRegressor().fit(far, y).coef_, MMRegressor().fit(near, y).coef_, rtol=1e-7)


def test_a_wide_sparse_design_is_solved_and_says_why_it_has_no_covariance():
    rng = np.random.default_rng(3)
    X = sparse.random_array((10_000, 3000), density=0.002, rng=rng, format="csr")
    y = X @ rng.normal(size=3000) + rng.standard_t(3, 10_000)
    model = HuberRegressor(alpha=1.0).fit(X, y)
    psi = np.clip((y - model.predict(X)) / model.scale_, -1.345, 1.345)
    assert_allclose(X.T @ psi, model.coef_, atol=1e-6)
    assert model.covariance_ is None
    assert "too many" in str(model.summary())


def huber_cost(model, X, y, weights, coef, intercept, scale):
    """The objective of `scale="joint"` or `"sklearn"`, written out."""
    rank, total = np.linalg.matrix_rank(np.column_stack([np.ones(len(y)), X])), weights.sum()
    c = (
        total
        if model.scale == "sklearn"
        else (total - rank if total > rank + 1e-6 else 1) * 0.7101645
    )
    size = np.abs(y - X @ coef - intercept)
    loss = np.where(
        size < 1.345 * scale, size**2 / (2 * scale), 1.345 * size - 1.345**2 * scale / 2
    )
    return weights @ loss + c * scale / 2 + model.alpha * coef @ coef / 2


def assert_is_minimum(model, X, y, weights):
    """No reweighted least-squares step, taken here by `lstsq`, improves on the fit."""
    residuals, design = y - model.predict(X), np.column_stack([np.ones(len(y)), X])
    rounding = 1e-12 * (np.abs(design) @ np.abs(np.append(model.intercept_, model.coef_)) + 1)
    scale = max(model.scale_, np.median(rounding))
    if isinstance(model, MMRegressor):
        factors = np.maximum(1 - (residuals / (4.685061 * scale + rounding)) ** 2, 0) ** 2
    else:
        factors = 1.345 / np.maximum(np.abs(residuals), 1.345 * scale)
    roots, ridge = np.sqrt(weights * factors), np.sqrt(getattr(model, "alpha", 0))
    lines = np.vstack([design * roots[:, None], ridge * np.eye(design.shape[1])[1:]])
    targets = np.append(roots * residuals, -ridge * model.coef_)
    step = np.linalg.lstsq(lines, targets)[0]
    if getattr(model, "scale", "mad") == "mad":
        moves = np.abs(design @ step)[factors > 0]
        assert np.all(moves <= 1e-4 * scale + 100 * rounding.max())
        return
    cost = partial(huber_cost, model, X, y, weights)
    found = cost(model.coef_, model.intercept_, scale)
    rivals = [cost(model.coef_ + step[1:], model.intercept_ + step[0], scale)]
    rivals += [cost(model.coef_, model.intercept_, scale * factor) for factor in (0.99, 1.01)]
    assert found <= min(rivals) + 1e-10 * found + weights @ rounding


@pytest.mark.parametrize("seed", range(40))
def test_nearly_exact_fits_with_uneven_weights_and_leverage_reach_the_minimum(model, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([8, 15, 200, 3000]), rng.choice([2, 6, 15])
    X = rng.lognormal(0, 3, (rows, columns)) if seed % 2 else rng.integers(0, 2, (rows, columns))
    errors = 1e-7 * rng.normal(size=rows) * (seed % 3) + (rng.random(rows) < 0.3) * 100
    if getattr(model, "scale", "") == "sklearn":
        model.set_params(alpha=1e-4)
    y, weights = X @ rng.normal(size=columns) + errors, rng.lognormal(0, 3, rows)
    weights /= min(weights.mean(), 1)
    assert_is_minimum(model.set_params(weight_type="counts").fit(X, y, weights), X, y, weights)


def test_that_check_refuses_a_fit_that_was_cut_off(model):
    X, y = noisy()
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=1).fit(X, y)
    with pytest.raises(AssertionError):
        assert_is_minimum(model, X, y, np.ones(len(y)))


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("rows", [80, 30_000])
def test_nearly_collinear_columns_give_the_fit_of_their_orthogonal_basis(model, rows, gap):
    X, y = noisy(rows)
    near = X.copy()
    near[:, 2] = X[:, 0] - X[:, 1] + gap * X[:, 2]
    expected = clone(model).fit(X, y)
    accuracy = 1e-7 + 1e-14 / gap
    assert_allclose(model.fit(near, y).predict(near), expected.predict(X), atol=accuracy)
    assert model.scale_ == pytest.approx(expected.scale_, rel=accuracy)
    stderrs = [fit.summary().stderr[3] for fit in (model, expected)]
    assert stderrs[0] * gap == pytest.approx(stderrs[1], rel=1e-3)


def test_a_wide_dense_design_gives_the_fit_in_the_span_of_its_rows():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(60, 2100))
    y = X[:, :50].sum(axis=1) + rng.standard_t(2, 60)
    basis = np.linalg.qr(X.T)[0]
    model, narrow = (HuberRegressor(delta=1.0, alpha=300.0).fit(Z, y) for Z in (X, X @ basis))
    assert 5 < np.count_nonzero(np.abs(y - model.predict(X)) > 1) < 55
    assert_allclose(model.coef_, basis @ narrow.coef_, atol=1e-9)
    assert "too many" in str(model.summary())


@pytest.mark.parametrize("share", [0.0, 0.35])
def test_mm_recovers_a_hundred_levels_beside_leverage_points(share):
    rng = np.random.default_rng(5)
    level, effects, bad = rng.integers(0, 100, 3000), rng.normal(0, 5, 100), int(3000 * share)
    x = rng.normal(size=(3000, 2)) + rng.normal(size=(100, 2))[level]
    y = x @ [1, 2] + effects[level] + rng.normal(size=3000)
    x[:bad], y[:bad] = rng.normal(10, 3, (bad, 2)), rng.normal(-300, 30, bad)
    X = np.column_stack([x, np.eye(100)[level][:, 1:]])
    model = MMRegressor().fit(X, y)
    assert_allclose(model.coef_[:2], [1, 2], atol=0.08)
    assert_allclose(model.intercept_ + np.append(0, model.coef_[2:]), effects, atol=1)
    assert_is_minimum(model, X, y, np.ones(3000))


def test_a_fit_that_is_cut_off_warns(model):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model.set_params(max_iter=1).fit(*noisy())
    assert "before it converged" in str(model.summary())


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (HuberRegressor, {"epsilon": 0}),
        (HuberRegressor, {"scale": "median"}),
        (HuberRegressor, {"delta": -1}),
        (HuberRegressor, {"alpha": np.nan}),
        (HuberRegressor, {"covariance": "H3"}),
        (HuberRegressor, {"max_iter": 0}),
        (HuberRegressor, {"fit_intercept": "no"}),
        (MMRegressor, {"efficiency": 95}),
        (MMRegressor, {"random_state": "one"}),
        (MMRegressor, {"tol": -1}),
    ],
)
def test_a_bad_setting_is_named(kind, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        kind(**setting).fit(*noisy())


def test_bad_data_is_named(model):
    X, y = noisy()
    frame = pd.DataFrame(X, columns=["a", "b", "c"], copy=True)
    frame.loc[7, "b"] = np.nan
    for arguments, cause in [
        ((frame, y), "NaN in row 7, column 'b'"),
        ((X, np.append(y[1:], np.inf)), "y contains infinity"),
        ((X, y[1:]), "y has 79 values"),
        ((X, y, np.append(-1, y[1:] ** 2)), "sample_weight must not be negative"),
        ((X[:0], y[:0]), "0 sample"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)


def test_a_row_of_weight_zero_is_neither_a_row_nor_an_outlier(model):
    (X, y), kept = noisy(), np.arange(80) >= 20
    without = str(clone(model).fit(X[kept], y[kept]).summary())
    assert str(model.fit(X, y + 99 * ~kept, kept).summary()) == without


def test_mm_refuses_too_many_columns():
    with pytest.raises(ValueError, match="at most 1,000 columns"):
        MMRegressor().fit(np.zeros((3, 1001)), [1, 2, 3])
