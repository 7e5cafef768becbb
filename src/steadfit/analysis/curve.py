"""What `smooth` returns."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import steadfit
from steadfit._base.inputs import Floats, Integers
from steadfit._base.results import new_frame
from steadfit._base.text import count, grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steadfit.analysis.observations import Observations
    from steadfit.local.curve import Estimate

_PRINTED_POINTS, _PRINTED_CURVES = 5, 6


class Piece(NamedTuple):
    """One curve: of one group, for the mean or for one quantile."""

    group: int  #: Its code.
    quantile: float | None
    rows: Integers  #: Those that it was fitted on.
    at: Floats
    estimate: Estimate

    def take(self, places: Any) -> Piece:
        """The same curve at some of its places."""
        values = {name: getattr(self.estimate, name)[places] for name in Curve.VALUES}
        return self._replace(at=self.at[places], estimate=self.estimate._replace(**values))


class Curve:
    """Smooth curves with their bands, as flat arrays of one length.

    The entries run group by group, and within a group quantile by quantile.

    Attributes
    ----------
    x : array
        Numbers, or datetime64 (in UTC if x had a zone) or timedelta64.
    fit, lower, upper : arrays
        The curve, and its pointwise confidence band at `level`.
    slope, slope_lower, slope_upper : arrays
        The curve's derivative with its band: per unit of x, and per day for times.
    group, quantile : array or None
        Which curve each entry belongs to.
    level : float
    notes : list of str
        What was decided, in plain words.
    """

    VALUES = ("fit", "lower", "upper", "slope", "slope_lower", "slope_upper")

    fit: Floats
    lower: Floats
    upper: Floats
    slope: Floats
    slope_lower: Floats
    slope_upper: Floats

    def __init__(
        self, observed: Observations, pieces: Sequence[Piece], level: float, notes: list[str]
    ) -> None:
        self._observed, self._pieces, self.level, self.notes = observed, pieces, level, notes
        for name in self.VALUES:
            setattr(self, name, np.concatenate([getattr(p.estimate, name) for p in pieces]))

    @cached_property
    def x(self) -> np.ndarray:
        return self._observed.axis.values(np.concatenate([piece.at for piece in self._pieces]))

    @cached_property
    def group(self) -> np.ndarray | None:
        groups = self._observed.groups
        if groups is None:
            return None
        labels = groups.values or groups.levels
        is_plain = len({type(label) for label in labels}) == 1 and not isinstance(labels[0], str)
        values = np.array(labels, dtype=None if is_plain else object)
        return self._repeated(values[[piece.group for piece in self._pieces]])

    @cached_property
    def quantile(self) -> Floats | None:
        shares = [piece.quantile for piece in self._pieces]
        return None if shares[0] is None else self._repeated(np.array(shares))

    def _repeated(self, values: np.ndarray) -> np.ndarray:
        return values.repeat([len(piece.at) for piece in self._pieces])

    def to_frame(self, backend: str | None = None) -> Any:
        """The arrays as a data frame, with `group` and `quantile` first where there are any.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the library that the data came from, or else pandas if it is installed.
        """
        columns = {name: getattr(self, name) for name in ("group", "quantile", "x", *self.VALUES)}
        columns = {name: values for name, values in columns.items() if values is not None}
        frame = new_frame(columns, backend or self._observed.library)
        if (zone := self._observed.axis.zone) is None or self._observed.axis.kind != "date":
            return frame
        if hasattr(frame, "assign"):
            return frame.assign(x=frame["x"].dt.tz_localize("UTC").dt.tz_convert(zone))
        if hasattr(frame, "with_columns") and isinstance(zone, str):
            return frame.with_columns(
                frame["x"].dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
            )
        return frame

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the points, the curves and their bands, as `plot.curve` does."""
        return steadfit.plot.curve(self, ax=ax, **style)

    def __repr__(self) -> str:
        shown = [p.take(spaced(len(p.at), _PRINTED_POINTS)) for p in self._pieces[:_PRINTED_CURVES]]
        parts = [describe(self._observed, piece, self.level) for piece in shown]
        if more := len(self._pieces) - len(shown):
            parts.append(f"... and {count(more, 'more curve')}.")
        notes = "\n".join(textwrap.fill(note, 80) for note in self.notes)
        return "\n\n".join([*parts, notes] if notes else parts)


def spaced(length: int, most: int) -> Integers:
    """Up to `most` evenly spaced positions, from the first to the last."""
    return np.unique(np.linspace(0, length - 1, min(most, length)).round().astype(np.int64))


def describe(observed: Observations, piece: Piece, level: float) -> str:
    """A title, and the curve and its band at each of the piece's places."""
    x, y, estimate = observed.names["x"] or "x", observed.names["y"] or "y", piece.estimate
    title = f"{y} along {x}"
    if observed.groups is not None:
        title = f"{observed.names['by'] or 'group'} = {observed.groups.levels[piece.group]}"
    if piece.quantile is not None:
        title += f", quantile {piece.quantile:g}"
    title += (
        f": {count(len(piece.rows), 'row')}, span {estimate.span:.3g}, degree {estimate.degree}"
    )
    lines = [
        [label, *(f"{value:.6g}" for value in values)]
        for label, *values in zip(_labels(observed, piece.at), *estimate[:3], strict=True)
    ]
    return f"{title}, {100 * level:g}% band\n{grid([x, 'fit', 'lower', 'upper'], lines)}"


def _labels(observed: Observations, at: Floats) -> list[str]:
    places = observed.axis.values(at)
    if observed.axis.kind == "number":
        digits = (
            10
            if np.nanmax(np.abs(places), initial=0)
            > 1e3 * np.nanmax(np.abs(at - at[:1]), initial=0)
            else 6
        )
        return [f"{place:.{digits}g}" if place % 1 else f"{place:.15g}" for place in places]
    if observed.axis.kind == "duration":
        return [str(place.item()) for place in places.astype("m8[s]")]
    is_daily = not (observed.x[observed.is_complete] % 1).any() and not observed.axis.zone
    texts = np.datetime_as_string(places, unit="D" if is_daily else "s")
    return [text.replace("T", " ") for text in texts]
