"""The rules of Cleveland's robustness passes, compiled so that a driver of many series has them."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load_first, store_first
from steadfit.losses import bisquare_weight

USUAL_ITERATIONS = 3
CUTOFF = 6.0  # Median absolute residuals, at which a row's weight reaches zero.
#: Median absolute residuals, from which an outlier can empty a neighbourhood, and from which it
#: is not ordinary data, on which the result must equal Cleveland's whatever it is.
GROSS, HUGE = 60.0, 1000.0
_ROUNDING, _LEVEL_ROUNDING = 1e-10, 4e-15  # A fit's error, as shares of y's spread and its level.


def exact_below(typical: float, level: float) -> float:
    """The median absolute residual that rounding alone can leave."""
    return (_ROUNDING * typical + _LEVEL_ROUNDING * abs(level)) / CUTOFF


_exact_below = inner(exact_below)


@compiled
def reweigh(residuals: Floats, median: float, typical: float, level: float) -> bool:
    """Replace residuals by their bisquare weights, given the median of their sizes.

    Returns False, and changes nothing, if they are mostly rounding: the fit is then exact.
    """
    if not median > _exact_below(typical, level):
        return False
    scale = 1.0 / (CUTOFF * median)
    for i in range(0, len(residuals), WIDTH):
        residual = load_first(residuals, i, len(residuals) - i)
        store_first(residuals, i, bisquare_weight(residual * scale), len(residuals) - i)
    return True


def usual_iterations(y: Floats) -> int:
    """Three, unless y has two values or mostly one: all the others would count as outliers."""
    return 0 if is_lumpy(np.require(y, np.float64, ["C", "W"])) else USUAL_ITERATIONS


@compiled
def is_lumpy(y: Floats) -> bool:
    """Whether y has exactly two values, or one that fills half of it but not all."""
    # Misra and Gries: two counters end up holding every value that fills more than a third.
    one, other, ones, others = 0.0, 0.0, 0, 0
    for i in range(len(y)):
        if y[i] == one or (not ones and y[i] != other):
            one, ones = y[i], ones + 1
        elif y[i] == other or not others:
            other, others = y[i], others + 1
        else:
            ones, others = ones - 1, others - 1
    ones = others = 0
    for i in range(len(y)):
        ones, others = ones + (y[i] == one), others + (y[i] == other != one)
    most = max(ones, others)
    return most < len(y) and (ones + others == len(y) or 2 * most >= len(y))
