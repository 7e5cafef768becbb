"""Points, and curves through them with their bands."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from steadfit._base.dates import as_axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector
from steadfit._base.interval import Interval
from steadfit.local.model import Local
from steadfit.local.robustness import usual_iterations
from steadfit.plot.canvas import (
    CURVE_POINTS,
    GREY,
    along,
    axes,
    cloud,
    draw_curve,
    name_of,
    positions_of,
)


def smooth(
    x: Any,
    y: ArrayLike,
    model: Any = None,
    *,
    level: float = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the points, a smooth curve through them and its confidence band.

    Parameters
    ----------
    x : numbers or dates, of shape (n,)
    y : array of shape (n,)
        Rows with a missing x or y are left out.
    model : estimator, optional
        Already fitted on x alone. The default is a `LocalRegressor` that chooses its span. It is
        robust, unless y is mostly one value.
    level : float
        The band's confidence level.
    label : str, optional
        Names the curve in a legend, and gives the points its colour: for several on one `ax`.
    ax : Axes, optional
    """
    axis = as_axis(x)
    values = as_vector(y, "y", len(axis), check_finite=False)
    present = np.isfinite(axis) & np.isfinite(values)
    if not present.any():
        raise InputError("No row has both an x and a y.")
    axis, values = axis[present], values[present]
    if model is None:
        model = Local(robust_iterations=usual_iterations(values)).fit(axis[:, None], values)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        interval = model.predict_interval(_across(axis)[:, None], level=level)

    ax = axes(ax, name_of(x), name_of(y))
    positions = positions_of(x, ax)[present]
    colour = draw_curve(ax, _across(positions), interval, label)
    cloud(ax, positions, values, GREY if label is None else colour)
    return ax


def band(x: Any, interval: Interval, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw what `predict_interval` returned for the numbers or dates x, in any order."""
    ax = axes(ax, name_of(x))
    positions = positions_of(x, ax)
    parts = [as_vector(part, "interval", len(positions), check_finite=False) for part in interval]
    shown = along(positions)
    draw_curve(ax, positions[shown], Interval(*(part[shown] for part in parts)), label)
    return ax


def points(x: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw y against the numbers or dates x, however many there are."""
    ax = axes(ax, name_of(x), name_of(y))
    positions = positions_of(x, ax)
    cloud(ax, positions, as_vector(y, "y", len(positions), check_finite=False), GREY)
    return ax


def _across(x: Floats) -> Floats:
    return np.linspace(x.min(), x.max(), CURVE_POINTS)
