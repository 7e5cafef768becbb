"""Pictures of fits, drawn on a Matplotlib `Axes`.

Each function takes the `Axes` as `ax`, or makes a new pyplot figure, and returns it. Colours come
from the style in force. Many points are drawn as one real point per small cell of the picture,
shaded by how many it stands for, so the dense parts keep their shape and no stray point is lost.
"""

import datetime
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike
from scipy.special import ndtri

from steadfit._base.inputs import Floats, as_vector, positive
from steadfit._base.interval import Interval
from steadfit._base.outliers import flag_outliers
from steadfit.local.axis import as_axis
from steadfit.local.model import Local
from steadfit.local.robustness import usual_iterations
from steadfit.losses import huber_loss

_FEW_POINTS = 5000  # Up to here, every point is drawn.
_CELLS = 240  # Along each axis, beyond that.
_CURVE_POINTS = 300
_GREY, _OUTLIER = "#6b7280", "C3"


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
        raise ValueError("No row has both an x and a y.")
    axis, values = axis[present], values[present]
    if model is None:
        model = Local(robust_iterations=usual_iterations(values)).fit(axis[:, None], values)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        interval = model.predict_interval(_across(axis)[:, None], level=level)

    ax = _axes(ax, _name(x), _name(y))
    positions = _positions(x, ax)[present]
    colour = _curve(ax, _across(positions), interval, label)
    _cloud(ax, positions, values, _GREY if label is None else colour)
    return ax


