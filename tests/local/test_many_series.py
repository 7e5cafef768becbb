"""Many series and groups at once: each must equal the single call, and that the smoother's fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive import Naive
from numpy.testing import assert_allclose

from steadfit import LocalRegressor, lowess
from steadfit.local.engines.series import fit_windows, nearest_radius, windows
from steadfit.local.smoothing.robustness_rule import usual_iterations


def by_smoother(x, y, weights=None, at=None, **options):
    kept = np.isfinite(x + y)
    options.setdefault("robust_iterations", usual_iterations(y[kept]))
    model = LocalRegressor(**options).fit(x[kept, None], y[kept], weights[kept])
    at = x if at is None else at
    return np.where(np.isnan(at), np.nan, model.predict(np.nan_to_num(at)[:, None]))


@pytest.mark.parametrize("seed", range(40))
def test_the_driver_equals_the_smoother_on_awkward_series(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([3, 6, 12, 40, 300]))
    x = rng.uniform(0, 10, rows).round(rng.choice([0, 1, 9]))
    y = np.sin(x)[:, None] + rng.normal(size=(rows, 8)) * [0, 1e-3, 0.1, 1, 1, 0.1, 0.1, 0.1]
    y[:, 4] = y[:, 4] > 0
    y[rng.integers(rows), 5], y[::7, 6], y[1::5, 7] = 1e9, 30, np.nan
    x[2] = np.nan if seed % 3 == 0 else x[2]
    weights = rng.uniform(0.1, 2, rows) if seed % 2 else np.ones(rows)
    options = {"span": rng.choice([0.15, 0.4, 2 / 3, 2.0]), "degree": int(rng.integers(3))}
    options["at"] = np.array([3.0, np.nan, -1, 7.5]) if seed % 5 == 0 else None
    found = lowess(x, y, weights=weights, **options)
    for series, fits in zip(y.T, found.T, strict=True):
        assert_allclose(fits, by_smoother(x, series, weights, **options), rtol=1e-6, atol=1e-6)
        assert_allclose(fits, lowess(x, series, weights=weights, **options), 1e-8, 1e-9)


@pytest.mark.parametrize("span", [0.5, "auto"])
@pytest.mark.parametrize(
    "contain", [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda v: pd.array(v)]
)
def test_groups_are_fitted_on_their_own(contain, span):
    rng = np.random.default_rng(0)
    labels = np.array([*rng.choice(["b", "a", "c"], 200).tolist(), "one", None, "void"])
    x, y = rng.uniform(size=203), rng.normal(size=(203, 2))
    y[-1] = np.nan
    found = lowess(x, y, by=contain(labels.tolist()), span=span)
    read = lowess(x, y[:, 1], by=contain(labels.tolist()), span=span, at=[0.6, 0.2])
    for place, label in enumerate(["a", "b", "c", "one"]):
        own = labels == label
        assert_allclose(found[own, 0], lowess(x[own], y[own, 0], span=span), atol=1e-9)
        assert_allclose(read[:, place], lowess(x[own], y[own, 1], span=span, at=[0.6, 0.2]))
    assert np.isnan(found[-2:]).all()
    assert np.isnan(read[:, 4]).all()


def test_long_series_and_empty_ones_mix():
    rng = np.random.default_rng(1)
    x, y = rng.uniform(size=9000), rng.normal(size=(9000, 3))
    y[:, 1] = np.nan
    by = np.where(np.arange(9000) < 50, -128, 127).astype(np.int8)
    found = lowess(x, y, by=by)
    assert np.isnan(found[:, 1]).all()
    assert_allclose(found[50:, 2], lowess(x[50:], y[50:, 2]), atol=1e-10)
    assert_allclose(found[:50, 0], lowess(x[:50], y[:50, 0]), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y": np.ones((2, 3))}, "pass y.T"),
        ({"y": [[1, 1], [1, np.inf], [1, 1]], "x": [3, 1, 2]}, "y contains infinity in row 1"),
        ({"by": [1, 2]}, "one label for each"),
        ({"by": [1, "a", 2]}, "cannot be sorted"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        lowess(**{"x": [1, 2, 3], "y": [1, 2, 4], **options})


def test_two_values_get_no_robustness_unless_it_is_asked_for():
    x = np.arange(100.0)
    y = 1.0 * (x % 10 == 0)
    assert abs(lowess(x, y).mean() - 0.1) < 0.01
    assert np.abs(lowess(x, y, robust_iterations=3)).max() < 1e-3


def test_the_usual_iterations_follow_their_definition():
    rng = np.random.default_rng(0)
    for _ in range(500):
        y = rng.integers(-1, rng.integers(0, 4), rng.integers(1, 9)) + rng.choice([0.0, 5.0])
        counts = np.unique(y, return_counts=True)[1]
        lumpy = len(counts) == 2 or len(y) > counts.max() >= len(y) / 2
        assert usual_iterations(y) == (0 if lumpy else 3)


@pytest.mark.parametrize("k", [3, 7, 101])
def test_segments_are_fitted_apart(k):
    rng = np.random.default_rng(2)
    sizes = [30, 0, 5200, 9]
    parts = [np.sort(rng.uniform(size=size)) for size in sizes]
    x, bounds = np.concatenate(parts), np.cumsum([0, *sizes])
    y, weights, out = rng.normal(size=len(x)), rng.uniform(0.1, 1, len(x)), np.empty(len(x))
    radius = nearest_radius(x, bounds, x, bounds, k)
    prepared = windows(x, bounds, x, bounds, radius, np.zeros(len(x)), 1)
    fit_windows(prepared, y, weights, out)
    for own in (slice(0, 30), slice(30, 5230), slice(5230, None)):
        rows = len(x[own])
        naive = Naive(span=min(k / rows, 1)).fit(x[own, None], y[own], weights[own])
        step = 1 + rows // 30
        assert_allclose(out[own][::step], naive.predict(x[own, None][::step]), atol=1e-8)
    fit_windows(prepared, y, weights * (np.arange(len(x)) >= 30), out)
    np.testing.assert_array_equal(np.isnan(out), np.arange(len(x)) < 30)
