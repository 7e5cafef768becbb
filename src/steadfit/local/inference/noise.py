"""The size of a smoother's noise, overall and from place to place, from its residuals.

With L the matrix that takes y to the fits, residual i has variance σ²·(1 − 2Lᵢᵢ + ‖Lᵢ‖²)/wᵢ. So
each row gives its own estimate of σ², and a second smoother averages those nearby.
"""

import math
from functools import cached_property

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.stacks.arrays import dot
from steadfit.local.tuning.robustness import averager, has_gaussian_bandwidth
from steadfit.local.tuning.selection import HeldOut

_FEWEST_RESIDUALS = 20  # In a neighbourhood that estimates the noise.
_EFFECTIVE_SHARE = 0.7  # Tricube weights on q rows average as well as equal ones on this share.
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the overall one.
_CANDIDATES = 6
_EVERYWHERE = 1e4  # A span, or a multiple of the diameter, that weights all rows alike.
_COSTLY_ROWS = 5000
_NEARBY_ROWS = 2000  # They give a local deviation to 2%.


def is_costly(smoother: Smoother) -> bool:
    """Whether averaging the noise over wide spans would take far longer than the fit did."""
    return len(smoother.y) > _COSTLY_ROWS and not (smoother.is_linear or smoother.interpolates)


class Noise:
    """σ² is the variance of a row of unit weight. Values per row are in the engine's order.

    `freedoms` are the rows' 1 − 2Lᵢᵢ + ‖Lᵢ‖². No local σ² is under `quietest` × the overall one.
    With `nearby`, which is the default where `is_costly`, only quick neighbourhoods are tried.
    """

    def __init__(
        self,
        smoother: Smoother,
        residuals: Floats,
        freedoms: Floats,
        *,
        quietest: float = _QUIETEST,
        nearby: bool | None = None,
    ) -> None:
        self.smoother, self._quietest = smoother, max(quietest, _QUIETEST)
        self._nearby = is_costly(smoother) if nearby is None else nearby
        self._by_bandwidth = self._nearby and has_gaussian_bandwidth(smoother)
        usable = freedoms > 1e-6
        # Each usable row's own estimate of σ², and how much it counts.
        self._counts = freedoms * usable
        if smoother.robustness is not None:
            self._counts *= smoother.robustness**2 / np.mean(smoother.robustness**2)
            residuals = np.where(smoother.robustness > 0, residuals, 0.0)
        self._squares = smoother.weights * residuals**2 / np.where(usable, freedoms, 1.0)
        self.freedom = float(self._counts.sum())
        if self.freedom < 1e-4:
            wider = "span" if smoother.neighbourhood.bandwidth is None else "bandwidth"
            raise InputError(
                "No residual degrees of freedom remain: the fit passes through every row, so "
                f"the noise cannot be estimated. Use a larger {wider} or a lower degree."
            )
        self.variance = float(dot(self._squares, self._counts)) / self.freedom

    def at(self, points: Floats) -> Floats:
        """The local σ² at points of shape (m, dimensions)."""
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

    @cached_property
    def local_freedom(self) -> float:
        """The degrees of freedom behind a local σ²."""
        local = self._local
        if self._by_bandwidth:
            own = local.fit(local.sites_at(HeldOut(local, pool_copies=False).index), "leverage")
            share = min(1.0, 1 / float(np.median(own.leverage)) / self.freedom)
        else:
            share = min(1.0, _EFFECTIVE_SHARE * local.neighbours / len(local.y))
        return max(share * self.freedom, min(self.freedom, 2.0))

    @property
    def inflation(self) -> float:
        """Robustness weights follow the noise, which multiplies a fit's variance by this."""
        robustness = self.smoother.robustness
        if robustness is None:
            return 1.0
        return float(_inflation(np.average(_response(robustness), weights=robustness)))

    def inflation_at(self, points: Floats) -> Floats | float:
        """`inflation` among the rows near each point."""
        robustness = self.smoother.robustness
        if robustness is None:
            return 1.0
        local = self._local.with_y(_response(robustness)).but(robustness=robustness)
        return _inflation(local.values(points).fit + local.level)

    @cached_property
    def _local(self) -> Smoother:
        """The local mean of the squares, over the width of best leave-one-out likelihood."""
        rows = len(self._squares)
        local = averager(self.smoother, self._squares).but(robustness=self._counts)
        held_out = HeldOut(local, pool_copies=False)
        fewest = max(_FEWEST_RESIDUALS * rows / self.freedom, math.sqrt(rows)) / rows
        spans = [_EVERYWHERE, *np.geomspace(1, fewest, _CANDIDATES * (fewest < 1)).tolist()]
        if self._nearby:
            spans = sorted({min(span, _NEARBY_ROWS / rows) for span in spans})
        if self._by_bandwidth:
            diameter = float(np.linalg.norm(np.ptp(local.engine.points, axis=1))) or 1.0
            least = min(local.neighbourhood.bandwidth or diameter, diameter / 4)
            widths = [_EVERYWHERE * diameter, *np.geomspace(diameter / 4, least, _CANDIDATES)]
            candidates = [local.but(bandwidth=float(width)) for width in widths]
        else:
            candidates = [local.but(kernel="tricube", span=span, bandwidth=None) for span in spans]
        squares, counts = self._squares[held_out.index], self._counts[held_out.index]
        losses = []
        for error in held_out.errors(candidates):
            variance = self._floored(squares - error)
            losses.append(dot(np.log(variance) + np.minimum(squares / variance, 1e100), counts))
        return candidates[int(np.argmin(losses))]

    def _floored(self, variance: Floats) -> Floats:
        return np.maximum(variance, self._quietest * self.variance + 1e-300)


def _response(robustness: Floats) -> Floats:
    """ψ′/(ψ/u) for the bisquare, from its weight (1 − u²)²."""
    root = np.sqrt(robustness)
    return np.asarray(5 - 4 / np.where(root > 0, root, 1.0))


def _inflation(response: Floats | np.floating) -> Floats:
    return np.asarray(np.clip(response, 1 / 3, 1.0) ** -2.0)
