"""Reads a fitted curve, its slope and their standard errors at any x."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.blend import RIPPLE, candidates
from steadfit.local.averaged.cleaning import Rows
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.hermite import Hermite, gradient
from steadfit.local.averaged.ladder import span_ladder, unrolled
from steadfit.local.families import GAUSSIAN, POISSON
from steadfit.local.lowess import lowess_of_stack
from steadfit.local.stacks.arrays import interp, median, pick
from steadfit.local.stacks.branches import PerSeries

DRAWN = 200  # The points at which a curve is usually read.
#: Errors are right as they come at the middle number of rows. Between the other two, simulated
#: coverage stays level if they fall with this power of the rows.
_SIZES, _SIZE_POWER = (100, 500, 3000), 0.04


class Given(NamedTuple):
    """The settings of one local regression."""

    span: float
    degree: int
    robust_iterations: int


class Reading(NamedTuple):
    """On the scale of the link. `freedom` belongs to the cells at `knots`, and the rest to `at`."""

    at: Floats
    eta: Floats
    stderr: Floats
    slope: Floats
    slope_stderr: Floats
    knots: Floats
    freedom: Floats
    setting: tuple[PerSeries, PerSeries]  # The span and the degree.

    def quantile(self, level: float) -> Floats:
        """The multiple of a standard error that gives an interval of this level."""
        from scipy.special import stdtrit  # Slow to import.

        coarse = slice(None, None, 1 + len(self.knots) // 64)  # The quantile is slow to compute.
        freedom = self.freedom[coarse]
        if (self.freedom == freedom[0]).all():
            freedom = freedom[:1]
        multiples = stdtrit(freedom, (1 + level) / 2)
        return interp(self.at, self.knots[coarse][: len(freedom)], multiples)


def read_average(fitted: Fitted, at: Floats) -> Reading:
    """The averaged curve."""
    curve, blend = fitted.curve, fitted.blend
    index, share, beyond = located = curve.locate(_in_turn(fitted, at))
    eta, slope = curve.values_and_slopes(*located)
    stderr, slope_stderr = _errors_at(
        fitted, _for_size(fitted) * blend.stderr, blend.slope_stderr, at
    )
    # Between and beyond the cells, an error in the slope adds up with the distance.
    doubt, away = pick(curve.doubts(), index), share * (1 - share)
    drift = (doubt**2 + slope_stderr**2) * (away * pick(curve.x[1:] - curve.x[:-1], index)) ** 2
    stderr = np.sqrt(stderr**2 + drift + (beyond * slope_stderr) ** 2)
    slope_stderr = np.sqrt(slope_stderr**2 + (4 * away * doubt) ** 2)
    return Reading(at, eta, stderr, slope, slope_stderr, *_freedom(fitted), fitted.setting)


def _for_size(fitted: Fitted) -> PerSeries:
    """Among few rows the choice of the fits adds to their error, and among many it hardly does."""
    rows = fitted.cells.rows.sum(axis=0) / fitted.correlation.long_run
    most = _SIZES[1] if fitted.family == POISSON else _SIZES[2]  # Skew keeps the risk up.
    return (np.minimum(np.maximum(rows, _SIZES[0]), most) / _SIZES[1]) ** -_SIZE_POWER


def read_span(fitted: Fitted, rows: Rows, at: Floats, given: Given) -> Reading:
    """The exact local regression at a given span. Its distance from the average is its bias."""
    cells, family, period = fitted.cells, fitted.family, fitted.ladder.period
    span, degree, _ = given
    ladder = span_ladder(cells, span, period)
    # A span's radius has a kink at every row, so the slope is taken over a step of the drawing.
    step = np.minimum((rows.x[-1] - rows.x[0]) / (DRAWN - 1), median(ladder.radii[0]) / 4)
    at_turn = _in_turn(fitted, at)
    places = np.concatenate([at_turn, at_turn - step, at_turn + step, cells.x])
    eta, before, after, at_cells = np.split(
        _exact(fitted, rows, places, given), len(at) * np.arange(1, 4)
    )

    gain = family.variance(family.mean(fitted.blend.eta))
    variances = fitted.noise.variances / cells.weights / gain
    degrees = slice(degree, degree + 1)
    own = candidates(ladder, cells.y, cells.weights * gain, variances, fitted.correlation, degrees)
    bias = at_cells - fitted.blend.eta
    squares = np.array([bias, gradient(bias, cells.x), np.ones(bias.shape)]) ** 2
    sums = ladder.nearby(squares, RIPPLE * ladder.radii[0])
    errors = np.sqrt(np.concatenate([own.variance, own.slope_variance]) + sums[:2] / sums[2])
    stderr, slope_stderr = _errors_at(fitted, errors[0], errors[1], at)
    # Between and beyond the cells, only the fit itself can tell how far it strays.
    average = read_average(fitted, at)
    stray = eta - average.eta - _between(fitted, bias, at)
    stderr = np.sqrt(stderr**2 + stray**2 + (fitted.curve.locate(at_turn)[2] * slope_stderr) ** 2)
    slope = (after - before) / (2 * step)
    return Reading(at, eta, stderr, slope, slope_stderr, *_freedom(fitted), (float(span), degree))


def _exact(fitted: Fitted, rows: Rows, at: Floats, given: Given) -> Floats:
    (x, y, weights), (span, degree, passes) = rows, given
    if fitted.family != GAUSSIAN:
        mean = fitted.mean_at(x)
        gain = fitted.family.variance(mean)
        y, weights = (
            fitted.family.link(mean) + (y - mean) / gain,
            gain * (1 if weights is None else weights),
        )
    if (period := fitted.ladder.period) is not None:
        weights = None if weights is None else unrolled(period, x, weights)[1]
        (x, y), span = unrolled(period, x, y), span / 3
    return lowess_of_stack(x, y, weights, at, span, degree, passes)


def _in_turn(fitted: Fitted, at: Floats) -> Floats:
    """Periodic x, moved into the turn that starts at the first cell."""
    first, period = fitted.cells.x[0], fitted.ladder.period
    return at if period is None else first + np.mod(at - first, period)


def _errors_at(
    fitted: Fitted, stderr: Floats, slope_stderr: Floats, at: Floats
) -> tuple[Floats, Floats]:
    curve = Hermite.through(fitted.cells.x, stderr, fitted.ladder.period)
    inside = _in_turn(fitted, at).clip(curve.x[0], curve.x[-1])
    return curve.values(inside), _between(fitted, slope_stderr, at)


def _between(fitted: Fitted, values: Floats, at: Floats) -> Floats:
    """Lines between values at the cells."""
    return interp(_in_turn(fitted, at), *unrolled(fitted.ladder.period, fitted.cells.x, values))


def _freedom(fitted: Fitted) -> tuple[Floats, Floats]:
    x = fitted.cells.x
    freedom = 1 / (1 / fitted.noise.freedom + 1 / fitted.correlation.freedom)
    if fitted.ladder.period is not None:  # The band must meet itself.
        freedom = np.full(x.shape, median(freedom))
    return x, np.maximum(freedom, 2.0)
