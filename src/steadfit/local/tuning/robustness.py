"""Robustness iterations: refit, with less weight on the rows that lie far off.

Cleveland's start from the plain fit, and judge every residual against one median. A gross outlier
can spoil that start so badly that all of its neighbours lose their weight too. Then, and whenever
residuals are judged against the local noise, the iterations start from a resistant fit instead.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.order import median_abs
from steadfit._base.outliers import NORMAL_MEDIAN
from steadfit.local.engines.engine import Sites
from steadfit.local.ordered.bursts import find_bursts
from steadfit.local.ordered.gross import isolated, least_deviation, local_deviation, running_median
from steadfit.local.ordered.series import in_order
from steadfit.local.smoothing.robustness_rule import CUTOFF, GROSS, HUGE, exact_below, reweigh
from steadfit.local.smoothing.smoother import VARIANCE_SLACK, Smoother

SCALES = ("auto", "global", "local")
_PILOT_ROWS = 192
_REJECTED = 8.0  # Deviations from the resistant fit, at which a row starts with no weight.
_LEAST_WEIGHT = 0.25  # The share of its first weight that a row keeps, so that no window empties.
_FEWEST_FOR_MEDIANS = 12
_GAUSSIAN_REACH = 2.0  # In bandwidths, the radius of a compact kernel that smooths about as much.
_SOFT_PASSES = 3
_SCALE_ROWS = 60  # In a neighbourhood that gives a local scale.
_LOG_MEDIAN = 0.19  # The median of log |z| less its mean, for a normal z that is floored as below.


def robustify(
    smoother: Smoother, iterations: int, sites: Sites | None = None, scale: str = "global"
) -> Smoother:
    """The smoother with its robustness weights. `sites` are the rows', if they are at hand."""
    if not iterations:
        return smoother
    if sites is None and not smoother.interpolates:
        sites = smoother.sites()
    start = cache(lambda: resistant_start(smoother))
    if scale == "global" and (plain := _cleveland(smoother, iterations, sites, start)):
        return plain
    return iterate(smoother.but(robustness=start()), iterations, sites, scale)


def iterate(smoother: Smoother, iterations: int, sites: Sites | None, scale: str) -> Smoother:
    """Iterate from a resistant start. The rows that it accepts always keep a little weight."""
    assert smoother.robustness is not None
    floor = _LEAST_WEIGHT * smoother.robustness**2
    for _ in range(iterations):
        residuals = _residuals(smoother, sites)[0]
        if scale == "local":
            residuals *= np.sqrt(smoother.weights)
            median = NORMAL_MEDIAN * deviations(smoother, residuals, floor == 0)
        else:
            median = np.array(max(median_abs(residuals), _rounding(smoother)))
        with np.errstate(over="ignore"):
            weights = _bisquare(residuals / (CUTOFF * median))
        smoother = smoother.but(robustness=np.maximum(weights, floor))
    return smoother


def _cleveland(
    smoother: Smoother, iterations: int, sites: Sites | None, start: Callable[[], Floats]
) -> Smoother | None:
    """The usual iterations, or None if a gross outlier has led them astray.

    A step in exact data leaves huge residuals too, so the resistant `start` must confirm one.
    """
    full_rank = farthest = 0.0
    for _ in range(iterations):
        residuals, rank = _residuals(smoother, sites)
        median, largest = median_abs(residuals), max(residuals.max(), -residuals.min())
        if median > _rounding(smoother):
            farthest = max(farthest, float(largest) / median)
        if rank < full_rank - 0.5:
            if farthest > GROSS and not start().all():
                return None
            residuals = smoother.y - smoother.values(None).fit
            median = median_abs(residuals)
        full_rank = full_rank or rank
        if not reweigh(residuals, median, smoother.typical, smoother.level):
            break
        smoother = smoother.but(robustness=residuals)
    if farthest > GROSS and smoother.robustness is not None:
        # The last weights may yet empty a neighbourhood, or reject a good part of one.
        rejected = smoother.robustness == 0
        many = max(smoother.neighbours / 4 if smoother.neighbourhood.span else 0, smoother.terms)
        if np.count_nonzero(rejected) > many and not start().all():
            if _residuals(smoother, sites)[1] < full_rank - 0.5:
                return None
            if farthest > HUGE and start()[rejected].sum() > many:
                return None
    return smoother


def resistant_start(smoother: Smoother) -> Floats:
    """Mild bisquare weights, from the rows' distances to a resistant fit."""
    (dimensions, rows), y = smoother.engine.points.shape, smoother.y
    roots, start = np.sqrt(smoother.weights), np.ones(rows)
    if dimensions == 1 and smoother.design is None and rows >= _FEWEST_FOR_MEDIANS:
        order = in_order(smoother.engine.points[0])[0]
        order, scores = _distant(smoother, order)
        start[order] = _bisquare(scores / _REJECTED)
        return start

    # y is first drawn in to fences that no minority can move. Huber's weights then empty nothing.
    low, high = np.quantile(y, [0.15, 0.85])
    pilot = pilot_of(smoother)
    sites = None if pilot.interpolates else pilot.sites()
    fits = y.clip(2 * low - high, 2 * high - low)
    fits -= _residuals(pilot.but(y=fits), sites)[0]
    for _ in range(_SOFT_PASSES):
        sizes = np.abs(roots * (y - fits))
        knee = max(2 * median_abs(sizes), _least(smoother))
        soft = (knee / np.maximum(sizes, knee)) ** 2
        fits = y - _residuals(pilot.but(robustness=np.maximum(soft, 1e-250)), sites)[0]
    residuals = roots * (y - fits)
    return _bisquare(residuals / (_REJECTED * deviations(smoother, residuals)))


