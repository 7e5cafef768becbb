"""From the caller's rows to sorted ones of size 1 or so, and the family that they suggest."""

from typing import NamedTuple

import numpy as np

from steadfit._base.errors import TooFewRowsError
from steadfit._base.inputs import Floats, Integers, one_of, positive
from steadfit._base.interval import check_request
from steadfit._base.outliers import centre_and_spread
from steadfit._base.text import count
from steadfit.local.averaged.cleaning import Rows
from steadfit.local.averaged.fitting import Settings
from steadfit.local.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON, Family
from steadfit.local.ordered.correlation import CORRELATIONS
from steadfit.local.ordered.series import in_order
from steadfit.local.stacks.arrays import arranged
from steadfit.local.stacks.branches import PerSeries

FARTHEST = 2.0**200  # From the other y, in their spreads. Its fourth power is still a float.
_FEWEST_ROWS = 4  # A line, and two degrees of freedom for the noise.
_LIGHTEST = 1e-12  # A weight's least share of the largest. Below it, sums lose the row.


class Prepared(NamedTuple):
    """The rows in `order`, with (y − origin)/unit for y, and x and `at` in units of `length`."""

    order: Integers
    rows: Rows
    at: Floats
    settings: Settings
    bounds: Family  # The family whose range must hold the curve, whatever the link.
    origin: PerSeries
    unit: PerSeries
    length: PerSeries


def kinds_of(y: Floats) -> PerSeries:
    """Keys that part a stack by whether y is ever negative, has only 0 and 1, and varies."""
    return y.ndim > 1 and (y.min(axis=0) < 0) + 2 * is_binary(y) + 4 * _varies(y)


def prepare(
    x: Floats,
    y: Floats,
    at: Floats,
    weights: Floats | None,
    span: float | None,
    degree: int | None,
    family: str,
    correlation: str | None,
    period: float | None,
    level: float,
) -> Prepared:
    """Check the settings, sort the rows, and bring x and y to a size of about 1.

    The series of a stack must be of one of the `kinds_of` y.
    """
    for value, name in ((span, "span"), (period, "period")):
        if value is not None:
            positive(value, name)
    one_of(degree, "degree", (None, 0, 1, 2))
    one_of(family, "family", ("auto", *FAMILIES))
    one_of(correlation, "correlation", CORRELATIONS)
    check_request(level)
    if len(x) < _FEWEST_ROWS:
        raise TooFewRowsError(f"A curve needs at least {_FEWEST_ROWS} rows, not {len(x)}.")
    if period is not None:
        x, at = _wrapped(x, period), _wrapped(at, period)
    order, x = in_order(x)
    if (x[0] == x[-1]).any():
        raise TooFewRowsError(
            f"x is the same in all {count(len(x), 'row')}: a curve needs two values."
        )
    if weights is not None:
        weights = np.maximum(arranged(weights, order) / weights.max(axis=0), _LIGHTEST)
        weights /= weights.mean(axis=0)

    y = arranged(y, order)
    link, bounds = _families(y, family)
    (origin, unit), length = _units(y, bounds), _power_of_two(x[-1] / 2 - x[0] / 2)
    start = x[len(x) // 2]
    y = (y - origin).clip(-FARTHEST * unit, FARTHEST * unit) / unit
    rows = Rows((x - start) / length, y, weights)
    degrees = slice(1, 3) if degree is None else slice(int(degree), int(degree) + 1)
    settings = Settings(link, degrees, correlation, period and period / length)
    return Prepared(order, rows, (at - start) / length, settings, bounds, origin, unit, length)


def _wrapped(x: Floats, period: float) -> Floats:
    """x in [0, period), rounded so that the same phase in different turns is tied."""
    grain = _power_of_two(period) * 2.0**-36
    phase = np.round(np.mod(x, period) / grain) * grain
    return np.where(phase > period - grain, 0.0, phase)


def _families(y: Floats, family: str) -> tuple[Family | None, Family]:
    """The link, or None if it is still open, and the family whose range holds the curve."""
    if family != "auto":
        FAMILIES[family].check(y)
        return FAMILIES[family], FAMILIES[family]
    if y.min() < 0:
        return GAUSSIAN, GAUSSIAN
    if not _varies(y).all():
        return GAUSSIAN, POISSON
    return (BINOMIAL, BINOMIAL) if y.max() == 1 and is_binary(y).all() else (None, POISSON)


def is_binary(y: Floats) -> PerSeries:
    return ((y == 0) | (y == 1)).all(axis=0)


def _varies(y: Floats) -> PerSeries:
    return (y != y[0]).any(axis=0)


def _units(y: Floats, bounds: Family) -> tuple[PerSeries, PerSeries]:
    """An origin and a unit that bring y near 1. A range keeps its ends."""
    if bounds == BINOMIAL:
        return 0.0, 1.0
    centre, spread = centre_and_spread(y[:: 1 + len(y) // 1024])
    return centre if bounds == GAUSSIAN else 0.0, _power_of_two(np.where(spread, spread, centre))


def _power_of_two(size: PerSeries) -> PerSeries:
    return np.ldexp(1.0, np.frexp(size)[1] - 1)
