"""Points, and curves through them with their bands."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from steadfit._base.dates import as_axis, as_times
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector, require_aligned
from steadfit._base.interval import Interval
from steadfit._base.labels import name_of
from steadfit.plot.canvas import (
    CURVE_POINTS,
    GREY,
    OUTLIER,
    along,
    axes,
    cloud,
    draw_curve,
    literal,
    new_figure,
    positions_of,
    positions_on,
)

if TYPE_CHECKING:
    from steadfit.analysis.curve import Curve, Piece

MAX_PANELS = 60
_MOST_OVERLAID = 6  # More groups than this get a panel each.
_PANEL_INCHES = 2.4, 1.9


def smooth(
    x: ArrayLike | str,
    y: ArrayLike | str,
    model: Any = None,
    *,
    level: float = 0.95,
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Draw the points, a smooth curve through them and its confidence band.

    Parameters
    ----------
    x, y : arrays of shape (n,), or names of columns of `data`
        As for `steadfit.smooth`. Rows with a missing value are left out.
    model : estimator, optional
        Already fitted on x alone, in place of `steadfit.smooth`'s curve. Dates count for it as days
        since 1970.
    level : float
        The band's confidence level.
    label : str, optional
        Names the curve in a legend, and gives the points its colour: for several on one `ax`.
    color : colour, optional
        Of the curve and its points. With a colour and no `ax`, it draws on pyplot's current axes,
        as seaborn's `FacetGrid.map` expects.
    ax : Axes, optional
    **settings
        Those of `steadfit.smooth`, such as `data`, `by`, `span` and `quantile`.
    """
    if ax is None and color is not None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    if model is None:
        from steadfit.analysis import smoothing

        return curve(
            smoothing.smooth(x, y, level=level, **settings), label=label, color=color, ax=ax
        )
    if settings:
        raise InputError(
            f"{next(iter(settings))} does not apply to a model that is already fitted."
        )

    require_aligned(x=x, y=y)
    axis = as_axis(x)
    values = as_vector(y, "y", len(axis), check_finite=False)
    present = np.isfinite(axis) & np.isfinite(values)
    if not present.any():
        raise InputError("No row has both an x and a y.")
    across = np.linspace(axis[present].min(), axis[present].max(), CURVE_POINTS)
    if as_times(x, "x") is not None:
        across = _in_the_models_days(model, across)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        interval = model.predict_interval(across[:, None], level=level)

    ax = axes(ax, name_of(x), name_of(y))
    positions = positions_of(x, ax)[present]
    places = np.linspace(positions.min(), positions.max(), CURVE_POINTS)
    colour = draw_curve(ax, places, interval, label, color)
    cloud(ax, positions, values[present], GREY if label is color is None else colour, faint=True)
    return ax


def _in_the_models_days(model: Any, days: Floats) -> Floats:
    """A model knows nothing of dates, so its own rows must show that it counts them as we do."""
    if hasattr(model, "encoding_") and model.encoding_.columns[0].kind != "number":
        column = model.encoding_.columns[0]
        return days - float(as_axis(column.axis.values(np.zeros(1)))[0])
    middle, width = getattr(model, "_middle", lambda: [np.nan])()[0], days[-1] - days[0]
    if not days[0] - width <= middle <= days[-1] + width:
        raise InputError(
            "x holds dates, which are days since 1970 to a model, and this one was fitted on other "
            "numbers. Draw it with plot.points(x, y) and plot.band(x, model.predict_interval(X))."
        )
    return days


