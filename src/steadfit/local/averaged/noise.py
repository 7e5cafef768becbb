"""The size of the noise along x, from squares that each estimate it."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import FIT, INFLUENCE, VARIANCE
from steadfit.local.ordered.series import Squares

_FEWEST_SQUARES = 8.0  # The degrees of freedom that a local estimate must have, on average.
_PENALTY = 4.0  # On each degree of freedom of the noise's curve, in deviance.
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the mean one.


class Noise(NamedTuple):
    """The variance of a row of weight 1 at each cell, and the degrees of freedom behind it."""

    variances: Floats
    freedom: Floats | float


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
    return Noise(
        level * np.exp((shares * np.log(fits)).sum(axis=0)), 1 / (shares * spreads).sum(axis=0)
    )
