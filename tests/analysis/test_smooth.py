"""`steadfit.smooth` as a front end: what it takes and what it gives back."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadfit
from steadfit import smooth

rng = np.random.default_rng(0)
X = rng.permutation(240).astype(float)
Y = np.sin(X / 40) + rng.normal(0, 0.2, 240)
SHOP = np.where(np.arange(240) % 3, "north", "south")
DAYS = np.datetime64("2025-01-01") + X.astype(int)
TABLE = {"day": DAYS.astype("M8[us]"), "sold": Y, "shop": SHOP}


def assert_same_curve(found, expected, rows=slice(None)):
    for name in steadfit.Curve.VALUES:
        assert_allclose(
            getattr(found, name)[rows], getattr(expected, name), atol=1e-7, err_msg=name
        )


def test_the_default_is_200_points_across_x():
    curve = smooth(X, Y)
    assert_allclose(curve.x, np.linspace(0, 239, 200))
    assert curve.group is curve.quantile is None
    assert np.abs(curve.fit - np.sin(curve.x / 40)).max() < 0.2
    assert list(curve.to_frame()) == ["x", *steadfit.Curve.VALUES]
    assert "y along x: 240 rows" in repr(curve)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_any_table_gives_the_same_curve_with_slopes_per_day(container):
    curve = smooth("day", "sold", data=container(TABLE))
    assert_same_curve(curve, smooth(X, Y))
    assert_array_equal(curve.x[[0, -1]], [DAYS.min(), DAYS.max()])
    library = {dict: pd.DataFrame, pl.LazyFrame: pl.DataFrame, pa.table: pa.Table}
    assert isinstance(curve.to_frame(), library.get(container, container))


def test_a_time_zone_comes_back():
    moments = pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo")
    assert smooth(moments, Y).to_frame()["x"].iloc[0].isoformat() == moments.min().isoformat()
    assert smooth(pl.from_pandas(moments), Y).to_frame()["x"].dtype.time_zone == "Asia/Tokyo"


def test_places_keep_their_order_and_their_gaps():
    at = np.array(["2025-06-01", "NaT", "2025-02-01"], "M8[D]")
    curve = smooth(DAYS, Y, at=at)
    assert_array_equal(curve.x, at)
    assert np.isnan(curve.fit[1])
    assert_same_curve(curve, smooth(X, Y, at=[151, 31]), [0, 2])
    assert len(smooth(X, Y, at=[]).fit) == 0


def test_incomplete_rows_are_counted_and_rows_of_weight_zero_are_absent():
    y, weights = np.where(X == 7, np.nan, Y), np.where(X == 9, 0, 1 + X % 2)
    curve, kept = smooth(X, y, weights=weights), (X != 7) & (X != 9)
    assert "Left out 1 row with a missing value." in curve.notes
    assert_same_curve(curve, smooth(X[kept], Y[kept], weights=1e6 * weights[kept]))


def test_each_group_is_its_own_call_and_one_too_small_or_empty_is_named():
    shop = pd.Categorical(np.where(X < 2, "kiosk", SHOP), ["south", "kiosk", "shut", "north"])
    curve = smooth(X, Y, by=shop)
    assert_array_equal(curve.group, np.repeat(["south", "north"], 200))
    for name in ("south", "north"):
        assert_same_curve(curve, smooth(X[shop == name], Y[shop == name]), curve.group == name)
    skipped = [note.partition(":")[0] for note in curve.notes if note.startswith("No curve")]
    assert skipped == ["No curve for 'kiosk'", "No curve for 'shut'"]


def test_quantiles_run_within_groups():
    curve = smooth(X, Y, by=np.arange(240) % 2, quantile=[0.9, 0.1], at=[50, 150])
    assert_array_equal(curve.group, [0] * 4 + [1] * 4)
    assert_array_equal(curve.quantile, [0.9, 0.9, 0.1, 0.1] * 2)
    assert (curve.fit[curve.quantile == 0.9] > curve.fit[curve.quantile == 0.1]).all()


@pytest.mark.parametrize(
    "values", [(False, True), (1, 2), ("No", "Yes"), ("alive", "dead"), ("no", "Yes")]
)
def test_two_values_of_any_kind_give_a_probability(values):
    happened = Y > 0.3
    curve = smooth(X, np.array(values)[happened.astype(int)])
    assert_same_curve(curve, smooth(X, 1.0 * happened))
    assert 0 <= curve.lower.min() < curve.upper.max() <= 1


def test_times_of_day_wrap_round():
    times = [datetime.time(int(step // 10), int(step % 10) * 6) for step in X]
    ends = [datetime.timedelta(0), datetime.timedelta(hours=24)]
    curve = smooth(times, Y, period=datetime.timedelta(hours=24), at=ends)
    assert curve.fit[0] == pytest.approx(curve.fit[1])
    with pytest.raises(ValueError, match="is in days"):
        smooth(times, Y, period=24)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": "day"}, "pass its table as data="),
        ({"x": "dya", "y": "sold", "data": TABLE}, "did you mean 'day'"),
        ({"x": SHOP}, "x holds text"),
        ({"x": pd.Series(SHOP)}, "x holds text"),
        ({"x": pl.Series(SHOP)}, "x holds text"),
        ({"y": Y[1:]}, "239 values for 240 rows"),
        ({"y": np.where(X[3] == X, np.inf, Y)}, "infinity in row 3"),
        ({"y": np.full(240, np.nan)}, "No row"),
        ({"x": [], "y": []}, "No row"),
        ({"y": np.array(["a", "b", "c"] * 80)}, "exactly two words"),
        ({"weights": -np.ones(240)}, "must not be negative"),
        ({"at": DAYS}, "same kind"),
        ({"quantile": 90}, "quantile"),
        ({"family": "poisson"}, "poisson"),
        ({"by": SHOP, "span": -1}, "span"),
        ({"degree": 3}, "degree"),
        ({"robust": "very"}, "robust"),
        ({"correlation": "ar2"}, "correlation"),
        ({"period": 0}, "period"),
        ({"level": 95}, "level"),
        ({"x": X[:2], "y": Y[:2]}, "rows"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        smooth(**{"x": X, "y": Y} | arguments)
