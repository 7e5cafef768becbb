"""Standard errors for local coefficients and fits.

A local fit flattens the coefficients' peaks and slopes, and what it misses stays in the residuals.
Fitting those in turn (Tukey's "twicing") shows the bias at each row. That estimate crosses zero
where the bias need not, so its square is averaged over the neighbourhood, and added to the
variance.
"""

from functools import cached_property

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.progress import progress
from steadfit.local.geographic.surfaces import Surfaces
from steadfit.local.inference.noise import Noise

METHODS = ("adaptive", "classical")

_REFITS = 2
# The refits are smoothed too, so they find only part of the bias. In simulations with domes, waves,
# peaks and steps, this multiple gave each coefficient's 95% intervals a coverage of 90% or more.
_BIAS_MULTIPLE = 1.75
_CHUNK_CELLS = 1 << 22  # Products of biases that are held at once.


class Errors:
    """Each method returns estimates, their standard errors and the degrees of freedom."""

    def __init__(self, surfaces: Surfaces) -> None:
        self.surfaces, smoother = surfaces, surfaces.smoother
        smoother.require_squares()
        with progress("Finding the standard errors"):
            hat = surfaces.hat
        self.noise = Noise(smoother, surfaces.residuals, hat.freedoms)
        # As in mgwr, the classical σ² divides by n − tr L, and not by n − 2·tr L + tr LᵀL.
        self.classical_variance = float(
            self.noise.variance * hat.freedoms.sum() / (1 - hat.leverages).sum()
        )

    def coefficients(
        self, points: Floats, design: Floats, method: str
    ) -> tuple[Floats, Floats, float]:
        """The readouts, for a design whose rows are all the same."""
        with progress("Finding the standard errors"):
            values, variances, freedom = self._readouts(points, design, method, True)
            if method == "adaptive":
                biases = self._biases.copy()
                biases[0] += design[0] @ biases[1:]
                variances += np.maximum(self._nearby(biases**2, points), 0.0)
        return values, np.sqrt(variances), freedom

    def fits(
        self, points: Floats, design: Floats, method: str, predictive: bool
    ) -> tuple[Floats, Floats, float]:
        """The fit at each row of the design, or a new y there."""
        with progress("Finding the standard errors"):
            values, variances, freedom = self._readouts(points, design, method, False)
            variance = variances[0]
            if method == "adaptive":
                variance += self._squared_bias(points, design)
            if predictive:
                variance += self.noise.at(points) if method == "adaptive" else self.noise.variance
        return values[0], np.sqrt(variance), freedom

    def _readouts(
        self, points: Floats, design: Floats, method: str, of_coefficients: bool
    ) -> tuple[Floats, Floats, float]:
        noise, is_local = self.noise, method == "adaptive" and self.noise.variance > 0
        of_y = noise.variances if is_local else self.classical_variance / noise.smoother.weights
        values, variances = self.surfaces.variances(
            points, design, of_y, of_coefficients=of_coefficients
        )
        variances *= noise.inflation_at(points) if is_local else noise.inflation
        return values, variances, noise.local_freedom if is_local else noise.freedom

    @cached_property
    def _biases(self) -> Floats:
        """Of each coefficient at each row."""
        surfaces = self.surfaces
        residuals, found = surfaces.residuals, np.zeros(surfaces.columns.shape)
        for _ in range(_REFITS):
            found += surfaces.solve(residuals - np.einsum("ji,ji->i", surfaces.columns, found))
        return -_BIAS_MULTIPLE * found

    def _squared_bias(self, points: Floats, design: Floats) -> Floats:
        """xᵀMx for each row x of the design, where M is the local mean of the biases' products."""
        biases, columns = self._biases, np.vstack([np.ones(len(design)), design.T])
        left, right = np.triu_indices(len(biases))
        size = max(1, _CHUNK_CELLS // max(len(points), biases.shape[1]))
        total = np.zeros(len(points))
        for start in range(0, len(left), size):
            i, j = left[start : start + size], right[start : start + size]
            products = self._nearby(biases[i] * biases[j], points)
            total += np.where(i == j, 1.0, 2.0) @ (products * columns[i] * columns[j])
        return np.maximum(total, 0.0)

    def _nearby(self, values: Floats, points: Floats) -> Floats:
        """The mean of each line of `values` over each point's neighbourhood."""
        mean = self.surfaces.smoother.but(design=None, degree=0, robustness=None).with_y(values)
        return np.asarray(mean.exact(points).fit + mean.level)
