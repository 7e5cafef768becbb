"""Small inputs that other packages get wrong, and bad input."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadfit import LocalRegressor, lowess
from steadfit.datasets import load_boston
from steadfit.local.engines.kernels import KERNELS


def column(values):
    return np.asarray(values, float)[:, None]


@pytest.fixture
def curve():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 400, 200).astype(float)
    return x, np.sin(x / 50) + 0.2 * rng.normal(size=200)


def test_ties_fill_the_neighbourhood():
    fits = lowess(np.repeat([1, 2, 3], 4), np.arange(12), span=0.3, robust_iterations=0)
    np.testing.assert_allclose(fits, np.repeat([1.5, 5.5, 9.5], 4))


def test_median_residual_of_zero():
    fits = lowess(np.arange(20), np.repeat([0, 1], 10), robust_iterations=2)
    expected = [0.03797, 0.29511, 0.44983, 0.55017, 0.70489, 0.96203]
    np.testing.assert_allclose(fits[7:13], expected, atol=5e-6)


def test_prediction_outside_the_data():
    x = np.arange(10, 22)
    at = [0, 15.5, 40, 1e9]
    np.testing.assert_allclose(lowess(x, 2 * x, span=0.5, at=at), [0, 31, 80, 2e9], atol=1e-10)


@pytest.mark.parametrize("scale", [1, 0.1, 1e-7])
def test_too_few_distinct_x(scale):
    x, y = np.repeat([1, 2, 3], 5) * scale, np.repeat([1, 3, 9], 5)
    fits = lowess(x, y, degree=2, span=0.5, at=np.array([1, 1.5, 2, 3]) * scale)
    np.testing.assert_allclose(fits, [1, 2, 3, 9])


def test_gaussian_weights_underflow():
    model = LocalRegressor(bandwidth=0.001, kernel="gaussian").fit(column([0, 1, 2]), [5, 7, 20])
    np.testing.assert_allclose(model.predict(column([0.4, 0.5, 100])), [5, 6, 20])


def test_an_empty_window_takes_the_nearest_rows():
    model = LocalRegressor(bandwidth=0.1).fit(column([0, 1, 1, 5]), [2, 3, 5, 9])
    np.testing.assert_allclose(model.predict(column([-3, 0.5, 1.4, 50])), [2, 3, 4, 9])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("smoothing", [{"span": 0.5}, {"bandwidth": 0.5}])
def test_every_finite_query_is_answered(kernel, features, smoothing):
    X = np.random.default_rng(0).uniform(size=(60, features))
    model = LocalRegressor(kernel=kernel, **smoothing).fit(X, X.sum(axis=1))
    far = np.outer([1e6, -1e13, 1e20, 1e160, -1e300], np.ones(features))
    assert np.isfinite(model.predict(far)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-7,
        lambda x: x * 1e-200,
        lambda x: x * 1e200,
        lambda x: x + 1e9,
        lambda x: np.datetime64("2020-01-01") + x.astype(int),
        lambda x: np.datetime64("2020-01-01", "ns") + x.astype(int),
        lambda x: x.astype("m8[h]"),
        lambda x: [datetime.date(2020, 1, 1) + datetime.timedelta(days) for days in x],
        lambda x: [datetime.time(int(minutes // 60), int(minutes % 60)) for minutes in x],
        lambda x: pd.Series(pd.to_datetime(x, unit="h", utc=True)).dt.tz_convert("Europe/Paris"),
        lambda x: pl.Series(x.astype(int)).cast(pl.Date),
    ],
)
def test_units_and_offsets_of_x(curve, change):
    x, y = curve
    np.testing.assert_allclose(lowess(change(x), y, span=0.1), lowess(x, y, span=0.1), atol=1e-10)
    found = lowess(change(x), y, span=0.1, at=change(np.array([3.0, 250.0])))
    np.testing.assert_allclose(found, lowess(x, y, span=0.1, at=[3, 250]), atol=1e-10)


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e9, 1e200])
def test_units_of_y(curve, scale):
    x, y = curve
    np.testing.assert_allclose(lowess(x, y * scale) / scale, lowess(x, y), atol=1e-10)


def test_almost_no_noise_gives_no_spikes():
    x = np.linspace(-5, 5, 1000)
    bump = np.exp(-(x**2))
    y = bump + 1e-6 * np.random.default_rng(0).normal(size=1000)
    assert np.abs(lowess(x, y, span=0.01) - bump).max() < 2e-3


def test_missing_values_keep_their_places(curve):
    x, y = curve
    complete = np.ones(200, bool)
    complete[[3, 50]] = False
    expected = lowess(x[complete], y[complete], at=x)
    x[3], y[50], expected[3] = np.nan, np.nan, np.nan
    np.testing.assert_allclose(lowess(x, y), expected)
    nullable = pd.Series(x).astype("Int64"), pd.Series(y).astype("Float64")
    np.testing.assert_allclose(lowess(*nullable), expected)
    dates = [None if np.isnan(d) else datetime.date.fromordinal(737000 + int(d)) for d in x]
    np.testing.assert_allclose(lowess(dates, pl.Series(y).fill_nan(None)), expected)


def test_a_row_of_weight_zero_is_absent(curve):
    x, y = curve
    weights = np.arange(200) % 3 * 1e-5
    kept = weights > 0
    expected = lowess(x[kept], y[kept], weights=weights[kept] * 1e9, at=x)
    np.testing.assert_allclose(lowess(x, y, weights=weights), expected, atol=1e-12)


@pytest.mark.parametrize("span", [0.02, 0.1])
def test_a_locally_constant_dummy(span):
    X, y = load_boston()[:2]
    fits = LocalRegressor(span=span).fit(X, y).predict(X + 0.01)
    assert np.isfinite(fits).all()
    shifted = LocalRegressor(span=span).fit(X, y + 100).predict(X + 0.01)
    np.testing.assert_allclose(shifted, fits + 100, rtol=1e-9)


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
def test_a_plane_in_any_memory_order_with_more_queries_than_rows(convert):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(30, 2)) * [1, 1e6], rng.normal(size=(500, 2)) * [1, 1e6]
    model = LocalRegressor(span=0.5).fit(convert(X), 1 + X @ [2, 3e-6])
    np.testing.assert_allclose(model.predict(convert(queries)), 1 + queries @ [2, 3e-6], atol=1e-9)
    np.testing.assert_allclose(model.slopes(convert(queries)), [[2, 3e-6]] * 500, rtol=1e-8)


def test_the_callers_arrays_are_neither_changed_nor_kept(curve):
    x, y = curve
    X, before = x[:, None], (x.copy(), y.copy())
    lowess(x, y)
    model = LocalRegressor(span=0.3, robust_iterations=1).fit(X, y)
    np.testing.assert_array_equal((x, y), before)
    assert not np.shares_memory(model.state_.X, X)
    assert not np.shares_memory(model.state_.y, y)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_very_few_rows(rows):
    x = np.arange(rows, dtype=float)
    np.testing.assert_allclose(lowess(x, 2 * x + 1), 2 * x + 1)
    for options in ({}, {"bandwidth": "auto"}, {"metric": "learned"}):
        X = np.column_stack([x, x**2])
        assert np.isfinite(LocalRegressor(**options).fit(X, x).predict(X)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"x": [], "y": []}, "no rows"),
        ({"y": [1, 2]}, "y has 2 values"),
        ({"x": [1, np.inf, 3]}, "x contains infinity"),
        ({"y": [np.nan] * 3}, "No row"),
        ({"x": ["a", "b", "c"]}, "x must be"),
        ({"x": [[1, 2]] * 3}, "x must hold one value per row"),
        ({"span": 0}, "span"),
        ({"span": "best"}, "span"),
        ({"degree": 3}, "degree"),
        ({"robust_iterations": -1}, "robust_iterations"),
        ({"weights": [1, -1, 1]}, "weights must not be negative"),
        ({"at": [np.datetime64("2020-01-01")]}, "same kind"),
    ],
)
def test_lowess_names_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        lowess(**{"x": [1, 2, 3], "y": [1, 2, 4], **options})


@pytest.mark.parametrize(
    "options",
    [
        {"span": -1},
        {"span": 0.5, "bandwidth": 1},
        {"bandwidth": 0},
        {"bandwidth": [1, 2, 3]},
        {"bandwidth": "wide"},
        {"degree": 1.5},
        {"kernel": "box"},
        {"metric": "city"},
        {"alpha": np.nan},
        {"robust_iterations": 1.5},
        {"tolerance": -1},
    ],
)
def test_the_estimator_names_the_bad_parameter(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LocalRegressor(**options).fit(np.eye(2), [1, 2])


def test_nan_is_refused_by_column():
    with pytest.raises(ValueError, match="NaN in row 1, column 'age'"):
        LocalRegressor().fit(pl.DataFrame({"a": [1, 2], "age": [1.0, None]}), [1, 2])


def test_a_huge_polynomial_is_refused():
    with pytest.raises(ValueError, match="1,035 terms"):
        LocalRegressor(degree=2).fit(np.zeros((5, 44)), np.zeros(5))


def test_masked_values_are_missing_and_periods_are_dates():
    y = np.ma.masked_equal([0, 1, 2, 3, -999, 5, 6, 7, 8], -999)
    x = pd.period_range("2025-01-01", periods=9, freq="D")
    np.testing.assert_allclose(lowess(x, y, robust_iterations=0), np.arange(9), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_span_is_not_chosen_from_squares_that_overflow(curve, unit):
    with pytest.raises(ValueError, match="rescale"):
        lowess(curve[0], unit * curve[1], span="auto")
