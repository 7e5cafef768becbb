"""How far a new row may fall from the true line.

The answer comes from the residuals themselves, since heavy tails reach further than a scale
suggests. Where their size plainly changes with the fit, it follows a broken line through the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from steadfit._base.inputs import Floats
from steadfit._base.outliers import NORMAL_MEDIAN, ranked_sizes
from steadfit.linear.data.rows import ONES, Rows

#: The levels at which the absolute residuals are kept, the median first.
LEVELS = np.array(
    [0.5, 0.1, 0.25, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999, 0.9999]
)
#: The most rows that are consulted: 26 of them lie beyond the last level.
_MOST_ROWS = 1 << 18
_RUN = 61  # Rows are sampled in runs of a prime length, which no usual period follows.
_FEWEST_ROWS, _MOST_KNOTS = 30, 12
_CHANCE = 0.01  # That of finding a trend in noise that has none.
_CLIP = 3.5  # A residual counts for at most this many times the mean size near it.
_STEPS = 12
_LEAST_GAP = 0.01  # Of their range. Knots that nearly meet would give a slope that is all noise.
_FLAT = 1e-9  # Of a typical residual. Fits that differ by less differ by rounding.
EXACT = 1e-12  # In y's spreads. Smaller residuals are rounding.
_LEAST_FACTOR = 1e-3  # Of a typical residual. A knot among exact rows must still divide.


class Residuals(NamedTuple):
    """Some rows' fitted values and residuals, in the coordinates of y, before any precision."""

    fitted: Floats
    residuals: Floats
    weights: Floats  #: Empty for ones.
    spreads: Floats = ONES  #: The sizes that precisions imply, up to a factor.


class Noise(NamedTuple):
    """The sizes of new residuals: `quantiles` at `LEVELS`, times a line through some knots."""

    quantiles: Floats
    scale: float  #: Stands in for the tail where rows are few.
    knots: Floats | None = None  #: Fitted values, in rising order.
    factors: Floats | None = None

    def margin(self, fitted: Floats, weight: float, rank: int, level: float) -> Floats | float:
        """The distance from the true line within which a share `level` of new rows fall.

        Student's t fills in between the quantiles and carries on past the last.
        """
        freedom, order = weight - rank, LEVELS.argsort()
        levels = np.minimum(LEVELS, weight / (weight + 1))[order]
        scales = self.quantiles[order] / stdtrit(freedom, (1 + levels) / 2)
        observed = float(np.interp(level, levels, scales) * np.sqrt(weight / freedom))
        trust = min(1.0, weight * (1 - level) / 5)
        reach = max(observed, trust * observed + (1 - trust) * self.scale)
        margin = float(stdtrit(freedom, (1 + level) / 2) * reach)
        if self.knots is None or self.factors is None:
            return margin
        return margin * _broken_line(fitted, self.knots, self.factors)


def sample_residuals(rows: Rows, theta: Floats, count: int) -> Residuals:
    """This piece's part of a sample from `count` rows."""
    residuals, y, weights, multipliers = (
        rows.residuals(theta),
        rows.y,
        rows.weights,
        rows.multipliers,
    )
    step = -(-count // _MOST_ROWS)
    if step == 1 and weights is None and multipliers is None:
        return Residuals(y - residuals, residuals.copy(), ONES)
    pattern = np.arange(_RUN * step) < _RUN
    kept = np.tile(pattern, rows.count // len(pattern) + 1)[: rows.count]
    if weights is not None:
        kept &= weights > 0
    residuals, y = residuals[kept], y[kept]
    spreads = ONES
    if multipliers is not None:
        spreads = 1 / multipliers[kept]
        residuals, y = residuals * spreads, y * spreads
    return Residuals(y - residuals, residuals, ONES if weights is None else weights[kept], spreads)


def measure_noise(sample: Residuals, origin: float, unit: float, scale: float | None) -> Noise:
    """`scale` is the fit's own, in y's units, unless precisions have changed what that means."""
    fitted, sizes, weights = sample.fitted, np.abs(sample.residuals), sample.weights
    weights = weights if len(weights) == len(sizes) else np.ones(len(sizes))
    weight, uneven = float(weights.sum()), None if (weights == 1).all() else weights
    if not weight:
        return Noise(np.zeros(len(LEVELS)), scale or 0.0)
    # A new value falls below the k-th of n with probability k/(n + 1).
    positions = np.minimum(LEVELS * (weight + 1), weight) - 0.5
    quantiles = ranked_sizes(sizes, uneven, positions)
    spreads, trend = sample.spreads, None
    if len(spreads):  # Precisions tell how the noise varies, however few the rows.
        trend = _trend(fitted, spreads, weights, float(np.median(spreads)))
    if trend is None and weight >= _FEWEST_ROWS:
        trend = _trend(fitted, sizes, weights, quantiles[0])
    if trend is None:
        return Noise(
            quantiles * unit, quantiles[0] * unit / NORMAL_MEDIAN if scale is None else scale
        )
    knots, factors = trend
    quantiles = ranked_sizes(sizes / _broken_line(fitted, knots, factors), uneven, positions) * unit
    return Noise(quantiles, quantiles[0] / NORMAL_MEDIAN, knots * unit + origin, factors)


def _trend(
    fitted: Floats, sizes: Floats, weights: Floats, typical: float
) -> tuple[Floats, Floats] | None:
    """Knots along the fit and the mean size of a residual at each, unless those are alike."""
    weight, low = weights.sum(), fitted.min()
    count = int(np.clip(round(weight ** (1 / 3) / 2), 2, _MOST_KNOTS))
    positions = (np.arange(count) + 0.5) / count * weight
    knots = low + ranked_sizes(fitted - low, None if (weights == 1).all() else weights, positions)
    gap = _LEAST_GAP * (knots[-1] - knots[0]) + _FLAT * typical
    knots = knots[np.append(True, np.diff(knots) > gap)]
    if len(knots) < 2 or typical < EXACT:
        return None
    place = np.interp(fitted, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(np.int64), len(knots) - 2)
    upper = weights * (place - left)

    def gather(values: Floats | float) -> Floats:
        """The sum for each knot, to which a row gives as much as it is near."""
        below = np.bincount(left, (weights - upper) * values, len(knots))
        return np.asarray(below + np.bincount(left + 1, upper * values, len(knots)))

    masses, clipped = gather(1.0), np.minimum(sizes, _CLIP * typical)
    mean = weights @ clipped / weight
    variance = weights @ (clipped - mean) ** 2 / weight
    # Neighbouring knots share rows, which leaves each mean with about 3/4 of the usual variance.
    between = (gather(clipped - mean) ** 2 / masses).sum()
    if between <= 0.75 * variance * chdtri(len(knots) - 1, _CHANCE):
        return None
    factors = np.full(len(knots), mean)
    for _ in range(_STEPS):
        ratios = np.minimum(sizes / _broken_line(fitted, knots, factors), _CLIP)
        factors = np.maximum(factors * gather(ratios) / masses, _LEAST_FACTOR * typical)
    return knots, factors / mean


def _broken_line(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """Straight on beyond the ends, but never below half of an end's height."""
    line = np.interp(x, knots, heights)
    for end, inner, beyond in ((0, 1, x < knots[0]), (-1, -2, x > knots[-1])):
        slope = (heights[end] - heights[inner]) / (knots[end] - knots[inner])
        line[beyond] += np.maximum(slope * (x[beyond] - knots[end]), -heights[end] / 2)
    return np.asarray(line)
