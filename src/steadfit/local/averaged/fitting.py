"""From a series to its curve: the noise, the link and the correlation are settled in turn."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.hermite import Hermite
from steadfit.local.averaged.ladder import Ladder, build_ladder, unrolled
from steadfit.local.averaged.noise import Noise, local_noise
from steadfit.local.averaged.resolution import hidden_size, is_blurred, narrow_features, scores_of
from steadfit.local.families import BINOMIAL, GAUSSIAN, POISSON, Family
from steadfit.local.ordered.correlation import INDEPENDENT, Correlation, find_correlation
from steadfit.local.ordered.series import Cells, Series, Squares, pool_cells, squares_of

_CELLS, _FINER = 400, 8  # The first number of cells, and the factor by which it grows.
_MOST_CELLS = 25_600  # The candidates then take some 100 MB.
_REFITTED = 20_000  # Among more points, the curve's bends add nothing to pseudo-residuals.
_ROUNDS, _SETTLED = 12, 0.3  # Scoring stops when no cell moves by this many standard errors.
_ROUNDING = 1e-24  # The least variance, for y of size 1.
_NEAR_ZERO = 1.5  # A mean within this many of the noise's deviations from zero needs a log link,
_GROWTH = 2.0  # and so does noise whose deviation grows with the mean by this factor.
_POWERS = np.array([1.0, 1.5, 2.0])  # Of the mean, to which the variance may be proportional.


class Settings(NamedTuple):
    """A `family` of None is the log link if a y that is never negative needs it."""

    family: Family | None = GAUSSIAN
    degrees: slice = slice(1, 3)
    correlation: str | None = None
    period: float | None = None


class Fitted(NamedTuple):
    """A curve, and what was decided on the way to it."""

    cells: Cells
    ladder: Ladder
    blend: Blend
    family: Family
    noise: Noise  # As multiples of V(μ).
    correlation: Correlation

    @property
    def curve(self) -> Hermite:
        """η at any x."""
        return Hermite.through(self.cells.x, self.blend.eta, self.ladder.period)

    @property
    def setting(self) -> tuple[float, int]:
        """The degree that counts most, and the mean share of the rows in its windows."""
        x, rows, shares = self.cells.x, self.cells.rows, self.blend.shares
        degree = int((shares @ rows).sum(axis=1).argmax())
        rungs = shares[degree] @ rows
        radii = np.exp(rungs @ np.log(self.ladder.radii) / rungs.sum())
        line, counts = x, rows
        if self.ladder.period is not None:
            line, counts = unrolled(x, self.ladder.period), np.tile(rows, 3)
        below = np.concatenate([[0], counts.cumsum()])
        held = below[line.searchsorted(x + radii)] - below[line.searchsorted(x - radii)]
        return min(float(held @ rows / rows.sum() ** 2), 1.0), degree

    @property
    def variances(self) -> Floats:
        """The variance of a row of weight 1 at each cell, on the scale of y."""
        return self.noise.variances * self.family.variance(self.family.mean(self.blend.eta))

    def mean_at(self, x: Floats) -> Floats:
        """μ at sorted x, quickly: where the cells pool many points, lines between them serve."""
        if len(x) <= _REFITTED:
            return self.family.mean(self.curve.values(x))
        knots = np.concatenate([x[:1], self.cells.x, x[-1:]])
        return np.interp(x, knots, self.family.mean(self.curve.values(knots)))


def fit_series(series: Series, settings: Settings) -> Fitted:
    """The averaged curve of a series whose y are of size 1 or so."""
    size = _CELLS
    while True:
        cells = pool_cells(series, size)
        fitted = _fit_cells(series, cells, build_ladder(cells, settings.period), settings)
        if cells.points.max() == 1:
            return fitted
        scores = scores_of(series, cells, fitted.mean_at(series.x), fitted.variances, fitted.family)
        finer = (
            _FINER * size if is_blurred(cells, fitted.blend) else hidden_size(series, scores, size)
        )
        if size >= _MOST_CELLS or not finer:
            break
        size = min(finer, _MOST_CELLS)
    if fitted.family != BINOMIAL and len(details := narrow_features(scores, fitted.correlation)):
        cells = pool_cells(series, size, details)
        ladder = build_ladder(cells, settings.period, to_points=True)
        if not fitted.correlation.is_found:  # Cells of such unequal sizes are poor evidence.
            settings = settings._replace(correlation=None)
        fitted = _fit_cells(series, cells, ladder, settings)
    return fitted


def first_fit(
    series: Series, cells: Cells, ladder: Ladder, settings: Settings
) -> tuple[Fitted, Squares]:
    """The curve with no link and no correlation, and the squares that gave its noise."""
    squares = squares_of(series, cells)
    noise = local_noise(ladder, squares, _ROUNDING)
    dispersions = noise.variances / cells.weights
    curve = blend(ladder, cells.y, cells.weights, dispersions, INDEPENDENT, settings.degrees)
    return Fitted(cells, ladder, curve, GAUSSIAN, noise, INDEPENDENT), squares


def _fit_cells(series: Series, cells: Cells, ladder: Ladder, settings: Settings) -> Fitted:
    fitted, squares = first_fit(series, cells, ladder, settings)
    noise = fitted.noise
    for _ in range(4 if len(series.x) <= _REFITTED else 0):
        # Where the noise is slight, most of a pseudo-residual is the curve's own bend.
        refined = squares_of(series, cells, fitted.mean_at(series.x))
        refined = refined.over(np.maximum(1 - (fitted.blend.leverage / cells.points) ** 2, 0.1))
        if refined.over(noise.variances).mean > 0.95 * squares.over(noise.variances).mean:
            break
        squares, noise = refined, local_noise(ladder, refined, _ROUNDING)
        fitted = _refit(fitted._replace(noise=noise), cells.y, cells.weights, settings)

    family = settings.family or (POISSON if _needs_log(fitted) else GAUSSIAN)
    if family != GAUSSIAN:
        fitted = _score(_linked(fitted, family), squares, settings)
    fitted = _with_correlation(fitted, settings.correlation)
    if not fitted.correlation.is_found:
        return fitted
    cells = fitted.cells
    if family != GAUSSIAN:
        return _score(fitted, squares, settings)
    return _refit(fitted, cells.y, cells.weights, settings)


def _with_correlation(fitted: Fitted, setting: str | None) -> Fitted:
    """The same curve, with the correlation that the working response shows."""
    cells, family, eta = fitted.cells, fitted.family, fitted.blend.eta
    mean = family.mean(eta)
    gain = family.variance(mean)
    variances = fitted.noise.variances / (gain * cells.weights)
    if family == BINOMIAL:  # On the logit scale, a rare outcome would be a wild one.
        found = find_correlation(cells, variances * gain**2, setting)
    else:
        found = find_correlation(
            cells._replace(y=eta + (cells.y - mean) / gain), variances, setting
        )
    if found.is_found and not found.is_serial and cells.points.max() == 1:
        # Tied rows share an error, whose variance no number of them can average away.
        shared = (found.long_run - 1) / np.mean(1 / variances)
        cells = cells._replace(weights=cells.weights / (1 + shared / variances))
        found = found._replace(cell=1.0, long_run=1.0)
    return fitted._replace(cells=cells, correlation=found)


def _refit(fitted: Fitted, y: Floats, weights: Floats, settings: Settings) -> Fitted:
    dispersions = fitted.noise.variances / fitted.cells.weights
    ladder, family, eta = fitted.ladder, fitted.family, fitted.blend.eta
    curve = blend(
        ladder, y, weights, dispersions, fitted.correlation, settings.degrees, family, eta
    )
    return fitted._replace(blend=curve)


def _needs_log(fitted: Fitted) -> bool:
    """Whether the curve comes near zero, or its noise grows with it."""
    mean, deviation = fitted.blend.eta, np.sqrt(fitted.noise.variances)
    if fitted.noise.variances.max() <= _ROUNDING:
        return False
    is_near = mean < _NEAR_ZERO * deviation
    if is_near @ fitted.cells.rows > 0.1 * fitted.cells.rows.sum():
        return True
    by_mean, fifth = deviation[mean.argsort()], max(len(mean) // 5, 1)
    low, high = by_mean[:fifth].mean(), by_mean[-fifth:].mean()
    return bool(high > _GROWTH * low and mean.max() > _GROWTH * mean.min())


def _linked(fitted: Fitted, family: Family) -> Fitted:
    """A curve that was fitted with no link, as the start for one."""
    cells = fitted.cells
    y = family.pulled_in(cells.y, cells.weights, int(cells.rows.sum()))
    centre = y @ cells.weights / cells.weights.sum()
    room = np.minimum(fitted.blend.stderr, 0.5 * min(centre, family.highest - centre))
    room = np.maximum(room, min(y.min(), family.highest - y.max()))
    eta = family.link(fitted.blend.eta.clip(room, family.highest - room))
    return fitted._replace(family=family, blend=fitted.blend._replace(eta=eta))


def _score(fitted: Fitted, squares: Squares, settings: Settings) -> Fitted:
    """Local scoring, in which every round averages the candidates afresh."""
    cells, ladder, family, eta = fitted.cells, fitted.ladder, fitted.family, fitted.blend.eta
    y = family.pulled_in(cells.y, cells.weights, int(cells.rows.sum()))
    for attempt in range(_ROUNDS):
        if attempt < 3:  # Later the noise is held still, so that the rounds settle.
            noise, tilt = _dispersion(ladder, squares, family, family.mean(eta))
            fitted = fitted._replace(noise=noise)
        fitted = _refit(fitted, y, cells.weights / tilt, settings)
        moved, eta = np.abs(fitted.blend.eta - eta), fitted.blend.eta
        if attempt and (moved <= _SETTLED * fitted.blend.stderr).all():
            break
    # Averaging on the scale of the link loses a little of the mean, which one Newton step restores.
    mean = family.mean(eta)
    shift = (y - mean) @ cells.weights / (family.variance(mean) @ cells.weights)
    return fitted._replace(blend=fitted.blend._replace(eta=eta + np.clip(shift, -0.5, 0.5)))


def _dispersion(
    ladder: Ladder, squares: Squares, family: Family, mean: Floats
) -> tuple[Noise, Floats | float]:
    """The noise as a multiple of V(μ), and the part of that multiple that is a power of μ."""
    variance, freedom = family.variance(mean), squares.freedom
    if family == BINOMIAL:
        # No y between 0 and 1 varies more than one that takes only those two values.
        level = np.clip(squares.values @ freedom / (variance @ freedom), _ROUNDING, 1.0)
        return Noise(np.full(len(mean), level), float(freedom.sum())), 1.0
    # A run of zeros shows no scatter, which does not make its mean certain. So only the other
    # cells tell the power, and below their means the variance falls as a count's does.
    live = freedom * (squares.values > _ROUNDING)
    if not live.any():
        return Noise(np.full(len(mean), _ROUNDING), float(freedom.sum())), 1.0
    floored = np.maximum(mean, np.sort(mean[live > 0])[np.count_nonzero(live) // 10])
    tilts = floored ** (_POWERS[:, None] - 1)
    levels = (squares.values / (floored * tilts)) @ live / live.sum()
    best = np.argmin(np.log(levels) + np.log(tilts) @ live / live.sum())
    relative = np.where(
        live > 0, squares.values / (np.maximum(mean, floored / 4) * tilts[best]), levels[best]
    )
    noise = local_noise(ladder, Squares(relative, freedom), _ROUNDING)
    return Noise(noise.variances * tilts[best], noise.freedom), tilts[best]
