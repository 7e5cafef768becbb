"""An averaged curve, with all that was decided on the way to it."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.hermite import Hermite
from steadfit.local.averaged.ladder import Ladder, rows_within
from steadfit.local.averaged.noise import Noise
from steadfit.local.families import Family
from steadfit.local.ordered.correlation import Correlation
from steadfit.local.ordered.series import Cells
from steadfit.local.stacks.arrays import dot, mix
from steadfit.local.stacks.branches import PerSeries

#: Among more points, lines between the cells are as good as the curve itself.
MANY_POINTS = 20_000


class Fitted(NamedTuple):
    """Of one series, or of a stack whose series share a family."""

    cells: Cells
    ladder: Ladder
    blend: Blend
    family: Family
    noise: Noise  # As multiples of V(μ).
    correlation: Correlation

    @property
    def curve(self) -> Hermite:
        """η at any x."""
        return Hermite.through(self.cells.x, self.blend.eta, self.ladder.period)

    @property
    def setting(self) -> tuple[PerSeries, PerSeries]:
        """The mean share of the rows in the windows of the degree that counts most, and that."""
        rows, by_degree = self.cells.rows, dot(self.blend.shares, self.cells.rows)
        degree = by_degree.sum(axis=1).argmax(axis=0)
        rungs = np.choose(degree, by_degree)
        radii = np.exp(mix(rungs, np.log(self.ladder.radii)) / rungs.sum(axis=0))
        radii *= 1 - 1e-9  # A row at the very edge is outside, whatever the rounding.
        held = rows_within(self.cells, radii, self.ladder.period)
        return np.minimum(held / rows.sum(axis=0) ** 2, 1.0), degree

    @property
    def variances(self) -> Floats:
        """The variance of a row of weight 1 at each cell, on the scale of y."""
        return self.noise.variances * self.family.variance(self.family.mean(self.blend.eta))

    def mean_at(self, x: Floats) -> Floats:
        """μ at sorted x, quickly: where the cells pool many points, lines between them serve."""
        if len(x) <= MANY_POINTS:
            return self.family.mean(self.curve.values(x))
        knots = np.concatenate([x[:1], self.cells.x, x[-1:]])
        return np.interp(x, knots, self.family.mean(self.curve.values(knots)))

    def refit(self, y: Floats, weights: Floats, degrees: slice) -> "Fitted":
        """With the candidates averaged afresh, under the present noise and correlation."""
        dispersions = self.noise.variances / self.cells.weights
        how = self.correlation, degrees, self.family, self.blend.eta
        return self._replace(blend=blend(self.ladder, y, weights, dispersions, *how))
