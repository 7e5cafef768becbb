"""Serial correlation in the noise: whether there is any, and how much it adds to a fit's variance.

Prediction error takes correlated noise for signal, and a marginal likelihood does not. So the
cells are fitted as an integrated random walk plus AR(1) noise, over a grid of the walk's roughness
and of ρ. A curve that is rough only in places also looks like correlation to that model, so the
roughness may change from one stretch of the series to the next, at a price.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.kalman import PRODUCT, SQUARES, filter_stretches
from steadfit.local.series import Cells

CORRELATIONS = ("auto", "ar1", None)
_RHOS = np.array([0.0, 0.12, 0.25, 0.38, 0.5, 0.61, 0.7, 0.78, 0.85, 0.91, 0.96])
_WIDTHS = 12  # Roughnesses, from a straight line to a curve that bends at every cell.
_FEWEST_CELLS = 20
_SHORTEST_STRETCH, _MOST_STRETCHES = 20, 8
_LONGEST_PRODUCT = 64  # Variances that can be multiplied without overflow.
_CHANGE = 3.0  # The deviance that it costs to move to the next roughness between stretches.
_EVIDENCE = 3.0  # The deviance by which correlation must win.
_POOLED = 2.0  # Rows to a cell from which the scatter of the cells is evidence too,
_EXCESS = 3.5  # if it is this many standard errors too large.


class Correlation(NamedTuple):
    """Variances, as multiples of those that were supposed for independent noise."""

    cell: float = 1.0  # Of one cell's mean,
    long_run: float = 1.0  # and of the mean of many.
    freedom: float = np.inf  # The degrees of freedom with which `long_run` is known.

    @property
    def is_found(self) -> bool:
        """Whether the noise is taken to be correlated."""
        return self.long_run != 1

    def inflation(self, leverage: Floats) -> Floats | float:
        """The multiple for a fit that gives its own cell this weight.

        It falls from `long_run` for a wide window to `cell` for a window of one cell.
        """
        if self.long_run == self.cell:
            return self.long_run
        excess = (self.long_run / self.cell) ** 2 - 1
        return np.asarray(self.long_run / np.sqrt(1 + excess * np.minimum(leverage, 1) ** 2))


INDEPENDENT = Correlation()


def find_correlation(cells: Cells, variances: Floats, setting: str | None) -> Correlation:
    """The noise's correlation, given the variances that the cells' y would have without any."""
    count = len(cells.x)
    if setting is None or count < (_FEWEST_CELLS if setting == "auto" else 6):
        return INDEPENDENT
    squares, determinants, sizes = _likelihoods(cells, variances)
    deviances = sizes * np.log(squares / sizes) + determinants
    common = sizes.sum() * np.log(squares.sum(axis=0) / sizes.sum()) + determinants.sum(axis=0)
    by_rho = _over_paths(deviances)

    # Where cells pool many rows, correlation within them shows as too much scatter among them.
    best = np.unravel_index(common.argmin(), common.shape)
    scatter = float(np.median(squares[:, best[0], best[1]] / sizes[:, 0, 0]))
    is_pooled = cells.rows.mean() >= _POOLED
    is_scattered = is_pooled and np.log(scatter) > _EXCESS * np.sqrt(3 / count)
    is_serial = setting == "ar1" or by_rho[0] - _pooled(by_rho[1:], 0) > _EVIDENCE
    if not (is_serial or is_scattered):
        return INDEPENDENT

    # The posterior's mean, since the likeliest ρ is too small once a trend has been fitted.
    posterior = np.exp((common.min(axis=1, keepdims=True) - common) / 2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    posterior *= np.exp((by_rho.min() - by_rho) / 2)[:, None]
    if not is_serial:
        posterior[1:] = 0
        posterior[0] = np.exp((common[0].min() - common[0]) / 2)
    posterior /= posterior.sum()
    scale, rho = np.log(squares.sum(axis=0) / sizes.sum()), _RHOS[:, None]
    cell, long_run = scale - np.log1p(-(rho**2)), scale - 2 * np.log1p(-rho)
    centre = float((posterior * long_run).sum())
    doubt = float((posterior * (long_run - centre) ** 2).sum()) + 2 / count
    if centre <= 0:
        return INDEPENDENT
    return Correlation(float(np.exp((posterior * cell).sum())), float(np.exp(centre)), 2 / doubt)


def _likelihoods(cells: Cells, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """Sums of squares and log determinants of shape (stretches, ρ, roughness), and the sizes."""
    count, unit = len(cells.x), float(np.sqrt(np.median(variances)))
    quarter = count // 4
    x = (cells.x - cells.x[0]) / (2 * (cells.x[-1 - quarter] - cells.x[quarter]))
    # A walk of this roughness is smoothed over about `widths` of the range.
    widths = np.geomspace(1.0, 0.5 / count, _WIDTHS)
    roughness = 1 / (count * widths**4 * (1 - _RHOS[:, None]) ** 2)
    stretches = min(max(count // _SHORTEST_STRETCH, 1), _MOST_STRETCHES)
    pieces = -(-count // (stretches * _LONGEST_PRODUCT))
    edges = np.linspace(2, count, stretches * pieces + 1).astype(np.int64)
    sums = filter_stretches(
        x,
        cells.y / unit,
        np.sqrt(variances) / unit,
        _RHOS.repeat(_WIDTHS),
        roughness.ravel(),
        edges,
    ).reshape(2, stretches, pieces, len(_RHOS), _WIDTHS)
    sizes = np.diff(edges[::pieces]).astype(np.float64)[:, None, None]
    return sums[SQUARES].sum(axis=1) + 1e-9, np.log(sums[PRODUCT]).sum(axis=1), sizes


def _over_paths(deviances: Floats) -> Floats:
    """Each ρ's deviance, with the roughness of every stretch summed out as a Markov chain."""
    steps = np.abs(np.arange(_WIDTHS) - np.arange(_WIDTHS)[:, None])
    price = _CHANGE * steps - _pooled(_CHANGE * steps, 1)[:, None]
    so_far = deviances[0]
    for stretch in deviances[1:]:
        so_far = stretch + _pooled(so_far[:, :, None] + price, 1)
    return _pooled(so_far, 1)


def _pooled(deviances: Floats, axis: int) -> Floats:
    """The deviance of the mean of the likelihoods along an axis."""
    least = deviances.min(axis=axis, keepdims=True)
    likelihood = np.exp((least - deviances) / 2).mean(axis=axis)
    return np.asarray(least.squeeze(axis) - 2 * np.log(likelihood))
