"""`stl`: a series as trend, season and remainder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import steadfit
from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, whole
from steadfit._base.results import new_frame
from steadfit._base.text import count, listing, quote
from steadfit.analysis.series import Series, read_series
from steadfit.analysis.spacing import even_grid
from steadfit.frames.values import label_of, read_values
from steadfit.local.seasonal.passes import decompose
from steadfit.local.seasonal.settings import as_periods, seasons_for


@dataclass(frozen=True, repr=False, eq=False)
class Decomposition:
    """What `stl` returns, row for row with its input. It unpacks as trend, seasonal, remainder.

    Attributes
    ----------
    trend, remainder : arrays of y's shape
        Where y is missing, so is the remainder.
    seasonal : array of y's shape
        With a list of periods it has one more axis, the last, in their order.
    weights : array of y's shape
        The robustness weights: 0 for an outlier, and all 1 in a plain fit.
    periods : tuple of int
    notes : list of str
        What was inferred from the dates, and what was missing.
    """

    trend: Floats
    seasonal: Floats
    remainder: Floats
    weights: Floats
    periods: tuple[int, ...]
    notes: list[str]
    series: Series = field(kw_only=True)

    @property
    def observed(self) -> Floats:
        """y, as an array."""
        return self.series.values

    def components(self) -> dict[str, Floats]:
        """The parts that add up to y, by name, each of y's shape."""
        seasons = {"seasonal": self.seasonal}
        if self.seasonal.ndim > self.trend.ndim:
            seasons = {f"seasonal_{p}": self.seasonal[..., j] for j, p in enumerate(self.periods)}
        return {"trend": self.trend, **seasons, "remainder": self.remainder}

    def to_frame(self, backend: str | None = None) -> Any:
        """y and its parts as a data frame, with y's dates or index.

        Several series come one below the other, told apart by a column "series".

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default y's own kind, or for an array pandas if it is installed.
        """
        series, parts = self.series, {"observed": self.observed, **self.components()}
        backend = backend or series.layout.library
        index = series.layout.labels if backend == series.layout.library == "pandas" else None
        rows = np.tile(np.arange(len(self.trend)), len(series.names))
        columns: dict[str, Any] = {}
        if series.dates is not None and (series.dates_name or index is None):
            name = series.dates_name or "date"
            columns["date" if name in parts else name] = _rows_of(series.dates, rows, backend)
        if self.trend.ndim == 2:
            columns["series"] = np.repeat(np.array(series.names, object), len(self.trend))
        columns |= {name: values.T.ravel() for name, values in parts.items()}
        if index is not None and self.trend.ndim == 2:
            index = index[rows]
        return new_frame(columns, backend, index)

    def plot(self, axes: Any = None) -> Any:
        """Draw y and its parts, one above another, and return the array of their Axes."""
        return steadfit.plot.decomposition(self, axes=axes)

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.trend, self.seasonal, self.remainder))

    def __repr__(self) -> str:
        what = count(len(self.trend), "row")
        what += f" of {self.trend.shape[1]:,} series" if self.trend.ndim == 2 else ""
        periods = f"period{'s' * (len(self.periods) > 1)} {listing(self.periods)}"
        return "\n".join([f"Decomposition of {what}, {periods}", *self.notes])


