"""`stl` against statsmodels and a naive version, and on the series that people have."""

import naive_places
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.seasonal import MSTL, STL

from steadfit import stl


def series(n, period, seed=0, outliers=0.0):
    rng, t = np.random.default_rng(seed), np.arange(n)
    y = 100 + 9 * t / n + np.sin(7 * t / n) + 3 * np.sin(2 * np.pi * t / period)
    return y + 0.3 * rng.normal(size=n) + 20 * (rng.random(n) < outliers)


def assert_equal_parts(ours, theirs, within):
    for part, other in zip(ours, (theirs.trend, theirs.seasonal, theirs.resid), strict=True):
        assert_allclose(part, other, rtol=0, atol=within * np.std(theirs.observed))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("n", "period", "settings"),
    [
        (600, 12, {}),
        (127, 12, {"seasonal": 13}),  # The window is longer than the subseries.
        (50, 7, {"trend": 101, "low_pass": 61}),
        (100, 2, {"seasonal": 5}),
        (200, 7, {"seasonal_deg": 0, "trend_deg": 0, "low_pass_deg": 0}),
        (305, 12, {"seasonal_jump": 2, "trend_jump": 3, "low_pass_jump": 4}),
        (4001, 6, {"seasonal": 9}),  # So long that its middle goes through a filter.
        (4100, 2, {}),  # So long that some windows get no slope.
    ],
)
def test_equals_statsmodels(n, period, settings, robust):
    y = series(n, period, outliers=0.03)
    theirs = STL(y, period, robust=robust, **settings).fit()
    ours = stl(y, period, robust=robust, **settings)
    assert_equal_parts(ours, theirs, 1e-6 if robust else 1e-9)
    assert_allclose(ours.weights, theirs.weights, atol=1e-4)


def test_equals_statsmodels_on_two_periods_and_with_given_passes():
    y = series(24, 12)
    assert_equal_parts(stl(y, 12), STL(y, 12).fit(), 1e-9)
    y = series(200, 12, outliers=0.05)
    ours = stl(y, 12, robust=True, inner_iter=1, outer_iter=3)
    assert_equal_parts(ours, STL(y, 12, robust=True).fit(1, 3), 1e-9)


def test_a_run_of_outliers_that_empties_windows_equals_statsmodels():
    y = series(240, 4)
    y[100:112] += 50 * (-1) ** (np.arange(12) // 3)
    assert_equal_parts(stl(y, 4, robust=True), STL(y, 4, robust=True).fit(), 1e-6)


@pytest.mark.parametrize("windows", [None, (9, 21)])
def test_several_periods_equal_mstl_in_the_order_given(windows):
    y = series(500, 6) + series(500, 42, seed=1)
    theirs = MSTL(y, periods=(6, 42), windows=windows).fit()
    assert_equal_parts(stl(y, [6, 42], seasonal=windows), theirs, 1e-9)
    backwards = stl(y, (42, 6), seasonal=windows and windows[::-1])
    assert_allclose(backwards.seasonal[:, ::-1], theirs.seasonal, atol=1e-8)
    assert list(backwards.to_frame())[2:4] == ["seasonal_42", "seasonal_6"]


def test_many_series_through_the_filter_equal_statsmodels():
    Y = np.column_stack([series(1003, 12, seed) for seed in range(6)])
    for ours, y in zip(stl(Y, 12).seasonal.T, Y.T, strict=True):
        assert_allclose(ours, STL(y, 12).fit().seasonal, atol=1e-9)


def test_a_series_long_enough_for_threads_and_a_matrix_in_blocks():
    y = series(17_000, 3, outliers=0.02)
    ours = stl(y, 3, robust=True, inner_iter=1, outer_iter=1)
    assert_equal_parts(ours, STL(y, 3, robust=True).fit(1, 1), 1e-6)
    Y = np.random.default_rng(0).normal(size=(48, 3000))
    assert_allclose(stl(Y, 4).trend[:, -1], STL(Y[:, -1], 4).fit().trend, atol=1e-9)


def test_missing_values_are_fitted_through():
    y = series(150, 6)
    y[[0, 7, 40, 41, 42, 43, 90, 96, 149]] = np.nan
    result = stl(y, 6)
    trend, seasonal = naive_places.stl(y, 6, 7, 13, 7)
    assert_allclose(result.trend, trend, atol=1e-8)
    assert_allclose(result.seasonal, seasonal, atol=1e-8)
    assert_array_equal(np.isnan(result.remainder), np.isnan(y))
    assert result.notes == ["Fitted through 9 missing values."]


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    "gap", [slice(200, 330), slice(0, 100), slice(520, None), slice(3, None, 12)]
)
def test_long_gaps_stay_near_the_data(gap, robust):
    y = series(600, 12)
    whole, y[gap] = stl(y, 12, robust=robust), np.nan
    result, kept = stl(y, 12, robust=robust), ~np.isnan(y)
    assert np.abs(result.trend - whole.trend)[kept].max() < 0.6
    assert np.abs(result.trend - whole.trend).max() < 3
    assert np.abs(result.seasonal - whole.seasonal).max() < 2


