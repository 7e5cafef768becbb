"""How the columns are scaled before distances are taken."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats

METRICS = ("standard", "euclidean", "learned")

_BOUNDLESS = 2.0**40  # Ranges: in so long a scale, a column adds less than rounding to a distance.


class Scaling(NamedTuple):
    """The engines' points are (X − centre) × factors. One unit of a scaled column is `unit` long.

    Where every column shares one scale, the factor is a power of two and `unit` carries the scale,
    so that no rounding comes between tied distances.
    """

    centre: Floats
    factors: Floats
    unit: float

    def points(self, X: Floats) -> Floats:
        points = X - self.centre
        points *= self.factors
        return points


def scaling_for(X: Floats, scales: Floats) -> Scaling:
    """The scaling in which each column is divided by its scale.

    A column of infinite scale takes no part in distances, but keeps its place in the polynomial.
    """
    if scales.min() == scales.max() and scales[0] < math.inf:
        factor = power_of_two(X)
        return Scaling(
            np.zeros(len(scales)), np.full(len(scales), factor), float(scales[0] * factor)
        )
    if scales.max() == math.inf:
        ranges = np.ptp(X, axis=0)
        scales = np.where(np.isinf(scales) & (ranges > 0), _BOUNDLESS * ranges, scales)
    sample = np.sort(X[:: 1 + len(X) // 256], axis=0)
    return Scaling(sample[len(sample) // 2].copy(), 1 / scales, 1.0)


def power_of_two(values: Floats) -> float:
    """An exact factor that keeps high powers of the values' differences from overflowing."""
    exponent = math.frexp(float(values.max()) / 2 - float(values.min()) / 2)[1]
    return 1.0 if abs(exponent) < 32 else math.ldexp(1.0, max(-1022, min(-exponent, 1022)))


def trimmed_deviations(X: Floats) -> Floats:
    """Each column's standard deviation less a tenth of the values at each end, as R's `loess` does.

    The plain one stands in where that is zero, and a constant column gets infinity.
    """
    trim, scales = math.ceil(0.1 * len(X)), np.full(X.shape[1], math.inf)
    for j, column in enumerate(X.T):
        ordered = np.sort(column)
        for kept in (ordered[trim:-trim], ordered):
            if len(kept) > 1 and (width := kept[-1] - kept[0]) > 0:
                scales[j] = width * np.std((kept - kept[0]) / width, ddof=1)
                break
    return scales
