"""Rows along one feature, pooled: first where they tie, and then into cells of neighbours."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers, frozen
from steadfit._base.jit import compiled
from steadfit.local.stacks.arrays import common, dot, pick, select, sort, unflattened
from steadfit.local.stacks.branches import PerSeries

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
    starts: Integers | None  # and the first of them, unless each holds one.

    def total(self, values: Floats) -> Floats:
        """Each cell's sum of values that belong to the points."""
        return values if self.starts is None else np.add.reduceat(values, self.starts)


class Squares(NamedTuple):
    """Each cell's estimate of the variance of a row of weight 1, and its degrees of freedom."""

    values: Floats
    freedom: Floats

    def over(self, variances: Floats) -> "Squares":
        """As multiples of `variances`."""
        return Squares(self.values / variances, self.freedom)

    @property
    def mean(self) -> PerSeries:
        """The estimate for noise that is the same everywhere."""
        return dot(self.values, self.freedom) / self.freedom.sum(axis=0)


def in_order(x: Floats) -> tuple[Integers, Floats]:
    """The order of x, and x in it. Ties are shuffled, or a table sorted by y would show runs."""
    order, ordered = sort(x)
    if not (is_new := _is_new(ordered)).all():
        draws = common(np.random.default_rng(0).random(len(x)), x)
        order = pick(order, sort(is_new.cumsum(axis=0) - 1 + draws / 2)[0])
    return order, ordered


def _is_new(x: Floats) -> Booleans:
    is_new = np.ones(x.shape, np.bool_)
    np.not_equal(x[1:], x[:-1], out=is_new[1:])
    return is_new


def count_points(x: Floats) -> PerSeries:
    """How many distinct values sorted x has."""
    return np.count_nonzero(_is_new(x), axis=None if x.ndim == 1 else 0)


def pool_ties(x: Floats, y: Floats, weights: Floats | None) -> Series:
    """The series of rows that are sorted by x. Those of a stack must have as many points each."""
    ones, is_new = np.ones(x.shape), _is_new(x)
    weights = ones if weights is None else weights
    if is_new.all():
        return Series(x, y, weights, ones, np.zeros(x.shape))
    starts, y, weights = np.flatnonzero(is_new.T), y.T.ravel(), weights.T.ravel()
    rows, mass = np.diff(starts, append=x.size), np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * y, starts) / mass
    within = np.add.reduceat(weights * (y - means.repeat(rows)) ** 2, starts)
    parts = means, mass, rows.astype(np.float64), within
    return Series(select(x, is_new), *(unflattened(part, x) for part in parts))


def is_pooled(series: Series, size: int) -> PerSeries:
    """Whether some of about `size` cells would hold several points. Such a series is no stack's."""
    x = series.x
    if len(x) > _EVERY_POINT * size:
        return np.ones(x.shape[1:], np.bool_)
    return (x[1:] - x[:-1] <= _least_step(x)).any(axis=0)


def _least_step(x: Floats) -> PerSeries:
    return _TIED * (x[-1 - len(x) // 4] - x[len(x) // 4])


def pool_cells(series: Series, size: int, details: Integers | None = None) -> Cells:
    """About `size` cells of equal numbers of points, split further where the points are sparse.

    Towards any of the points in `details`, the cells shrink to one point each.
    """
    x, count = series.x, len(series.x)
    if not is_pooled(series, size).any():
        return Cells(x, series.y, series.weights, series.rows, np.ones(x.shape), None)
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
    starts = starts[(x[starts] - x[starts - 1] > _least_step(x)) | (starts == 0)]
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
    squares = np.empty(x.shape)  # NumPy's pages are quicker to fill than Numba's.
    _fill_squares(
        frozen(x.ravel()), frozen(y.ravel()), frozen(weights.ravel()), x[0].size, squares.ravel()
    )
    squares[0], squares[-1] = (squares[1], squares[-2]) if len(x) > 2 else (0.0, 0.0)
    return squares


@compiled
def _fill_squares(x: Floats, y: Floats, weights: Floats, step: int, squares: Floats) -> None:
    """Neighbours lie `step` places apart."""
    for i in range(len(x) - 2 * step):
        h, j, k = np.uint64(i), np.uint64(i + step), np.uint64(i + 2 * step)
        left = (x[k] - x[j]) / (x[k] - x[h])
        right = 1 - left
        distance = left * y[h] + right * y[k] - y[j]
        variance = left * left / weights[h] + 1 / weights[j] + right * right / weights[k]
        squares[j] = distance * distance / variance


def squares_of(series: Series, cells: Cells, curve: Floats | None = None) -> Squares:
    """From the scatter of tied rows, or else from pseudo-residuals about `curve` at the points."""
    within, replicates = cells.total(series.within), cells.rows - cells.points
    y = series.y if curve is None else series.y - curve
    between = cells.total(pseudo_squares(series.x, y, series.weights))
    rows, points = cells.rows.sum(axis=0), len(series.x)
    replicates *= within.sum(axis=0) > _COPIES * between.sum(axis=0) * (rows - points) / points
    # Among few points, pseudo-residuals hold the curve's bends too. With replicates to spare,
    # they only fill in where there are none.
    worth = np.where(replicates.sum(axis=0) >= points, 1e-6, 1 / _OVERLAP) * max(
        1 - 2 / points, 1e-6
    )
    freedom = replicates + worth * cells.points
    return Squares((within + worth * between) / freedom, freedom)
