"""`plot.surface` and the picture of a decomposition."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from naive_places import three_surfaces
from numpy.testing import assert_allclose

import steadfit
from steadfit import GWRegressor, LocalRegressor, plot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def cells_of(ax):
    """Each cell's centre, and its value or NaN."""
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    return centres.reshape(-1, 2), mesh.get_array().filled(np.nan).ravel()


def test_a_coefficient_is_mapped_near_the_data_only():
    X, y, _ = three_surfaces(400, 0)
    X[200:, 0] += 3
    table = pd.DataFrame(X, columns=["east", "north", "a", "$b$"])
    model = GWRegressor(coordinates=["east", "north"], span=0.2).fit(table, y)
    ax = plot.surface(model, "$b$")
    places, values = cells_of(ax)
    assert np.isnan(values[np.abs(places[:, 0] - 2) < 0.7]).all()
    assert np.isfinite(values[(np.abs(places - 0.5) < 0.4).all(axis=1)]).all()
    shown = np.isfinite(values)
    assert_allclose(values[shown], model.coefficients_at(places[shown])[:, 2], atol=1e-8)
    assert (ax.get_xlabel(), ax.figure.axes[1].get_ylabel()) == ("east", r"coefficient of \$b\$")
    with pytest.raises(ValueError, match="one of 'intercept', 'a'"):
        plot.surface(model, "east")


def test_a_map_across_the_date_line_is_in_one_piece():
    X, y, _ = three_surfaces(200, 0)
    X[:, 0], X[:, 1] = (X[:, 0] * 20 + 350) % 360 - 180, X[:, 1] * 20
    ax = plot.surface(GWRegressor(coordinates=[0, 1], metric="haversine").fit(X, y))
    assert np.ptp(cells_of(ax)[0][:, 0]) < 25
    assert ax.xaxis.get_major_formatter()(185, 0) == "-175"


def test_a_local_fit_on_two_features_from_an_estimator_or_a_formula():
    X, y, _ = three_surfaces(200, 0)
    fit = steadfit.fit("y ~ u + v", {"u": X[:, 0], "v": 900 * X[:, 1], "y": y}, model="local")
    ax = plot.surface(fit)
    places, values = cells_of(ax)
    shown = np.isfinite(values)
    assert shown.mean() > 0.9
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
    assert_allclose(values[shown], fit.predict(dict(zip("uv", places[shown].T, strict=True))))
    assert_allclose(cells_of(plot.surface(fit.estimator))[1], values)
    with pytest.raises(ValueError, match="two features"):
        plot.surface(LocalRegressor(span=0.5).fit(X, y))


def test_a_decomposition_has_a_panel_for_each_part_and_breaks_at_gaps():
    dates = pd.date_range("2020-01-01", periods=200).delete(slice(50, 80))
    result = steadfit.stl(pd.Series(np.sin(np.arange(170)), dates, name="sales")[::-1], [7, 28])
    axes = result.plot()
    labels = ["sales", "trend", "seasonal_7", "seasonal_28", "remainder"]
    assert [ax.get_ylabel() for ax in axes] == labels
    assert_allclose(axes[1].lines[0].get_ydata(), np.insert(result.trend[::-1], 50, np.nan))
