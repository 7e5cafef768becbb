"""From dates that may skip some to places on an even grid, and the period usual for its step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steadfit._base.dates import SECONDS_IN_DAY
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.text import count

_DAY, _MONTH = float(SECONDS_IN_DAY), SECONDS_IN_DAY * 365.2425 / 12
_UNITS = {"year": 12 * _MONTH, "quarter": 3 * _MONTH, "month": _MONTH, "week": 7 * _DAY}
_UNITS |= {"day": _DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_CALENDAR_STEPS = [months * _MONTH for months in (1, 2, 3, 4, 6, 12)]
_OFF_GRID = 0.25  # Of a step: months differ in length, clocks change and loggers run late.
_NEARLY = 0.04  # A typical step this near to a round one is that one. Four weeks are no month.
# Steps of the grid for each row. More mean a wrong date, or numbers such as 202312 and 202401.
_SPARSEST, _SPARSEST_NUMBERS = 100, 2
_SHORTEST_YEAR, _TRADING_YEAR = 364, 240  # The fewest days that people give each as a period.


class Grid(NamedTuple):
    """Each date's place, the step in words, and the period that such data usually has."""

    places: Integers
    step: str
    period: int | None = None
    cycle: str = ""  # That period in words.
    has_closed_times: bool = False  # Whether weekends or nights were taken out.


def even_grid(
    offsets: Floats, is_time: bool, period: int | None, show: Callable[[int], str]
) -> Grid:
    """The grid of finite times in seconds, or of plain numbers. `show` names a row's date."""
    order = np.argsort(offsets, kind="stable")
    gaps = np.diff(offsets[order])
    if not len(gaps):
        return Grid(np.zeros(len(offsets), np.int64), "step")
    if not gaps.all():
        raise InputError(
            f"{show(order[np.argmin(gaps)])} appears more than once. A series has one value for "
            "each date: average the repeats, or take one group at a time."
        )
    step = _usual_step(gaps, is_time)
    steps = np.round(gaps / step)
    is_uneven = (np.abs(gaps / step - steps) > _OFF_GRID) | (steps == 0)
    words = _in_words(step) if is_time else f"{step:.4g}"
    worst = np.argmax(is_uneven if is_uneven.any() else steps)
    if is_uneven.any() or steps.sum() > (_SPARSEST if is_time else _SPARSEST_NUMBERS) * len(order):
        advice = "Correct that date" if is_time else "If these numbers spell dates, convert them"
        raise InputError(
            f"The dates are not evenly spaced: the usual step is {words}, but "
            f"{show(order[worst + 1])} follows {show(order[worst])}. {advice}, or average the "
            "values over equal intervals."
        )
    places = np.empty(len(offsets), np.int64)
    places[order] = np.concatenate([[0], np.cumsum(steps)])
    if not is_time:
        return Grid(places, words)
    return _without_closed_times(Grid(places, words, *_usual_period(step, steps.sum())), period)


def _usual_step(gaps: Floats, is_time: bool) -> float:
    """The shortest gap that is common, so that neither skipped nor stray dates decide it."""
    short = np.sort(gaps)[len(gaps) // 10]
    single = gaps[np.abs(gaps / short - 1) <= _OFF_GRID]
    step = float(single.mean())
    if not is_time:
        return step
    # Months and years have no fixed length, so an error in theirs would build up across a gap.
    near = [each for each in _CALENDAR_STEPS if abs(step / each - 1) <= _NEARLY]
    if near and (step > _SHORTEST_YEAR * _DAY or np.any(gaps % single[0])):
        return near[0]
    unit = next((unit for unit in (_DAY, 3600.0, 60.0, 1.0) if step > unit * (1 - _NEARLY)), step)
    rounded = round(step / unit) * unit
    return rounded if abs(step / rounded - 1) <= _NEARLY else step


def _in_words(step: float) -> str:
    for name, length in _UNITS.items():
        if abs(step / length - round(step / length)) < 1e-9 < round(step / length):
            return count(round(step / length), name)
    return f"{step:.4g} seconds"


def _usual_period(step: float, steps: float) -> tuple[int | None, str]:
    """A week of days, a year of longer steps, and a day, or less if need be, of shorter ones."""
    if step >= _DAY:
        cycles = ["week" if step == _DAY else "year"]
    else:
        cycles = [name for name in ("day", "hour") if steps + 1 >= 2 * _UNITS[name] / step]
        cycles.append("minute" if step < 60 else "hour" if step < 900 else "day")
    length = _UNITS[cycles[0]] / step
    is_whole = round(length) >= 2 and abs(length / round(length) - 1) < 0.015
    return (round(length), cycles[0]) if is_whole else (None, "")


def _without_closed_times(grid: Grid, period: int | None) -> Grid:
    """Weekends or nights that never have a value are no steps, unless the period counts them."""
    usual = grid.period
    if usual is None or grid.cycle not in ("week", "day") or grid.places.max() < 2 * usual:
        return grid
    cycle, phase = np.divmod(grid.places, usual)
    is_open = np.bincount(phase, minlength=usual) > 0
    open_count = int(is_open.sum())
    if open_count in (1, usual):
        return grid
    if period is None:
        counts_them = False
    elif grid.cycle == "day":
        counts_them = period % usual == 0 or period % open_count > 0
    else:
        counts_them = period >= _SHORTEST_YEAR or (period % usual == 0 and period < _TRADING_YEAR)
    if counts_them:
        return grid
    places = cycle * open_count + (np.cumsum(is_open) - 1)[phase]
    step = f"{grid.step}, {open_count} to a {grid.cycle}"
    return Grid(places, step, open_count, grid.cycle, has_closed_times=True)
