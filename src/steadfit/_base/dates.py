"""Turns an x of numbers, dates, times or durations into floats."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def as_axis(x: ArrayLike) -> Floats:
    """Numbers as floats, and dates or durations as days (since 1970, in UTC). Missing is NaN."""
    times = _as_times(x, "x")
    if times is None:
        return as_vector(x, "x", check_finite=False)
    zero = np.datetime64(0, "D") if times.dtype.kind == "M" else np.timedelta64(0, "D")
    return np.asarray((times - zero) / np.timedelta64(1, "D"))


def as_axes(x: ArrayLike, at: ArrayLike | None) -> tuple[Floats, Floats | None]:
    """x and `at` as floats. Times count from x's first, since nanoseconds overflow a float."""
    if at is not None and np.ndim(at) == 0:
        at = [at]  # type: ignore[assignment]
    times = _as_times(x, "x")
    wanted = None if at is None else _as_times(at, "at")
    kinds = [None if axis is None else axis.dtype.kind for axis in (times, wanted)]
    if at is not None and np.size(at) and kinds[0] != kinds[1]:
        raise InputError("at must be of the same kind as x: both numbers, dates or durations.")
    if times is not None:
        known = times[~np.isnat(times)]
        zero, second = known[0] if len(known) else times, np.timedelta64(1, "s")
        x, at = (times - zero) / second, at if wanted is None else (wanted - zero) / second
    queries = None if at is None else as_vector(at, "at", check_finite=False)
    return as_vector(x, "x", check_finite=False), queries


def _as_times(values: Any, name: str) -> np.ndarray | None:
    """datetime64 or timedelta64 values, or None where `values` are not times."""
    if hasattr(getattr(values, "dtype", None), "freq"):  # pandas' periods
        values = getattr(values, "dt", values).to_timestamp()
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas, with a time zone
        values = getattr(values, "dt", values).tz_convert(None)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must hold one value per row: {error}") from None
    if array.dtype == object and any(isinstance(value, _TIME_TYPES) for value in array.flat):
        is_duration = any(isinstance(v, datetime.timedelta | np.timedelta64) for v in array.flat)
        try:
            plain = [_as_time(value) for value in array.flat]
            array = np.array(plain, "m8[us]" if is_duration else "M8[us]").reshape(array.shape)
        except (TypeError, ValueError):
            raise InputError(f"{name} mixes dates or durations with other values.") from None
    if array.dtype.kind not in "mM":
        return None
    is_calendar = np.datetime_data(array.dtype)[0] in ("Y", "M")
    return array.astype(f"{array.dtype.kind}8[s]") if is_calendar else array


def _as_time(value: Any) -> Any:
    if value is None or value != value:  # None, NaN or NaT
        return None
    if not isinstance(value, _TIME_TYPES):
        raise TypeError
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1970, 1, 1), value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value
