"""The one conversion between numbers and dates, times of day or durations.

A time is split into whole seconds and nanoseconds before anything is subtracted, so that no range
of dates overflows and no offset costs digits. Times with a zone are counted in UTC.
"""

import datetime
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import TIME_TYPES, Floats, as_vector, is_masked

SECONDS_IN_DAY = 86_400
_BILLION = 10**9
_TICKS_IN_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": _BILLION}
_EXACT_INTEGERS = 2**53


class Axis(NamedTuple):
    """How the values of an x become floats, and floats become such values again."""

    kind: str = "number"  #: Or "date", or "duration", which includes a time of day.
    origin: int = 0  #: What becomes zero: a whole number, or nanoseconds (for dates, since 1970).
    zone: Any = None  #: The time zone in which the dates were given.

    @classmethod
    def of(cls, x: Any, name: str = "x") -> Self:
        """The axis whose origin is x's first time, or first integer if a float would round it."""
        times = as_times(x, name)
        if times is None:
            first = np.asarray(x).ravel()[:1]
            is_long = first.dtype.kind in "iu" and first.size and abs(int(first[0])) > 1e15
            return cls(origin=int(first[0]) if is_long else 0)
        seconds, nanoseconds = _split(times[~np.isnat(times)][:1])
        origin = int(seconds.sum()) * _BILLION + int(nanoseconds.sum())
        return cls(_kind(times), origin, _zone(x))

    def seconds(self, values: Any, name: str = "x") -> Floats:
        """The distance from the origin: in seconds for times, and as it is for numbers."""
        times = as_times(values, name)
        if _kind(times) != self.kind and np.size(values):
            raise InputError(
                f"{name} must be of the same kind as x: both numbers, dates or durations."
            )
        if times is None:
            return _offsets(values, self.origin, name)
        (seconds, nanoseconds), (whole, part) = _split(times), divmod(self.origin, _BILLION)
        offsets = (seconds - float(whole)) + (nanoseconds - part) / _BILLION
        return as_vector(np.where(np.isnat(times), np.nan, offsets), name, check_finite=False)

    def days(self, values: Any, name: str = "x") -> Floats:
        """The distance from the origin: in days for times, and as it is for numbers."""
        offsets = self.seconds(values, name)
        return offsets if self.kind == "number" else offsets / SECONDS_IN_DAY

    def values(self, days: Floats) -> np.ndarray:
        """The reverse of `days`. Times are in microseconds, or nanoseconds within a second."""
        if self.kind == "number":
            return days + self.origin
        is_brief = np.abs(np.nan_to_num(days)).max(initial=0.0) * SECONDS_IN_DAY < 1
        unit = "ns" if is_brief and abs(self.origin) < 2**62 else "us"
        ticks = _TICKS_IN_SECOND[unit]
        steps = np.round(days * (SECONDS_IN_DAY * ticks)).astype(f"m8[{unit}]")
        start = np.timedelta64(self.origin * ticks // _BILLION, unit)  # type: ignore[call-overload]
        return np.asarray(
            (steps + start).view(f"M8[{unit}]" if self.kind == "date" else steps.dtype)
        )


def as_axis(x: ArrayLike) -> Floats:
    """Numbers as floats, and dates or durations as days (since 1970). Missing is NaN."""
    times = as_times(x, "x")
    return Axis(_kind(times)).days(x if times is None else times)


def as_axes(x: ArrayLike, at: ArrayLike | None) -> tuple[Floats, Floats | None]:
    """x and `at` as floats from one origin, for a caller to whom their unit does not matter."""
    if at is None and type(x) is np.ndarray and x.dtype == np.float64:
        return as_vector(x, "x", check_finite=False), None
    times = as_times(x, "x")
    x = x if times is None else times
    axis = Axis.of(x)
    if at is None:
        return axis.seconds(x), None
    return axis.seconds(x), axis.seconds([at] if np.ndim(at) == 0 else at, "at")


def as_times(values: Any, name: str) -> np.ndarray | None:
    """datetime64 or timedelta64 values with NaT for a gap, or None if they are not times."""
    if hasattr(getattr(values, "dtype", None), "freq"):  # pandas' periods
        values = getattr(values, "dt", values).to_timestamp()
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas, with a time zone
        values = getattr(values, "dt", values).tz_convert(None)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must hold one value per row: {error}") from None
    if array.dtype == object and any(isinstance(value, TIME_TYPES) for value in array.flat):
        array = _from_objects(array, name)
    if array.dtype.kind not in "mM":
        return None
    unit, count = np.datetime_data(array.dtype)
    if unit not in _TICKS_IN_SECOND or count != 1:
        unit = "ns" if unit in ("ps", "fs", "as") else unit if unit in _TICKS_IN_SECOND else "s"
        array = array.astype(f"{array.dtype.kind}8[{unit}]")
    return np.where(values.mask, array.dtype.type("NaT"), array) if is_masked(values) else array


def _kind(times: np.ndarray | None) -> str:
    return "number" if times is None else "date" if times.dtype.kind == "M" else "duration"


def _zone(x: Any) -> Any:
    kind = getattr(x, "dtype", None)
    if zone := getattr(kind, "tz", None) or getattr(kind, "time_zone", None):
        return zone
    is_objects = kind is None or getattr(kind, "kind", "") == "O"
    zones = (getattr(value, "tzinfo", None) for value in x) if is_objects else ()
    return next(filter(None, zones), None)


def _split(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole seconds and nanoseconds."""
    ticks = _TICKS_IN_SECOND[np.datetime_data(times.dtype)[0]]
    counts = times.view(np.int64)
    seconds = counts // ticks
    return seconds, (counts - seconds * ticks) * (_BILLION // ticks)


def _offsets(values: Any, origin: int, name: str) -> Floats:
    """Numbers less the origin, which is taken off before a long integer is rounded."""
    numbers = as_vector(values, name, check_finite=False)
    if not origin:
        return numbers
    offsets, exact = numbers - float(origin), np.asarray(values).reshape(-1)
    if exact.dtype.kind not in "iu":
        return offsets
    wrapped = exact.astype(np.uint64) - np.uint64(origin % 2**64)
    return np.where(np.abs(offsets) < _EXACT_INTEGERS, wrapped.view(np.int64), offsets)


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    try:
        plain = [_as_time(value) for value in array.flat]
        is_duration = any(isinstance(v, datetime.timedelta | np.timedelta64) for v in plain)
        return np.array(plain, "m8[us]" if is_duration else "M8[us]").reshape(array.shape)
    except (TypeError, ValueError):
        raise InputError(f"{name} mixes dates or durations with other values.") from None


def _as_time(value: Any) -> Any:
    if value is None or (value != value) is not False:  # None, NaN, NaT or pandas' NA
        return value if isinstance(value, np.datetime64 | np.timedelta64) else None
    if not isinstance(value, TIME_TYPES):
        raise TypeError
    if isinstance(value, datetime.time):
        day = datetime.date(1970, 1, 1)
        moment = _as_time(datetime.datetime.combine(day, value))
        return moment - datetime.datetime.combine(day, datetime.time())
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value
