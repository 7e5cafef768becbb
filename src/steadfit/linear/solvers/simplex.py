"""The exact minimum of Σ wᵢ|yᵢ − zᵢθ|/2 − pullᵀθ, for rows few enough to stay in cache.

The pinball loss is |r|/2 + (q − ½)·r, and a row whose side of the fit is known adds a linear term.
So the quantile, and all the rows that were left out, enter through `pull` alone.

Tied rows would stall the simplex method, so it runs on a y that is dithered a little. Its basis is
then fitted to the true y. If no row changes sides, that vertex is the true minimum.
"""

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers, frozen
from steadfit.linear.data.blocks import STRIP
from steadfit.linear.solvers.pivots import ROUNDING, VACANT, descend

#: The first dither, in spreads of y: far above rounding, and below nearly every real gap.
DITHER = 1e-7
_FINER = (1.0, 1e-3, 1e-6, 1e-9, 0.0)  # The dither shrinks when it has hidden a real gap.
_WORK_PER_CALL = 1 << 27  # Products between chances for Ctrl-C.


class Simplex:
    """A vertex, and the steps taken to reach it. Each `minimise` starts from the one before.

    `gram` measures the edges' lengths. It is Σw·zzᵀ over all the data, times the mean weight.
    """

    def __init__(self, theta: Floats, gram: Floats, max_steps: int) -> None:
        self.theta, self.gram, self.max_steps = theta.copy(), gram, max_steps
        self.basis: Integers = np.full(len(theta), VACANT)
        self.sides, self.residuals = np.empty(0), np.empty(0)
        self.steps = 0

    def minimise(
        self, design: Floats, y: Floats, weights: Floats, pull: Floats, dither: Floats
    ) -> bool:
        """Whether it reached the minimum. The rows of an earlier call must come first."""
        count, terms = design.shape
        lines = np.zeros((terms, -(-count // STRIP) * STRIP))
        lines[:, :count] = design.T
        self.sides = np.concatenate([self.sides, np.zeros(count - len(self.sides))])
        at_once, weights = max(_WORK_PER_CALL // (lines.size + 1), 4 * terms), frozen(weights)
        for share in _FINER:
            problem, taken = (lines, y + share * dither, weights, pull, self.gram), 1
            while taken and self.steps <= self.max_steps:
                most = min(at_once, self.max_steps + 1 - self.steps)
                taken, edges = descend(*problem, self.theta, self.basis, self.sides, most)
                self.steps += taken
            misses = (y[self.basis] - design[self.basis] @ self.theta) * (self.basis != VACANT)
            self.theta += misses @ edges[:, :terms]
            self.residuals = y - design @ self.theta
            if taken:
                return False
            wrong = (self.residuals * self.sides < 0).nonzero()[0]
            if not (len(wrong) and is_off(design[wrong], self.residuals[wrong], self.theta).any()):
                break
        return True


def is_off(design: Floats, residuals: Floats, theta: Floats) -> Booleans:
    """Which of these rows lie further from the fit than rounding explains."""
    return np.asarray(np.abs(residuals) > 16 * ROUNDING * (1 + np.abs(design) @ np.abs(theta)))
