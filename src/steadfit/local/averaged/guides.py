"""The guides to a quantile's curve: the middle of y and its spread, which all the rows inform."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.cleaning import Rows
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.ordered.correlation import INDEPENDENT
from steadfit.local.stacks.arrays import run_sums
from steadfit.local.stacks.branches import PerSeries

CHOSEN, SHAPE = slice(1, 3), slice(0, 2)  # The degrees for a curve, and for what changes slowly.
ROUNDING = 1e-12  # The least spread, for y of size 1.
_LARGEST_SIZE = 4.0  # In spreads: a residual counts for no more in the spread.


class Guides(NamedTuple):
    """What all the quantiles of one set of rows share."""

    rows: Rows
    starts: Integers  #: Each cell's first row.
    weights: Floats  #: Each cell's weight,
    counts: Floats  #: and the number of equal rows that would be worth as much.
    shares: Floats  #: Below 1 where tied rows share an error, which their number cannot remove.
    middle: Fitted
    spread: Blend  #: Of the logarithm of the residuals' size.

    @property
    def votes(self) -> Floats:
        """The cells' weights in a curve."""
        return self.weights * self.shares

    def means(self, values: Floats | Booleans) -> Floats:
        """Each cell's mean of values that belong to the rows."""
        weighted = values if self.rows.weights is None else values * self.rows.weights
        return run_sums(weighted, self.starts) / self.weights

    def at_rows(self, values: Floats) -> Floats:
        """A curve through values at the cells, at the rows."""
        curve = self.middle._replace(blend=self.middle.blend._replace(eta=values))
        return curve.mean_at(self.rows.x)

    def average(self, means: Floats, variance: PerSeries, degrees: slice) -> Blend:
        """The curve of cells' means, for rows whose values all have this variance."""
        variances = variance * self.middle.correlation.long_run / self.counts
        return blend(self.middle.ladder, means, self.votes, variances, INDEPENDENT, degrees)


def find_guides(rows: Rows, middle: Fitted) -> Guides:
    """For a y of size 1 or so. A precision weights a row's loss by its square root."""
    weights = precisions = middle.cells.rows
    starts = (weights.cumsum(axis=0) - weights).astype(np.int64)
    if rows.weights is not None:
        roots = np.sqrt(rows.weights)
        precisions, weights = run_sums(rows.weights, starts), run_sums(roots, starts)
        rows = rows._replace(weights=roots)
    shares = middle.cells.weights / precisions
    counts = shares * weights**2 / precisions
    guides = Guides(rows, starts, weights, counts, shares, middle, middle.blend)

    # Logarithms find the spread over any range, and a step of scoring then makes it efficient.
    sizes = np.maximum(np.abs(rows.y - middle.mean_at(rows.x)), ROUNDING)
    logs = np.log(sizes)
    rough = guides.average(guides.means(logs), _variance(logs), SHAPE).eta
    relative = np.minimum(sizes / np.exp(guides.at_rows(rough)), 2 * _LARGEST_SIZE)
    typical = relative.mean(axis=0)
    response = rough + np.log(typical) + guides.means(relative / typical - 1)
    spread = guides.average(response, _variance(relative / typical), CHOSEN)
    spread = spread._replace(eta=spread.eta.clip(logs.min(axis=0), logs.max(axis=0)))
    return guides._replace(spread=spread)


def _variance(values: Floats) -> PerSeries:
    """That of the noise in values along x, from the steps between neighbours."""
    return np.mean((values[1:] - values[:-1]) ** 2, axis=0) / 2 + ROUNDING
