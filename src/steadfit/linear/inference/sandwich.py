"""The one sandwich: the covariance A⁻¹BA⁻¹ of a θ that solves Σ w·ψ(r)·z = 0, for any loss.

The bread A is Σ w·ψ′·zzᵀ. The meat B is the variance of Σ w·ψ·z, which is where independent rows,
clusters and a series differ.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh

from steadfit._base.inputs import Floats
from steadfit.linear.data.rank import is_well_conditioned
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.clusters import clustered
from steadfit.linear.inference.matrices import Covariance, root_of
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.inference.serial import newey_west
from steadfit.linear.solvers.objective import solve_definite

PerRow = Callable[[Rows], Floats]
#: A direction is empty if the bread holds less than this share of what it could.
_EMPTY = 1e-6
#: Keeps a unit-diagonal matrix definite.
_JITTER = 1e-12


def from_scores(
    data: Data,
    bread: Floats,
    scores: PerRow,
    scheme: Scheme,
    rank: int,
    *,
    slopes: PerRow | None = None,
    gram: Floats | None = None,
    meat: Floats | None = None,
    hidden: Floats | float = 0.0,
    inverse: Floats | None = None,
) -> Covariance:
    """The sandwich with this bread.

    Parameters
    ----------
    scores : function
        Gives a new array of each row's ψ, without its weight.
    slopes, gram : function and array, optional
        Clusters get their leverage from Σ w·slopes·zzᵀ, which is `gram` if that is known. No slope
        may be negative, and by default all are 1.
    meat : array, optional
        B for independent rows, if it is known.
    hidden : array
        What rows of high leverage add to B. Clusters have their own correction.
    inverse : array, optional
        A⁻¹, if it is known.
    """
    if inverse is None:
        inverse = solve_definite(bread, np.eye(len(bread)))
    if scheme.clusters:
        return clustered(data, inverse, scores, slopes, gram, scheme.clusters)
    rest: tuple[Any, ...] = ()
    if scheme.kind == "hac":
        meat, serial = newey_west(data, inverse, scores, scheme.lags, rank)
        rest = serial[1:]
    elif meat is None:
        meat = data.reduce(_meat, scores)
    root = root_of(meat + hidden).dot(inverse)
    root *= math.sqrt(data.weight / (data.weight - rank))
    return Covariance(root, *rest)


def weigh_squares(rows: Rows, squares: Floats) -> Floats:
    """Weigh terms of the meat, in place. A count adds rows, and a sampling weight scales one."""
    return rows.weigh(rows.weigh(squares) if rows.weighting.kind == "sampling" else squares)


def _meat(rows: Rows, scores: PerRow) -> Floats:
    return np.asarray(rows.moments(weigh_squares(rows, scores(rows) ** 2)[None], 1)[0][0])


def nonsingular(bread: Floats, fallback: Callable[[], Floats]) -> Floats:
    """`bread`, with the `fallback` matrix in the directions where ψ′ is zero for every row.

    Such is a rare level whose rows lie on both sides of the fit, all beyond Huber's threshold.
    """
    if is_well_conditioned(bread):
        return bread
    other = fallback()
    scales = np.sqrt(np.where(other.diagonal() > 0, other.diagonal(), 1.0))
    scaling = np.outer(scales, scales)
    other = other / scaling + _JITTER * np.eye(len(bread))
    shares, directions = eigh(bread / scaling, other)
    is_empty = shares < _EMPTY
    missing = other @ directions[:, is_empty] * np.sqrt(1 - shares[is_empty])
    return np.asarray(bread + missing @ missing.T * scaling)
