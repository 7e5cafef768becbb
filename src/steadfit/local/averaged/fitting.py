"""From a series to its curve: the noise, the link and the correlation are settled in turn."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.blend import blend
from steadfit.local.averaged.fitted import MANY_POINTS, Fitted
from steadfit.local.averaged.ladder import Ladder, build_ladder
from steadfit.local.averaged.links import linked, needs_log, score
from steadfit.local.averaged.noise import local_noise
from steadfit.local.averaged.resolution import hidden_size, is_blurred, narrow_features, scores_of
from steadfit.local.families import BINOMIAL, GAUSSIAN, POISSON, Family
from steadfit.local.ordered.correlation import INDEPENDENT, find_correlation
from steadfit.local.ordered.series import Cells, Series, Squares, is_pooled, pool_cells, squares_of
from steadfit.local.stacks.branches import PerSeries, branch, shared, when

CELLS, _FINER = 400, 8  # The first number of cells, and the factor by which it grows.
_MOST_CELLS = 25_600  # The candidates then take some 100 MB.
_REFINEMENTS = 4
_ROUNDING = 1e-20  # A smaller variance is no noise, and what pattern it has means nothing.

_Result = TypeVar("_Result")


class Settings(NamedTuple):
    """A `family` of None is the log link if a y that is never negative needs it."""

    family: Family | None = GAUSSIAN
    degrees: slice = slice(1, 3)
    correlation: str | None = None
    period: PerSeries | None = None


def with_fit(
    series: Series, settings: Settings, use: Callable[..., _Result], *arguments: Any
) -> _Result:
    """`use(its curve, *arguments)`, for a stack too, whose series may come to different links."""
    if is_pooled(series, CELLS).any():
        return use(fit_series(series, settings), *arguments)

    def finish(fitted: Fitted, squares: Squares, is_log: PerSeries, *others: Any) -> _Result:
        return use(_settled(fitted, squares, settings, shared(is_log)), *others)

    cells = pool_cells(series, CELLS)
    fitted, squares = _unlinked(series, cells, build_ladder(cells, settings.period), settings)
    is_log = settings.family is None and needs_log(fitted)
    return branch(is_log, finish, fitted, squares, is_log, *arguments)


def fit_series(series: Series, settings: Settings) -> Fitted:
    """The averaged curve of one series, whose y are of size 1 or so."""
    size = CELLS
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
    noise = local_noise(ladder, squares)
    dispersions = noise.variances / cells.weights
    curve = blend(ladder, cells.y, cells.weights, dispersions, INDEPENDENT, settings.degrees)
    return Fitted(cells, ladder, curve, GAUSSIAN, noise, INDEPENDENT), squares


def _fit_cells(series: Series, cells: Cells, ladder: Ladder, settings: Settings) -> Fitted:
    fitted, squares = _unlinked(series, cells, ladder, settings)
    return _settled(fitted, squares, settings, settings.family is None and needs_log(fitted))


def _unlinked(
    series: Series, cells: Cells, ladder: Ladder, settings: Settings
) -> tuple[Fitted, Squares]:
    fitted, squares = first_fit(series, cells, ladder, settings)
    rounds = _REFINEMENTS if len(series.x) <= MANY_POINTS else 0
    return _refined(series, fitted, squares, settings.degrees, rounds)


def _refined(
    series: Series, fitted: Fitted, squares: Squares, degrees: slice, rounds: int
) -> tuple[Fitted, Squares]:
    """Where the noise is slight, most of a pseudo-residual is the curve's own bend."""
    if not rounds:
        return fitted, squares

    def again(series: Series, fitted: Fitted, squares: Squares) -> tuple[Fitted, Squares]:
        fitted = fitted._replace(noise=local_noise(fitted.ladder, squares))
        fitted = fitted.refit(fitted.cells.y, fitted.cells.weights, degrees)
        return _refined(series, fitted, squares, degrees, rounds - 1)

    cells, variances = fitted.cells, fitted.noise.variances
    refined = squares_of(series, cells, fitted.mean_at(series.x))
    refined = refined.over(np.maximum(1 - (fitted.blend.leverage / cells.points) ** 2, 0.1))
    is_less = refined.over(variances).mean <= 0.95 * squares.over(variances).mean
    return when(is_less, (fitted, squares), again, series, fitted, refined)


def _settled(fitted: Fitted, squares: Squares, settings: Settings, is_log: bool) -> Fitted:
    """With its link, and then with its correlation."""
    family, degrees = settings.family or (POISSON if is_log else GAUSSIAN), settings.degrees

    def again(fitted: Fitted, squares: Squares) -> Fitted:
        if family == GAUSSIAN:
            return fitted.refit(fitted.cells.y, fitted.cells.weights, degrees)
        return score(fitted, squares, degrees)

    if family != GAUSSIAN:
        fitted = again(linked(fitted, family), squares)
    is_noisy = fitted.noise.variances.max(axis=0) > _ROUNDING
    fitted = when(is_noisy, fitted, _with_correlation, fitted, settings.correlation)
    return when(fitted.correlation.is_found, fitted, again, fitted, squares)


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
    fitted = fitted._replace(correlation=found)
    is_shared = np.greater(found.is_found, found.is_serial) & (cells.points.max() == 1)
    return when(is_shared, fitted, _with_shared_error, fitted, variances)


def _with_shared_error(fitted: Fitted, variances: Floats) -> Fitted:
    """Tied rows share an error, whose variance no number of them can average away."""
    cells, found = fitted.cells, fitted.correlation
    error = (found.long_run - 1) / np.mean(1 / variances, axis=0)
    cells = cells._replace(weights=cells.weights / (1 + error / variances))
    return fitted._replace(cells=cells, correlation=found._replace(cell=1.0, long_run=1.0))
