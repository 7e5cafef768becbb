"""The mean of y along x with its band and slope, with nothing left for the caller to choose.

Gross outliers are set aside, and `averaged` fits the rest. A given span is fitted exactly instead,
and the averaged curve then supplies its noise and its bias.
"""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError, TooFewRowsError
from steadfit._base.inputs import Floats, Integers, one_of, positive
from steadfit._base.interval import check_request
from steadfit._base.order import gather
from steadfit._base.outliers import centre_and_spread
from steadfit._base.text import count
from steadfit.local.averaged import notes
from steadfit.local.averaged.cleaning import Rows, follow_bulk, without_gross
from steadfit.local.averaged.fitting import Settings, fit_series
from steadfit.local.averaged.reading import DRAWN, Given, Reading, read_average, read_span
from steadfit.local.averaged.seasons import cycle_means, too_fast
from steadfit.local.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON, Family
from steadfit.local.ordered.correlation import CORRELATIONS
from steadfit.local.ordered.series import in_order, pool_ties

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
    origin: float
    unit: float
    length: float


def mean_curve(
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
) -> Estimate:
    """The curve of `steadfit.smooth`, which documents the settings, for finite vectors.

    The weights are positive, and a y of two values is coded 0 and 1. A whole number for `robust`
    is like True, except that a given span then makes so many of `lowess`'s passes.
    """
    if not (isinstance(robust, Integral) and int(robust) >= 0):
        one_of(robust, "robust", ("auto", True, False))
    order, rows, at, settings, bounds, origin, unit, length = prepare(
        x, y, at, weights, span, degree, family, correlation, period, level
    )
    link, is_binary = settings.family, bounds == BINOMIAL and _is_binary(rows.y)

    said, aside, given = [], _NO_ROWS, rows
    if is_binary:
        said += [notes.NOT_ROBUST] if robust and robust != "auto" else []
    elif robust == "auto":
        rows, aside = without_gross(rows, settings, never_negative=bounds != GAUSSIAN)
        said += notes.set_aside(y[order[aside]])
    elif robust:
        settings = settings._replace(family=link or GAUSSIAN)
        rows = follow_bulk(rows, settings)
    if max(rows.y.max(), -rows.y.min()) >= _FARTHEST:
        largest = y[np.abs(y).argmax()]
        raise InputError(f"y holds {largest:g}, too far from its other values to be averaged in.")
    series = pool_ties(*rows)
    while span is None and period is None and (season := too_fast(series, _MOST_CYCLES)):
        series = cycle_means(series, season)
        said.append(notes.averaged_away(season))
    fitted = fit_series(series, settings)

    if span is None:
        reading = read_average(fitted, at)
    else:
        is_count = not isinstance(robust, bool | np.bool_ | str) and fitted.family == GAUSSIAN
        rows, passes = (given, int(robust)) if is_count else (rows, 0)
        reading = read_span(fitted, rows, at, Given(span, 1 if degree is None else degree, passes))
    said += notes.describe(series, fitted, is_chosen=span is None)
    values, slopes = _bounded(reading, fitted.family, level)
    values = [(origin + unit * part).clip(bounds.lowest, bounds.highest) for part in values]
    slopes = [part * (unit / length) for part in slopes]
    if fitted.family != bounds:
        slopes[0][values[0] == bounds.lowest] = 0.0
        slopes[1:] = np.minimum(slopes[1], slopes[0]), np.maximum(slopes[2], slopes[0])
    fit, lower, upper = values
    slope, least, most = slopes
    positions = np.sort(order[aside])
    return Estimate(fit, lower, upper, slope, least, most, *reading.setting, said, positions)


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
    """Check the settings, sort the rows, and bring x and y to a size of about 1."""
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
    if x[0] == x[-1]:
        raise TooFewRowsError(
            f"x is the same in all {count(len(x), 'row')}: a curve needs two values."
        )
    if weights is not None:
        weights = np.maximum(gather(weights, order) / weights.max(), _LIGHTEST)
        weights /= weights.mean()

    y = gather(y, order)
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
    lowest, highest = y.min(), y.max()
    if lowest < 0:
        return GAUSSIAN, GAUSSIAN
    if (lowest, highest) == (0, 1) and _is_binary(y):
        return BINOMIAL, BINOMIAL
    return None if lowest < highest else GAUSSIAN, POISSON


def _is_binary(y: Floats) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _units(y: Floats, bounds: Family) -> tuple[float, float]:
    """An origin and a unit that bring y near 1. A range keeps its ends."""
    if bounds == BINOMIAL:
        return 0.0, 1.0
    centre, spread = map(float, centre_and_spread(y[:: 1 + len(y) // 1024]))
    if bounds == GAUSSIAN:
        return centre, _power_of_two(spread or abs(centre))
    return 0.0, _power_of_two(spread or centre)


def _power_of_two(size: float) -> float:
    return math.ldexp(1.0, math.frexp(size)[1] - 1)


def _bounded(reading: Reading, family: Family, level: float) -> tuple[list[Floats], list[Floats]]:
    """The fit and the slope in y's terms, each with its bounds."""
    eta, multiple = reading.eta, reading.quantile(level)
    margin = family.margin(multiple * reading.stderr)
    values = [family.mean(part) for part in (eta, eta - margin, eta + margin)]
    gain = family.variance(values[0])
    slope, spread = gain * reading.slope, reading.slope_stderr
    if family != GAUSSIAN:  # The slope of μ is V(μ)·η′, and both factors are uncertain.
        doubt = (family.variance(values[2]) - family.variance(values[1])) / (2 * multiple)
        spread = np.hypot(gain * spread, doubt * reading.slope)
    return values, [slope, slope - multiple * spread, slope + multiple * spread]