def _distant(smoother: Smoother, order: Integers) -> tuple[Integers, Floats]:
    """The rows that stand apart along the one feature, and their scores about a running median."""
    bursts = order[:0]
    while True:
        x, y = smoother.engine.points[0, order], smoother.y[order]
        roots = np.sqrt(smoother.weights[order])
        median, slack = running_median(x, y)
        residuals = y - median
        deviation = np.maximum(local_deviation(roots * residuals), _least(smoother)) / roots
        if len(bursts) or not (found := find_bursts(x, y, deviation)).any():
            break
        bursts, order = order[found], order[~found]  # The median may have followed them.
    scores = residuals / (deviation + slack / 2)
    far = isolated(abs(scores) > _REJECTED / 2, x, y, residuals, scores, np.zeros(len(x), np.bool_))
    return np.append(order[far], bursts), np.append(scores[far], np.full(len(bursts), _REJECTED))


def pilot_of(smoother: Smoother, parameter: str | None = "span") -> Smoother:
    """The smoother without robustness, and with a fairly local `parameter` if none is set yet."""
    plain, rows = smoother.but(robustness=None), len(smoother.y)
    if plain.neighbourhood.span or plain.neighbourhood.bandwidth:
        return plain
    plain = plain.but(span=min(1.0, max(rows**0.6, 12 * smoother.terms) / rows))
    if parameter != "bandwidth":
        return plain
    sample = np.ascontiguousarray(plain.engine.points[:, :: 1 + rows // _PILOT_ROWS])
    radius = float(np.median(plain.radius(plain.engine.arrange(sample.T)[1])))
    if plain.neighbourhood.kernel == "gaussian":
        radius /= _GAUSSIAN_REACH
    return plain.but(span=None, bandwidth=radius) if radius else plain


def deviations(smoother: Smoother, residuals: Floats, is_gross: Booleans | None = None) -> Floats:
    """The noise's deviation around each row, in a way that outliers hardly move."""
    (dimensions, rows), least = smoother.engine.points.shape, _least(smoother)
    if dimensions == 1:
        order, local = in_order(smoother.engine.points[0])[0], np.empty(rows)
        gross = None if is_gross is None else is_gross[order]
        local[order] = local_deviation(residuals[order], gross)
        return np.maximum(local, least)
    middle = max(median_abs(residuals), least)
    logs = averager(smoother, np.log(np.abs(residuals / middle).clip(0.05, 50)))
    if not has_gaussian_bandwidth(smoother) or rows < _SCALE_ROWS**2:
        span = min(max(_SCALE_ROWS, math.sqrt(rows)) / rows, 1.0)
        logs = logs.but(kernel="tricube", span=span, bandwidth=None)
    local = middle / NORMAL_MEDIAN * np.exp(logs.values(None).fit + logs.level + _LOG_MEDIAN)
    return np.asarray(np.maximum(local, least))


def averager(smoother: Smoother, values: Floats) -> Smoother:
    """A smoother that takes plain local means of other values on the same rows."""
    slack = VARIANCE_SLACK if smoother.interpolates else 0.0
    plain = smoother.but(design=None, intercept=True, degree=0, alpha=0.0, robustness=None)
    return plain.with_y(values, np.ones(len(values))).but(absolute=0.0, relative=slack)


def has_gaussian_bandwidth(smoother: Smoother) -> bool:
    """Whether its neighbourhood is the one that takes linear time in a few dimensions."""
    return smoother.neighbourhood.kernel == "gaussian" and bool(smoother.neighbourhood.bandwidth)


def for_residuals(smoother: Smoother) -> Smoother:
    """The smoother, with its tolerance tightened until its errors are small beside the noise."""
    if not smoother.interpolates:
        return smoother
    pilot = np.arange(0, len(smoother.y), 1 + len(smoother.y) // _PILOT_ROWS)
    fits = smoother.fit(smoother.sites_at(pilot)).fit
    noise = median_abs(smoother.y[pilot] - fits)
    return smoother.but(absolute=min(smoother.tolerance.absolute, 0.03 * noise))


def _residuals(smoother: Smoother, sites: Sites | None) -> tuple[Floats, float]:
    """The residuals at the rows, and the sum of the ranks at their distinct points."""
    fits = for_residuals(smoother).values(None) if sites is None else smoother.fit_strictly(sites)
    ranks, residuals = fits.results.rank, fits.fit
    np.subtract(smoother.y, residuals, out=residuals)
    return residuals, float((ranks.round() if sites is None else ranks).sum())


def _bisquare(u: Floats) -> Floats:
    """(1 − u²)², or zero, in place."""
    reweigh(u, 1 / CUTOFF, 0.0, 0.0)
    return u


def _rounding(smoother: Smoother) -> float:
    """The median absolute residual that rounding alone can leave."""
    return exact_below(smoother.typical, smoother.level) + 1e-300


def _least(smoother: Smoother) -> float:
    return max(float(least_deviation(smoother.y)), _rounding(smoother))
