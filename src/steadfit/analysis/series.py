"""One series or several, from an array or a frame, with their dates if they have any."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.dates import as_times
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_floats, require_aligned
from steadfit._base.labels import name_of
from steadfit._base.text import listing, quote
from steadfit.frames.columns import Columns, Layout
from steadfit.frames.values import Labels, library_of, to_numbers


class Series(NamedTuple):
    """`values` has shape (n,) or (n, series), and NaN where one is missing."""

    values: Floats
    names: list[str]
    layout: Layout
    dates: Any = None  # As their own library holds them.
    dates_name: str | None = None  # None if they are pandas' index, or absent.

    @property
    def has_skipping_index(self) -> bool:
        """Whether pandas' index is of numbers that rise with gaps, as after `dropna`."""
        labels = np.asarray(self.layout.labels if self.layout.library == "pandas" else ())
        if labels.dtype.kind not in "iuf" or len(labels) < 3:
            return False
        steps = np.diff(labels.astype(float))
        return bool(steps.max() > 1.5 * steps.min() > 0)  # Nearer to two steps than to one.


def read_series(y: Any, dates: Any) -> Series:
    """The dates are `dates`, or else a frame's one column of them, or else pandas' index."""
    library = library_of(y)
    if isinstance(y, dict) or (library and (hasattr(y, "collect") or hasattr(y, "columns"))):
        series = _from_table(Columns(y), dates)
    elif isinstance(dates, str):
        raise InputError(f"dates names a column, {quote(dates)}, but y is not a data frame.")
    else:
        if dates is not None:
            require_aligned(y=y, dates=dates)
        values = to_numbers(y, "y") if library else as_floats(y, "y")
        if values.ndim not in (1, 2) or not values.size:
            raise InputError(f"y must have shape (n,) or (n, series), not {values.shape}.")
        name = getattr(y, "name", None)
        names = [str(name or "y")] if values.ndim == 1 else list(map(str, range(values.shape[1])))
        layout = Layout(len(values), library or None, y.index if library == "pandas" else None)
        series = Series(
            values, names, layout, dates, None if dates is None else name_of(dates) or "date"
        )

    if series.dates is None and series.layout.library == "pandas":
        index = series.layout.labels
        if index.nlevels == 1 and as_times(_parsed(index), "The index") is not None:
            series = series._replace(dates=index)
    if series.dates is not None:
        series = series._replace(dates=_parsed(series.dates))
    if series.dates is not None and np.shape(series.dates) != (len(series.values),):
        raise InputError(f"dates must hold one value for each of y's {len(series.values):,} rows.")
    if np.isinf(series.values).any():
        row = int(np.argwhere(np.isinf(series.values))[0, 0])
        raise InputError(f"y contains infinity in row {series.layout.row(row)}.")
    return series


def _from_table(columns: Columns, dates: Any) -> Series:
    if dates is None:
        read = {name: columns.read(name) for name in columns.names}
        dated = [
            name
            for name, values in read.items()
            if not isinstance(values, Labels) and values.dtype.kind in "mM"
        ]
        if len(dated) > 1:
            raise InputError(f"{listing([*map(quote, dated)])} hold dates: keep only one of them.")
        dates = dated[0] if dated else None
    names = [name for name in columns.names if not (isinstance(dates, str) and name == dates)]
    if not names or not len(columns):
        raise InputError("y has no values to decompose.")
    values = np.column_stack([columns.numbers(name) for name in names])
    return Series(
        values[:, 0] if len(names) == 1 else values,
        names,
        columns.layout,
        None if dates is None else columns.get(dates, "dates"),
        None if dates is None else name_of(dates) or "date",
    )


def _parsed(dates: Any) -> Any:
    """Text such as "2024-03-01", as `read_csv` leaves it, becomes dates. Nothing else changes."""
    first = next(iter(dates), None) if np.ndim(dates) == 1 else None
    if isinstance(first, str) and re.match(r"\d{4}-\d\d", first):
        with suppress(ValueError, TypeError):
            return np.asarray(dates, object).astype("M8[us]")
    return dates
