"""Errors for clusters and series, the kinds of weight, prediction intervals and tests."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, sparse
from sklearn.base import clone

import steadfit
from steadfit import HuberRegressor, LeastSquaresRegressor, MMRegressor

MODELS = [LeastSquaresRegressor(), HuberRegressor(), MMRegressor()]
each_model = pytest.mark.parametrize("model", MODELS, ids=["ols", "huber", "mm"])


def panel(sizes, rng):
    """Half of the noise, and of the first column, is shared within a cluster."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    shared, own = rng.normal(size=(3, len(sizes)))[:, groups], rng.normal(size=(2, len(groups)))
    return np.column_stack([shared[0] + own[0], shared[1]]), shared[2] + own[1], None, groups


def coverage(model, draw, runs):
    """How often the last of three terms has an interval that holds zero."""
    rng = np.random.default_rng(0)
    return np.mean([model.fit(*draw(rng)).wald_test(np.eye(3)[2]).p > 0.05 for _ in range(runs)])


def test_clustered_errors_are_cr2():
    data = sm.datasets.grunfeld.load_pandas().data
    X, y = data[["value", "capital"]], data.invest.to_numpy()
    Z = sm.add_constant(X.to_numpy())
    half = np.linalg.pinv(Z)
    residuals, expected = y - Z @ half @ y, 0
    for rows in data.groupby("firm").indices.values():
        values, vectors = np.linalg.eigh(np.eye(len(rows)) - Z[rows] @ half[:, rows])
        pull = half[:, rows] @ (vectors / np.sqrt(values) @ vectors.T @ residuals[rows])
        expected = expected + np.outer(pull, pull)
    model = LeastSquaresRegressor().fit(X, y, groups=data.firm)
    assert_allclose(model.covariance_, expected, rtol=1e-7)
    assert "clustered by firm (11 clusters)" in str(model.summary())
    assert (model.summary().freedom <= 10).all()


@pytest.mark.parametrize(
    ("sizes", "low", "high"), [([6] * 50, 0.93, 0.97), (np.geomspace(4, 100, 12), 0.92, 0.98)]
)
def test_clustered_intervals_cover(sizes, low, high):
    assert low <= coverage(HuberRegressor(), lambda r: panel(np.int64(sizes), r), 600) <= high


@each_model
def test_any_labels_give_the_same_clusters(model):
    X, y, _, codes = panel([5] * 20, np.random.default_rng(1))
    expected, words = clone(model).fit(X, y, groups=codes).covariance_, [f"g{c}" for c in codes]
    for labels in (
        *(words, np.array(words), pd.Series(words), pd.Categorical(words), pl.Series(words)),
        *(pl.Series(words, dtype=pl.Categorical), pd.DataFrame({"g": words}), codes[:, None]),
        *(codes * 10**15, codes - 7, codes / 3, codes.astype("M8[D]"), (codes, codes)),
        np.column_stack([codes, np.arange(100)]),
    ):
        assert_allclose(model.fit(X, y, groups=labels).covariance_, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("groups", "settings", "cause"),
    [
        ([1, 2, None] * 4, {}, "no label in row 2"),
        ([1, np.nan, 2] * 4, {}, "no label in row 1"),
        (pd.Series(["a", "b", None] * 4), {}, "no label in row 2"),
        (pl.Series(["a", "b", None] * 4), {}, "no label in row 2"),
        ([1, 2], {}, "each of 12 rows"),
        ("firm", {}, "each of 12 rows"),
        ([1] * 12, {}, "at least two clusters"),
        (np.ones((12, 3)), {}, "one or two columns"),
        ([1, 2] * 6, {"covariance": "classical"}, "sandwich"),
        (None, {"lags": 3}, "lags applies"),
        (None, {"covariance": "hac", "lags": -1}, "lags"),
        (None, {"covariance": "hac", "lags": 12}, "fewer than"),
        (None, {"weight_type": "frequency"}, "weight_type"),
    ],
)
def test_bad_groups_and_settings_are_named(groups, settings, cause):
    X = np.random.default_rng(0).normal(size=(12, 2))
    with pytest.raises(ValueError, match=cause):
        HuberRegressor(**settings).fit(X, X[:, 0] ** 2, groups=groups)


