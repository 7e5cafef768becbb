"""The size of the noise along x, from squares that each estimate it."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import FIT, INFLUENCE, VARIANCE
from steadfit.local.series import Cells, Series, pseudo_squares

_FEWEST_SQUARES = 8.0  # The degrees of freedom that a local estimate must have, on average.
_OVERLAP = 1.94  # Pseudo-residuals share their rows, and so are worth this many times fewer.
_PENALTY = 4.0  # On each degree of freedom of the noise's curve, in deviance.
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the mean one.
_COPIES = 1e-3  # Tied rows that differ by this share of the variance are copies, not replicates.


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


class Noise(NamedTuple):
    """The variance of a row of weight 1 at each cell, and the degrees of freedom behind it."""

    variances: Floats
    freedom: Floats | float


def squares_of(series: Series, cells: Cells, curve: Floats | float = 0.0) -> Squares:
    """From the scatter of tied rows, or else from pseudo-residuals about `curve` at the points."""
    within, replicates = cells.total(series.within), cells.rows - cells.points
    between = cells.total(pseudo_squares(series.x, series.y - curve, series.weights))
    rows, points = cells.rows.sum(), len(series.x)
    if within.sum() <= _COPIES * between.sum() * (rows - points) / points:
        replicates = 0 * replicates
    # Among few points, pseudo-residuals hold the curve's bends too. With replicates to spare,
    # they only fill in where there are none.
    worth = (1e-6 if replicates.sum() >= points else 1 / _OVERLAP) * max(1 - 2 / points, 1e-6)
    freedom = replicates + worth * cells.points
    return Squares((within + worth * between) / freedom, freedom)


def local_noise(ladder: Ladder, squares: Squares, floor: float) -> Noise:
    """Local means of the squares, averaged over radii by their penalised likelihood."""
    level, freedom = squares.mean, squares.freedom
    if level <= floor:
        return Noise(np.full(len(freedom), floor), float(freedom.sum()))
    values = squares.values / level
    table = ladder.fit(values, freedom, 1 / freedom)[:, 0]
    sizes = table[INFLUENCE] @ freedom
    usable = sizes * _FEWEST_SQUARES <= freedom.sum()
    fits = np.vstack([np.maximum(table[FIT, usable], _QUIETEST), np.ones(len(values))])
    spreads = np.vstack([table[VARIANCE, usable], np.full(len(values), 1 / freedom.sum())])
    # Heavy tails make the squares vary more than a normal variable's do.
    scatter = ((values / fits[min(2, len(fits) - 1)] - 1) ** 2 * np.maximum(freedom, 1)) @ freedom
    dispersion = max(scatter / freedom.sum() / 2, 1.0)
    risks = (np.log(fits) + values / fits) * freedom / dispersion
    risks[:-1] += _PENALTY * table[INFLUENCE, usable] * freedom
    risks[-1] += _PENALTY * freedom / freedom.sum()
    shares = ladder.shares(2 * risks, np.vstack([ladder.radii[usable], ladder.radii[-1]]))
    return Noise(level * np.exp((shares * np.log(fits)).sum(axis=0)), 1 / (shares * spreads).sum(axis=0))
