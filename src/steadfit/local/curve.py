"""The mean of y along x with its band and slope, with nothing left for the caller to choose.

Gross outliers are set aside, and `averaged` fits the rest. A given span is fitted exactly instead,
and the averaged curve then supplies its noise and its bias.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError, TooFewRowsError
from steadfit._base.inputs import Booleans, Floats, Integers, one_of, positive
from steadfit._base.interval import check_request
from steadfit._base.outliers import centre_and_spread
from steadfit._base.text import count
from steadfit.local.averaged import notes
from steadfit.local.averaged.cleaning import Rows, find_gross, follow_bulk, with_series
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.fitting import CELLS, Settings, with_fit
from steadfit.local.averaged.reading import DRAWN, Given, Reading, read_average, read_span
from steadfit.local.averaged.seasons import cycle_means, too_fast
from steadfit.local.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON, Family
from steadfit.local.ordered.correlation import CORRELATIONS
from steadfit.local.ordered.series import Series, in_order
from steadfit.local.stacks.arrays import arranged
from steadfit.local.stacks.branches import PerSeries, apart, branch

_FEWEST_ROWS = 4  # A line, and two degrees of freedom for the noise.
_LIGHTEST = 1e-12  # A weight's least share of the largest. Below it, sums lose the row.
_MOST_CYCLES = DRAWN / 4  # Drawn with under four points to each, they show as a slower wave.
_FARTHEST = 2.0**200  # From the other y, in their spreads. Its fourth power is still a float.
_NO_ROWS: Integers = np.empty(0, np.int64)


class Estimate(NamedTuple):
    """A curve and its slope, with pointwise bounds, at each place that was asked for.

    Where they were chosen, `span` and `degree` are those of the fits that count most.
    """

    fit: Floats
    lower: Floats
    upper: Floats
    slope: Floats
    slope_lower: Floats
    slope_upper: Floats
    span: float
    degree: int
    notes: list[str]
    set_aside: Integers = _NO_ROWS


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


class _Drawn(NamedTuple):
    """An `Estimate` of one series or of a stack."""

    values: Floats  # Its first six fields.
    span: PerSeries
    degree: PerSeries
    notes: PerSeries  # One to a line.


def mean_curves(
    x: Floats,
    y: Floats,
    at: Floats,
    *,
    weights: Floats | None = None,
    span: float | None = None,
    degree: int | None = None,
    robust: int | str = "auto",
    family: str = "auto",
    correlation: str | None = "auto",
    period: float | None = None,
    level: float = 0.95,
) -> list[Estimate]:
    """The curve of `steadfit.smooth`, which documents the settings, for each series of a stack.

    The values are finite, the weights are positive, and a y of two values is coded 0 and 1. A whole
    number for `robust` is like True, except that a given span then makes so many of `lowess`'s
    passes. One series may come as plain vectors.
    """
    if not (isinstance(robust, Integral) and int(robust) >= 0):
        one_of(robust, "robust", ("auto", True, False))

    def of_one_kind(
        x: Floats, y: Floats, at: Floats, weights: Floats | None
    ) -> tuple[_Drawn, Integers, Booleans]:
        given = prepare(x, y, at, weights, span, degree, family, correlation, period, level)
        rows, aside, said = given.rows, np.zeros(x.shape, np.bool_), ""
        if given.bounds == BINOMIAL and _is_binary(rows.y).all():
            said = f"{notes.NOT_ROBUST}\n" if robust and robust != "auto" else ""
        elif robust == "auto":
            aside = find_gross(rows, given.settings, never_negative=given.bounds != GAUSSIAN)
        elif robust:
            settings = given.settings._replace(family=given.settings.family or GAUSSIAN)
            rows, given = follow_bulk(rows, settings), given._replace(settings=settings)
        return with_series(rows, aside, CELLS, fit, given, said), given.order, aside

    def fit(rows: Rows, series: Series, given: Prepared, said: str) -> _Drawn:
        if max(rows.y.max(), -rows.y.min()) >= _FARTHEST:
            largest = y.flat[np.abs(y).argmax()]
            raise InputError(
                f"y holds {largest:g}, too far from its other values to be averaged in."
            )
        if span is None and period is None:
            season = too_fast(series, _MOST_CYCLES)
            if np.count_nonzero(season.steps):
                if series.x.ndim > 1:
                    return branch(apart(season.steps > 0), fit, rows, series, given, said)
                said += f"{notes.averaged_away(season)}\n"
                return fit(rows, cycle_means(series, season), given, said)
        return with_fit(series, given.settings, draw, rows, series, given, said)

    def draw(fitted: Fitted, rows: Rows, series: Series, given: Prepared, said: str) -> _Drawn:
        if span is None:
            reading = read_average(fitted, given.at)
        else:
            is_count = not isinstance(robust, bool | np.bool_ | str) and fitted.family == GAUSSIAN
            rows, passes = (given.rows, int(robust)) if is_count else (rows, 0)
            how = Given(span, 1 if degree is None else degree, passes)
            reading = read_span(fitted, rows, given.at, how)
        said += notes.describe(series, fitted, is_chosen=span is None)
        return _Drawn(_in_units(reading, fitted.family, level, given), *reading.setting, said)

    kinds = x.ndim > 1 and (y.min(axis=0) < 0) + 2 * _is_binary(y) + 4 * _varies(y)
    return _estimates(y, *branch(kinds, of_one_kind, x, y, at, weights))


def _estimates(y: Floats, drawn: _Drawn, order: Integers, aside: Booleans) -> list[Estimate]:
    rows = len(y)
    y, order, aside = y.reshape(rows, -1).T, order.reshape(rows, -1).T, aside.reshape(rows, -1).T
    values = np.moveaxis(drawn.values.reshape(6, -1, len(y)), 2, 0).copy()
    numbers = (np.broadcast_to(np.asarray(part, object), len(y)) for part in drawn[1:])
    estimates = [
        Estimate._make([*lines, float(span), int(degree), said.splitlines(), _NO_ROWS])
        for lines, span, degree, said in zip(values, *numbers, strict=True)
    ]
    for k in np.flatnonzero(aside.any(axis=1)):
        gross = order[k, aside[k]]
        said = [notes.set_aside(y[k, gross]), *estimates[k].notes]
        estimates[k] = estimates[k]._replace(notes=said, set_aside=np.sort(gross))
    return estimates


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

    The series of a stack must agree on whether y is ever negative, has two values, and varies.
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
    y = (y - origin).clip(-_FARTHEST * unit, _FARTHEST * unit) / unit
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
    return (BINOMIAL, BINOMIAL) if y.max() == 1 and _is_binary(y).all() else (None, POISSON)


def _is_binary(y: Floats) -> PerSeries:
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


def _in_units(reading: Reading, family: Family, level: float, given: Prepared) -> Floats:
    """The fit and the slope in y's terms, each with its bounds."""
    eta, multiple, bounds = reading.eta, reading.quantile(level), given.bounds
    margin = family.margin(multiple * reading.stderr)
    lines = np.empty((6, *eta.shape))
    values, slopes, slope, spread = lines[:3], lines[3:], reading.slope, reading.slope_stderr
    values[:] = family.mean(eta), family.mean(eta - margin), family.mean(eta + margin)
    if family != GAUSSIAN:  # The slope of μ is V(μ)·η′, and both factors are uncertain.
        gain, lowest, highest = family.variance(values)
        doubt = (highest - lowest) / (2 * multiple)
        slope, spread = gain * slope, np.hypot(gain * spread, doubt * slope)
    slopes[:] = slope, slope - multiple * spread, slope + multiple * spread
    slopes *= given.unit / given.length
    values[:] = (given.origin + given.unit * values).clip(bounds.lowest, bounds.highest)
    if family != bounds:
        slopes[0][values[0] == bounds.lowest] = 0.0
        slopes[1:] = np.minimum(slopes[1], slopes[0]), np.maximum(slopes[2], slopes[0])
    return lines
