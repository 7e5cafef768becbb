"""What each picture draws, read back from its Axes."""

import datetime
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steadfit
from steadfit import plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def wave():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 200)
    return x, np.sin(x) + rng.normal(0, 0.1, 200)


@pytest.fixture
def spoiled():
    """A plane with bounded noise, whose first five rows are outliers."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 2))
    y = X @ [2.0, 0.05] + rng.uniform(-1, 1, 100)
    y[:5] += 30
    return X, y


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=40)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_smooth_draws_the_models_curve_and_band(ax, wave):
    x, y = wave
    model = steadfit.LocalRegressor(span=0.3).fit(x[:, None], y)
    assert plot.smooth(x, y, model, level=0.8, ax=ax) is ax
    grid, curve = ax.lines[0].get_data()
    expected = model.predict_interval(grid[:, None], level=0.8)
    assert (grid[0], grid[-1]) == (x.min(), x.max())
    assert_allclose(curve, expected.fit)
    ribbon, cloud = ax.collections
    assert set(ribbon.get_paths()[0].vertices[:, 1]) == {*expected.lower, *expected.upper}
    assert_array_equal(cloud.get_offsets(), np.column_stack(wave))


def test_smooth_by_default_ignores_outliers_and_missing_rows(ax, wave):
    x, y = wave
    y[:6] += 20
    x[10], y[11] = np.nan, np.nan
    grid, curve = plot.smooth(x, y, ax=ax).lines[0].get_data()
    assert np.abs(curve - np.sin(grid)).max() < 0.2
    assert len(ax.collections[1].get_offsets()) == 198


DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(days=i) for i in range(60)]


@pytest.mark.parametrize(
    "x",
    [
        DAYS,
        np.array(DAYS, dtype="datetime64[D]"),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
    ],
    ids=["list", "numpy", "pandas", "zoned", "polars"],
)
def test_dates_land_on_a_date_axis(ax, x):
    plot.smooth(x, np.sin(np.arange(60.0)), ax=ax)
    expected = dates.date2num(DAYS)
    assert_allclose(ax.collections[1].get_offsets()[:, 0], expected, rtol=1e-12)
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], expected[[0, -1]], rtol=1e-12)
    render(ax)
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]


def test_users_text_is_shown_as_typed(ax, wave):
    x, y = pd.Series(wave[0], name=r"$\broken{$"), pl.Series("from $1 to $2", wave[1])
    plot.smooth(x, y, label=r"$\nope$", ax=ax)
    plot.smooth(x, y + 1, label="_hidden", ax=ax)
    render(ax)  # Read as formulas, these would raise.
    assert ax.get_ylabel() == r"from \$1 to \$2"
    assert [text.lstrip("\u200b") for text in legend(ax)] == [r"\$\nope\$", "_hidden"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_band_sorts_its_rows(ax):
    x = np.array([3.0, 1.0, np.nan, 2.0])
    plot.band(x, steadfit.Interval(2 * x, x, 3 * x, x), label="twice", ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), [[1, 2], [2, 4], [3, 6]])
    assert legend(ax) == ["twice"]


def test_a_long_band_is_thinned_and_keeps_its_ends(ax):
    x = np.random.default_rng(0).normal(size=100_000)
    drawn = plot.band(x, steadfit.Interval(x, x - 1, x + 1, x), ax=ax).lines[0].get_xdata()
    assert len(drawn) <= 5001
    assert (drawn[0], drawn[-1]) == (x.min(), x.max())


def test_a_million_points_keep_their_strays_and_show_their_density(ax):
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    x[123], y[123] = 2.0, 9.0
    (cloud,) = plot.points(x, y, ax=ax).collections
    drawn, lightness = np.asarray(cloud.get_offsets()), cloud.get_facecolors()[:, :3].sum(axis=1)
    assert len(drawn) < 60_000
    assert [2.0, 9.0] in drawn.tolist()
    radius = np.hypot(*drawn.T)
    assert lightness[radius < 1].max() < lightness[radius > 3].min()


@pytest.mark.parametrize("features", [1, 2])
def test_robust_fit_marks_the_outliers(ax, spoiled, features):
    X, y = pd.DataFrame(spoiled[0][:, :features]).add_prefix("x"), spoiled[1]
    model = steadfit.HuberRegressor().fit(X, y)
    plot.robust_fit(model, X, y, ax=ax)
    across = X["x0"] if features == 1 else model.predict(X)
    assert_allclose(ax.collections[1].get_offsets(), np.column_stack([across, y])[:5])
    assert_allclose(ax.lines[0].get_ydata(), np.sort(model.predict(X)))
    assert ax.get_xlabel() == ("x0" if features == 1 else "Fitted")
    assert legend(ax) == ["Fit", "Outliers (5)"]


def test_residuals(ax, spoiled):
    X, y = spoiled
    model = steadfit.HuberRegressor().fit(X, y)
    usual, outliers = plot.residuals(model, X, y, ax=ax).collections
    expected = np.column_stack([model.predict(X), y - model.predict(X)])
    assert_allclose(np.vstack([outliers.get_offsets(), usual.get_offsets()]), expected)


def test_quantiles(ax, spoiled):
    X, y = spoiled
    model = steadfit.HuberRegressor().fit(X, y)
    drawn = np.vstack([c.get_offsets() for c in plot.quantiles(model, X, y, ax=ax).collections])
    assert_allclose(drawn[:, 0], stats.norm.ppf(np.linspace(0.005, 0.995, 100)))
    assert_allclose(drawn[:, 1], np.sort(y - model.predict(X)))


def test_selection_rings_the_chosen_span(ax, wave):
    model = steadfit.LocalRegressor().fit(wave[0][:, None], wave[1])
    scores, ring = plot.selection(model, ax=ax).lines
    assert_array_equal(scores.get_xdata(), np.sort(model.selection_.candidates))
    assert_allclose(ring.get_xdata(), model.span_)


def test_selection_says_when_nothing_was_chosen(ax, wave):
    model = steadfit.LocalRegressor(span=0.5).fit(wave[0][:, None], wave[1])
    with pytest.raises(ValueError, match="chose no span"):
        plot.selection(model, ax=ax)


@pytest.mark.parametrize(("worst", "scale"), [(9.0, "linear"), (9e4, "log")])
def test_validation_curve(ax, worst, scale):
    plot.validation_curve([10, 100, 1000], [0, 2, 3], [worst, 4, 5], ax=ax)
    render(ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", scale)
    assert legend(ax) == ["Training", "Validation", "Best τ = 100"]


def test_losses(ax):
    squared, narrow, wide = plot.losses([1, 2], ax=ax).lines
    assert [line.get_ydata()[-1] for line in (squared, narrow, wide)] == [18, 5.5, 10]


@pytest.mark.parametrize(
    ("draw", "arguments", "message"),
    [
        (plot.points, ([1, 2, 3], [1, 2]), "y has 2 values for 3 rows"),
        (plot.smooth, ([1, np.nan], [np.nan, 2]), "No row has both"),
        (plot.validation_curve, ([0, 1], [1, 2], [1, 2]), "taus"),
        (plot.validation_curve, ([1, 2], [1], [1, 2]), "train_loss"),
        (plot.losses, ([-1],), "delta"),
    ],
)
def test_bad_input_is_named(ax, draw, arguments, message):
    with pytest.raises(ValueError, match=message):
        draw(*arguments, ax=ax)


def test_pyplot_is_loaded_only_without_an_axes():
    script = """
import sys
import matplotlib
from matplotlib.figure import Figure
from steadfit import plot
plot.points([1, 2], [3, 4], ax=Figure().add_subplot())
assert "matplotlib.pyplot" not in sys.modules
matplotlib.use("agg")
assert plot.points([1, 2], [3, 4]).figure.number == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