def test_periodic_is_the_same_each_cycle_and_equals_r():
    y = np.array([3.1, 7.4, 5.0, 1.2, 4.4, 8.9, 5.7, 2.8, 5.2, 9.1, 7.3, 3.0, 6.6, 10.8])
    result = stl(y, 4, seasonal="periodic", inner_iter=2)
    # stl(ts(y, frequency = 4), "periodic", s.jump = 1, t.jump = 1, l.jump = 1)
    assert_allclose(
        result.seasonal,
        np.resize([-0.58802943, 3.35041040, 0.59376674, -3.35614972], 14),
        atol=1e-7,
    )


@pytest.mark.parametrize("period", [12, [4, 12]])
def test_each_column_of_a_matrix_equals_its_single_call(period):
    Y = np.column_stack([series(130, 12, k, 0.04) * 1e4 ** (k - 1) for k in range(4)])
    Y[5:9, 1], Y[:, 3] = np.nan, np.nan
    result = stl(Y, period, robust=True)
    for k in range(3):
        for part, single in zip(result, stl(Y[:, k], period, robust=True), strict=True):
            assert_allclose(part[:, k], single, rtol=0, atol=1e-7 * np.nanstd(Y[:, k]))
    assert np.isnan(result.trend[:, 3]).all()
    assert "No result for '3'" in result.notes[0]
    assert_array_equal(result.to_frame().query("series == '2'")["trend"], result.trend[:, 2])


@pytest.mark.parametrize(
    ("frequency", "zone", "period"),
    [
        ("MS", None, 12),
        ("ME", "Asia/Tokyo", 12),
        ("QS", None, 4),
        ("W", None, 52),
        ("D", "Europe/London", 7),
        ("B", None, 5),
        ("h", "Europe/London", 24),
        ("30min", None, 48),
    ],
)
def test_skipped_dates_are_missing_values(frequency, zone, period):
    y = pd.Series(series(200, period), pd.date_range("2020-03-25", None, 200, frequency, zone))
    kept = np.random.default_rng(0).permutation(np.r_[0:20, 21:60, 85:200])
    gappy = np.full(200, np.nan)
    gappy[kept] = y.iloc[kept]
    result = stl(y.iloc[kept])
    assert result.periods == (period,)
    assert_allclose(result.trend, stl(gappy, period).trend[kept], atol=1e-10)
    assert result.to_frame().index.equals(y.index[kept])


