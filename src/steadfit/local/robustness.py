"""Cleveland's robustness iterations: refit, with less weight on the rows that lie far off."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load_first, spread, store_first, total
from steadfit._base.order import median_abs
from steadfit.local.engines.engine import Sites
from steadfit.local.smoother import Smoother
from steadfit.losses import bisquare_weight

_PILOT_ROWS = 192


def robustify(smoother: Smoother, iterations: int, sites: Sites | None = None) -> Smoother:
    """The smoother with its robustness weights. `sites` are the rows', if they are at hand."""
    if iterations and sites is None and not smoother.interpolates:
        sites = smoother.sites()
    for _ in range(iterations):
        if sites is None:
            fits = for_residuals(smoother).values(None).fit
        else:
            fits = smoother.fit(sites).fit
        residuals = np.subtract(smoother.y, fits, out=fits)
        cutoff = 6 * median_abs(residuals)
        if cutoff <= 1e-10 * smoother.typical + 4e-15 * abs(smoother.level):  # Rounding noise.
            break
        if cutoff <= 1e-7 * _weigh(residuals, cutoff):
            break
        smoother = smoother.but(robustness=residuals)
    return smoother


def usual_iterations(y: Floats) -> int:
    """Three, unless y has two values or mostly one: all the others would count as outliers."""
    counts = np.unique(y, return_counts=True)[1]
    return 0 if len(counts) == 2 or len(y) > counts.max() >= len(y) / 2 else 3


def for_residuals(smoother: Smoother) -> Smoother:
    """The smoother, with its tolerance tightened until its errors are small beside the noise."""
    if not smoother.interpolates:
        return smoother
    pilot = np.arange(0, len(smoother.y), 1 + len(smoother.y) // _PILOT_ROWS)
    fits = smoother.fit(smoother.sites_at(pilot)).fit
    noise = median_abs(smoother.y[pilot] - fits)
    return smoother.but(absolute=min(smoother.tolerance.absolute, 0.03 * noise))


@compiled
def _weigh(residuals: Floats, cutoff: float) -> float:
    """Replace the residuals by their bisquare weights. Returns the mean absolute residual."""
    size, scale = spread(0.0), 1.0 / cutoff
    for i in range(0, len(residuals), WIDTH):
        residual = load_first(residuals, i, len(residuals) - i)
        store_first(residuals, i, bisquare_weight(residual * scale), len(residuals) - i)
        size += abs(residual)
    return float(total(size)) / len(residuals)
