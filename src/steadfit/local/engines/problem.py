"""What an engine is given, and the table that it fills."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.engines.polynomial import Polynomial

#: The rows of a result table, which has one column per query. A table may stop after RANK or any
#: later row, and then the rest is not computed. A table with slopes has no VARIANCE.
#: RANK is the number of terms that the rows determine, or UNSOLVED where the sums lost too many
#: digits. INFLUENCE × a row's weight is that row's leverage, for a query at the row. VARIANCE is
#: Σ lᵢ²vᵢ, for the weights l that the fit puts on y. One row of slopes per feature comes last.
FIT, RANK, INFLUENCE, VARIANCE, SLOPES = range(5)
UNSOLVED = -1.0

#: Stands for an array that a problem does not have.
ABSENT: Floats = np.empty(0)


class Rows(NamedTuple):
    """The training rows, in an engine's order."""

    points: Floats  # (features, rows)
    y: Floats
    weights: Floats
    squares: Floats = ABSENT  # weight² × the variance v of y, if VARIANCE is wanted


class Queries(NamedTuple):
    """Where to fit, in an engine's order."""

    points: Floats  # (features, queries)
    radius: Floats
    nearest: Floats = ABSENT  # the squared distance to the nearest row, for the Gaussian kernel
    own_weight: Floats = ABSENT  # for leave-one-out: this much weight of y = `own_y` is taken
    own_y: Floats = ABSENT  # away from the rows at the query

    def take(self, index: np.ndarray) -> "Queries":
        """Some of the queries."""
        return Queries(*(part.take(index, axis=-1) if part.size else part for part in self))


class Model(NamedTuple):
    """What to fit at each query."""

    polynomial: Polynomial
    kernel: int
    penalty: Floats  # the ridge on each term about the query, for weights that sum to 1; or ABSENT
    typical: float  # the size of an ordinary y, against which rounding error is judged


def unsolved_in(table: Floats) -> Integers:
    """The queries whose sums lost too many digits."""
    unsolved: Integers = (table[RANK] == UNSOLVED).nonzero()[0]
    return unsolved