def curve(
    result: Curve, *, label: str | None = None, color: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw what `steadfit.smooth` returned, with its points.

    Without `ax`, from 7 to 60 groups get a panel each on shared axes, and the first is returned.
    """
    if ax is None:
        return draw_figure(result, new_figure, label, color)
    groups = _by_group(result)
    _name_axes(result, ax)
    if len(groups) == 1 and result._observed.groups is None:
        _draw_group(result, groups[0], ax, label, color)
    elif len(groups) <= _MOST_OVERLAID:
        for pieces in groups:
            _draw_group(result, pieces, ax, _group_name(result, pieces), color)
        ax.legend(title=literal(result._observed.names["by"] or "Group"))
    else:
        _draw_crowd(result, ax, color)
    return ax


def draw_figure(
    result: Curve, make_figure: Callable[..., Figure], label: str | None = None, color: Any = None
) -> Axes:
    """`curve` on a figure of the size that its groups need."""
    groups = _by_group(result)
    if not _MOST_OVERLAID < len(groups) <= MAX_PANELS:
        return curve(result, label=label, color=color, ax=make_figure().add_subplot())
    across = int(np.ceil(np.sqrt(len(groups))))
    down = -(-len(groups) // across)
    figure = make_figure(figsize=(_PANEL_INCHES[0] * across + 0.5, _PANEL_INCHES[1] * down + 0.5))
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    names = result._observed.names
    for place, (ax, pieces) in enumerate(zip(panels, groups, strict=False)):
        _draw_group(result, pieces, ax, None, color, has_legend=place == 0)
        ax.set_title(
            literal(f"{names['by'] or 'Group'} = {_group_name(result, pieces)}"), fontsize="medium"
        )
        ax.tick_params(labelbottom=place + across >= len(groups))
    for ax in panels[len(groups) :]:
        ax.remove()
    figure.supxlabel(literal(names["x"] or ""))
    figure.supylabel(literal(_y_name(result) or ""))
    first: Axes = panels[0]
    return first


def band(x: Any, interval: Interval, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw what `predict_interval` returned for the numbers or dates x, in any order."""
    ax = axes(ax, name_of(x))
    positions = positions_of(x, ax)
    parts = [as_vector(part, "interval", len(positions), check_finite=False) for part in interval]
    shown = along(positions)
    draw_curve(ax, positions[shown], [part[shown] for part in parts], label)
    return ax


def points(x: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw y against the numbers or dates x, however many there are."""
    require_aligned(x=x, y=y)
    ax = axes(ax, name_of(x), name_of(y))
    positions = positions_of(x, ax)
    cloud(ax, positions, as_vector(y, "y", len(positions), check_finite=False), GREY)
    return ax


def _by_group(result: Curve) -> list[list[Piece]]:
    return [list(pieces) for _, pieces in groupby(result._pieces, lambda piece: piece.group)]


def _group_name(result: Curve, pieces: Sequence[Piece]) -> str:
    groups = result._observed.groups
    return "" if groups is None else groups.levels[pieces[0].group]


def _y_name(result: Curve) -> str | None:
    name, event = result._observed.names["y"], result._observed.event
    return name if event in (None, "1", "true") else f"Chance that {name or 'y'} is {event}"


def _name_axes(result: Curve, ax: Axes) -> None:
    axes(ax, result._observed.names["x"], _y_name(result))


def _draw_group(
    result: Curve,
    pieces: Sequence[Piece],
    ax: Axes,
    label: str | None,
    color: Any,
    *,
    has_legend: bool = True,
) -> None:
    """A named group has one colour. Otherwise each quantile has its own, over grey points."""
    observed, is_named = result._observed, label is not None or color is not None
    for place, piece in enumerate(sorted(pieces, key=lambda piece: -(piece.quantile or 0))):
        positions = positions_on(observed.axis, piece.at, ax)
        shown = along(positions)
        name = label if place == 0 else None
        if piece.quantile is not None and not is_named and has_legend:
            name = f"{100 * piece.quantile:g}"
        colour = draw_curve(ax, positions[shown], piece.take(shown).estimate, name, color)
        color = colour if is_named else None
    if pieces[0].quantile is not None and not is_named and has_legend:
        ax.legend(title="Percentile")

    rows, aside = pieces[0].rows, pieces[0].estimate.set_aside
    x, y = positions_on(observed.axis, observed.x[rows], ax), observed.y[rows]
    cloud(ax, x, y, color if is_named else GREY, faint=True)
    if len(aside):
        name = None if is_named or not has_legend else f"Set aside ({len(aside):,})"
        ax.scatter(x[aside], y[aside], s=30, marker="x", linewidths=1, color=OUTLIER, label=name)
        if name:
            ax.legend()


def _draw_crowd(result: Curve, ax: Axes, color: Any) -> None:
    """Many groups on one pair of axes: thin curves, since their bands would hide each other."""
    observed = result._observed
    rows = observed.is_complete
    cloud(ax, positions_on(observed.axis, observed.x[rows], ax), observed.y[rows], GREY, faint=True)
    for piece in result._pieces:
        positions = positions_on(observed.axis, piece.at, ax)
        shown = along(positions)
        ax.plot(
            positions[shown], piece.estimate.fit[shown], color=color or "C0", linewidth=1, alpha=0.7
        )
