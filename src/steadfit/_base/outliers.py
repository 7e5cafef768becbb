"""The one definition of an outlier, and the robust measures of size that it rests on.

A residual is an outlier when it lies beyond 3 robust standard deviations, which are the median
absolute residual over Φ⁻¹(0.75), and also beyond what rounding could have made.
"""

import numpy as np

from steadfit._base.inputs import Booleans, Floats, frozen
from steadfit._base.jit import compiled
from steadfit._base.order import median_abs

#: Φ⁻¹(0.75): the median absolute value of a standard normal variable.
NORMAL_MEDIAN = 0.6744897501960817
EPSILON = float(np.finfo(np.float64).eps)
#: A position this near to where two rows meet, along their cumulative weight, lies between them.
SLACK = 1e-12
#: In robust standard deviations.
CUTOFF = 3.0
_ROUNDING = 64 * EPSILON


def flag_outliers(residuals: Floats, y: Floats, weights: Floats | None = None) -> Booleans:
    """Which rows are outliers, for any model of `y`. Weights count as repeated rows."""
    centre, spread = centre_and_spread(y if weights is None else y[weights > 0])
    noise = rounding_noise(float(centre), float(spread))
    return is_outlier(
        residuals, y, weights, max(CUTOFF * robust_deviation(residuals, weights), noise)
    )


def is_outlier(
    residuals: Floats, y: Floats, weights: Floats | None, cutoff: float, unit: float = 1.0
) -> Booleans:
    """`flag_outliers` for some rows, given the cut-off. It and the residuals are in `unit`s."""
    flags = np.empty(len(y), np.bool_)
    _flag(frozen(residuals), frozen(y), float(cutoff), _ROUNDING / unit, flags)
    return flags if weights is None else flags & (weights > 0)


@compiled
def _flag(residuals: Floats, y: Floats, cutoff: float, rounding: float, flags: Booleans) -> None:
    for i in range(len(flags)):
        flags[i] = (abs(residuals[i]) > cutoff) & (abs(residuals[i]) > rounding * abs(y[i]))


def rounding_noise(size: float, spread: float) -> float:
    """The largest residual that rounding explains, in values of this size and spread."""
    return _ROUNDING * abs(size) + 1e-10 * spread


def robust_deviation(residuals: Floats, weights: Floats | None = None) -> float:
    """The normalised median absolute residual."""
    if weights is None:
        return median_abs(residuals) / NORMAL_MEDIAN
    middle = ranked_sizes(residuals, weights, np.array([weights.sum() / 2]))
    return float(middle[0]) / NORMAL_MEDIAN


def ranked_sizes(values: Floats, weights: Floats | None, positions: Floats) -> Floats:
    """The absolute values found at `positions` along their cumulative weight, smallest first."""
    sizes = np.abs(values)
    if weights is None:
        sizes.sort()
        lower, upper = np.ceil(positions).astype(np.int64) - 1, positions.astype(np.int64)
    else:
        sizes, weights = sizes[weights > 0], weights[weights > 0]
        order = sizes.argsort()
        sizes, cumulative = sizes[order], weights[order].cumsum()
        lower, upper = cumulative.searchsorted(np.outer([1 - SLACK, 1 + SLACK], positions))
    return np.asarray(sizes.take(lower, mode="clip") / 2 + sizes.take(upper, mode="clip") / 2)


def centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    """Each column's middle value, and the middle of its distances from that, zeros left out.

    No minority of huge values moves either, and only a constant column has no spread.
    """
    count = len(values)
    centre = np.sort(values, axis=0)[(count - 1) // 2]
    distances = np.abs(values - centre)
    distances.sort(axis=0)
    if count > 1 and np.count_nonzero(distances[1]) == distances[1].size:  # No centre is tied.
        return centre, distances[count // 2]
    middle = ((distances == 0).sum(axis=0) + count - 1) // 2
    columns = (np.arange(values.shape[1]),) if values.ndim == 2 else ()
    return centre, distances[(middle, *columns)]
