"""One averaged fit on the cells, with its standard errors."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit.local.averaged.hermite import gradient
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import FIT, INFLUENCE, SLOPE_VARIANCE, VARIANCE
from steadfit.local.families import BINOMIAL, GAUSSIAN, LONGEST_STEP, SKEWED_FACTOR, Family
from steadfit.local.ordered.correlation import Correlation
from steadfit.local.stacks.arrays import common, interp, mix, places
from steadfit.local.stacks.branches import when

_PENALTY = 3.7  # On leverage. Mallows' 2 is unbiased, but choosing the least risk overfits.
#: Inside the data, a tricube curve's derivative has this many times the variance of the curve,
#: over the radius squared, at degrees 0, 1 and 2.
_STEEPNESS = np.array([3.17, 3.17, 8.97])
#: Leaning to local candidates overstates the errors. These factors bring simulated coverage back
#: to its level, for the curve and for its slope.
_CURVE_FACTOR, _SLOPE_FACTOR = 0.915, 0.75
_UNCAPPED = 1.5  # Smaller standard errors of η are taken as they come.
_MISSED = 3.0  # Deviations. Even skewed noise seldom passes them three times running.
RIPPLE = 0.3  # The distance over which the band is smoothed, in radii.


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
    weights, rungs = weights / weights.max(axis=0), len(ladder.radii)
    table = ladder.fit(y, weights, variances, degrees).reshape(4, -1, *y.shape)
    radii = np.concatenate([ladder.radii] * (table.shape[1] // rungs))
    leverage = table[INFLUENCE] * weights
    inflation = correlation.inflation(leverage)
    variance = table[VARIANCE] * inflation
    inside = common(_STEEPNESS[degrees].repeat(rungs)[:, None], y) * variance / radii**2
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
    tried = candidates(ladder, response, weights, variances, correlation, degrees)
    fits, leverage, radii = tried.fits, tried.leverage, tried.radii
    if eta is not None and family != GAUSSIAN:
        fits = fits.clip(eta - LONGEST_STEP, eta + LONGEST_STEP)
    risks = family.deviance(y, fits) / dispersions + _PENALTY * leverage * correlation.inflation(
        leverage
    )
    risks /= correlation.long_run
    shares = ladder.shares(risks, radii)
    if family != BINOMIAL:
        scores = (response - mix(shares, fits)) / np.sqrt(variances * correlation.long_run)
        features = missed_features(scores)
        shares = when(features.any(axis=0), shares, Ladder.shares, ladder, risks, radii, features)
    curve = mix(shares, fits)
    by_degree = np.zeros((3, *ladder.radii.shape))
    by_degree[degrees] = shares.reshape(-1, *ladder.radii.shape)
    stderr, slope_stderr = _errors(ladder, tried._replace(fits=fits), shares, curve)
    if family != GAUSSIAN:
        stderr = np.minimum(SKEWED_FACTOR * stderr, _ceiling(ladder, variances, shares, radii))
    return Blend(curve, stderr, slope_stderr, mix(shares, leverage), by_degree)


def _ceiling(ladder: Ladder, variances: Floats, shares: Floats, radii: Floats) -> Floats:
    """In a run of zeros the candidates differ without limit, but its length bounds the mean."""
    radius, x = np.exp(mix(shares, np.log(radii))), ladder.x
    cells = 1 + interp(x + radius / 2, x, places(x)) - interp(x - radius / 2, x, places(x))
    return np.asarray(np.maximum(np.sqrt(2 * variances / cells), _UNCAPPED))


def missed_features(scores: Floats) -> Booleans:
    """Where three standardised residuals in a row lie far to one side, or five lie fairly far."""
    is_missed: Booleans = np.abs(scores) > _MISSED
    is_missed[0] = is_missed[-1] = False
    if not is_missed.any():
        return is_missed
    far, *series = (index[:, None] for index in is_missed.nonzero())
    around = scores[((far + np.arange(-2, 3)).clip(0, len(scores) - 1), *series)]
    around *= np.sign(around[:, [2]])
    lowest, middle, _ = np.sort(around[:, 1:4], axis=1).T
    is_tall = (lowest > _MISSED / 2) & (lowest + middle > 2 * _MISSED)
    is_broad = (around.min(axis=1) > _MISSED / 2) & (around.mean(axis=1) > _MISSED * 0.9)
    is_missed[is_missed] = is_tall | is_broad
    return is_missed


def _errors(
    ladder: Ladder, tried: Candidates, shares: Floats, curve: Floats
) -> tuple[Floats, Floats]:
    """Root mean squared errors of the curve and of its slope.

    They lean to the more local candidates, whose departures from the curve show its bias: each
    rung is given the next one's share too, and is weighted by its degrees of freedom.
    """
    wary = shares.reshape(-1, *ladder.radii.shape).copy()
    wary[:, :-1] += wary[:, 1:]
    wary = wary.reshape(shares.shape) * tried.leverage.sum(axis=1, keepdims=True)
    wary /= wary.sum(axis=0)
    departures, overall = tried.fits - curve, shares.sum(axis=1) / len(curve)
    own = (tried.variance, departures), (tried.slope_variance, gradient(departures, ladder.x))
    # The shares ripple, and a band should not. So its ratio to an even average's is smoothed.
    even = np.exp([mix(overall, np.log(variance + 1e-300)) for variance, _ in own])
    ratios = np.array([mix(wary, variance + bias**2) for variance, bias in own]) / even
    reach = RIPPLE * np.exp(mix(wary, np.log(tried.radii)))
    sums = ladder.nearby(np.array([*ratios, np.ones(curve.shape)]), reach)
    stderr, slope_stderr = np.sqrt(sums[:2] / sums[2] * even)
    return _CURVE_FACTOR * stderr, _SLOPE_FACTOR * slope_stderr
