"""Maps: a coefficient over its places, or a local fit over two features."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats
from steadfit.local.geographic.model import GWR
from steadfit.local.model import Local
from steadfit.plot.canvas import axes, literal

_CELLS = 140  # Along each axis.
_MARGIN = 0.03  # Round the rows, as a share of their range.
_MOST_DOTS = 3000
# A cell is near the data if a row is closer than most rows are to their sixth neighbour. Among
# rows strewn at random, that leaves one cell in 10,000 blank.
_NEIGHBOUR, _MOST_ROWS = 6, 0.9
_LEAST_REACH, _MOST_REACH = 0.015, 0.15  # As shares of the map's longer side.
_COLOURED = 1, 99  # The percentiles that the colours span, so that a few wild cells do not.


class _Field(NamedTuple):
    """What to map: the rows' places, and a function of any places."""

    places: Floats
    at: Callable[[Floats], Floats]
    labels: tuple[str, str, str]
    aspect: float | None  # The length of a unit up, over one across; None if they are unrelated.
    is_signed: bool = False  # Whether zero is special.
    is_globe: bool = False


def surface(
    model: Any,
    term: str | int | None = None,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map a coefficient, or a local fit on two features. Places far from the data stay blank.

    Parameters
    ----------
    model : GWRegressor, LocalRegressor or Fit
        Already fitted.
    term : str or int, optional
        For a `GWRegressor`: a coefficient's name, or its number, where 0 is the intercept. The
        default is the first after the intercept.
    names : list of str, optional
        Of the columns of X. The default is the model's own.
    ax : Axes, optional
    """
    target = "fit"
    if hasattr(model, "encoding_"):
        names, target = names or model.encoding_.features, model.encoding_.target
    model = getattr(model, "model", model)
    if not isinstance(model, GWR | Local):
        raise InputError(f"surface maps a local or geographic fit, not a {type(model).__name__}.")
    model._require_fitted()
    if isinstance(model, GWR):
        field = _coefficient(model, term, names)
    elif term is None:
        field = _local_fit(model, names, target)
    else:
        raise InputError("term names a coefficient of a GWRegressor. This fit has one surface.")

    low, high = field.places.min(axis=0), field.places.max(axis=0)
    margin = _MARGIN * np.where(high > low, high - low, 1.0)
    across, up = np.linspace(low - margin, high + margin, _CELLS).T
    cells = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    units = 1 / margin if field.aspect is None else np.array([1.0, field.aspect])
    is_near = _near(field.places * units, cells * units)
    if field.is_globe:
        is_near &= np.abs(cells[:, 1]) <= 90
    values = np.full(len(cells), np.nan)
    values[is_near] = field.at(cells[is_near])

    ax = axes(ax, *field.labels[:2])
    least, most = np.percentile(values[is_near], _COLOURED)
    if field.is_signed and least < 0 < most:
        colours: dict[str, Any] = {"cmap": "coolwarm", "norm": CenteredNorm(0, max(-least, most))}
    else:
        colours = {"cmap": "viridis", "norm": Normalize(least, most)}
    mesh = ax.pcolormesh(across, up, values.reshape(_CELLS, _CELLS), rasterized=True, **colours)
    ax.figure.colorbar(mesh, ax=ax, label=literal(field.labels[2]), extend="both", shrink=0.85)
    dots = field.places[:: 1 + len(field.places) // _MOST_DOTS].T
    ax.scatter(dots[0], dots[1], s=3, color="black", alpha=0.4, linewidths=0)
    ax.locator_params(nbins=5)
    if field.aspect is not None:
        ax.set_aspect(field.aspect, adjustable="datalim")
    if field.is_globe and high[0] > 180:
        ax.xaxis.set_major_formatter(lambda lon, _: f"{180 - (180 - lon) % 360:g}")
    return ax


def _coefficient(model: GWR, term: str | int | None, names: Sequence[str] | None) -> _Field:
    terms, (across, *others) = model.term_names(names), model.coordinate_names(names)
    if len(others) != 1:
        raise InputError(f"A map needs two coordinates, and this model has {1 + len(others)}.")
    term = min(1, len(terms) - 1) if term is None else term
    if term not in terms and term not in range(len(terms)):
        raise InputError(f"term must be one of {', '.join(map(repr, terms))}, not {term!r}.")
    column = terms.index(term) if isinstance(term, str) else term
    places, aspect = model.state_.places.copy(), 1.0
    is_globe = model.state_.metric == "haversine"
    if is_globe:
        places[:, 0] = _in_one_piece(places[:, 0])
        aspect = 1 / max(math.cos(math.radians(np.median(places[:, 1]))), 0.1)
    labels = across, others[0], f"coefficient of {terms[column]}" if column else "intercept"
    return _Field(
        places, lambda at: model.coefficients_at(at)[:, column], labels, aspect, True, is_globe
    )


def _local_fit(model: Local, names: Sequence[str] | None, target: str) -> _Field:
    if model.n_features_in_ != 2:
        raise InputError(f"A map needs two features, and this fit has {model.n_features_in_}.")
    across, up = names or getattr(model, "feature_names_in_", ("x0", "x1"))

    def predict(at: Floats) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return model.predict(at)

    return _Field(model.state_.X, predict, (across, up, target), None)


def _in_one_piece(longitudes: Floats) -> Floats:
    """Longitudes that run on past 180° if the date line would cut the data in two."""
    wrapped = (longitudes + 180) % 360 - 180
    ordered = np.sort(wrapped)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    # Data from all round the globe keeps the usual edges.
    west = ordered[np.argmax(gaps)] if gaps.max() > max(2 * gaps[0], 30) else ordered[0]
    return np.where(wrapped < west, wrapped + 360, wrapped)


def _near(places: Floats, cells: Floats) -> Booleans:
    from scipy.spatial import KDTree

    places = np.unique(places, axis=0)
    tree, side = KDTree(places), np.ptp(cells, axis=0).max()
    sample = places[:: 1 + len(places) // _MOST_DOTS]
    spacing = tree.query(sample, [min(_NEIGHBOUR + 1, len(places))])[0]
    reach = np.clip(np.quantile(spacing, _MOST_ROWS), _LEAST_REACH * side, _MOST_REACH * side)
    return np.asarray(tree.query(cells)[0] <= reach)
