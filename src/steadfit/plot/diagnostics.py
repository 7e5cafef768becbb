"""A fit beside its data: the residuals, and the rows that stand out.

Each takes a `Fit`, or an estimator with its rows and their weights.
"""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from steadfit._base.distances import distance_cutoff, robust_distances, spread_columns
from steadfit._base.errors import InputError
from steadfit._base.inputs import (
    Booleans,
    Floats,
    as_floats,
    as_vector,
    as_weights,
    require_aligned,
)
from steadfit._base.labels import name_of
from steadfit._base.outliers import flag_outliers, robust_deviation
from steadfit.plot.canvas import (
    GREY,
    OUTLIER,
    along,
    axes,
    cloud,
    cloud_with_outliers,
    literal,
)

_MOST_LABELS = 8
_LABEL_ROOM = 0.05  # Of the axes: a label is left out if another lies this near.


class _Seen(NamedTuple):
    """The rows of positive weight."""

    X: Any
    observed: Floats
    fitted: Floats
    evened: Floats  #: The residuals, under precisions as a row of the middle one would have them.
    scale: float  #: Of those.
    outliers: Booleans
    rows: Any  #: What each is called.
    names: tuple[object, object]  #: Of the first feature and of y.


def robust_fit(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a fitted model with its outliers marked.

    With one feature it draws y and the fit against that feature, and with more, y against the fit.
    """
    seen = _see(model, X, y, sample_weight)
    if seen.X.shape[1] == 1:
        ax = axes(ax, seen.names[0], seen.names[1] or "y")
        x = as_vector(seen.X.toarray() if hasattr(seen.X, "toarray") else seen.X, "X")
    else:
        ax, x = axes(ax, "Fitted", seen.names[1] or "Observed"), seen.fitted
    shown = along(x)
    ax.plot(x[shown], seen.fitted[shown], linewidth=2, label="Fit")
    cloud_with_outliers(ax, x, seen.observed, seen.outliers)
    return ax


def residuals(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the residuals against the fit: a bend shows a missed trend, a fan uneven noise."""
    seen = _see(model, X, y, sample_weight)
    ax = axes(ax, "Fitted", _residual_name(seen))
    ax.axhline(0, color="C0", linewidth=1.5)
    cloud_with_outliers(ax, seen.fitted, seen.evened, seen.outliers)
    return ax


def quantiles(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the sorted residuals against normal quantiles, with a line through the quartiles."""
    seen = _see(model, X, y, sample_weight)
    order = np.argsort(seen.evened)
    normal = ndtri((np.arange(len(order)) + 0.5) / len(order))
    low, high = np.quantile(seen.evened, [0.25, 0.75])
    ax = axes(ax, "Normal quantile", _residual_name(seen))
    ax.axline((ndtri(0.25), low), (ndtri(0.75), high), color="C0", linewidth=1.5)
    cloud_with_outliers(ax, normal, seen.evened[order], seen.outliers[order])
    return ax


def outlier_map(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each row's standardised residual against its robust distance in X.

    It is Rousseeuw and van Zomeren's (1990) map. A row right of the vertical line lies far out in
    X: it is a bad leverage point if it is an outlier, and otherwise a good one. Draw it for an MM
    fit, since bad leverage points draw any other towards them.

    Parameters
    ----------
    model : Fit, or a fitted estimator
    X, y, sample_weight
        For an estimator, the rows that it was fitted to.
    ax : Matplotlib axes, optional
    """
    seen = _see(model, X, y, sample_weight)
    points = spread_columns(seen.X)
    distances, limit = robust_distances(points), distance_cutoff(points.shape[1])
    heights, is_far, is_out = seen.evened / (seen.scale or 1.0), distances > limit, seen.outliers
    ax = axes(ax, "Robust distance in X", "Standardised residual" if seen.scale else "Residual")
    cloud(ax, distances[~is_far & ~is_out], heights[~is_far & ~is_out], GREY)
    for chosen, colour, name in (
        (is_far & is_out, OUTLIER, "Bad leverage"),
        (is_far & ~is_out, "C0", "Good leverage"),
        (~is_far & is_out, "C1", "Outliers in y"),
    ):
        if chosen.any():
            cloud(ax, distances[chosen], heights[chosen], colour, f"{name} ({chosen.sum():,})")
    cutoff = _cutoff(model, heights, is_out)
    for draw, place in ((ax.axvline, limit), (ax.axhline, cutoff), (ax.axhline, -cutoff)):
        draw(place, color=GREY, linewidth=1, linestyle="--")
    ax.set_xlim(left=0)
    if (is_far | is_out).any():
        ax.legend(loc="best" if len(heights) < 5000 else "upper right")
    _label_extremes(
        ax, distances, heights, np.maximum(distances / limit, abs(heights) / cutoff), seen
    )
    return ax


def _cutoff(model: Any, heights: Floats, outliers: Booleans) -> float:
    """The standardised residual that parts the outliers from the rest."""
    plain = getattr(model, "model", model)
    known, sizes = getattr(plain, "_inference", None), np.abs(heights)
    usual = known.cutoff / plain.scale_ if known is not None and plain.scale_ else 3.0
    low, high = sizes[~outliers].max(initial=1e-300), sizes[outliers].min(initial=np.inf)
    return float(np.clip(usual if usual > 0 else 3.0, min(low, high), high))


def _label_extremes(ax: Axes, x: Floats, y: Floats, sizes: Floats, seen: _Seen) -> None:
    """Name the rows that lie furthest beyond the lines, where there is room."""
    ranges = np.ptp(x) or 1.0, np.ptp(y) or 1.0
    taken: list[Floats] = []
    worst = np.flatnonzero(sizes > 1)
    for row in worst[np.argsort(-sizes[worst])[: 4 * _MOST_LABELS]]:
        place = np.array([x[row], y[row]]) / ranges
        if len(taken) < _MOST_LABELS and all(abs(place - p).max() > _LABEL_ROOM for p in taken):
            taken.append(place)
            style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "size": 8}
            ax.annotate(literal(seen.rows(row)), (x[row], y[row]), (-4, 2), **style)


def _residual_name(seen: _Seen) -> str:
    is_plain = np.array_equal(seen.evened, seen.observed - seen.fitted)
    return "Residual" if is_plain else "Weighted residual"


def _see(model: Any, X: Any, y: Any, weights: Any) -> _Seen:
    names = next(iter(getattr(X, "columns", [])), "x"), name_of(y)
    label = X.index.__getitem__ if hasattr(X, "iloc") else int
    outliers = None
    if hasattr(model, "training"):  # A `Fit`.
        if X is not None or y is not None or weights is not None:
            raise InputError("A Fit holds its own rows: give it without X, y or weights.")
        (X, y, weights), design, encoding = model._rows(), model.training, model.encoding_
        names, fitted, outliers = (
            (encoding.features[0], encoding.target),
            model.fitted,
            model.outliers,
        )

        def label(row: int) -> Any:
            return design.layout.row(design.rows[row])

        model = model.model
    elif X is None or y is None:
        raise InputError("An estimator keeps no rows: give X and y with it.")
    else:
        require_aligned(X=X, y=y, sample_weight=weights)
        fitted = np.asarray(model.predict(X))
        X = X.tocsr() if hasattr(X, "tocsr") else as_floats(X, "X")
    if fitted.ndim != 1:
        raise InputError("This draws one quantile at a time: take each from the fit's split().")
    y = as_vector(y, "y", len(fitted))
    weights = None if weights is None else as_weights(weights, "sample_weight", len(y))
    evened, scale, flags = _judge(model, y, fitted, weights)
    outliers = flags if outliers is None else outliers
    if weights is None or weights.all():
        return _Seen(X, y, fitted, evened, scale, outliers, label, names)
    kept = weights.nonzero()[0]
    shown = X[kept], y[kept], fitted[kept], evened[kept], scale, outliers[kept]
    return _Seen(*shown, lambda row: label(kept[row]), names)


def _judge(
    model: Any, y: Floats, fitted: Floats, weights: Floats | None
) -> tuple[Floats, float, Booleans]:
    """The evened residuals, their scale, and the outliers as the model itself finds them."""
    errors, known = y - fitted, getattr(model, "_inference", None)
    if known is None:
        return errors, robust_deviation(errors, weights), flag_outliers(errors, y, weights)
    if known.weight_type != "precision":
        return errors, model.scale_, known.outliers(errors, y, weights)
    if weights is None:
        is_own = np.shape(model._flags) == y.shape
        return (
            errors,
            robust_deviation(errors),
            model._flags if is_own else flag_outliers(errors, y),
        )
    middle = np.sqrt(np.median(weights[weights > 0]))
    outliers = known.outliers(errors, y, weights)
    return errors * np.sqrt(weights) / middle, model.scale_ / middle, outliers
