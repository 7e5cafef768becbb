"""Rows along one feature, pooled: first where they tie, and then into cells of neighbours."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.jit import compiled
from steadfit._base.order import sort_with_order

_EVERY_POINT = 2.5  # Pooling fewer points than this to a cell would save little.
_TIED = 1e-9  # Of the usual spread of x. Across a smaller step, a slope would be rounding error.
_OVERLAP = 1.94  # Pseudo-residuals share their rows, and so are worth this many times fewer.
_COPIES = 1e-3  # Tied rows that differ by this share of the variance are copies, not replicates.


class Series(NamedTuple):
    """Distinct x in ascending order, each with the weighted mean of its rows' y."""

    x: Floats
    y: Floats
    weights: Floats
    rows: Floats  # How many rows each point holds,
    within: Floats  # and their weighted sum of squares about its mean.


class Cells(NamedTuple):
    """Runs of neighbouring points, each at its weighted mean x and y."""

    x: Floats
    y: Floats
    weights: Floats
    rows: Floats
    points: Floats  # How many points each cell holds,
    starts: Integers  # and the first of them.

    def total(self, values: Floats) -> Floats:
        """Each cell's sum of values that belong to the points."""
        return np.add.reduceat(values, self.starts)


class Squares(NamedTuple):
    """Each cell's estimate of the variance of a row of weight 1, and its degrees of freedom."""

    values: Floats
    freedom: Floats

    def over(self, variances: Floats) -> "Squares":
        """As multiples of `variances`."""
        return Squares(self.values / variances, self.freedom)

    @property
    def mean(self) -> float:
        """The estimate for noise that is the same everywhere."""
        return float(self.values @ self.freedom / self.freedom.sum())


def in_order(x: Floats) -> tuple[Integers, Floats]:
    """The order of x, and x in it. Ties are shuffled, or a table sorted by y would show runs."""
    order, ordered = sort_with_order(x)
    if (ordered[1:] == ordered[:-1]).any():
        ranks = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
        draws = np.random.default_rng(0).random(len(x))
        order = order[sort_with_order(ranks + draws / 2)[0]]
    return order, ordered


def pool_ties(x: Floats, y: Floats, weights: Floats | None) -> Series:
    """The series of rows that are sorted by x."""
    ones, is_new = np.ones(len(x)), x[1:] != x[:-1]
    if is_new.all():
        return Series(x, y, ones if weights is None else weights, ones, np.zeros(len(x)))
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    rows, weights = np.diff(starts, append=len(x)), ones if weights is None else weights
    mass = np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * y, starts) / mass
    within = np.add.reduceat(weights * (y - means.repeat(rows)) ** 2, starts)
    return Series(x[starts], means, mass, rows.astype(np.float64), within)


def pool_cells(series: Series, size: int, details: Integers | None = None) -> Cells:
    """About `size` cells of equal numbers of points, split further where the points are sparse.

    Towards any of the points in `details`, the cells shrink to one point each.
    """
    x, count = series.x, len(series.x)
    if count <= _EVERY_POINT * size:
        starts = np.arange(count)
    else:
        starts = np.arange(0, count, -(-count // size))
        widths = x[np.append(starts[1:], count) - 1] - x[starts]
        edges = np.linspace(x[0], x[-1], size, endpoint=False)
        splits = x.searchsorted(edges)
        is_wide = widths[starts.searchsorted(splits, "right") - 1] > 2 * (edges[1] - edges[0])
        starts = np.union1d(starts, splits[is_wide])
    if details is not None:
        steps = np.unique(np.geomspace(1, 4 * count / size, 40).astype(np.int64))
        starts = np.union1d(starts, (details[:, None] + np.r_[-steps, 0, steps]).clip(0, count - 1))
    spread = x[-1 - count // 4] - x[count // 4]
    starts = starts[(x[starts] - x[starts - 1] > _TIED * spread) | (starts == 0)]
    weights = np.add.reduceat(series.weights, starts)
    points = np.diff(starts, append=count)
    centres = np.add.reduceat(series.weights * x, starts) / weights
    return Cells(
        centres.clip(x[starts], x[starts + points - 1]),
        np.add.reduceat(series.weights * series.y, starts) / weights,
        weights,
        np.add.reduceat(series.rows, starts),
        points.astype(np.float64),
        starts,
    )


def pseudo_squares(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Each point's estimate of σ², from its distance to the line through its two neighbours.

    These are the pseudo-residuals of Gasser, Sroka and Jennen-Steinmetz (1986), which need no
    fitted curve. The end points repeat their neighbours'.
    """
    squares = np.empty(len(x))  # NumPy's pages are quicker to fill than Numba's.
    x, y, weights = (frozen(np.ascontiguousarray(part)) for part in (x, y, weights))
    _fill_squares(x, y, weights, squares)
    return squares


@compiled
def _fill_squares(x: Floats, y: Floats, weights: Floats, squares: Floats) -> None:
    last = len(x) - 1
    squares[0] = squares[last] = 0.0
    for i in range(last - 1):
        left = (x[i + 2] - x[i + 1]) / (x[i + 2] - x[i])
        right = 1 - left
        distance = left * y[i] + right * y[i + 2] - y[i + 1]
        variance = left * left / weights[i] + 1 / weights[i + 1] + right * right / weights[i + 2]
        squares[i + 1] = distance * distance / variance
    if last > 1:
        squares[0], squares[last] = squares[1], squares[last - 1]


def squares_of(series: Series, cells: Cells, curve: Floats | None = None) -> Squares:
    """From the scatter of tied rows, or else from pseudo-residuals about `curve` at the points."""
    within, replicates = cells.total(series.within), cells.rows - cells.points
    y = series.y if curve is None else series.y - curve
    between = cells.total(pseudo_squares(series.x, y, series.weights))
    rows, points = cells.rows.sum(), len(series.x)
    if within.sum() <= _COPIES * between.sum() * (rows - points) / points:
        replicates = 0 * replicates
    # Among few points, pseudo-residuals hold the curve's bends too. With replicates to spare,
    # they only fill in where there are none.
    worth = (1e-6 if replicates.sum() >= points else 1 / _OVERLAP) * max(1 - 2 / points, 1e-6)
    freedom = replicates + worth * cells.points
    return Squares((within + worth * between) / freedom, freedom)