def test_a_clusters_own_level_gets_no_interval():
    X, y, _, groups = panel([10] * 8, np.random.default_rng(2))
    X = np.column_stack([X[:, 0], np.eye(8)[groups, 1:]])
    model = HuberRegressor().fit(X, y, groups=groups)
    assert np.isfinite(model.summary().p).tolist() == [False, True] + [False] * 7
    assert "rests on one cluster" in " ".join(model.summary().notes)
    with pytest.raises(ValueError, match="no valid error"):
        model.wald_test(np.eye(9)[2:])


@pytest.mark.parametrize("ways", [1, 2])
def test_clusters_on_dask_and_in_a_sparse_matrix(ways):
    rng = np.random.default_rng(3)
    X, y, _, first = panel(np.arange(5, 45), rng)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "g": first.astype(str)})
    frame = frame.assign(h=rng.integers(30, size=len(y))).sample(frac=1, random_state=0)
    lazy, columns = dd.from_pandas(frame, 4, sort=False), ["g", "h"][:ways]
    expected = HuberRegressor().fit(frame[["a", "b"]], frame.y, groups=frame[columns]).summary()
    X, codes = frame[["a", "b"]].to_numpy(), frame[columns].astype(int).to_numpy()
    for arguments in (
        (lazy[["a", "b"]], lazy.y, None, lazy[columns]),
        (da.from_array(X, 300), frame.y.to_numpy(), None, codes),
        (sparse.csr_array(X), frame.y.to_numpy(), None, codes),
    ):
        found = HuberRegressor().fit(*arguments).summary()
        assert_allclose([found.stderr, found.freedom], [expected.stderr, expected.freedom], 1e-6)


def series(rng, rho=0.6):
    x, noise = signal.lfilter([1], [1, -rho], rng.normal(size=(2, 450)))[:, 50:]
    return np.column_stack([x, np.arange(400)]), noise


def test_hac_intervals_cover_a_trend_under_correlated_noise():
    assert 0.91 <= coverage(HuberRegressor(covariance="hac"), series, 500) <= 0.97


@each_model
def test_the_summary_says_when_the_errors_ignore_autocorrelation(model):
    rng = np.random.default_rng(4)
    assert "autocorrelated" in str(clone(model).fit(*series(rng)).summary())
    assert "autocorr" not in str(
        clone(model).set_params(covariance="hac").fit(*series(rng)).summary()
    )
    X, y = series(rng, 0.0)
    y[:40] += 50
    assert "autocorrelated" not in str(clone(model).fit(X[:, :1], y).summary())


@each_model
@pytest.mark.parametrize("is_clustered", [False, True])
def test_each_kind_of_weight_is_what_it_says(model, is_clustered):
    rng = np.random.default_rng(5)
    X, y, _, groups = panel([6] * 25, rng)
    counts, weights = rng.integers(0, 4, 150), rng.lognormal(0, 1, 150)

    def fit(X, y, weights, rows=slice(None), **settings):
        labels = groups[rows] if is_clustered else None
        return clone(model).set_params(**settings).fit(X[rows], y[rows], weights, labels).summary()

    def assert_same(one, other):
        assert_allclose([one.estimate, one.upper], [other.estimate, other.upper], rtol=1e-5)

    assert_same(fit(X, y, counts), fit(X, y, None, np.arange(150).repeat(counts)))
    assert_same(fit(X, y, weights), fit(X, y, 1e300 * weights))
    assert_same(fit(X, y, np.full(150, 9), weight_type="sampling"), fit(X, y, None))
    roots, precise = np.sqrt(weights), fit(X, y, weights, weight_type="precision")
    divided = fit(sm.add_constant(X) * roots[:, None], y * roots, None, fit_intercept=False)
    assert_same(precise, divided)
    expected = [divided.scale, divided.cutoff * np.sqrt(150 / 147)]
    assert_allclose([precise.scale, precise.cutoff], expected, rtol=1e-6)
    assert_same(precise, fit(X, y, 1e300 * weights, weight_type="precision"))
    for summary, kind in (
        (fit(X, y, counts), "counts"),
        (fit(X, y, weights), "sampling"),
        (precise, "precisions"),
    ):
        assert f"weights are {kind}" in " ".join(summary.notes)


def test_errors_under_sampling_weights_cover():
    def draw(rng):
        return rng.normal(size=(200, 2)), rng.normal(size=200), 50 * rng.lognormal(0, 1, 200)

    assert 0.93 <= coverage(HuberRegressor(), draw, 1000) <= 0.97


