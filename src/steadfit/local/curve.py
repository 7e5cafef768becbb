"""The mean of y along x with its band and slope, with nothing left for the caller to choose.

Gross outliers are set aside, and `averaged` fits the rest. A given span is fitted exactly instead,
and the averaged curve then supplies its noise and its bias.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, Integers, one_of
from steadfit.local.averaged import notes
from steadfit.local.averaged.cleaning import Rows, find_gross, follow_bulk, with_series
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.fitting import CELLS, with_fit
from steadfit.local.averaged.preparing import FARTHEST, Prepared, is_binary, kinds_of, prepare
from steadfit.local.averaged.reading import DRAWN, Given, Reading, read_average, read_span
from steadfit.local.averaged.seasons import cycle_means, too_fast
from steadfit.local.families import BINOMIAL, GAUSSIAN, Family
from steadfit.local.ordered.series import Series
from steadfit.local.stacks.branches import PerSeries, apart, branch

_MOST_CYCLES = DRAWN / 4  # Drawn with under four points to each, they show as a slower wave.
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


class Drawn(NamedTuple):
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
    ) -> tuple[Drawn, Integers, Booleans]:
        given = prepare(x, y, at, weights, span, degree, family, correlation, period, level)
        rows, aside, said = given.rows, np.zeros(x.shape, np.bool_), ""
        if given.bounds == BINOMIAL and is_binary(rows.y).all():
            said = f"{notes.NOT_ROBUST}\n" if robust and robust != "auto" else ""
        elif robust == "auto":
            aside = find_gross(rows, given.settings, never_negative=given.bounds != GAUSSIAN)
        elif robust:
            settings = given.settings._replace(family=given.settings.family or GAUSSIAN)
            rows, given = follow_bulk(rows, settings), given._replace(settings=settings)
        return with_series(rows, aside, CELLS, fit, given, said), given.order, aside

    def fit(rows: Rows, series: Series, given: Prepared, said: str) -> Drawn:
        if max(rows.y.max(), -rows.y.min()) >= FARTHEST:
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

    def draw(fitted: Fitted, rows: Rows, series: Series, given: Prepared, said: str) -> Drawn:
        if span is None:
            reading = read_average(fitted, given.at)
        else:
            is_count = not isinstance(robust, bool | np.bool_ | str) and fitted.family == GAUSSIAN
            rows, passes = (given.rows, int(robust)) if is_count else (rows, 0)
            how = Given(span, 1 if degree is None else degree, passes)
            reading = read_span(fitted, rows, given.at, how)
        said += notes.describe(series, fitted, is_chosen=span is None)
        return Drawn(_in_units(reading, fitted.family, level, given), *reading.setting, said)

    return _estimates(y, *branch(kinds_of(y), of_one_kind, x, y, at, weights))


def unstacked(drawn: Drawn, series: int) -> list[Estimate]:
    """Each series' own."""
    values = np.moveaxis(drawn.values.reshape(6, -1, series), 2, 0).copy()
    others = (np.broadcast_to(np.asarray(part, object), series) for part in drawn[1:])
    return [
        Estimate._make([*lines, float(span), int(degree), said.splitlines(), _NO_ROWS])
        for lines, span, degree, said in zip(values, *others, strict=True)
    ]


def _estimates(y: Floats, drawn: Drawn, order: Integers, aside: Booleans) -> list[Estimate]:
    rows, estimates = len(y), unstacked(drawn, y[0].size)
    y, order, aside = y.reshape(rows, -1).T, order.reshape(rows, -1).T, aside.reshape(rows, -1).T
    for k in np.flatnonzero(aside.any(axis=1)):
        gross = order[k, aside[k]]
        said = [notes.set_aside(y[k, gross]), *estimates[k].notes]
        estimates[k] = estimates[k]._replace(notes=said, set_aside=np.sort(gross))
    return estimates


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
