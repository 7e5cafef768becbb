"""The coefficients as functions of place: their interface, and the case of one span for all.

A query's *readouts* are the fit at its row of the design, and then the slopes, so they have shape
(terms, queries). At a design of zeros they are the coefficients. Values per training row are in
the engine's order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.engines.engine import Sites
from steadfit.local.smoothing.fits import Fits
from steadfit.local.smoothing.smoother import Smoother

_MOST_DOUBLINGS = 24  # From two rows, that reaches more than fit in memory.


class Hat(NamedTuple):
    """What intervals and tests need of the matrix L that takes y to the fits at the rows."""

    leverages: Floats  # Lᵢᵢ
    freedoms: Floats  # Each residual's variance, over its row's: 1 − 2Lᵢᵢ + wᵢ·Σⱼ Lᵢⱼ²/wⱼ.
    parameters: Floats  # Each term's share of the trace of L.


class Surfaces(ABC):
    """`smoother` holds the rows, and the narrowest neighbourhood that any term uses."""

    smoother: Smoother
    has_converged = True

    @cached_property
    def columns(self) -> Floats:
        """The design at the rows with a column of ones first, as (terms, rows)."""
        ones, design = np.ones((1, len(self.smoother.y))), self.smoother.design
        return ones if design is None else np.vstack([ones, design])

    @cached_property
    def sites(self) -> Sites:
        """The neighbourhoods of the rows."""
        return self.smoother.sites()

    @property
    def undetermined(self) -> int:
        """The number of rows whose neighbours leave a coefficient open, where that is known."""
        return 0

    @abstractmethod
    def solve(self, y: Floats) -> Floats:
        """The coefficients at the rows that another y would get, as (terms, rows)."""

    @abstractmethod
    def readouts(self, points: Floats, design: Floats) -> Floats:
        """At points of shape (m, dimensions), with a design of shape (m, terms − 1)."""

    @abstractmethod
    def variances(
        self, points: Floats, design: Floats, of_y: Floats, *, of_coefficients: bool
    ) -> tuple[Floats, Floats]:
        """The readouts, and their variances if the rows' are `of_y`."""

    @property
    @abstractmethod
    def residuals(self) -> Floats:
        """y less the fit, at the rows."""

    @property
    @abstractmethod
    def hat(self) -> Hat:
        """It raises an `InputError` if it would take too long."""


class OneScale(Surfaces):
    """At each place, one weighted least-squares fit gives every coefficient."""

    def __init__(self, smoother: Smoother) -> None:
        self.smoother = smoother

    def solve(self, y: Floats) -> Floats:
        other = self.smoother.with_y(y)
        coefficients = other.fit(self.sites, "coefficients").coefficients
        coefficients[0] += other.level
        return coefficients

    def readouts(self, points: Floats, design: Floats) -> Floats:
        return self._read(_fit(self.smoother, points, design, "coefficients"))

    def variances(
        self, points: Floats, design: Floats, of_y: Floats, *, of_coefficients: bool
    ) -> tuple[Floats, Floats]:
        values, variances, short = self._with_variances(self.smoother, points, design, of_y)
        if not of_coefficients:
            return values, variances

        # Where a column is locally constant or collinear, its coefficient is a convention. Its
        # error is then judged from the narrowest doubling of the neighbourhood that decides it.
        is_open = variances[:, short] == 0
        is_open |= ~is_open.any(axis=0)
        is_open[0] = True
        for wider in widening(self.smoother):
            if not len(short):
                break
            far, spread, left = self._with_variances(wider, points[short], design[short], of_y)
            error = is_open * (spread + (far - values[:, short]) ** 2)
            variances[:, short] = np.maximum(variances[:, short], error)
            short, is_open = short[left], is_open[:, left]
        return values, variances

    @property
    def undetermined(self) -> int:
        return int(np.count_nonzero(self._at_rows.rank < self.smoother.terms))

    @property
    def residuals(self) -> Floats:
        return self.smoother.y - self._at_rows.fit

    @cached_property
    def hat(self) -> Hat:
        smoother, fits = self.smoother, self._at_rows
        leverages = fits.leverage * smoother.full_weights
        freedoms = 1 - 2 * leverages + smoother.weights * fits.variance
        return Hat(leverages, freedoms, np.full(smoother.terms, leverages.sum() / smoother.terms))

    @cached_property
    def _at_rows(self) -> Fits:
        return self.smoother.fit(self.sites, "leverage", "variance")

    def _with_variances(
        self, smoother: Smoother, points: Floats, design: Floats, of_y: Floats
    ) -> tuple[Floats, Floats, np.ndarray]:
        """The readouts, their variances, and the queries at which some are undetermined."""
        outputs = "coefficients", "variance", "coefficient_variances"
        fits = _fit(smoother, points, design, *outputs, of_y=of_y)
        variances = np.vstack([fits.variance, fits.coefficient_variances[1:]])
        return self._read(fits), variances, np.flatnonzero(fits.rank < smoother.terms)

    def _read(self, fits: Fits) -> Floats:
        return np.vstack([fits.fit + self.smoother.level, fits.coefficients[1:]])


def widening(smoother: Smoother) -> Iterator[Smoother]:
    """The smoother with twice its span or bandwidth, then four times, and so on."""
    span, bandwidth = smoother.neighbourhood.span, smoother.neighbourhood.bandwidth
    for factor in 2.0 ** np.arange(1, _MOST_DOUBLINGS):
        yield smoother.but(span=span and factor * span, bandwidth=bandwidth and factor * bandwidth)


def _fit(
    smoother: Smoother, points: Floats, design: Floats, *outputs: str, of_y: Floats | None = None
) -> Fits:
    given = design if design.shape[1] else None
    return smoother.exact(points, *outputs, variances=of_y, design=given)
