"""An MM fit from start to end: the S-estimate, and the M-step at its scale."""

from functools import cache
from typing import cast

import numpy as np

from steadfit.linear.data.rank import condition
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.solvers import fast_s, m_s
from steadfit.linear.solvers.redescending import descend, least_cutoff
from steadfit.linear.solvers.solution import Solution
from steadfit.losses import BISQUARE_95, bisquare

#: The cut-off, in scales, at which the S-estimate resists half the rows and suits normal noise.
S_CUTOFF = 1.54764
_NORMAL_REACH = 10.0  # The normal density beyond this is lost in rounding.


def fit_mm(
    data: Data, efficiency: float, random: np.random.Generator, max_iter: int, tol: float
) -> tuple[Solution, Solution]:
    """The S-estimate and the MM-estimate, which share a scale, for rows in memory."""
    rows, rank = condition(cast("Rows", data), balanced=True)
    first, second = bisquare(S_CUTOFF), bisquare(tuning(efficiency))
    target = max(rows.weight - rank, 0.0) / 2
    is_level, quick = m_s.find_levels(rows), rows
    if np.count_nonzero(is_level) >= m_s.MANY_LEVELS:
        quick = m_s.sparse_if_quicker(rows, is_level)
        thetas = m_s.candidates(quick, is_level, target, random)
    else:
        thetas = fast_s.candidates(rows, target, random) if rank else [np.empty(0)]
    descents = [descend(quick, first, theta, 1.0, target, max_iter, tol) for theta in thetas]
    start = min(descents, key=lambda descent: descent.sigma)._replace(data=rows)
    if start.sigma * S_CUTOFF <= 2 * least_cutoff(rows, start.theta):
        return start._replace(sigma=0.0), start._replace(sigma=0.0, loss=second)
    end = descend(quick, second, start.theta, start.sigma, None, max_iter, tol)
    return start, end._replace(data=rows)


@cache
def tuning(efficiency: float) -> float:
    """The bisquare's cut-off, in scales, at which E[ψ′]²/E[ψ²] is `efficiency` for normal noise."""
    if efficiency == 0.95:
        return BISQUARE_95
    from scipy.optimize import brentq

    nodes, weights = np.polynomial.legendre.leggauss(80)

    def excess(cutoff: float) -> float:
        loss, reach = bisquare(cutoff), min(cutoff, _NORMAL_REACH)
        z = reach * nodes
        mass = reach * weights * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return float((mass @ loss.psi_prime(z)) ** 2 / (mass @ loss.psi(z) ** 2) - efficiency)

    widest = 1e4  # Its efficiency is 1 but for rounding.
    return float(brentq(excess, 1.0, widest)) if excess(widest) > 0 else widest
