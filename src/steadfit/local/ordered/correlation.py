"""Serial correlation in the noise: whether there is any, and how much it adds to a fit's variance.

Prediction error takes correlated noise for signal, and a marginal likelihood does not. So the
cells are fitted as an integrated random walk plus AR(1) noise, over a grid of the walk's roughness
and of ρ. A curve that is rough only in places also looks like correlation to that model, so the
roughness may change from one stretch of the series to the next, at a price.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.outliers import EPSILON
from steadfit.local.ordered.kalman import PRODUCT, SQUARES, filter_stretches
from steadfit.local.ordered.series import Cells, pseudo_squares
from steadfit.local.stacks.arrays import by_series, common, interp, median, pick
from steadfit.local.stacks.branches import PerSeries, branch, shared, when

CORRELATIONS = ("auto", "ar1", None)
_RHOS = np.array([0.0, 0.12, 0.25, 0.38, 0.5, 0.61, 0.7, 0.78, 0.85, 0.91, 0.96])
_WIDTHS = 12  # Roughnesses, from a straight line to a curve that bends at every cell.
_FEWEST_CELLS, _FEWEST_ASSUMED = 20, 6  # To look for correlation, and to measure an assumed one.
_SHORTEST_STRETCH, _MOST_STRETCHES = 20, 8
_LONGEST_PRODUCT = 64  # Variances that can be multiplied without overflow.
_CHANGE = 1.5  # The deviance that it costs to move to the next roughness between stretches.
_TRANSITIONS = np.exp(-_CHANGE / 2 * np.abs(np.arange(_WIDTHS) - np.arange(_WIDTHS)[:, None]))
_TRANSITIONS /= _TRANSITIONS.sum(axis=1, keepdims=True)
_EVIDENCE = 2.5  # The deviance by which correlation must win,
_ELSEWHERE = -2.5  # and by which it may lose without the quarter of the series that suits it best.
#: Short of overwhelming evidence, noise that is the same all along must fit as well as independent
#: noise that suits each stretch. The latter pays for every stretch past the first few, and the
#: former is credited for each roughness that it leaves to the trend.
_OVERWHELMING, _PER_STRETCH, _FREE_STRETCHES, _PER_ROUGHNESS = 30.0, 3.0, 5, 1.8
_QUIETEST = 0.03  # Added to a stretch's variance, or a run of equal y would fit without limit.
_SMOOTHEST = (6.0, 12.0)  # The growth that `is_smooth` allows, for even and for uneven x.
_UNEVEN = 0.25  # The coefficient of variation of the gaps, from which x is uneven.
_SHORTEST_LAG = 0.02  # In usual gaps. No two rows are taken to have quite the same noise.
_SHORT = 100  # Among fewer cells, a wiggle passes for correlation more easily, so more is asked.
_WAVE = 16.0  # The deviance that a sinusoid's three parameters cost.
_OVERSAMPLING = 16  # Of the periodogram, so that the wave stays in phase from end to end.
_MODERATION = 1.0  # ρ's prior is this power of 1 − ρ, since a ρ near 1 can stand in for the trend.
_LEAST_FREEDOM = 8.0
_POOLED = 2.0  # Rows to a cell from which the scatter of the cells is evidence too,
_EXCESS = 3.5  # if it is this many standard errors too large.


class Correlation(NamedTuple):
    """Variances, as multiples of those that were supposed for independent noise."""

    cell: PerSeries = 1.0  # Of one cell's mean,
    long_run: PerSeries = 1.0  # and of the mean of many.
    freedom: PerSeries = np.inf  # The degrees of freedom with which `long_run` is known.
    is_found: PerSeries = False
    is_serial: PerSeries = False  # If not, rows are correlated only within a cell.

    def inflation(self, leverage: Floats) -> PerSeries:
        """The multiple for a fit that gives its own cell this weight.

        It falls from `long_run` for a wide window to `cell` for a window of one cell.
        """
        excess = (self.long_run / self.cell) ** 2 - 1
        if not np.count_nonzero(excess):
            return self.long_run
        return self.long_run / np.sqrt(1 + excess * np.minimum(leverage, 1) ** 2)


INDEPENDENT = Correlation()


class _Evidence(NamedTuple):
    """What the filter found. The grid has a line for each ρ and a column for each roughness."""

    by_rho: Floats  # Deviances, with a roughness and a variance for each stretch.
    grid: Floats  # Deviances, with one of each for the whole series,
    scales: Floats  # and the innovations' variances that go with them.
    scatter: PerSeries  # The middle stretch's variance, at the best of the grid.
    is_serial: PerSeries
    in_x: PerSeries  # Whether correlation fades with the distance in x, rather than with each row.
    rho: Floats  # Between neighbouring cells, on average.


def find_correlation(cells: Cells, variances: Floats, setting: str | None) -> Correlation:
    """The noise's correlation, given the variances that the cells' y would have without any."""
    if setting is None or len(cells.x) < (_FEWEST_CELLS if setting == "auto" else _FEWEST_ASSUMED):
        return INDEPENDENT
    gaps = cells.x[1:] - cells.x[:-1]
    is_uneven = (cells.points.max() == 1) & (gaps.std(axis=0) > _UNEVEN * gaps.mean(axis=0))
    growth = np.take(_SMOOTHEST, is_uneven)
    is_rough = setting == "ar1" or ~is_smooth(cells.x, cells.y, 1 / variances, growth)
    return when(is_rough, INDEPENDENT, _find, cells, variances, is_uneven, setting == "ar1")


def _find(cells: Cells, variances: Floats, is_uneven: PerSeries, is_assumed: bool) -> Correlation:
    least = _QUIETEST * median(variances * cells.weights) / cells.weights
    series = cells.x, cells.y, np.maximum(variances, least)
    found = _weigh(*series, in_x=False)
    found = when(is_uneven & (_gain(found.by_rho) > _ELSEWHERE), found, _along_x, found, *series)
    found = when(found.is_serial, found, _without_wave, found, *series)

    # Where cells pool many rows, correlation within them shows as too much scatter among them.
    count, is_pooled = len(cells.x), cells.rows.mean(axis=0) >= _POOLED
    is_scattered = is_pooled & (np.log(found.scatter) > _EXCESS * np.sqrt(3 / count))
    is_serial = found.is_serial | is_assumed
    return when(is_serial | is_scattered, INDEPENDENT, _posterior, found, is_serial, count)


def _along_x(found: _Evidence, x: Floats, y: Floats, variances: Floats) -> _Evidence:
    return _better(_weigh(x, y, variances, in_x=True), _EVIDENCE, found)


def _without_wave(found: _Evidence, x: Floats, y: Floats, variances: Floats) -> _Evidence:
    """A random walk is a poor model of a regular wave, which would pass for correlation."""
    rest = y - _strongest_wave(x, y)
    return _better(branch(found.in_x, _weigh, x, rest, variances, found.in_x), _WAVE, found)


def _better(other: _Evidence, price: float, found: _Evidence) -> _Evidence:
    wins = other.by_rho.min(axis=0) + price < found.by_rho.min(axis=0)
    return when(wins, found, _Evidence._make, other)


def _posterior(found: _Evidence, is_serial: PerSeries, count: int) -> Correlation:
    rhos = common(_RHOS, found.by_rho)
    posterior = np.exp((found.grid.min(axis=1, keepdims=True) - found.grid) / 2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    likelihood = np.exp((found.by_rho.min(axis=0) - found.by_rho) / 2)
    posterior *= ((1 - rhos) ** _MODERATION * np.where(is_serial, likelihood, rhos == 0))[:, None]
    posterior /= posterior.sum(axis=(0, 1))

    def expected(values: Floats) -> PerSeries:
        return (posterior * values).sum(axis=(0, 1))

    cell = np.log(found.scales / (1 - rhos[:, None] ** 2))
    long_run = cell + np.log((1 + found.rho) / (1 - found.rho))[:, None]
    centre = expected(long_run)
    freedom = np.maximum(2 / (expected((long_run - centre) ** 2) + 2 / count), _LEAST_FREEDOM)
    measured = np.exp(expected(cell)), np.exp(centre), freedom, True, is_serial
    return when(centre > 0, INDEPENDENT, Correlation, *measured)


def is_smooth(
    x: Floats, y: Floats, precisions: Floats, growth: PerSeries = _SMOOTHEST[0]
) -> PerSeries:
    """Whether y is smoother than any AR(1) noise, so that its wiggles are curve.

    From each cell to every third, second differences grow at most threefold in variance for such
    noise, and 81-fold for a smooth curve. Quantiles keep one narrow peak from deciding.
    """
    thirds = [pseudo_squares(x[i::3], y[i::3], precisions[i::3]) for i in range(3)]
    squares = np.sort([np.concatenate(thirds), pseudo_squares(x, y, precisions)], axis=1)
    wide, near = squares[:, round(0.7 * (len(x) - 1))]
    return wide > growth * near


def _weigh(x: Floats, y: Floats, variances: Floats, in_x: PerSeries) -> _Evidence:
    lags = np.ones(x[:1].shape)  # The powers of ρ from each cell to the next, after a first of 1.
    if shared(in_x):
        gaps = x[1:] - x[:-1]
        lags = np.concatenate([lags, np.maximum(gaps / median(gaps), _SHORTEST_LAG)])
    rhos = common(_RHOS, x) ** lags[:, None]
    squares, determinants, sizes = _likelihoods(x, y, variances, rhos)
    scales = squares.sum(axis=0) / sizes.sum()
    grid = sizes.sum() * np.log(scales) + determinants.sum(axis=0)
    models, by_stretch = (-1, *x.shape[1:]), squares / sizes
    best = grid.reshape(models).argmin(axis=0)
    scatter = median(np.array([pick(stretch.reshape(models), best) for stretch in by_stretch]))
    scatter = np.minimum(scatter, pick(scales.reshape(models), best))
    deviances = sizes * np.log(by_stretch) + determinants
    by_rho = _over_paths(deviances)
    is_serial = _gain(by_rho) > _EVIDENCE + max(_SHORT - len(x), 0) / 10
    if len(sizes) >= 4:
        whole = pick(grid.reshape(models), best) - _PER_ROUGHNESS * (best % _WIDTHS)
        is_serial = when(is_serial, is_serial, _is_everywhere, deviances, by_rho, whole)
    return _Evidence(by_rho, grid, scales, scatter, is_serial, in_x, rhos.mean(axis=0))


def _is_everywhere(deviances: Floats, by_rho: Floats, whole: PerSeries) -> PerSeries:
    """Real correlation shows all along the series, and a peak or a step in one place only.

    Nor does it come and go, as the wiggles of a chirp or a few peaks do.
    """
    best, stretches = deviances.min(axis=2), len(deviances)
    gains = best[:, 0] - np.choose(by_rho.argmin(axis=0), best.swapaxes(0, 1))
    others = np.sort(gains.argsort(axis=0)[: -(stretches // 4)], axis=0)
    elsewhere = _over_paths(np.take_along_axis(deviances, others[:, None, None], axis=0))
    apart = best[:, 0].sum(axis=0) + _PER_STRETCH * (stretches - _FREE_STRETCHES)
    return (_gain(elsewhere) > _ELSEWHERE) & ((_gain(by_rho) >= _OVERWHELMING) | (whole < apart))


def _gain(by_rho: Floats) -> PerSeries:
    """The deviance that is saved by allowing correlation."""
    return by_rho[0] - _pooled(by_rho[1:], 0)


def _strongest_wave(x: Floats, y: Floats) -> Floats:
    """The sinusoid that fits y best beside a parabola, at the peak of the periodogram."""

    def fitted(lines: list[Floats], kept: int) -> Floats:
        design = np.array(lines).T
        coefficients = np.linalg.pinv(design, len(x) * EPSILON) @ y.T[..., None]
        return np.ascontiguousarray((design[..., :kept] @ coefficients[..., :kept, :])[..., 0].T)

    t = (x - x[0]) / (x[-1] - x[0])
    trend = [t * t, t, np.ones(t.shape)]
    even = interp(common(np.linspace(0, 1, len(t)), t), t, y - fitted(trend, 3))
    power = np.abs(np.fft.rfft(even, _OVERSAMPLING * len(t), axis=0))
    peak = _OVERSAMPLING + power[_OVERSAMPLING:].argmax(axis=0)  # At least one whole cycle.
    angles = 2 * np.pi * peak * (len(t) - 1) / (_OVERSAMPLING * len(t)) * t
    return fitted([np.cos(angles), np.sin(angles), *trend], 2)


def _likelihoods(
    x: Floats, y: Floats, variances: Floats, rhos: Floats
) -> tuple[Floats, Floats, Floats]:
    """Sums of squares and log determinants of shape (stretches, ρ, roughness), and the sizes."""
    count, unit = len(x), np.sqrt(median(variances))
    quarter = count // 4
    x = (x - x[0]) / (2 * (x[-1 - quarter] - x[quarter]))
    # A walk of this roughness is smoothed over about `widths` of the range.
    widths = (0.5 / count) ** (np.arange(_WIDTHS) / (_WIDTHS - 1))
    roughness = 1 / (count * widths**4 * (1 - _RHOS[:, None]) ** 2)
    stretches = min(max(count // _SHORTEST_STRETCH, 1), _MOST_STRETCHES)
    pieces = -(-count // (stretches * _LONGEST_PRODUCT))
    edges = np.linspace(2, count, stretches * pieces + 1).astype(np.int64)

    def filtered(x: Floats, y: Floats, deviation: Floats, rhos: Floats) -> Floats:
        return filter_stretches(x, y, deviation, rhos.repeat(_WIDTHS, 2), roughness.ravel(), edges)

    sums = by_series(filtered, x, x, y / unit, np.sqrt(variances) / unit, rhos)
    sums = sums.reshape(2, stretches, pieces, len(_RHOS), _WIDTHS, *x.shape[1:])
    sizes = common(np.diff(edges[::pieces]).astype(np.float64)[:, None, None], x)
    return sums[SQUARES].sum(axis=1) + _QUIETEST * sizes, np.log(sums[PRODUCT]).sum(axis=1), sizes


def _over_paths(deviances: Floats) -> Floats:
    """Each ρ's deviance, with the roughness of every stretch summed out as a Markov chain."""
    so_far = deviances[0]
    for stretch in deviances[1:]:
        least = so_far.min(axis=1, keepdims=True)
        chances = _TRANSITIONS.T @ np.exp((least - so_far) / 2).reshape(len(_RHOS), _WIDTHS, -1)
        so_far = stretch + least - 2 * np.log(chances).reshape(stretch.shape)
    return _pooled(so_far, 1)


def _pooled(deviances: Floats, axis: int) -> Floats:
    """The deviance of the mean of the likelihoods along an axis."""
    least = deviances.min(axis=axis, keepdims=True)
    likelihood = np.exp((least - deviances) / 2).mean(axis=axis)
    return np.asarray(least.squeeze(axis) - 2 * np.log(likelihood))
