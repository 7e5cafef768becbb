"""STL's settings, checked, with the defaults of Cleveland et al. (1990) filled in."""

import math
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import one_of, whole
from steadfit.local.seasonal.loess import Window

_SMOOTHERS = ("seasonal", "trend", "low_pass")


class Season(NamedTuple):
    """One period's three smoothers, and the passes of its inner and outer loops."""

    period: int
    seasonal: Window
    trend: Window
    low_pass: Window
    is_periodic: bool
    inner: int
    outer: int


def as_periods(period: Any) -> tuple[int, ...]:
    """One period or several, as distinct whole numbers."""
    periods = []
    for value in np.ravel(period).tolist():
        is_whole = isinstance(value, float) and value.is_integer()
        periods.append(whole(int(value) if is_whole else value, "period", 2))
    if not periods or len(set(periods)) < len(periods):
        raise InputError(f"period must be a number, or several different ones, not {period!r}.")
    return tuple(periods)


def seasons_for(
    rows: int, periods: tuple[int, ...], is_list: bool, settings: dict[str, Any]
) -> list[Season]:
    """Each period's settings, from the keywords of `stl`. A list of periods has MSTL's defaults."""
    one_of(settings["robust"], "robust", (False, True))
    for name in _SMOOTHERS:
        one_of(settings[f"{name}_deg"], f"{name}_deg", (0, 1))
        whole(settings[f"{name}_jump"], f"{name}_jump", 1)
    inner, outer = (2, 15) if settings["robust"] else (5, 0)
    if settings["inner_iter"] is not None:
        inner = whole(settings["inner_iter"], "inner_iter", 1)
    if settings["outer_iter"] is not None:
        outer = whole(settings["outer_iter"], "outer_iter")

    seasons = []
    lengths = [_each(settings[name], name, len(periods)) for name in _SMOOTHERS]
    for period, seasonal, trend, low_pass in zip(periods, *lengths, strict=True):
        is_periodic = isinstance(seasonal, str) and seasonal == "periodic"
        if is_periodic:  # So wide a window weighs all the cycles alike, as in R.
            seasonal = 10 * rows + 1
        elif seasonal is None:
            seasonal = 11 + 4 * sorted(periods).index(period) if is_list else 7
        seasonal = _odd(seasonal, "seasonal", 2, ', or "periodic"')
        if trend is None:
            trend = math.ceil(1.5 * period / (1 - 1.5 / seasonal)) | 1
        if low_pass is None:
            low_pass = (period + 1) | 1
        sizes = seasonal, _odd(trend, "trend", period), _odd(low_pass, "low_pass", period)
        first, second, third = (
            Window(size, int(settings[f"{name}_deg"]), int(settings[f"{name}_jump"]))
            for name, size in zip(_SMOOTHERS, sizes, strict=True)
        )
        first = first._replace(degree=0) if is_periodic else first
        seasons.append(Season(period, first, second, third, is_periodic, inner, outer))
    return seasons


def _each(setting: Any, name: str, count: int) -> list[Any]:
    """A window for each period, from one for all or one for each."""
    if not isinstance(setting, list | tuple | np.ndarray):
        return [setting] * count
    if len(setting) != count:
        raise InputError(f"{name} has {len(setting)} values, but period has {count}.")
    return list(setting)


def _odd(value: Any, name: str, above: int, alternative: str = "") -> int:
    if not isinstance(value, int | np.integer) or value <= above or value % 2 == 0:
        raise InputError(
            f"{name} must be an odd whole number above {above}{alternative}, not {value!r}."
        )
    return int(value)
