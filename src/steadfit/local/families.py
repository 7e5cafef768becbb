"""Links: a curve is fitted as η, and the mean μ(η) cannot leave the range that y can take.

Each link is its family's canonical one, so dμ/dη is also the variance function V(μ). Local scoring
smooths the working response η + (y − μ)/V under weights V until it settles.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.local.stacks.arrays import dot
from steadfit.local.stacks.branches import PerSeries

LONGEST_STEP = 3.0  # In η, for one round of scoring.
SKEWED_FACTOR = 1.1  # On standard errors, since an extreme estimate comes with too small a one.
_WIDEST_LOGIT = 30.0  # Beyond it, 1 − μ has no digits left.
_WIDEST_LOG = 300.0  # The square of such a mean is still a float.
_EXACT = 1e-12  # Of y: a smaller deviance is rounding error.
#: Through a run of zeros η would fall for ever. So y is pulled towards its mean, by as much as if
#: this many rows with that mean were spread among the others.
_PRIOR_ROWS = 0.25


class Family(NamedTuple):
    """A link, and the least and the greatest mean that it allows."""

    name: str
    lowest: float
    highest: float

    def link(self, mean: Floats) -> Floats:
        """η, from a mean strictly inside the range."""
        if self == GAUSSIAN:
            return mean
        return np.asarray(np.log(mean / (1 - mean) if self == BINOMIAL else mean))

    def mean(self, eta: Floats) -> Floats:
        """μ, from η."""
        if self == GAUSSIAN:
            return eta
        if self == POISSON:
            return np.asarray(np.exp(eta.clip(-_WIDEST_LOG, _WIDEST_LOG)))
        return np.asarray(1 / (1 + np.exp(-eta.clip(-_WIDEST_LOGIT, _WIDEST_LOGIT))))

    def variance(self, mean: Floats) -> Floats:
        """V(μ), which is also dμ/dη."""
        if self == GAUSSIAN:
            return np.ones_like(mean)
        return mean * (1 - mean) if self == BINOMIAL else mean

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """The unit deviance, up to a term in y alone."""
        if self == GAUSSIAN:
            return (y - eta) ** 2
        if self == POISSON:
            return 2 * (self.mean(eta) - y * eta)
        return np.asarray(2 * (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta))

    def residuals(self, y: Floats, mean: Floats) -> Floats:
        """Signed roots of the deviances, which are nearly normal and of one size at any mean."""
        if self == GAUSSIAN:
            return y - mean
        from scipy.special import kl_div  # Slow to import.

        half = kl_div(y, mean) + (kl_div(1 - y, 1 - mean) if self == BINOMIAL else 0.0)
        return np.asarray(np.sign(y - mean) * np.sqrt(2 * np.where(half > _EXACT * y, half, 0.0)))

    def margin(self, wald: Floats) -> Floats:
        """The half-width of an interval for η, from the Wald interval's.

        With a link it is the score interval's, which stays useful where the mean is nearly zero.
        """
        return wald if self == GAUSSIAN else np.asarray(2 * np.arcsinh(wald / 2))

    def pulled_in(self, y: Floats, weights: Floats, rows: PerSeries) -> Floats:
        """y, moved just far enough from the ends of its range that η stays finite."""
        if self == GAUSSIAN:
            return y
        centre = np.minimum(dot(y, weights) / weights.sum(axis=0), self.highest - 0.5 / rows)
        centre = np.where(centre, centre, 0.5 / rows)
        is_at_end = (y.min(axis=0) <= self.lowest) | (y.max(axis=0) >= self.highest)
        return np.asarray(y + (centre - y) * (is_at_end * _PRIOR_ROWS / (rows + _PRIOR_ROWS)))

    def check(self, y: Floats) -> None:
        """Refuse a y that the family cannot have produced."""
        if self == GAUSSIAN:
            return
        outside = y[(y < self.lowest) | (y > self.highest)]
        if len(outside):
            allowed = "between 0 and 1" if self == BINOMIAL else "of zero or more"
            raise InputError(
                f'family="{self.name}" needs a y {allowed}, but y holds {outside[0]:g}.'
            )


GAUSSIAN = Family("gaussian", -math.inf, math.inf)
BINOMIAL = Family("binomial", 0.0, 1.0)
POISSON = Family("poisson", 0.0, math.inf)
FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON)}
LINK_NOTES = {
    BINOMIAL: "The curve is a probability: it was fitted with a logit link, and stays in 0 to 1.",
    POISSON: "y is never negative, so its mean was fitted with a log link, and stays above zero.",
}
