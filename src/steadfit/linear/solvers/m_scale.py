"""The bisquare's M-scale: the cut-off at which the rows' losses χ, each 0 to 1, have some sum."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load_first, spread, total, where
from steadfit._base.outliers import SLACK
from steadfit.linear.data.blocks import weights_at
from steadfit.losses import bisquare_value, bisquare_weight

# Bounds on a step's relative change in 1/cutoff², for a guess with all the rows on one side.
_LEAST_CHANGE, _MOST_CHANGE = -0.9, 1e4
_STEPS = 2000  # Enough to cross the whole range of floats by such steps.


@inner
def bisquare_sums(
    residuals: Floats, weights: Floats, cutoff: float, least: float
) -> tuple[float, float, float]:
    """Σwχ(u) and Σwuχ′(u)/6 for u = r/cutoff, and the weight of the residuals beyond `least`."""
    values = slopes = beyond = spread(0.0)
    inverse = 1.0 / cutoff
    for i in range(0, len(residuals), WIDTH):
        left = len(residuals) - i
        weight, size = weights_at(weights, i, left), abs(load_first(residuals, i, left))
        u = min(size * inverse, 1.0)
        values += weight * bisquare_value(u)
        slopes += weight * u * u * bisquare_weight(u)
        beyond += where(size < least, 0.0, weight)
    return total(values), total(slopes), total(beyond)


@compiled
def m_scale(
    residuals: Floats, weights: Floats, target: float, guess: float, least: float, tol: float
) -> float:
    """The cut-off at which Σwχ(r/cutoff) = `target`, or `least` if that is larger.

    The sum is concave in 1/cutoff², so Newton's method in that variable closes in from one side.
    """
    cutoff = guess
    for _ in range(_STEPS):
        value, slope, beyond = bisquare_sums(residuals, weights, cutoff, least)
        if beyond <= target * (1 + SLACK):
            return least
        if np.isnan(value):
            return np.inf
        change = (target - value) / (3.0 * slope) if value != target else 0.0
        cutoff /= np.sqrt(1.0 + min(max(change, _LEAST_CHANGE), _MOST_CHANGE))
        if abs(change) <= tol:
            break
    return max(cutoff, least)
