"""What a local fit's residuals say about its noise: its level overall, and from place to place."""

import math
from functools import cached_property

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.local.selection import HeldOut
from steadfit.local.smoother import VARIANCE_SLACK, Smoother

_FEWEST_RESIDUALS = 20  # In a neighbourhood that estimates the noise.
_EFFECTIVE_SHARE = 0.7  # Tricube weights on q rows average as well as equal ones on this share.
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the overall one.


class Noise:
    """Residual i has variance σ²·`freedoms`ᵢ/wᵢ, where σ² is that of a row of unit weight."""

    def __init__(self, smoother: Smoother, residuals: Floats, freedoms: Floats) -> None:
        self.smoother, usable = smoother, freedoms > 1e-6
        # Each usable row's own estimate of σ², and how much it counts.
        self._squares = smoother.weights * residuals**2 / np.where(usable, freedoms, 1.0)
        self._counts = freedoms * usable
        if smoother.robustness is not None:
            self._counts *= smoother.robustness**2 / np.mean(smoother.robustness**2)
        self.freedom = float(self._counts.sum())
        if self.freedom < 1e-4:
            wider = "span" if smoother.neighbourhood.bandwidth is None else "bandwidth"
            fewer = "a lower degree" if smoother.design is None else "fewer terms"
            raise InputError(
                "No residual degrees of freedom remain: the fit passes through every row, so "
                f"the noise cannot be estimated. Use a larger {wider} or {fewer}."
            )
        self.variance = float(self._squares @ self._counts) / self.freedom

    @property
    def inflation(self) -> float:
        """How many times a fit's variance is that for fixed robustness weights."""
        robustness = self.smoother.robustness
        if robustness is None:
            return 1.0
        return float(_inflation(np.average(_response(robustness), weights=robustness)))

    def inflation_at(self, points: Floats) -> Floats | float:
        """`inflation`, from the rows near each point."""
        robustness = self.smoother.robustness
        if robustness is None:
            return 1.0
        local = _with_y(self._local, _response(robustness), robustness)
        return _inflation(local.values(points).fit + local.level)

    def at(self, points: Floats) -> Floats:
        """σ² at each point."""
        return self._floored(self._local.values(points).fit + self._local.level)

    @cached_property
    def at_rows(self) -> tuple[Floats, Floats]:
        """σ² at each row, and the same without the row's own residual."""
        fits = self._local.values(None, "leverage")
        variance = fits.fit + self._local.level
        leverage = np.minimum(fits.leverage * self._counts, 0.99)
        without = (variance - leverage * self._squares) / (1 - leverage)
        return self._floored(variance), self._floored(without)

    @cached_property
    def variances(self) -> Floats:
        """The variance of each row's y."""
        return self.at_rows[0] / self.smoother.weights

    @property
    def local_freedom(self) -> float:
        """The degrees of freedom of a local σ²."""
        share = min(1.0, _EFFECTIVE_SHARE * self._local.neighbours / len(self._squares))
        return max(share * self.freedom, min(self.freedom, 2.0))

    @cached_property
    def _local(self) -> Smoother:
        """The local mean of the squared residuals, at the span of best leave-one-out likelihood."""
        rows = len(self._squares)
        noise = _with_y(self.smoother, self._squares, self._counts).but(
            weights=np.ones(rows),
            kernel="tricube",
            degree=0,
            bandwidth=None,
            alpha=0.0,
            design=None,
        )
        fewest = max(_FEWEST_RESIDUALS * rows / self.freedom, math.sqrt(rows)) / rows
        spans = [1e4, *np.geomspace(1, fewest, 6 * (fewest < 1)).tolist()]
        held_out = HeldOut(noise, pool_copies=False)
        squares, counts = self._squares[held_out.index], self._counts[held_out.index]
        candidates, losses = [noise.but(span=span) for span in spans], []
        for error in held_out.errors(candidates):
            variance = self._floored(squares - error)
            losses.append((np.log(variance) + np.minimum(squares / variance, 1e100)) @ counts)
        return candidates[int(np.argmin(losses))]

    def _floored(self, variance: Floats) -> Floats:
        return np.maximum(variance, _QUIETEST * self.variance + 1e-300)


def _with_y(smoother: Smoother, y: Floats, counts: Floats) -> Smoother:
    """A smoother of other values on the same rows, each counted so much."""
    slack = VARIANCE_SLACK if smoother.interpolates else 0.0
    return smoother.with_y(y).but(robustness=counts, absolute=0.0, relative=slack)


def _response(robustness: Floats) -> Floats:
    """ψ′/(ψ/u) for the bisquare, from its weight (1 − u²)²."""
    root = np.sqrt(robustness)
    return np.asarray(5 - 4 / np.where(root > 0, root, 1.0))


def _inflation(response: Floats | np.floating) -> Floats:
    """Robustness weights follow the noise, so the fit varies more than with fixed weights."""
    return np.asarray(np.clip(response, 1 / 3, 1.0) ** -2.0)
