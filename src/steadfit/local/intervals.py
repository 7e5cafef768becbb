"""Confidence and prediction intervals for a local regression, in memory linear in the rows.

A fit is lᵀy for weights l, so its variance is Σ lᵢ²vᵢ. With L the matrix of those weights at the
training rows, residual i has variance σ²·(1 − 2Lᵢᵢ + ‖Lᵢ‖²)/wᵢ: only the leverages and the lengths
of L's rows are needed, never L itself.

The classical method takes one σ² and ignores bias, as R does. The adaptive one smooths the squared
residuals for a local σ², and takes the difference from a fit of higher degree as the bias.
"""

import math
from functools import cached_property

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.interval import Interval, t_interval
from steadfit.local.engines.polynomial import count_terms
from steadfit.local.robustness import for_residuals
from steadfit.local.selection import HeldOut
from steadfit.local.smoother import VARIANCE_SLACK, Smoother

_FEWEST_RESIDUALS = 20  # In a neighbourhood that estimates the noise.
_EFFECTIVE_SHARE = 0.7  # Tricube weights on q rows average as well as equal ones on this share.
_MOST_MIXED_TERMS = 40
_MOST_ROWS_FOR_QR = 5000
_QUIETEST = 1e-6  # No local variance is taken to be a smaller share of the overall one.


class Bands:
    """What a smoother's residuals say about its noise."""

    def __init__(self, smoother: Smoother) -> None:
        smoother.require_squares()
        self.smoother = smoother
        weights = smoother.weights
        fits = for_residuals(smoother).values(None, "leverage", "variance")
        leverage = fits.leverage * smoother.full_weights
        freedoms = 1 - 2 * leverage + weights * fits.variance
        usable = freedoms > 1e-6
        # Each usable row's own estimate of σ², and how much it counts.
        self._squares = weights * (smoother.y - fits.fit) ** 2 / np.where(usable, freedoms, 1.0)
        self._counts = freedoms * usable
        if smoother.robustness is not None:
            self._counts *= smoother.robustness**2 / np.mean(smoother.robustness**2)
        self.freedom = float(self._counts.sum())
        if self.freedom < 1e-4:
            wider = "span" if smoother.neighbourhood.bandwidth is None else "bandwidth"
            raise InputError(
                "No residual degrees of freedom remain: the fit passes through every row, so "
                f"the noise cannot be estimated. Use a larger {wider} or a lower degree."
            )
        self.variance = float(self._squares @ self._counts) / self.freedom

    def classical(self, points: Floats, fit: Floats, level: float, predictive: bool) -> Interval:
        """One noise level everywhere, and no allowance for bias."""
        smoother, variance = self.smoother, self.variance
        if smoother.robustness is not None:
            response = np.average(_response(smoother.robustness), weights=smoother.robustness)
            variance *= float(_inflation(response))
        spread = smoother.values(points, "variance").variance
        return t_interval(fit, np.sqrt(variance * (spread + predictive)), self.freedom, level)

    def adaptive(self, points: Floats, fit: Floats, level: float, predictive: bool) -> Interval:
        """A local noise level, and an allowance for bias."""
        if not self.variance:
            return self.classical(points, fit, level, predictive)
        smoother, noise = self.smoother, self._noise
        spread = smoother.values(points, "variance", variances=self._variances).variance
        spread *= self._inflation_at(points)
        bias = self._finer.values(points).fit + smoother.level - fit
        share = min(1.0, _EFFECTIVE_SHARE * noise.neighbours / len(noise.y))
        freedom = max(share * self.freedom, min(self.freedom, 2.0))
        confidence = t_interval(fit, np.sqrt(spread + bias**2), freedom, level)
        if not predictive:
            return confidence

        # Real noise is seldom Gaussian. So the multiple of `stderr` is the one that would have
        # held this share of the rows, each left out in turn, with the confidence band's help.
        stderr = np.sqrt(self._floored(noise.values(points).fit + noise.level) + spread)
        errors, row_stderr, curve_stderr = self._left_out
        is_held = errors <= t_interval(0 * errors, curve_stderr, freedom, level).upper
        scores = np.sort(np.where(is_held, 0.0, errors / row_stderr))
        rank = math.ceil(level * (len(scores) + 1))
        margin = scores[min(rank, len(scores)) - 1] * stderr
        if rank > len(scores):
            margin = np.maximum(margin, t_interval(0 * fit, stderr, freedom, level).upper)
        margin = np.maximum(margin, confidence.upper - fit)
        return Interval(fit, fit - margin, fit + margin, np.maximum(stderr, confidence.stderr))

    def _inflation_at(self, points: Floats) -> Floats | float:
        robustness = self.smoother.robustness
        if robustness is None:
            return 1.0
        local = _with_y(self._noise, _response(robustness), robustness)
        return _inflation(local.values(points).fit + local.level)

    @cached_property
    def _finer(self) -> Smoother:
        """The fit of the next even degree: inside the data, an odd one has the bias of the last.

        With many features it is one degree higher, and that degree may have pure powers only.
        """
        features, degree = len(self.smoother.engine.points), self.smoother.basis.degree + 1
        even = degree + degree % 2
        if count_terms(features, even) <= _MOST_MIXED_TERMS:
            # Tight clusters barely determine such a degree, and QR would then take quadratic time.
            is_long = features == 1 and len(self.smoother.y) > _MOST_ROWS_FOR_QR
            spare = (even - self.smoother.basis.degree) * is_long
            return self.smoother.but(degree=even, spare_degrees=spare)
        mixed = count_terms(features, degree) <= _MOST_MIXED_TERMS
        return self.smoother.but(degree=degree, mixed=mixed)

    @cached_property
    def _noise(self) -> Smoother:
        """The local mean of the squared residuals, at the span of best leave-one-out likelihood."""
        rows = len(self._squares)
        noise = _with_y(self.smoother, self._squares, self._counts).but(
            weights=np.ones(rows), kernel="tricube", degree=0, bandwidth=None, alpha=0.0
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

    @cached_property
    def _noise_at_rows(self) -> tuple[Floats, Floats]:
        """σ² at each row, and the same without the row's own residual."""
        fits = self._noise.values(None, "leverage")
        variance = fits.fit + self._noise.level
        leverage = np.minimum(fits.leverage * self._counts, 0.99)
        without = (variance - leverage * self._squares) / (1 - leverage)
        return self._floored(variance), self._floored(without)

    @cached_property
    def _variances(self) -> Floats:
        """The variance of each row's y."""
        return self._noise_at_rows[0] / self.smoother.weights

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats, Floats]:
        """For rows left out in turn: the error's size, and the row's and the curve's stderr."""
        smoother, held_out = self.smoother, HeldOut(self.smoother, pool_copies=False)
        rows, (errors, finer) = held_out.index, held_out.errors([smoother, self._finer])
        fits = smoother.fit(
            smoother.sites_at(rows), "leverage", "variance", variances=self._variances
        )
        leverage = fits.leverage * smoother.full_weights[rows]
        others = np.maximum(fits.variance - leverage**2 * self._variances[rows], 0.0)
        noise, without = (variances[rows] for variances in self._noise_at_rows)
        spread = others * (without / noise) / np.maximum(1 - leverage, 1e-4) ** 2
        spread *= self._inflation_at(held_out.points.T)
        own = without / smoother.weights[rows]
        return np.abs(errors), np.sqrt(own + spread), np.sqrt(spread + (errors - finer) ** 2)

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
