"""The averaged curve under a link: whether it needs one, and local scoring."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.noise import LEAST_VARIANCE, Noise, even_noise, local_noise
from steadfit.local.families import BINOMIAL, Family
from steadfit.local.ordered.series import Squares
from steadfit.local.stacks.arrays import common, dot, pick
from steadfit.local.stacks.branches import PerSeries, when

_ROUNDS, _SETTLED = 12, 0.3  # Scoring stops when no cell moves by this many standard errors.
_REMEASURED = 3  # After so many rounds the noise is held still, so that they settle.
_NEAR_ZERO = 1.5  # A mean within this many of the noise's deviations from zero needs a log link,
_GROWTH = 2.0  # and so does noise whose deviation grows with the mean by this factor.
_POWERS = np.array([[1.0], [1.5], [2.0]])  # Of the mean, to which the variance may be proportional.


def needs_log(fitted: Fitted) -> PerSeries:
    """Whether the curve comes near zero, or its noise grows with it."""
    mean, deviation, rows = fitted.blend.eta, np.sqrt(fitted.noise.variances), fitted.cells.rows
    is_near = ((mean < _NEAR_ZERO * deviation) * rows).sum(axis=0) > 0.1 * rows.sum(axis=0)
    by_mean, fifth = pick(deviation, mean.argsort(axis=0)), max(len(mean) // 5, 1)
    grows = by_mean[-fifth:].sum(axis=0) > _GROWTH * by_mean[:fifth].sum(axis=0)
    grows &= mean.max(axis=0) > _GROWTH * mean.min(axis=0)
    return (is_near | grows) & (fitted.noise.variances.max(axis=0) > LEAST_VARIANCE)


def linked(fitted: Fitted, family: Family) -> Fitted:
    """A curve that was fitted with no link, as the start for one."""
    cells = fitted.cells
    y = family.pulled_in(cells.y, cells.weights, cells.rows.sum(axis=0))
    centre = dot(y, cells.weights) / cells.weights.sum(axis=0)
    room = np.minimum(fitted.blend.stderr, 0.5 * np.minimum(centre, family.highest - centre))
    room = np.maximum(room, np.minimum(y.min(axis=0), family.highest - y.max(axis=0)))
    eta = family.link(fitted.blend.eta.clip(room, family.highest - room))
    return fitted._replace(family=family, blend=fitted.blend._replace(eta=eta))


def score(fitted: Fitted, squares: Squares, degrees: slice) -> Fitted:
    """Local scoring, in which every round averages the candidates afresh."""
    cells, family = fitted.cells, fitted.family
    y = family.pulled_in(cells.y, cells.weights, cells.rows.sum(axis=0))
    fitted = _rounds(fitted, squares, y, cells.weights, degrees, 1)
    # Averaging on the scale of the link loses a little of the mean, which one Newton step restores.
    mean = family.mean(eta := fitted.blend.eta)
    shift = dot(y - mean, cells.weights) / dot(family.variance(mean), cells.weights)
    return fitted._replace(blend=fitted.blend._replace(eta=eta + np.clip(shift, -0.5, 0.5)))


def _rounds(
    fitted: Fitted, squares: Squares, y: Floats, weights: Floats, degrees: slice, number: int
) -> Fitted:
    """This round, and the later ones for each series that has not settled."""
    family, before = fitted.family, fitted.blend.eta
    if number <= _REMEASURED:
        noise, tilt = _dispersion(fitted.ladder, squares, family, family.mean(before))
        fitted, weights = fitted._replace(noise=noise), fitted.cells.weights / tilt
    fitted = fitted.refit(y, weights, degrees)
    is_settled = (np.abs(fitted.blend.eta - before) <= _SETTLED * fitted.blend.stderr).all(axis=0)
    goes_on = (~is_settled | (number == 1)) & (number < _ROUNDS)
    return when(goes_on, fitted, _rounds, fitted, squares, y, weights, degrees, number + 1)


def _dispersion(
    ladder: Ladder, squares: Squares, family: Family, mean: Floats
) -> tuple[Noise, Floats]:
    """The noise as a multiple of V(μ), and the part of that multiple that is a power of μ."""
    freedom, no_tilt = squares.freedom, np.ones(mean.shape)
    if family == BINOMIAL:
        # No y between 0 and 1 varies more than one that takes only those two values.
        level = dot(squares.values, freedom) / dot(family.variance(mean), freedom)
        return even_noise(np.clip(level, LEAST_VARIANCE, 1.0), squares), no_tilt
    # A run of zeros shows no scatter, which does not make its mean certain. So only the other
    # cells tell the power, and below their means the variance falls as a count's does.
    live = freedom * (squares.values > LEAST_VARIANCE)
    silent = even_noise(LEAST_VARIANCE, squares), no_tilt
    return when(live.any(axis=0), silent, _by_power, ladder, squares, mean, live)


def _by_power(ladder: Ladder, squares: Squares, mean: Floats, live: Floats) -> tuple[Noise, Floats]:
    is_live, shares = live > 0, live / live.sum(axis=0)
    means = np.sort(np.where(is_live, mean, np.inf), axis=0)
    floored = np.maximum(mean, pick(means, is_live.sum(axis=0) // 10))
    tilts = floored ** common(_POWERS - 1, mean)
    levels = dot(squares.values / (floored * tilts), shares)
    deviances = np.log(levels) + dot(np.log(tilts), shares)
    best = np.argmax(deviances < deviances.min(axis=0) + 1e-9, axis=0)  # The lowest, of equals.
    tilt = np.choose(best, tilts)
    relative = squares.values / (np.maximum(mean, floored / 4) * tilt)
    relative = np.where(is_live, relative, pick(levels, best))
    noise = local_noise(ladder, Squares(relative, squares.freedom))
    return Noise(noise.variances * tilt, noise.freedom), tilt
