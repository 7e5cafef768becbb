"""One averaged fit on the cells, with its standard errors."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import FIT, INFLUENCE, SLOPE_VARIANCE, VARIANCE
from steadfit.local.correlation import Correlation
from steadfit.local.families import GAUSSIAN, Family

_PENALTY = 3.7  # On leverage. Mallows' 2 is unbiased, but choosing the least risk overfits.
#: Inside the data, a tricube curve's derivative has this many times the variance of the curve,
#: over the radius squared, at degrees 0, 1 and 2.
_STEEPNESS = np.array([3.17, 3.17, 8.97])
#: The band weights the candidates by this power of their leverage too, and so overstates the
#: variance. These factors bring simulated coverage back to its level, for the curve and the slope.
_TILT, _BIAS, _SLOPE_BIAS = 3, 0.9, 0.85
_LONGEST_STEP = 3.0  # In η, for one round of scoring.


class Blend(NamedTuple):
    """The curve at the cells, on the scale of the link."""

    eta: Floats
    stderr: Floats
    slope_stderr: Floats
    leverage: Floats
    shares: Floats  # (degrees, rungs, cells): the weight of each candidate.


class Candidates(NamedTuple):
    """A line for each degree and rung, and a column for each cell."""

    fits: Floats
    leverage: Floats
    radii: Floats
    variance: Floats
    slope_variance: Floats  # Of the curve's derivative.


def candidates(
    ladder: Ladder,
    y: Floats,
    weights: Floats,
    variances: Floats,
    correlation: Correlation,
    degrees: slice,
) -> Candidates:
    """The local fits to cells whose y would have these variances if the noise were independent."""
    weights, rungs = weights / weights.max(), len(ladder.radii)
    table = ladder.fit(y, weights, variances)[:, degrees].reshape(4, -1, len(y))
    radii = np.tile(ladder.radii, (table.shape[1] // rungs, 1))
    leverage = table[INFLUENCE] * weights
    inflation = correlation.inflation(leverage)
    variance = table[VARIANCE] * inflation
    inside = _STEEPNESS[degrees].repeat(rungs)[:, None] * variance / radii**2
    slope_variance = np.maximum(table[SLOPE_VARIANCE] * inflation, inside)
    return Candidates(table[FIT], leverage, radii, variance, slope_variance)


def blend(
    ladder: Ladder,
    y: Floats,
    weights: Floats,
    dispersions: Floats,
    correlation: Correlation,
    degrees: slice,
    family: Family = GAUSSIAN,
    eta: Floats | None = None,
) -> Blend:
    """Average the candidates, for cells whose y have variance `dispersions` × V(μ).

    With a link, this is one round of local scoring from `eta`.
    """
    response, variances = y, dispersions
    if eta is not None and family != GAUSSIAN:
        mean = family.mean(eta)
        gain = family.variance(mean)
        response, weights, variances = eta + (y - mean) / gain, weights * gain, dispersions / gain
    fits, leverage, radii, variance, slope_variance = candidates(
        ladder, response, weights, variances, correlation, degrees
    )
    if eta is not None and family != GAUSSIAN:
        fits = fits.clip(eta - _LONGEST_STEP, eta + _LONGEST_STEP)
    risks = family.deviance(y, fits) / dispersions + _PENALTY * leverage * correlation.inflation(leverage)
    shares = ladder.shares(risks / correlation.long_run, radii)

    curve = (shares * fits).sum(axis=0)
    # The band leans to the more local candidates, whose departures from the curve show its bias.
    wary = shares * leverage.sum(axis=1, keepdims=True) ** _TILT
    wary /= wary.sum(axis=0)
    departures = fits - curve
    tilts = np.gradient(departures, ladder.x, axis=1)
    by_degree = np.zeros((3, *ladder.radii.shape))
    by_degree[degrees] = shares.reshape(-1, *ladder.radii.shape)
    return Blend(
        curve,
        _BIAS * np.sqrt((wary * (variance + departures**2)).sum(axis=0)),
        _SLOPE_BIAS * np.sqrt((wary * (slope_variance + tilts**2)).sum(axis=0)),
        (shares * leverage).sum(axis=0),
        by_degree,
    )
