"""The size of the noise along x, from squares that each estimate it."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import FIT, INFLUENCE, VARIANCE
from steadfit.local.ordered.series import Squares
from steadfit.local.stacks.arrays import dot, mix
from steadfit.local.stacks.branches import PerSeries, branch, shared, when

LEAST_VARIANCE = 1e-24  # Rounding error, for y of size 1.
_FEWEST_SQUARES = 8.0  # The degrees of freedom that a local estimate must have, on average.
_PENALTY = 4.0  # On each degree of freedom of the noise's curve, in deviance.
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the mean one.


class Noise(NamedTuple):
    """The variance of a row of weight 1 at each cell, and the degrees of freedom behind it."""

    variances: Floats
    freedom: Floats


def even_noise(level: PerSeries, squares: Squares) -> Noise:
    """Noise that is the same everywhere."""
    freedom = squares.freedom
    return Noise(np.full(freedom.shape, level), np.full(freedom.shape, freedom.sum(axis=0)))


def local_noise(ladder: Ladder, squares: Squares) -> Noise:
    """Local means of the squares, averaged over radii by their penalised likelihood."""
    level, silent = squares.mean, even_noise(LEAST_VARIANCE, squares)
    return when(level > LEAST_VARIANCE, silent, _local, ladder, squares, level)


def _local(ladder: Ladder, squares: Squares, level: PerSeries) -> Noise:
    values, freedom = squares.values / level, squares.freedom
    table = ladder.fit(values, freedom, 1 / freedom, slice(0, 1))[:, 0]
    # The narrowest rungs rest on too few squares.
    is_narrow = dot(table[INFLUENCE], freedom) * _FEWEST_SQUARES > freedom.sum(axis=0)
    narrow = is_narrow.sum(axis=0)
    variances, freedom = branch(narrow, _averaged, ladder, values, freedom, table, narrow)
    return Noise(level * variances, freedom)


def _averaged(
    ladder: Ladder, values: Floats, freedom: Floats, table: Floats, narrow: PerSeries
) -> Noise:
    usable, whole = slice(shared(narrow), None), freedom.sum(axis=0)
    ones = np.ones((1, *values.shape))
    fits = np.concatenate([np.maximum(table[FIT, usable], _QUIETEST), ones])
    spreads, logs = np.concatenate([table[VARIANCE, usable], ones / whole]), np.log(fits)
    # Heavy tails make the squares vary more than a normal variable's do.
    scatter = dot((values / fits[min(2, len(fits) - 1)] - 1) ** 2 * np.maximum(freedom, 1), freedom)
    risks = (logs + values / fits) * (freedom / np.maximum(scatter / whole / 2, 1.0))
    risks[:-1] += table[INFLUENCE, usable] * (_PENALTY * freedom)
    risks[-1] += _PENALTY * freedom / whole
    shares = ladder.shares(2 * risks, np.concatenate([ladder.radii[usable], ladder.radii[-1:]]))
    return Noise(np.exp(mix(shares, logs)), 1 / mix(shares, spreads))