def stl(
    y: Any,
    period: int | Sequence[int] | None = None,
    *,
    seasonal: int | str | Sequence[int | str] | None = None,
    trend: int | Sequence[int] | None = None,
    robust: bool = False,
    dates: Any = None,
    low_pass: int | Sequence[int] | None = None,
    seasonal_deg: int = 1,
    trend_deg: int = 1,
    low_pass_deg: int = 1,
    seasonal_jump: int = 1,
    trend_jump: int = 1,
    low_pass_jump: int = 1,
    inner_iter: int | None = None,
    outer_iter: int | None = None,
    iterate: int = 2,
) -> Decomposition:
    """Split a series into trend, season and remainder by STL (Cleveland et al., 1990).

    The settings, and the results on a complete series, are those of statsmodels' `STL`, or of its
    `MSTL` for a list of periods. Missing values and skipped dates are fitted through.

    Parameters
    ----------
    y : array of shape (n,) or (n, series), series or data frame
        Its dates are a frame's column of dates, or pandas' index. With none, the rows are taken
        as evenly spaced. Each series is fitted on its own, and needs two whole periods.
    period : int or list of int, optional
        The steps in a cycle. With dates, the default is the usual one for their spacing.
    seasonal : odd int or "periodic", or one for each period, optional
        How many cycles each seasonal value is fitted to: 7 by default, and for a list of periods
        11, 15, ... from the shortest up. "periodic" makes every cycle the same.
    trend : odd int, or one for each period, optional
        How many values each point of the trend is fitted to. The default is the first odd number
        from 1.5·period / (1 − 1.5/seasonal).
    robust : bool
        Whether to give outliers less weight, so that they stay in the remainder.
    dates : array of shape (n,), or the name of a column of y, optional
        Dates or numbers, in any order, evenly spaced but for gaps.
    low_pass : odd int, or one for each period, optional
        The window that takes drift out of the season. The default is the first above the period.
    seasonal_deg, trend_deg, low_pass_deg : {0, 1}
    seasonal_jump, trend_jump, low_pass_jump : int
        Fit only at every so many steps, with straight lines between. That saves little time here.
    inner_iter, outer_iter : int, optional
        Passes of the inner loop, and updates of the robustness weights: 5 and 0, or if robust
        2 and 15.
    iterate : int
        With several periods, how many times each is fitted.

    Returns
    -------
    Decomposition
    """
    settings = dict(locals())
    series = read_series(y, dates)
    notes: list[str] = []
    periods = None if period is None else as_periods(period)
    lines = series.values.reshape(len(series.values), -1).T
    places = None
    if series.dates is not None:
        places, periods = _places(series, periods, notes)
        lines = _on_grid(lines, places)
    elif series.has_skipping_index:
        notes.append(
            "The index skips some numbers, but the rows are taken as consecutive steps. If those "
            "are missing values, pass dates=y.index."
        )
    if periods is None:
        raise InputError("Give the period, such as 12 for months: y has no dates to tell it.")

    is_list = np.ndim(period) > 0  # type: ignore[arg-type]
    seasons = seasons_for(lines.shape[1], periods, is_list, settings)
    usable = _long_enough(lines, max(periods), series.names, notes)
    fitted = decompose(np.ascontiguousarray(lines[usable]), seasons, whole(iterate, "iterate", 1))

    def lined_up(part: Floats) -> Floats:
        """From (..., usable series, grid) to y's shape, then any other axis."""
        if not isinstance(usable, slice):
            part, given = np.full((*part.shape[:-2], *lines.shape), np.nan), part
            part[..., usable, :] = given
        if places is not None:
            part = np.where(places < 0, np.nan, part[..., places])
        return part.T if series.values.ndim == 2 else part.T[:, 0]

    level, seasons_at_rows, weights = map(lined_up, fitted)
    remainder = series.values - level - seasons_at_rows.sum(axis=-1)
    weights[np.isnan(remainder)] = np.nan
    cycle = seasons_at_rows if is_list else seasons_at_rows[..., 0]
    return Decomposition(level, cycle, remainder, weights, periods, notes, series=series)


def _places(
    series: Series, periods: tuple[int, ...] | None, notes: list[str]
) -> tuple[Integers, tuple[int, ...]]:
    """Each row's step on the grid of the dates, or −1 if it has no date; and the periods."""
    axis = Axis.of(series.dates, "dates")
    offsets = axis.seconds(series.dates, "dates")
    dated = np.flatnonzero(np.isfinite(offsets))
    if not len(dated):
        raise InputError("No row has a date.")
    if len(dated) < len(offsets):
        notes.append(f"Left out {count(len(offsets) - len(dated), 'row')} with no date.")

    def show(row: int) -> str:
        return label_of(np.asarray(series.dates)[dated[row]])

    grid = even_grid(offsets[dated], axis.kind != "number", min(periods) if periods else None, show)
    if periods is None:
        if grid.period is None:
            raise InputError(f"Give the period: a step of {grid.step} has no usual one.")
        periods = (grid.period,)
        notes.append(f"The step is {grid.step}, so the period is {grid.period}: a {grid.cycle}.")
    elif grid.has_closed_times:
        notes.append(f"The step is {grid.step}: the period counts only those.")
    places = np.full(len(offsets), -1)
    places[dated] = grid.places
    return places, periods


def _on_grid(lines: Floats, places: Integers) -> Floats:
    grid = np.full((len(lines), places.max() + 1), np.nan)
    grid[:, places[places >= 0]] = lines[:, places >= 0]
    return grid


def _long_enough(lines: Floats, period: int, names: list[str], notes: list[str]) -> Any:
    """An index of the series that run for two periods, and have a period's worth of values."""
    missing, n = np.isnan(lines), lines.shape[1]
    if not missing.any() and n >= 2 * period:
        return slice(None)
    counts = n - missing.sum(axis=1)
    lengths = (n - missing.argmin(axis=1) - missing[:, ::-1].argmin(axis=1)) * (counts > 0)
    usable = (lengths >= 2 * period) & (counts > period)
    if not usable.any():
        best = np.argmax(counts)
        held = f", only {counts[best]:,} with a value" if counts[best] < lengths[best] else ""
        raise InputError(
            f"The series is too short for a period of {period:,}: it needs two whole periods, "
            f"{2 * period:,} steps, and has {lengths[best]:,}{held}."
        )
    if not usable.all():
        short = listing([quote(names[j]) for j in np.flatnonzero(~usable)])
        notes.append(f"No result for {short}: fewer than two whole periods.")
    if gaps := int(missing[usable].sum()):
        notes.append(f"Fitted through {count(gaps, 'missing value')}.")
    return usable


def _rows_of(dates: Any, rows: Integers, backend: str | None) -> Any:
    """Some of the dates, as a column for a frame of `backend`. pandas' keep their zone."""
    if backend == "pandas" and hasattr(dates, "array"):
        return dates.array.take(rows)
    if backend == "polars" and hasattr(dates, "gather"):
        return dates.gather(rows)
    return np.asarray(read_values(dates, "dates"))[rows]
