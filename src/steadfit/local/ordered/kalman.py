"""The Kalman filter for an integrated random walk plus AR(1) noise, one model to a lane."""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load_first, spread, store_first

#: What is summed over each stretch: squared innovations over their variances, and those variances'
#: logarithms, which are kept as a product and so need short stretches.
SQUARES, PRODUCT = range(2)
_DIFFUSE = 1e7  # The first level's variance, in units of the noise's.


@compiled
def filter_stretches(
    x: Floats, y: Floats, deviation: Floats, rho: Floats, roughness: Floats, edges: Integers
) -> Floats:
    """The likelihood's two parts, of shape (series, 2, stretches, models), for x that span about 1.

    y is a trend plus `deviation` × an AR(1) series. `rho` has a column for each model. Its first
    line is the ρ of a usual step, whose innovation has variance 1. Further lines give each step's.
    The trend's slope is a Brownian motion whose variance grows by `roughness` per unit of x. The
    rows before the first edge only start the filter.
    """
    out = np.empty((len(x), 2, len(edges) - 1, len(roughness)))
    for s in range(len(x)):
        _filter(x[s], y[s], deviation[s], rho[s], roughness, edges, out[s])
    return out


@inner
def _filter(
    x: Floats,
    y: Floats,
    deviation: Floats,
    rho: Floats,
    roughness: Floats,
    edges: Integers,
    out: Floats,
) -> None:
    models, stretches = len(roughness), len(edges) - 1
    for lane in range(0, models, WIDTH):
        r, q = load_first(rho, lane, models - lane), load_first(roughness, lane, models - lane)
        # The state is the level f, the slope g and the noise e, with their covariances.
        f, g, e = spread(y[0]), spread(0.0), spread(0.0)
        fg = fe = ge = squares = spread(0.0)
        marginal = 1.0 / (1.0 - r * r)
        ff, gg, ee = spread(_DIFFUSE), _DIFFUSE + q, marginal
        product, stretch = spread(1.0), -1
        for i in range(edges[-1]):
            step, s = x[i] - x[max(i - 1, 0)], deviation[i]
            r = load_first(rho, min(i, len(rho) - 1) * models + lane, models - lane)
            f, e = f + step * g, r * e
            ff = ff + step * (2.0 * fg + step * (gg + q * (step / 3)))
            fg, gg = fg + step * (gg + q * (step / 2)), gg + q * step
            fe, ge, ee = r * (fe + step * ge), r * ge, marginal + r * r * (ee - marginal)

            fy, gy, ey = ff + s * fe, fg + s * ge, fe + s * ee
            variance = max(fy + s * ey, 1e-3 * s * s)  # Rounding cannot make it negative.
            innovation, precision = y[i] - f - s * e, 1.0 / variance
            kf, kg, ke = fy * precision, gy * precision, ey * precision
            f, g, e = f + kf * innovation, g + kg * innovation, e + ke * innovation
            ff, fg, fe = ff - kf * fy, fg - kf * gy, fe - kf * ey
            gg, ge, ee = gg - kg * gy, ge - kg * ey, ee - ke * ey

            squares += innovation * innovation * precision
            product = min(product * variance * (1 / (s * s)), 1e300)
            if i + 1 == edges[stretch + 1]:
                if stretch >= 0:
                    store_first(out, stretch * models + lane, squares, models - lane)
                    store_first(out, (stretches + stretch) * models + lane, product, models - lane)
                squares, product, stretch = spread(0.0), spread(1.0), stretch + 1
