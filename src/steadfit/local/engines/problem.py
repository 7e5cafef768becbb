"""What an engine is given, and what it fills in. Every array has its rows or queries last."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.engines.polynomial import Polynomial

OUTPUTS = frozenset({"fit", "leverage", "variance", "coefficients", "coefficient_variances"})

#: The rank of a query whose sums lost too many digits.
UNSOLVED = -1.0

#: These stand for the arrays that a problem does not have.
NO_VALUES: Floats = np.empty(0)
NO_COLUMNS: Floats = np.empty((0, 0))


class Training(NamedTuple):
    """The training rows, in an engine's order."""

    points: Floats  # (dimensions, rows): the columns that measure distance
    design: Floats  # (columns, rows): those of the polynomial, which may be the same array
    y: Floats  # (targets, rows)
    weights: Floats
    squares: Floats = NO_VALUES  # weight² × the variance v of y, if variances are wanted

    def take(self, index: Integers) -> "Training":
        """Some of the rows."""
        points = self.points.take(index, axis=1)
        design = points if self.design is self.points else self.design.take(index, axis=1)
        return Training(points, design, *(_take(part, index) for part in self[2:]))


class Queries(NamedTuple):
    """Where to fit, in an engine's order."""

    points: Floats  # (dimensions, queries)
    radius: Floats
    #: (columns, queries), where the design is not the points. Coefficients and their ridge are
    #: then taken about zero, and otherwise about the query.
    design: Floats = NO_COLUMNS
    #: The squared distance to the nearest row, to which Gaussian weights are relative.
    nearest: Floats = NO_VALUES
    #: For leave-one-out: this much weight of y = `own_y` is taken from the rows at the query.
    own_weight: Floats = NO_VALUES
    own_y: Floats = NO_COLUMNS
    #: STL's rule: a term whose weighted deviation is no greater than this is dropped, and a
    #: neighbourhood without weight has rank 0.
    flat_below: Floats = NO_VALUES

    def take(self, index: Integers) -> "Queries":
        """Some of the queries."""
        return Queries(*(_take(part, index) for part in self))


class Problem(NamedTuple):
    """What to fit at each query."""

    polynomial: Polynomial
    kernel: int
    typical: Floats  # per target: the size of an ordinary y, against which rounding is judged
    penalty: Floats = NO_VALUES  # the ridge on each term, for weights that sum to 1
    intercept: bool = True  # without one, the constant's coefficient is held at zero


class Results(NamedTuple):
    """What is computed at each query. An output that was not asked for has no room.

    A readout is a linear function lᵀy of a target: first the fit, then each coefficient.
    """

    values: Floats  # (targets, readouts, queries)
    variances: Floats  # (readouts, queries): Σ lᵢ²vᵢ
    leverage: Floats  # of a row of unit weight at the query
    rank: Floats  # the number of terms that the rows determine, or UNSOLVED

    def like(self, count: int) -> "Results":
        """Room for the same outputs at `count` queries."""
        return Results(*(np.empty((*p.shape[:-1], count)) if p.size else p for p in self))

    def put(self, index: Integers, other: "Results") -> None:
        """Overwrite some queries' results."""
        for part, new in zip(self, other, strict=True):
            if part.size == part.shape[-1] > 0:  # NumPy is far quicker along a single axis.
                part.reshape(-1)[index] = new.reshape(-1)
            elif part.size:
                part[..., index] = new

    def take(self, index: Integers) -> "Results":
        """Some queries' results."""
        return Results(*(_take(part, index) for part in self))

    def unsolved(self) -> Integers:
        """The queries whose sums lost too many digits."""
        return np.flatnonzero(self.rank == UNSOLVED)


def new_results(problem: Problem, count: int, outputs: tuple[str, ...] = ()) -> Results:
    """Room for the named outputs at `count` queries. The fit and the rank always have it."""
    if not OUTPUTS.issuperset(outputs):
        raise TypeError(f"The outputs {outputs} are not all among {sorted(OUTPUTS)}.")
    every = 1 + len(problem.polynomial.pairs)
    varied = every if "coefficient_variances" in outputs else int("variance" in outputs)
    return Results(
        np.empty((len(problem.typical), every if "coefficients" in outputs else 1, count)),
        np.empty((varied, count)) if varied else NO_COLUMNS,
        np.empty(count) if "leverage" in outputs else NO_VALUES,
        np.empty(count),
    )


def as_compiled(values: Floats) -> Floats:
    """The one type of array that the engines are compiled for: C-contiguous and writeable."""
    values = np.ascontiguousarray(values)
    return values if values.flags.writeable else values.copy()


def _take(part: Floats, index: Integers) -> Floats:
    return part.take(index, axis=-1) if part.size else part
