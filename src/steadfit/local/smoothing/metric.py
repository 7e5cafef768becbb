"""How the columns are scaled before distances are taken."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, filled
from steadfit._base.order import extremes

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
        """It may be X itself, and so is not to be changed."""
        if not any(self.centre.tolist()) and set(self.factors.tolist()) == {1.0}:
            return X
        points = X - self.centre
        points *= self.factors
        return points


def scaling_for(X: Floats, scales: Floats) -> Scaling:
    """The scaling in which each column is divided by its scale.

    A column of infinite scale takes no part in distances, but keeps its place in the polynomial.
    """
    distinct = set(scales.tolist())
    if len(distinct) == 1 and math.inf not in distinct:
        factor = power_of_two(X)
        factors = filled(len(scales), factor)
        return Scaling(np.zeros(len(scales)), factors, distinct.pop() * factor)
    if math.inf in distinct:
        ranges = np.ptp(X, axis=0)
        scales = np.where(np.isinf(scales) & (ranges > 0), _BOUNDLESS * ranges, scales)
    sample = np.sort(X[:: 1 + len(X) // 256], axis=0)
    return Scaling(sample[len(sample) // 2].copy(), 1 / scales, 1.0)


def power_of_two(values: Floats) -> float:
    """An exact factor that keeps high powers of the values' differences from overflowing."""
    low, high = extremes(values)
    exponent = math.frexp(high / 2 - low / 2)[1]
    return 1.0 if abs(exponent) < 32 else math.ldexp(1.0, max(-1022, min(-exponent, 1022)))


def trimmed_deviations(X: Floats) -> Floats:
    """Each column's standard deviation less a tenth of the values at each end, as R's `loess` does.

    The plain one stands in where that is zero, and a constant column gets infinity.
    """
    trim, ordered = math.ceil(0.1 * len(X)), X.T.copy()
    ordered.sort()
    scales = _deviations(ordered[:, trim:-trim])
    if not scales.all():
        scales = np.where(scales > 0, scales, _deviations(ordered))
        scales[scales == 0] = math.inf
    return scales


def _deviations(ordered: Floats) -> Floats:
    """Of each sorted line, worked out in units of its range so that no square overflows."""
    count = ordered.shape[1]
    if count < 2:
        return np.zeros(len(ordered))
    shares = ordered - ordered[:, :1]
    widths = shares[:, -1].copy()
    shares /= np.where(widths > 0, widths, 1.0)[:, None]
    shares -= shares.sum(axis=1, keepdims=True) / count
    return np.asarray(widths * np.sqrt(np.einsum("ij,ij->i", shares, shares) / (count - 1)))
