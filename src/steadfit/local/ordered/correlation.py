"""Serial correlation in the noise: whether there is any, and how much it adds to a fit's variance.

Prediction error takes correlated noise for signal, and a marginal likelihood does not. So the
cells are fitted as an integrated random walk plus AR(1) noise, over a grid of the walk's roughness
and of ρ. A curve that is rough only in places also looks like correlation to that model, so the
roughness may change from one stretch of the series to the next, at a price.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.ordered.kalman import PRODUCT, SQUARES, filter_stretches
from steadfit.local.ordered.series import Cells, pseudo_squares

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

    cell: float = 1.0  # Of one cell's mean,
    long_run: float = 1.0  # and of the mean of many.
    freedom: float = np.inf  # The degrees of freedom with which `long_run` is known.
    is_found: bool = False
    is_serial: bool = False  # If not, rows are correlated only within a cell.

    def inflation(self, leverage: Floats) -> Floats | float:
        """The multiple for a fit that gives its own cell this weight.

        It falls from `long_run` for a wide window to `cell` for a window of one cell.
        """
        if self.long_run == self.cell:
            return self.long_run
        excess = (self.long_run / self.cell) ** 2 - 1
        return np.asarray(self.long_run / np.sqrt(1 + excess * np.minimum(leverage, 1) ** 2))


INDEPENDENT = Correlation()


class _Evidence(NamedTuple):
    """What the filter found. The grid has a line for each ρ and a column for each roughness."""

    by_rho: Floats  # Deviances, with a roughness and a variance for each stretch.
    grid: Floats  # Deviances, with one of each for the whole series,
    scales: Floats  # and the innovations' variances that go with them.
    scatter: float  # The middle stretch's variance, at the best of the grid.
    is_serial: bool


def find_correlation(cells: Cells, variances: Floats, setting: str | None) -> Correlation:
    """The noise's correlation, given the variances that the cells' y would have without any."""
    count = len(cells.x)
    if setting is None or count < (_FEWEST_CELLS if setting == "auto" else _FEWEST_ASSUMED):
        return INDEPENDENT
    x, gaps = cells.x, np.diff(cells.x)
    is_uneven = cells.points.max() == 1 and gaps.std() > _UNEVEN * gaps.mean()
    if setting == "auto" and is_smooth(x, cells.y, 1 / variances, _SMOOTHEST[int(is_uneven)]):
        return INDEPENDENT
    least = _QUIETEST * np.median(variances * cells.weights) / cells.weights
    variances, lags = np.maximum(variances, least), np.ones(1)
    found = _weigh(x, cells.y, variances, lags)
    if is_uneven and _gain(found.by_rho) > _ELSEWHERE:
        # Correlation may fade with the distance in x, rather than with each row.
        in_x = np.r_[1.0, np.maximum(gaps / np.median(gaps), _SHORTEST_LAG)]
        other = _weigh(x, cells.y, variances, in_x)
        if other.by_rho.min() + _EVIDENCE < found.by_rho.min():
            found, lags = other, in_x
    if found.is_serial:
        # A random walk is a poor model of a regular wave, which would pass for correlation.
        without = _weigh(x, cells.y - _strongest_wave(x, cells.y), variances, lags)
        if without.by_rho.min() + _WAVE < found.by_rho.min():
            found = without

    # Where cells pool many rows, correlation within them shows as too much scatter among them.
    is_pooled = cells.rows.mean() >= _POOLED
    is_scattered = is_pooled and np.log(found.scatter) > _EXCESS * np.sqrt(3 / count)
    is_serial = setting == "ar1" or found.is_serial
    if not (is_serial or is_scattered):
        return INDEPENDENT

    posterior = np.exp((found.grid.min(axis=1, keepdims=True) - found.grid) / 2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    prior = (1 - _RHOS) ** _MODERATION
    likelihood = np.exp((found.by_rho.min() - found.by_rho) / 2) if is_serial else _RHOS == 0
    posterior *= (prior * likelihood)[:, None]
    posterior /= posterior.sum()
    cell = np.log(found.scales / (1 - _RHOS[:, None] ** 2))
    rho = (_RHOS[:, None] ** lags).mean(axis=1, keepdims=True)
    long_run = cell + np.log((1 + rho) / (1 - rho))
    centre = float((posterior * long_run).sum())
    doubt = float((posterior * (long_run - centre) ** 2).sum()) + 2 / count
    if centre <= 0:
        return INDEPENDENT
    freedom = max(2 / doubt, _LEAST_FREEDOM)
    of_cell = float(np.exp((posterior * cell).sum()))
    return Correlation(of_cell, float(np.exp(centre)), freedom, True, is_serial)


def is_smooth(x: Floats, y: Floats, precisions: Floats, growth: float = _SMOOTHEST[0]) -> bool:
    """Whether y is smoother than any AR(1) noise, so that its wiggles are curve.

    From each cell to every third, second differences grow at most threefold in variance for such
    noise, and 81-fold for a smooth curve. Quantiles keep one narrow peak from deciding.
    """
    thirds = [pseudo_squares(x[i::3], y[i::3], precisions[i::3]) for i in range(3)]
    squares = np.sort([np.concatenate(thirds), pseudo_squares(x, y, precisions)])
    wide, near = squares[:, round(0.7 * (len(x) - 1))]
    return bool(wide > growth * near)


def _weigh(x: Floats, y: Floats, variances: Floats, lags: Floats) -> _Evidence:
    """`lags` are the powers of ρ from each cell to the next, after a first one of 1."""
    squares, determinants, sizes = _likelihoods(x, y, variances, lags)
    scales = squares.sum(axis=0) / sizes.sum()
    grid = sizes.sum() * np.log(scales) + determinants.sum(axis=0)
    scatter = np.median((squares / sizes).reshape(len(sizes), -1)[:, grid.argmin()])
    deviances = sizes * np.log(squares / sizes) + determinants
    by_rho = _over_paths(deviances)
    is_serial = _gain(by_rho) > _EVIDENCE + max(_SHORT - len(x), 0) / 10
    if is_serial and (spared := len(sizes) // 4):
        # Real correlation shows all along the series, and a peak or a step in one place only.
        best = deviances.min(axis=2)
        others = np.sort(np.argsort(best[:, 0] - best[:, by_rho.argmin()])[:-spared])
        is_serial = _gain(_over_paths(deviances[others])) > _ELSEWHERE
    if is_serial and spared and _gain(by_rho) < _OVERWHELMING:
        # Nor does it come and go, as the wiggles of a chirp or a few peaks do.
        apart = deviances[:, 0].min(axis=1).sum() + _PER_STRETCH * (len(sizes) - _FREE_STRETCHES)
        is_serial = grid.min() - _PER_ROUGHNESS * (grid.argmin() % _WIDTHS) < apart
    return _Evidence(
        by_rho, grid, scales, float(min(scatter, scales.flat[grid.argmin()])), is_serial
    )


def _gain(by_rho: Floats) -> float:
    """The deviance that is saved by allowing correlation."""
    return float(by_rho[0] - _pooled(by_rho[1:], 0))


def _strongest_wave(x: Floats, y: Floats) -> Floats:
    """The sinusoid that fits y best beside a parabola, at the peak of the periodogram."""
    t = (x - x[0]) / (x[-1] - x[0])
    trend = np.vander(t, 3)
    even = np.interp(np.linspace(0, 1, len(t)), t, y - trend @ np.linalg.lstsq(trend, y)[0])
    power = np.abs(np.fft.rfft(even, _OVERSAMPLING * len(t)))
    peak = _OVERSAMPLING + power[_OVERSAMPLING:].argmax()  # At least one whole cycle.
    angles = 2 * np.pi * peak * (len(t) - 1) / (_OVERSAMPLING * len(t)) * t
    wave = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(wave @ np.linalg.lstsq(np.hstack([wave, trend]), y)[0][:2])


def _likelihoods(
    x: Floats, y: Floats, variances: Floats, lags: Floats
) -> tuple[Floats, Floats, Floats]:
    """Sums of squares and log determinants of shape (stretches, ρ, roughness), and the sizes."""
    count, unit = len(x), float(np.sqrt(np.median(variances)))
    quarter = count // 4
    x = (x - x[0]) / (2 * (x[-1 - quarter] - x[quarter]))
    # A walk of this roughness is smoothed over about `widths` of the range.
    widths = (0.5 / count) ** (np.arange(_WIDTHS) / (_WIDTHS - 1))
    roughness = 1 / (count * widths**4 * (1 - _RHOS[:, None]) ** 2)
    stretches = min(max(count // _SHORTEST_STRETCH, 1), _MOST_STRETCHES)
    pieces = -(-count // (stretches * _LONGEST_PRODUCT))
    edges = np.linspace(2, count, stretches * pieces + 1).astype(np.int64)
    sums = filter_stretches(
        x,
        y / unit,
        np.sqrt(variances) / unit,
        (_RHOS ** lags[:, None]).repeat(_WIDTHS, axis=1),
        roughness.ravel(),
        edges,
    ).reshape(2, stretches, pieces, len(_RHOS), _WIDTHS)
    sizes = np.diff(edges[::pieces]).astype(np.float64)[:, None, None]
    return sums[SQUARES].sum(axis=1) + _QUIETEST * sizes, np.log(sums[PRODUCT]).sum(axis=1), sizes


def _over_paths(deviances: Floats) -> Floats:
    """Each ρ's deviance, with the roughness of every stretch summed out as a Markov chain."""
    so_far = deviances[0]
    for stretch in deviances[1:]:
        least = so_far.min(axis=1, keepdims=True)
        so_far = stretch + least - 2 * np.log(np.exp((least - so_far) / 2) @ _TRANSITIONS)
    return _pooled(so_far, 1)


def _pooled(deviances: Floats, axis: int) -> Floats:
    """The deviance of the mean of the likelihoods along an axis."""
    least = deviances.min(axis=axis, keepdims=True)
    likelihood = np.exp((least - deviances) / 2).mean(axis=axis)
    return np.asarray(least.squeeze(axis) - 2 * np.log(likelihood))
