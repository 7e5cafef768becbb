"""Coordinate descent, for more columns than a dense panel and its Gram matrix can hold.

Anderson's extrapolation of the last few sweeps speeds it up (Bertrand and Massias 2021).
"""

from typing import Any

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled
from steadfit._base.outliers import EPSILON
from steadfit.linear.solvers.objective import solve_definite

_SWEEPS = 8  # Between extrapolations.


def minimise(
    Z: Any,
    y: Floats,
    weights: Floats,
    delta: float,
    penalties: tuple[Floats, Floats],
    theta: Floats,
    tol: float,
    steps: int,
) -> tuple[int, bool]:
    """As `active_set.minimise`, for a CSC matrix. A step is a few sweeps. It updates `theta`."""
    (l1, l2), squares = penalties, weights @ Z.power(2)
    problem = Z.indptr.astype(np.uint64), Z.indices.astype(np.uint32), Z.data, weights, delta
    iterates, residuals = np.empty((_SWEEPS + 1, len(theta))), y - Z @ theta
    for taken in range(steps + 1):
        psi = residuals.clip(-delta, delta)
        pull = (weights * psi) @ Z - l2 * theta
        excess = np.where(theta == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(theta)))
        rounding = 16 * EPSILON * np.sqrt(weights @ np.where(psi == residuals, y, 0.0) ** 2)
        if (excess <= (tol * np.sqrt(weights @ psi**2) + rounding) * np.sqrt(squares)).all():
            return taken, True
        iterates[0] = theta
        for sweep in range(_SWEEPS if taken < steps else 0):
            _sweep(*problem, l1, l2, squares, theta, residuals)
            iterates[sweep + 1] = theta
        moves = np.diff(iterates, axis=0)
        if taken < steps and moves.any():
            shares = solve_definite(moves @ moves.T, np.ones(_SWEEPS))
            guess = theta + (shares / shares.sum()) @ (iterates[1:] - theta)
            guess[guess * theta <= 0] = 0.0
            change = Z @ (guess - theta)
            # The cost is convex, so it has fallen if it has by its slopes halfway and at the end.
            pulls = sum((residuals - share * change).clip(-delta, delta) for share in (0.5, 1.0))
            penalty = (guess - theta) @ (l1 * np.sign(theta) + l2 * (guess + theta) / 2)
            if penalty < (weights * change) @ pulls / 2:
                theta[:], residuals = guess, residuals - change
    return steps, False


@compiled
def _sweep(
    starts: Integers,
    places: Integers,
    values: Floats,
    weights: Floats,
    delta: float,
    l1: Floats,
    l2: Floats,
    squares: Floats,
    theta: Floats,
    residuals: Floats,
) -> None:
    """Move each coefficient to the least of a parabola that lies above the cost."""
    for j in range(len(theta)):
        pull = squares[j] * theta[j]
        for a in range(starts[j], starts[j + 1]):
            i = places[a]
            pull += weights[i] * values[a] * min(max(residuals[i], -delta), delta)
        shrunk = pull - min(max(pull, -l1[j]), l1[j])
        best = shrunk / (squares[j] + l2[j]) if shrunk else 0.0
        move, theta[j] = best - theta[j], best
        if move:
            for a in range(starts[j], starts[j + 1]):
                residuals[places[a]] -= move * values[a]