def band(x: Any, interval: Interval, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw what `predict_interval` returned for the numbers or dates x, in any order."""
    ax = _axes(ax, _name(x))
    positions = _positions(x, ax)
    parts = [as_vector(part, "interval", len(positions), check_finite=False) for part in interval]
    shown = _along(positions)
    _curve(ax, positions[shown], Interval(*(part[shown] for part in parts)), label)
    return ax


def points(x: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw y against the numbers or dates x, however many there are."""
    ax = _axes(ax, _name(x), _name(y))
    positions = _positions(x, ax)
    _cloud(ax, positions, as_vector(y, "y", len(positions), check_finite=False), _GREY)
    return ax


def robust_fit(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted model with its outliers marked.

    With one feature it draws y and the fit against that feature, and with more, y against the fit.
    """
    fitted, observed = _fitted_and_observed(model, X, y)
    if np.shape(X)[1] == 1:
        ax = _axes(ax, next(iter(getattr(X, "columns", [])), "x"), _name(y) or "y")
        x = as_vector(X.toarray() if hasattr(X, "toarray") else X, "X")
    else:
        ax, x = _axes(ax, "Fitted", _name(y) or "Observed"), fitted
    shown = _along(x)
    ax.plot(x[shown], fitted[shown], linewidth=2, label="Fit")
    _cloud_with_outliers(ax, x, observed, flag_outliers(observed - fitted, observed))
    return ax


def residuals(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the residuals against the fit: a bend shows a missed trend, a fan uneven noise."""
    fitted, observed = _fitted_and_observed(model, X, y)
    ax = _axes(ax, "Fitted", "Residual")
    ax.axhline(0, color="C0", linewidth=1.5)
    _cloud_with_outliers(ax, fitted, observed - fitted, flag_outliers(observed - fitted, observed))
    return ax


def quantiles(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the sorted residuals against normal quantiles, with a line through the quartiles."""
    fitted, observed = _fitted_and_observed(model, X, y)
    errors = observed - fitted
    order = np.argsort(errors)
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    low, high = np.quantile(errors, [0.25, 0.75])
    ax = _axes(ax, "Normal quantile", "Residual")
    ax.axline((ndtri(0.25), low), (ndtri(0.75), high), color="C0", linewidth=1.5)
    _cloud_with_outliers(ax, normal, errors[order], flag_outliers(errors, observed)[order])
    return ax


def selection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each span or bandwidth that a fitted `LocalRegressor` tried."""
    if getattr(model, "selection_", None) is None:
        raise ValueError(
            "This model chose no span or bandwidth: "
            'fit a LocalRegressor with neither, or with bandwidth="auto".'
        )
    parameter, candidates, scores = model.selection_
    order = np.argsort(candidates)
    ax = _axes(ax, parameter.capitalize(), "Leave-one-out score")
    ax.plot(candidates[order], scores[order], marker="o", markersize=3)
    _mark_lowest(ax, candidates, scores, parameter)
    return ax


def validation_curve(
    taus: ArrayLike, train_loss: ArrayLike, validation_loss: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw training and validation loss against the bandwidth τ on a log axis, and the best τ."""
    taus = as_vector(taus, "taus")
    positive(float(taus.min(initial=np.inf)), "every value of taus")
    train = as_vector(train_loss, "train_loss", len(taus), check_finite=False)
    validation = as_vector(validation_loss, "validation_loss", len(taus), check_finite=False)
    order = np.argsort(taus)
    ax = _axes(ax, "Bandwidth τ", "Mean loss")
    ax.plot(taus[order], train[order], linewidth=2, label="Training")
    ax.plot(taus[order], validation[order], linewidth=2, label="Validation")
    _mark_lowest(ax, taus, validation, "τ")
    return ax


def losses(deltas: Sequence[float] = (1.0,), *, ax: Axes | None = None) -> Axes:
    """Draw the squared loss, and the Huber loss for each δ, against the residual."""
    widths = [positive(delta, "delta") for delta in np.atleast_1d(deltas)]
    residual = np.linspace(-3, 3, 2 * _CURVE_POINTS + 1) * max(widths, default=1.0)
    ax = _axes(ax, "Residual", "Loss")
    ax.plot(residual, residual**2 / 2, color=_GREY, linestyle="--", label="Squared")
    for delta in widths:
        ax.plot(residual, huber_loss(residual, delta), linewidth=2, label=f"Huber, δ = {delta:g}")
    ax.legend(loc="upper center")
    return ax


def _axes(ax: Axes | None, xlabel: object = None, ylabel: object = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    if xlabel is not None:
        ax.set_xlabel(_literal(xlabel))
    if ylabel is not None:
        ax.set_ylabel(_literal(ylabel))
    return ax


def _name(column: object) -> object:
    """A pandas or Polars column's name, if it has one."""
    return getattr(column, "name", None) or None


def _literal(text: object) -> str:
    """Text that shows as typed: dollars start no formula, and an underscore hides no label."""
    shown = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + shown if shown.startswith("_") else shown


def _positions(x: Any, ax: Axes) -> Floats:
    """Where the values of x lie along `ax`, which becomes a date axis if they are dates."""
    axis = as_axis(x)
    known = np.flatnonzero(~np.isnan(axis))
    example = np.asarray(x).flat[known[0]] if len(known) else None
    if not isinstance(example, datetime.date | np.datetime64):
        return axis
    zone = getattr(example, "tzinfo", None)
    ax.xaxis_date(zone)
    dates: Any = matplotlib.dates  # It has no type annotations.
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), zone))
    return np.asarray(axis + dates.date2num(np.datetime64(0, "D")))  # Both count in days.


def _fitted_and_observed(model: Any, X: Any, y: ArrayLike) -> tuple[Floats, Floats]:
    fitted = np.asarray(model.predict(X))
    return fitted, as_vector(y, "y", len(fitted))


def _across(x: Floats) -> Floats:
    return np.linspace(x.min(), x.max(), _CURVE_POINTS)


def _along(x: Floats) -> Any:
    """The rows that draw a curve over x, from left to right: all, or one per narrow strip."""
    rows = np.flatnonzero(np.isfinite(x))
    rows = rows[np.argsort(x[rows])]
    if len(rows) <= _FEW_POINTS:
        return rows
    strips = _cell(x[rows], _FEW_POINTS)
    return rows[np.r_[True, strips[1:-1] != strips[:-2], True]]


def _cell(values: Floats, count: int) -> Any:
    """Which of `count` equal parts of their range each value falls in."""
    share = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.minimum(share * count, count - 1).astype(np.int64)


def _curve(ax: Axes, x: Floats, interval: Interval, label: str | None) -> Any:
    """Draw a fit and its band in the next colour, and return that colour."""
    (line,) = ax.plot(x, interval.fit, linewidth=2)
    colour = line.get_color()
    ax.fill_between(
        x, interval.lower, interval.upper, color=colour, alpha=0.25, linewidth=0, zorder=1.5
    )
    if label is not None:
        line.set_label(_literal(label))
        ax.legend()
    return colour


def _cloud(ax: Axes, x: Floats, y: Floats, colour: Any, label: str | None = None) -> None:
    present = np.isfinite(x) & np.isfinite(y)
    x, y = x[present], y[present]
    if len(x) <= _FEW_POINTS:
        size = np.clip(400 / np.sqrt(len(x) + 1), 6, 20)
        ax.scatter(x, y, s=size, color=colour, alpha=0.65, linewidths=0, label=label)
        return
    cells = _cell(x, _CELLS) * _CELLS + _cell(y, _CELLS)
    _, rows, counts = np.unique(cells, return_index=True, return_counts=True)
    densest_last = np.argsort(counts, kind="stable")
    rows, counts = rows[densest_last], counts[densest_last]
    depth = 0.35 + 0.65 * np.sqrt((counts - 1) / max(counts[-1] - 1, 1))
    shades = 1 - depth[:, None] * (1 - np.array(to_rgb(colour)))
    ax.scatter(x[rows], y[rows], s=6, c=shades, linewidths=0, label=label, rasterized=True)


def _cloud_with_outliers(ax: Axes, x: Floats, y: Floats, outliers: Any) -> None:
    _cloud(ax, x[~outliers], y[~outliers], _GREY)
    if outliers.any():
        _cloud(ax, x[outliers], y[outliers], _OUTLIER, f"Outliers ({outliers.sum():,})")
        ax.legend(loc="best" if len(x) <= _FEW_POINTS else "upper left")


def _mark_lowest(ax: Axes, x: Floats, scores: Floats, name: str) -> None:
    """Put x on a log axis and ring the lowest score, which a huge one must not flatten."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    if x.max() <= 200 * x.min():
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    finite = np.flatnonzero(np.isfinite(scores))
    if len(finite):
        best = finite[scores[finite].argmin()]
        ring: dict[str, Any] = {"color": "black", "fillstyle": "none", "markersize": 9}
        ax.plot(x[best], scores[best], "o", label=f"Best {name} = {x[best]:.3g}", **ring)
        ax.legend()
        if 0 < 20 * scores[best] < scores[finite].max():
            ax.set_yscale("log")
            ax.set_ylim(bottom=max(ax.get_ylim()[0], scores[best] / 100))
