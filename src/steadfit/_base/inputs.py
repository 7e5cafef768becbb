"""Turns what users pass into float64 arrays, or says which argument is wrong and why."""

import datetime
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadfit._base.errors import InputError
from steadfit._base.text import listing

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_USE_FIT = "steadfit.fit takes a formula and a data frame with categories and dates"


def as_floats(values: Any, name: str) -> Floats:
    """`values` as float64, of any shape, copied only if its type differs. Masked values are NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if type(values) is float:
        return np.array(values)
    values = as_table(values, name)
    refuse_dates(values, name)
    try:
        array = np.asarray(values)
        refuse_dates(array, name)
        if array.dtype.kind in "cSU":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object and hasattr(values, "isna"):  # pandas' NA is no float.
            array = np.where(values.isna(), np.nan, array)
        array = array.astype(np.float64, copy=False)
        return np.where(values.mask, np.nan, array) if is_masked(values) else array
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        refuse_text(values, name)
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def as_table(values: Any, name: str) -> Any:
    """A PyArrow table or a Polars LazyFrame as a Polars frame, and anything else as it is."""
    if hasattr(type(values), "collect_schema") and hasattr(type(values), "collect"):
        return values.collect()
    is_arrow = hasattr(type(values), "column_names")
    names = values.column_names if is_arrow else getattr(values, "columns", ())
    if len(set(names)) < len(names):
        repeated = next(column for column in names if list(names).count(column) > 1)
        raise InputError(f"{name} has more than one column called {str(repeated)!r}.")
    if is_arrow:
        import polars as pl

        return pl.DataFrame(values)
    return values


def is_masked(values: Any) -> bool:
    """Whether `values` is one of NumPy's masked arrays."""
    return isinstance(values, np.ndarray) and hasattr(values, "mask")


def refuse_dates(values: Any, name: str) -> None:
    """As numbers, dates would be counted in whichever unit they happen to be stored."""
    is_frame = hasattr(values, "columns")
    kinds = values.dtypes if is_frame else [getattr(values, "dtype", None)]
    for place, kind in enumerate(kinds):
        is_time = getattr(kind, "kind", "") in ("m", "M") or getattr(kind, "is_temporal", bool)()
        if isinstance(values, np.ndarray) and values.dtype == object:
            is_time = any(issubclass(each, TIME_TYPES) for each in set(map(type, values.flat)))
        if is_time:
            column = f" in column {str(values.columns[place])!r}" if is_frame else ""
            raise InputError(
                f"{name} holds dates or durations{column}: convert them to numbers, such as days "
                f"since a fixed date. {_USE_FIT}."
            )


def refuse_categories(frame: Any, name: str) -> None:
    """Labels are no quantities, even where they are written as numbers."""
    for column, kind in zip(frame.columns, frame.dtypes, strict=True):
        if getattr(kind, "kind", "O") not in "biuf" and str(kind).lower().startswith(
            ("categor", "enum", "dictionary", "str", "large_string")
        ):
            raise InputError(
                f"{name}'s column {str(column)!r} holds text or categories. {_USE_FIT}."
            )


def refuse_text(values: Any, name: str) -> None:
    """Name a data frame's first column that cannot be read as numbers, if it has one."""
    for column in getattr(values, "columns", ()):
        try:
            as_floats(values[column], f"{name}'s column {str(column)!r}")
        except InputError as error:
            raise InputError(f"{str(error).rstrip('.')}. {_USE_FIT}.") from None


def require_aligned(**named: Any) -> None:
    """Rows are paired by position, so refuse pandas labels that would pair them otherwise."""
    indexes = [(name, each.index) for name, each in named.items() if hasattr(each, "reindex_like")]
    for name, index in indexes[1:]:
        leader, labels = indexes[0]
        if len(index) == len(labels) and not index.equals(labels) and index.isin(labels).all():
            raise InputError(
                f"The indexes of {leader} and {name} hold the same labels in another order, and "
                f"rows are paired by position. Use {name}.loc[{leader}.index] to pair them by "
                f"label, or {name}.to_numpy() if the positions are right."
            )


