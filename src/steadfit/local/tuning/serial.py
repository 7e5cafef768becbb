"""Serial correlation in the noise of a smoother that has one feature."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.ordered.correlation import Correlation, find_correlation
from steadfit.local.ordered.series import pool_cells, pool_ties, squares_of
from steadfit.local.smoothing.smoother import Smoother

_CELLS = 400
_FEWEST_POINTS = 6
_HUGE = 1e120  # Of y's usual size. Its square is still a float.
_SQUARES = 30  # The degrees of freedom behind each local variance, at the least.


class Serial(NamedTuple):
    """`correlation` holds multiples of `variance`, which is that of a row of unit weight."""

    correlation: Correlation
    variance: float
    rows: float  # In a cell.

    def effective(self, leverage: Floats) -> Floats:
        """The variance that independent rows would need to give a fit of this leverage its own."""
        return np.asarray(self.variance * self.correlation.inflation(self.rows * leverage))


def find_serial(smoother: Smoother, setting: str | None) -> Serial | None:
    """The correlation along the one feature, among the rows that robustness has not rejected."""
    if setting is None or len(smoother.engine.points) > 1 or smoother.design is not None:
        return None
    smoother.require_squares()
    x, weights, unit = smoother.engine.points[0], smoother.weights, smoother.typical or 1.0
    y = smoother.y.clip(-_HUGE * unit, _HUGE * unit) / unit
    rows = np.arange(len(x)) if smoother.is_linear else x.argsort()
    if smoother.robustness is not None:
        rows = rows[smoother.robustness[rows] > 0]
    series = pool_ties(x[rows], y[rows], weights[rows])
    if len(series.x) < _FEWEST_POINTS:
        return None
    cells = pool_cells(series, _CELLS)
    squares = squares_of(series, cells)
    if not 1e-20 < squares.mean < 1e200:  # No noise, or none beside one huge y.
        return None
    count = len(cells.x)
    half = min(round(count * max(_SQUARES / squares.freedom.sum(), 0.06)), (count - 1) // 2)
    window = np.bartlett(2 * half + 3)[1:-1]
    sums = np.convolve(squares.values * squares.freedom, window, "same")
    local = np.maximum(sums / np.convolve(squares.freedom, window, "same"), 1e-6 * squares.mean)
    correlation = find_correlation(cells, local / cells.weights, setting)
    if not correlation.is_found:
        return None
    return Serial(correlation, squares.mean * smoother.typical**2, len(rows) / count)
