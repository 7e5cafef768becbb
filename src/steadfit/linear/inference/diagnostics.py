"""What the residuals of a robust fit say: their spread, the outliers, and a robust R²."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from steadfit._base.inputs import Booleans, Floats
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load_first, spread, total
from steadfit._base.outliers import NORMAL_MEDIAN, is_outlier
from steadfit.linear.data.blocks import weights_at
from steadfit.linear.data.rows import Data, Rows
from steadfit.losses import bisquare_weight

#: The bisquare's cut-off, in scales, for 95% efficiency.
BISQUARE_95 = 4.685061
_CONSISTENCY = 1.207617  # E[w(Z)]/E[Z²·w(Z)] for that bisquare's weight w and a normal Z.

#: The levels at which the absolute residuals are kept, the median first.
LEVELS = np.array(
    [0.5, 0.1, 0.25, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999, 0.9999]
)


class Spread(NamedTuple):
    """The size of the residuals, in the frame's units."""

    deviation: float  #: The normalised median absolute residual, or zero if that is rounding.
    quantiles: Floats | None  #: The absolute residuals at `LEVELS`.


def measure_spread(data: Data, theta: Floats, with_quantiles: bool) -> Spread:
    """The quantiles serve prediction intervals, and cost a sort."""
    quantiles = data.sizes(theta, _positions(data.weight)) if with_quantiles else None
    deviation = data.deviation(theta) if quantiles is None else quantiles[0] / NORMAL_MEDIAN
    return Spread(float(deviation) * bool(deviation > data.frame.least_scale(theta)), quantiles)


def _positions(weight: float) -> Floats:
    """A new value falls below the k-th of n with probability k/(n + 1)."""
    return np.asarray(np.minimum(LEVELS * (weight + 1), weight) - 0.5)


def noise_margin(quantiles: Floats, scale: float, weight: float, rank: int, level: float) -> float:
    """The distance from the true line within which a share `level` of new rows fall.

    It comes from the residuals themselves, since heavy tails reach further than the scale
    suggests. Student's t fills in between their quantiles and carries on past the last.
    """
    freedom, order = weight - rank, LEVELS.argsort()
    levels = np.minimum(LEVELS, weight / (weight + 1))[order]
    scales = quantiles[order] / stdtrit(freedom, (1 + levels) / 2) * np.sqrt(weight / freedom)
    observed = float(np.interp(level, levels, scales))
    # A few residuals say little about the tail, so the scale stands in for the rows beyond them.
    trust = min(1.0, weight * (1 - level) / 5)
    reach = max(observed, trust * observed + (1 - trust) * scale)
    return float(stdtrit(freedom, (1 + level) / 2) * reach)


def flag(rows: Rows, theta: Floats, deviation: float) -> Booleans:
    """The outliers among `rows`, given the deviation of all the data."""
    frame = rows.frame
    residuals = rows.residuals(theta) * frame.unit
    return is_outlier(
        residuals, rows.target, rows.weights, deviation * frame.unit, frame.noise(theta)
    )


def variation(rows: Rows, theta: Floats, scale: float) -> Floats:
    """Σv, Σvy, Σvy² and Σvr², where v is a row's weight times its residual's bisquare weight."""
    cutoff = max(BISQUARE_95 * scale, 4 * rows.frame.least_scale(theta))
    return _variation(rows.residuals(theta), rows.y, rows.compiled_weights, cutoff)


def r_squared(sums: Floats, intercept: bool) -> float:
    """The robust R² of Renaud and Victoria-Feser (2010), as in `lmrob`, from `variation`."""
    weight, linear, squares, unexplained = sums.tolist()
    explained = squares - (linear**2 / weight if intercept and weight else 0.0) - unexplained
    if unexplained <= 1e-24 * weight:
        return 1.0
    return float(max(explained, 0.0) / (max(explained, 0.0) + _CONSISTENCY * unexplained))


@compiled
def _variation(residuals: Floats, y: Floats, weights: Floats, cutoff: float) -> Floats:
    a = b = c = d = spread(0.0)
    for i in range(0, len(y), WIDTH):
        left = len(y) - i
        weight = weights_at(weights, i, left)
        residual, value = load_first(residuals, i, left), load_first(y, i, left)
        weight *= bisquare_weight(residual * (1.0 / cutoff))
        a, b = a + weight, b + weight * value
        c, d = c + weight * value * value, d + weight * residual * residual
    sums = np.zeros(4)
    sums[0], sums[1], sums[2], sums[3] = total(a), total(b), total(c), total(d)
    return sums
