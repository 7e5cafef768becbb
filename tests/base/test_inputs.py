"""Containers and dates that could be taken for something else."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import steadfit
from steadfit._base.dates import Axis

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
Y = 2 * FRAME["a"] - FRAME["b"] + 0.1 * rng.normal(size=60)
SHUFFLED = Y.sample(frac=1, random_state=0)
each_model = pytest.mark.parametrize(
    "model",
    [steadfit.HuberRegressor(), steadfit.MMRegressor(), steadfit.LocalRegressor()],
    ids=repr,
)


@pytest.mark.parametrize(
    "call",
    [
        lambda: steadfit.HuberRegressor().fit(FRAME, SHUFFLED),
        lambda: steadfit.MMRegressor().fit(FRAME, Y, SHUFFLED**2),
        lambda: steadfit.LocalRegressor().fit(FRAME, SHUFFLED),
        lambda: steadfit.HuberRegressor().fit(FRAME, Y).score(FRAME, SHUFFLED),
        lambda: steadfit.lowess(FRAME["a"], SHUFFLED),
        lambda: steadfit.smooth(FRAME["a"], SHUFFLED),
        lambda: steadfit.lrls(FRAME, FRAME, SHUFFLED, 1.0),
        lambda: steadfit.weighted_ridge(FRAME, SHUFFLED, Y**2),
        lambda: steadfit.gradient_descent(FRAME, SHUFFLED, 0.1, 5, 1.0),
        lambda: steadfit.huber_path(FRAME, SHUFFLED, [0.1], 1.0),
        lambda: steadfit.plot.points(FRAME["a"], SHUFFLED),
    ],
)
def test_the_same_labels_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="same labels in another order"):
        call()


def test_other_labels_are_paired_by_position():
    model = steadfit.HuberRegressor().fit(FRAME.set_axis(range(100, 160)), Y)
    assert_allclose(model.coef_, [2, -1], atol=0.05)


@each_model
def test_categories_and_dates_in_any_container_point_to_fit(model):
    codes, days = np.arange(60) % 3, np.datetime64("2025-01-01") + np.arange(60)
    for X in (
        FRAME.assign(shop=pd.Categorical(codes)),
        FRAME.assign(shop="north"),
        FRAME.assign(shop=np.array(["north"] * 60, object)),
        pl.DataFrame({"a": Y, "postcode": codes.astype(str)}),
        pl.DataFrame({"a": Y, "shop": pl.Series(codes.astype(str), dtype=pl.Categorical)}),
        [[day] for day in days],
        [[day, 1.5] for day in days],
        pa.table({"day": days}),
    ):
        with pytest.raises(ValueError, match=r"steadfit\.fit"):
            clone(model).fit(X, Y)
    with pytest.raises(ValueError, match="y holds dates"):
        clone(model).fit(FRAME, list(days))


@each_model
@pytest.mark.parametrize("convert", [pa.table, lambda frame: pl.from_pandas(frame).lazy()])
def test_arrow_tables_and_lazy_frames(model, convert):
    fitted = clone(model).fit(convert(FRAME), pa.array(Y))
    assert list(fitted.feature_names_in_) == ["a", "b"]
    assert_allclose(fitted.predict(convert(FRAME)), clone(model).fit(FRAME, Y).predict(FRAME))


@each_model
def test_repeated_column_names(model):
    for X in FRAME.set_axis(["a", "a"], axis=1), pa.table([Y, Y], names=["a", "a"]):
        with pytest.raises(ValueError, match="more than one column called 'a'"):
            clone(model).fit(X, Y)


STEPS = np.arange(0, 1200, 20)


@pytest.mark.parametrize(
    "axis",
    [
        lambda steps: (np.datetime64("1700-01-01") + 100 * steps).astype("M8[ns]"),
        lambda steps: 1_700_000_000_000_000_000 + steps,
        lambda steps: np.uint64(2**64 - 2000) + steps.astype(np.uint64),
        lambda steps: pl.Series(1_700_000_000_000_000_000 + steps),
        lambda steps: np.datetime64("2025-01-01", "ns") + steps,
    ],
)
def test_long_and_distant_axes_keep_their_digits(axis):
    at = np.array([5, 777])
    expected = steadfit.lowess(STEPS, Y, span=0.3, at=at)
    assert_allclose(steadfit.lowess(axis(STEPS), Y, span=0.3, at=axis(at)), expected, atol=1e-10)


def test_masked_dates_are_missing():
    days = np.ma.array(np.datetime64("2025-01-01") + STEPS, mask=STEPS == 40)
    assert_allclose(
        steadfit.lowess(days, Y), steadfit.lowess(np.where(days.mask, np.nan, STEPS), Y)
    )


@pytest.mark.parametrize(
    "values",
    [
        np.array(["1700-01-01", "2030-06-01T12", "NaT"], "M8[ns]"),
        np.array(["2025-01", "2026-07"], "M8[M]"),
        np.array([-5, 90], "m8[m]"),
        np.array([3, 1, 8], "M8[ns]"),
        np.array([1.5, -2.0]),
    ],
)
def test_an_axis_gives_its_values_back(values):
    axis = Axis.of(values)
    assert_array_equal(axis.values(axis.days(values)), values)


def test_a_time_of_day_is_the_time_since_midnight():
    assert_allclose(Axis("duration").days([datetime.time(6), None]), [0.25, np.nan])
