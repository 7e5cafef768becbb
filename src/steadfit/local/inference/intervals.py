"""Confidence and prediction intervals for a local regression, in memory linear in the rows.

A fit is lᵀy for weights l, so its variance is Σ lᵢ²vᵢ, which is summed without ever holding l.
The classical method takes one σ² and ignores bias, as R does. The adaptive one takes a local σ²,
allows for serial correlation, and takes the difference from a fit of higher degree as the bias.
"""

import math
from functools import cached_property

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.interval import Interval, t_interval
from steadfit.local.engines.polynomial import count_terms
from steadfit.local.families import BINOMIAL, GAUSSIAN, POISSON, SKEWED_FACTOR, Family
from steadfit.local.inference.noise import Noise
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.tuning.robustness import for_residuals
from steadfit.local.tuning.selection import HeldOut
from steadfit.local.tuning.serial import Serial, find_serial

_MOST_MIXED_TERMS = 40
_MOST_ROWS_FOR_QR = 5000
#: The least local dispersion, as a share of the overall one. A run of zeros shows no scatter.
_QUIETEST = {GAUSSIAN: 0.0, BINOMIAL: 1.0, POISSON: 0.8}


class Bands:
    """A smoother's intervals. With a link, the smoother is that of the working response."""

    def __init__(
        self,
        smoother: Smoother,
        family: Family = GAUSSIAN,
        correlation: str | None = None,
        nearby: bool = False,
    ) -> None:
        smoother.require_squares()
        self.smoother, self.family, self._correlation = smoother, family, correlation
        fits = for_residuals(smoother).values(None, "leverage", "variance")
        freedoms = 1 - 2 * fits.leverage * smoother.full_weights + smoother.weights * fits.variance
        self.noise = Noise(
            smoother,
            smoother.y - fits.fit,
            freedoms,
            quietest=_QUIETEST[family],
            nearby=nearby,
        )

    @cached_property
    def serial(self) -> Serial | None:
        """The correlation that the adaptive method allows for."""
        return find_serial(self.smoother, self._correlation)

    def classical(self, points: Floats, fit: Floats, level: float, predictive: bool) -> Interval:
        """One noise level everywhere, and no allowance for bias."""
        variance = self.noise.variance * self.noise.inflation
        spread = self.smoother.values(points, "variance").variance
        return t_interval(fit, np.sqrt(variance * (spread + predictive)), self.noise.freedom, level)

    def adaptive(self, points: Floats, fit: Floats, level: float, predictive: bool) -> Interval:
        """A local noise level, and an allowance for bias."""
        smoother, noise = self.smoother, self.noise
        if not noise.variance:
            return self.classical(points, fit, level, predictive)
        spread = smoother.values(points, "variance", variances=noise.variances).variance
        spread, freedom = spread * noise.inflation_at(points), noise.local_freedom
        if self.family != GAUSSIAN:
            spread *= SKEWED_FACTOR**2
        if self.serial:
            leverage = spread / noise.at(points) * smoother.weights.mean()
            spread *= np.maximum(self.serial.effective(leverage) / noise.variance, 1.0)
            freedom = 1 / (1 / freedom + 1 / self.serial.correlation.freedom)
        bias = self._finer.values(points).fit + smoother.level - fit
        confidence = t_interval(fit, np.sqrt(spread + bias**2), freedom, level)
        if not predictive:
            return confidence

        # Real noise is seldom Gaussian. So the multiple of `stderr` is the one that would have
        # held this share of the rows, each left out in turn, with the confidence band's help.
        stderr = np.sqrt(noise.at(points) + spread)
        errors, row_stderr, curve_stderr = self._left_out
        is_held = errors <= t_interval(0 * errors, curve_stderr, freedom, level).upper
        scores = np.sort(np.where(is_held, 0.0, errors / row_stderr))
        rank = math.ceil(level * (len(scores) + 1))
        margin = scores[min(rank, len(scores)) - 1] * stderr
        if rank > len(scores):
            margin = np.maximum(margin, t_interval(0 * fit, stderr, freedom, level).upper)
        margin = np.maximum(margin, confidence.upper - fit)
        return Interval(fit, fit - margin, fit + margin, np.maximum(stderr, confidence.stderr))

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
    def _left_out(self) -> tuple[Floats, Floats, Floats]:
        """For rows left out in turn: the error's size, and the row's and the curve's stderr."""
        smoother, held_out = self.smoother, HeldOut(self.smoother, pool_copies=False)
        rows, (errors, finer) = held_out.index, held_out.errors([smoother, self._finer])
        fits = smoother.fit(
            smoother.sites_at(rows), "leverage", "variance", variances=self.noise.variances
        )
        leverage = fits.leverage * smoother.full_weights[rows]
        others = np.maximum(fits.variance - leverage**2 * self.noise.variances[rows], 0.0)
        noise, without = (variances[rows] for variances in self.noise.at_rows)
        spread = others * (without / noise) / np.maximum(1 - leverage, 1e-4) ** 2
        spread *= self.noise.inflation_at(held_out.points.T)
        own = without / smoother.weights[rows]
        return np.abs(errors), np.sqrt(own + spread), np.sqrt(spread + (errors - finer) ** 2)


def through_link(band: Interval, family: Family) -> Interval:
    """The confidence interval for the mean, from the one for η."""
    margin, mean = family.margin(band.upper - band.fit), family.mean(band.fit)
    lower, upper = family.mean(band.fit - margin), family.mean(band.fit + margin)
    return Interval(mean, lower, upper, band.stderr * family.variance(mean))


def for_new_rows(
    band: Interval, family: Family, dispersion: Floats | float, y: Floats, level: float
) -> Interval:
    """The prediction interval with a link, from the confidence interval for the mean.

    It is that of a gamma or beta variable with the right mean and variance, widened to whole
    numbers if y has no others.
    """
    from scipy.special import betaincinv, gammaincinv  # Slow to import.

    mean, tails = band.fit, np.array([[1 - level], [1 + level]]) / 2
    variance = np.maximum(dispersion * family.variance(mean) + band.stderr**2, 1e-12 * mean**2)
    is_whole = bool((y == np.round(y)).all())
    if family == POISSON:
        bounds = gammaincinv(mean**2 / variance, tails) * variance / mean
    elif is_whole:
        bounds = 1.0 * (1 - mean < tails)
    else:
        size = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
        bounds = betaincinv(mean * size, (1 - mean) * size, tails)
    lower, upper = (np.floor(bounds[0]), np.round(bounds[1])) if is_whole else bounds
    return Interval(
        mean, np.minimum(lower, band.lower), np.maximum(upper, band.upper), np.sqrt(variance)
    )
