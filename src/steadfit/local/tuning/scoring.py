"""Local scoring: a smoother of a working response, whose fit is the mean on the scale of a link."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.families import LONGEST_STEP, Family
from steadfit.local.smoothing.smoother import Smoother

_ROUNDS = 40
_SETTLED = 1e-6  # Of the largest V(μ): the change in any mean at which scoring stops.
_WIDEST = 25.0  # How far η may stray from its overall value, so that no weight vanishes.


class Link(NamedTuple):
    """A family, and the rows' y and precisions in the engine's order."""

    family: Family
    y: Floats
    weights: Floats
    centre: float  # The overall mean.

    @classmethod
    def of(cls, smoother: Smoother, family: Family) -> "Link":
        """For a smoother of y itself."""
        y = (smoother.y + smoother.level).clip(family.lowest, family.highest)
        y = family.pulled_in(y, smoother.full_weights, len(y))
        return cls(family, y, smoother.weights, float(np.average(y, weights=smoother.full_weights)))

    def working(self, smoother: Smoother, eta: Floats) -> Smoother:
        """The smoother of the working response about η."""
        mean = self.family.mean(eta)
        gain = self.family.variance(mean)
        return smoother.with_y(eta + (self.y - mean) / gain, self.weights * gain)

    def score(self, smoother: Smoother, eta: Floats | None = None, rounds: int = _ROUNDS) -> Floats:
        """η at the rows, from a start if one is at hand."""
        overall = self.family.link(np.full(len(self.y), self.centre))
        eta, sites = (
            overall if eta is None else eta,
            None if smoother.interpolates else smoother.sites(),
        )
        for done in range(rounds):
            working = self.working(smoother, eta)
            fits = working.values(None) if sites is None else working.fit(sites)
            step = (fits.fit + working.level - eta).clip(-LONGEST_STEP, LONGEST_STEP)
            step /= 1 + done // (_ROUNDS // 4)  # Rounds that still swing are damped.
            eta = (eta + step).clip(overall - _WIDEST, overall + _WIDEST)
            gain = working.weights / self.weights
            if (np.abs(step) * gain).max() <= max(
                _SETTLED, smoother.tolerance.absolute
            ) * gain.max():
                break
        return eta