def require_same_columns(**named: Any) -> None:
    """Columns are paired by position, so refuse data frames whose names disagree."""
    tables = {name: as_table(each, name) for name, each in named.items()}
    names = [
        (name, list(each.columns)) for name, each in tables.items() if hasattr(each, "columns")
    ]
    for name, columns in names[1:]:
        if columns != names[0][1]:
            raise InputError(
                f"{names[0][0]} and {name} must have the same columns in the same order, but they "
                f"have {listing(names[0][1])}, against {listing(columns)}."
            )


def require_finite(array: Any, name: str, columns: Any = None) -> None:
    """Refuse NaN and infinity in a dense or sparse array, naming the first one's place."""
    is_dense = isinstance(array, np.ndarray)
    values = array if is_dense else array.data
    if values.size < 10_000:
        if np.count_nonzero(np.isfinite(values)) == values.size:
            return
    elif math.isfinite(values.min()) and math.isfinite(values.max()):  # This needs no memory.
        return
    values = np.atleast_1d(values)
    place = tuple(np.argwhere(~np.isfinite(values))[0])
    fault = "NaN" if np.isnan(values[place]) else "infinity"
    if not is_dense:
        place = tuple(axis[place[0]] for axis in array.tocoo().coords)
    message = f"{name} contains {fault} in row {place[0]}"
    if len(place) == 2:
        message += f", column {place[1] if columns is None else repr(str(columns[place[1]]))}"
    raise InputError(message + ".")


def as_matrix(values: ArrayLike, name: str, *, check_finite: bool = True) -> Floats:
    """A finite array of shape (rows, columns), with at least one of each, in its own order."""
    if type(values) is not np.ndarray and hasattr(values := as_table(values, name), "columns"):
        refuse_categories(values, name)
    array = as_floats(values, name)
    if array.ndim > 0 and len(array) == 0:
        raise InputError(f"{name} has no rows.")
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"{name} must have shape (rows, columns), not {array.shape}.")
    if check_finite:
        require_finite(array, name, getattr(values, "columns", None))
    return array


def as_vector(
    values: ArrayLike, name: str, rows: int | None = None, *, check_finite: bool = True
) -> Floats:
    """A finite array of shape (rows,), from that shape or from one column."""
    array = as_floats(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value per row, but its shape is {array.shape}.")
    if rows is not None and len(array) != rows:
        raise InputError(f"{name} has {len(array)} values for {rows} rows.")
    if check_finite:
        require_finite(array, name)
    return array


def as_weights(values: ArrayLike, name: str, rows: int) -> Floats:
    """One finite weight per row, none negative and not all zero. A number serves every row."""
    weights = as_vector(np.full(rows, values) if isinstance(values, Real) else values, name, rows)
    if weights.min() < 0:
        row = int(np.argmin(weights))
        raise InputError(f"{name} must not be negative, but row {row} has {weights[row]:g}.")
    if weights.max() == 0:
        raise InputError(f"{name} is zero in every row: at least one weight must be positive.")
    return weights


def positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    """A finite number above zero, or at least zero."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_number and math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        wanted = "zero or a positive number" if or_zero else "a positive number"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def whole(value: Any, name: str, least: int = 0) -> int:
    """An integer of at least `least`."""
    if not isinstance(value, (int, Integral)) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def one_of(value: Any, name: str, options: Collection[Any]) -> None:
    """Refuse a setting that is not among `options`."""
    if getattr(value, "ndim", 0) or value not in tuple(options):
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def filled(count: int, value: float = 1.0) -> Floats:
    """`np.full`, which takes three times as long on a short vector."""
    values = np.empty(count)
    values.fill(value)
    return values


def frozen(array: Floats) -> Floats:
    """A C-contiguous, read-only view: the one array type for which the users' data is compiled."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