def test_polars_and_columns_of_dates():
    dates, y = pd.date_range("2001-01-01", periods=90, freq="MS").delete(30), series(89, 12)
    expected = stl(pd.Series(y, dates), 12).seasonal
    table = pl.DataFrame({"month": pl.Series(dates.values).cast(pl.Date), "sales": y})
    for result in (
        stl(table, 12),
        stl(table.lazy()),
        stl(table["sales"], dates=table["month"]),
        stl(pd.DataFrame({"month": dates, "sales": y})),
        stl(pd.Series(y, dates.astype(str)), 12),
        stl(pd.Series(y, dates.to_period("M"))),
        stl(y, 12, dates=np.delete(2001 + np.arange(90) / 12, 30)),
    ):
        assert_array_equal(result.seasonal, expected)
    frame = stl(table).to_frame()
    assert frame.columns == ["month", "observed", "trend", "seasonal", "remainder"]
    assert frame["month"].equals(table["month"])


def test_weekdays_count_the_weekend_only_if_the_period_does():
    y = pd.Series(series(100, 5), pd.bdate_range("2024-01-01", periods=100))
    assert_allclose(stl(y, 5).trend, stl(y.to_numpy(), 5).trend)
    assert_allclose(stl(y, 7).trend, stl(y.asfreq("D").to_numpy(), 7).trend[np.arange(138) % 7 < 5])


def test_scale_offset_and_one_huge_value_cost_no_digits():
    y = series(240, 12)
    plain = stl(y, 12, robust=True).seasonal
    assert_allclose(stl(y * 1e-200, 12, robust=True).seasonal * 1e200, plain, atol=1e-8)
    assert_allclose(stl(y + 1e9, 12, robust=True).seasonal, plain, atol=1e-4)
    assert_array_equal(stl(np.full(48, 5.0), 12, robust=True).trend, 5.0)


MONTHS = pd.date_range("2020-01-01", periods=40, freq="MS")


@pytest.mark.parametrize(
    ("y", "period", "settings", "message"),
    [
        (np.ones(23), 12, {}, "too short for a period of 12.*24 steps, and has 23"),
        (np.ones(100), [7, 365], {}, "too short for a period of 365"),
        (np.full(50, np.nan), 12, {}, "too short"),
        (np.ones(36), 12, {"dates": MONTHS[:36].strftime("%Y%m").astype(int)}, "spell dates"),
        (np.ones(50), None, {}, "Give the period"),
        (np.ones(50), 1, {}, "period must be"),
        (np.ones(50), 12.5, {}, "period must be"),
        (np.ones(50), 12, {"seasonal": 8}, "odd"),
        (np.ones(50), 12, {"trend": 11}, "above 12"),
        (np.r_[np.ones(50), np.inf], 12, {}, "infinity in row 50"),
        (pd.Series(1.0, MONTHS.append(MONTHS[3:4])), 12, {}, "2020-04-01 appears more than once"),
        (pd.Series(1.0, MONTHS.insert(3, pd.Timestamp("2020-03-12"))), 12, {}, "2020-03-12"),
        (pd.Series(1.0, pd.date_range("1950", periods=40, freq="YS")), None, {}, "1 year"),
    ],
)
def test_errors_name_their_cause(y, period, settings, message):
    with pytest.raises(ValueError, match=message):
        stl(y, period, **settings)


def test_robustness_goes_on_once_half_of_the_values_are_met():
    rng, t = np.random.default_rng(0), np.arange(40)
    y = 10 + 0.05 * t + 3 * np.sin(np.pi * t + 1) + rng.normal(0, 0.5, 40)
    theirs = STL(y, 2, robust=True).fit()
    assert np.median(np.abs(theirs.resid)) < 1e-12
    assert_equal_parts(stl(y, 2, robust=True), theirs, 1e-3)


@pytest.mark.parametrize("index", [np.arange(144), 2000 + np.arange(144) / 12])
def test_an_index_of_numbers_with_gaps_gets_a_note_whose_advice_works(index):
    whole = pd.Series(series(144, 12), index)
    gappy = whole.mask(np.arange(144) % 17 == 5)
    y = gappy.dropna()
    assert not stl(whole, 12).notes
    assert not stl(whole[::2], 6).notes
    assert "dates=y.index" in stl(y, 12).notes[0]
    assert_allclose(stl(y, 12, dates=y.index).trend, stl(gappy, 12).trend[gappy.notna()])