@pytest.mark.parametrize(("rows", "rare"), [(20, 0), (100, 1), (100, 3)])
def test_mm_intervals_cover_few_rows_and_rare_levels(rows, rare):
    rng, held = np.random.default_rng(0), []
    for _ in range(600 if rare else 250):
        X = rng.normal(size=(rows, 1 if rare else 5))
        X = np.column_stack([X, np.arange(rows) < rare]) if rare else X
        summary = MMRegressor().fit(X, rng.normal(size=rows)).summary()
        held.append(summary.p[2:] > 0.05)
    assert 0.93 <= np.mean(held) <= 0.97


def test_intervals_cover_when_a_skewed_column_scales_the_noise():
    def draw(rng):
        X = np.column_stack([rng.normal(size=200), rng.lognormal(0, 1, 200)])
        return X, X[:, 1] * rng.normal(size=200)

    assert 0.93 <= coverage(HuberRegressor(), draw, 1000) <= 0.98


@each_model
def test_prediction_intervals_follow_engels_noise(model, tmp_path):
    data = sm.datasets.engel.load_pandas().data
    X, y = data[["income"]], data.foodexp
    bounds = model.fit(X, y).predict_interval(X, kind="prediction")
    assert y.between(bounds.lower, bounds.upper).groupby(pd.qcut(data.income, 5)).mean().min() > 0.9
    steadfit.save(model, tmp_path / "m")
    assert_allclose(steadfit.load(tmp_path / "m").predict_interval(X, kind="prediction"), bounds)


@pytest.mark.parametrize("rows", [2000, 600_000])
def test_prediction_intervals_hold_new_rows_along_the_whole_fit(rows):
    rng = np.random.default_rng(6)
    x = rng.uniform(0, 3, rows + 20_000)
    y = 5 * x + np.exp(x) * rng.standard_t(5, len(x)) / 4
    model = HuberRegressor().fit(x[:rows, None], y[:rows])
    _, lower, upper, _ = model.predict_interval(x[rows:, None], kind="prediction")
    held = pd.Series((lower < y[rows:]) & (y[rows:] < upper)).groupby(x[rows:] // 0.6).mean()
    assert_allclose(held, 0.95, atol=0.025)


@each_model
def test_a_test_of_one_term_is_its_t_test_in_any_units(model):
    X, y, _, groups = panel(np.arange(3, 15), np.random.default_rng(7))
    model.fit(X * [1e-12, 1e12], y, groups=groups)
    summary = model.summary()
    for term, line in enumerate(np.eye(3)):
        test = model.wald_test(line)
        assert_allclose([test.statistic, test.p], [summary.t[term] ** 2, summary.p[term]], 1e-8)
        assert model.wald_test(line, summary.upper[term]).p == pytest.approx(0.05)
    expected = summary.t[1:] @ np.linalg.solve(
        (model.covariance_ / np.outer(summary.stderr, summary.stderr))[1:, 1:], summary.t[1:]
    )
    assert model.wald_test(np.eye(3)[1:]).statistic == pytest.approx(expected / 2)


@pytest.mark.parametrize(
    ("restrictions", "values", "cause"),
    [
        ([1, 0], 0, "shape"),
        ([0, 0, 0], 0, "no term"),
        ([[0, 1, 0], [0, 2, 0]], [0, 1], "contradict"),
        (np.eye(3), 0, "no more clusters"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested(restrictions, values, cause):
    X = np.random.default_rng(8).normal(size=(40, 2))
    model = LeastSquaresRegressor().fit(X, X[:, 0] ** 3, groups=np.arange(40) % 2)
    with pytest.raises(ValueError, match=cause):
        model.wald_test(restrictions, values)


@pytest.mark.parametrize("model", [HuberRegressor(), MMRegressor()])
def test_a_calibration_line_with_precisions(model):
    x = np.repeat([1.0, 2, 5, 10, 20, 50, 100], 3)
    y = 0.1 + 2 * x + np.random.default_rng(1).normal(0, 0.02 * x)
    model.set_params(weight_type="precision").fit(x[:, None], y, (0.02 * x) ** -2)
    assert not model.outliers_.any()
    stderr = model.predict_interval([[1], [10], [100]], kind="prediction").stderr
    assert_allclose(stderr, [0.02, 0.2, 2], rtol=0.5)


def test_two_way_errors_do_not_cancel_with_few_clusters():
    rng = np.random.default_rng(9)
    for _ in range(100):
        x, y = rng.normal(size=(2, 90, 1))
        groups = np.arange(90) % 10, rng.integers(5, size=90)
        assert LeastSquaresRegressor().fit(x, y[:, 0], groups=groups).summary().stderr[1] > 0.05
