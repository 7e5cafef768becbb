"""Percentile curves of y along x, with their bands and slopes. `averaged.quantiles` fits each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.order import GOLDEN, sort_with_order
from steadfit._base.quantiles import as_quantiles
from steadfit.local.averaged.quantiles import find_guides, fit_quantile
from steadfit.local.averaged.reading import Reading, read_average
from steadfit.local.curve import Estimate, prepare
from steadfit.local.families import POISSON

_ROOTS, _PAIRS = (1, 2, 4), 20_000  # The roots that are tried, and about how many rows judge them.
_WORTHWHILE = 0.97  # The most of the noise that a root may leave.
_PILED = 0.02  # The share of the rows at y's least or greatest value that makes it a limit.
_DISCRETE = 0.05  # The share of the rows at one value from which ties are worth a note.
_FEWEST_BEYOND = 5.0  # Rows beyond a curve, for it to rest on more than a few.
_IN_A_WINDOW = 3.0  # The fewest rows beyond a curve that a given span must hold.
_WIDENED = "For quantile {:g} the span was widened to {:.2g}, to reach a few rows beyond the curve."
_SPREAD = (
    "y has many tied values. Each was spread over the step between values, so that the curves pass "
    "smoothly from one to the next."
)
_CORRELATED = "The noise is correlated along x, and the bands allow for that."
_THIN = "Only about {:.2g} rows lie beyond quantile {:g}, too few to trust its curve or its band."


class _Untied(NamedTuple):
    """y without ties, the limits of its curves, and the largest share of the rows at one value."""

    y: Floats
    lowest: float
    highest: float
    tied: float


def percentile_curves(
    x: Floats,
    y: Floats,
    at: Floats,
    quantiles: Sequence[float],
    *,
    weights: Floats | None = None,
    span: float | None = None,
    degree: int | None = None,
    period: float | None = None,
    level: float = 0.95,
    correlation: str | None = "auto",
    family: str = "auto",
) -> list[Estimate]:
    """The curves of `steadfit.smooth`, which documents the settings, in the order of `quantiles`.

    They are fitted one by one, and then sorted at each place so that they cannot cross. That never
    takes them further from the truth (Chernozhukov, Fernández-Val and Galichon 2010).
    """
    quantiles = as_quantiles(quantiles)
    given = prepare(x, y, at, weights, span, degree, family, correlation, period, level)
    root = _root(given.rows.y) if span is None and given.bounds == POISSON else 1
    untied, distinct = _untie(given.rows.y ** (1 / root)), sorted(set(quantiles))
    guides = find_guides(given.rows._replace(y=untied.y), given.settings)
    beyond = {quantile: len(x) * min(quantile, 1 - quantile) for quantile in distinct}
    spans = {q: span and max(span, min(_IN_A_WINDOW / beyond[q], 1.0)) for q in distinct}
    fits = [fit_quantile(guides, q, given.settings, spans[q]) for q in distinct]
    readings = [read_average(fitted, given.at) for fitted in fits]

    floor = (given.bounds.lowest - given.origin) / given.unit
    limits = max(untied.lowest, floor), untied.highest
    values, slopes = np.swapaxes([_bands(each, level, limits, root) for each in readings], 0, 1)
    slopes = np.take_along_axis(slopes, values[:, :1].argsort(axis=0), axis=0)
    slopes *= given.unit / given.length
    values = given.origin + given.unit * np.sort(values, axis=0)
    values = values.clip(given.bounds.lowest, given.bounds.highest)

    notes = [_SPREAD] * (untied.tied > _DISCRETE)
    notes += [_CORRELATED] * any(fitted.correlation.is_found for fitted in fits)
    estimates = {}
    for place, quantile in enumerate(distinct):
        said = notes + [_WIDENED.format(quantile, spans[quantile] or 0)] * (spans[quantile] != span)
        said += [_THIN.format(beyond[quantile], quantile)] * (beyond[quantile] < _FEWEST_BEYOND)
        (fit, lower, upper), (slope, least, most) = values[place], slopes[place]
        setting = spans[quantile] or readings[place].setting[0], readings[place].setting[1]
        estimates[quantile] = Estimate(fit, lower, upper, slope, least, most, *setting, said)
    return [estimates[quantile] for quantile in quantiles]


def _root(y: Floats) -> int:
    """The root of a y that is never negative whose noise is most even, by Box and Cox's measure.

    A quantile of the root is the root of the quantile, so this changes only what counts as smooth.
    """
    y = y[: len(y) // 2 * 2].reshape(-1, 2)[:: 1 + len(y) // _PAIRS]
    if not (y > 0).any():
        return 1
    typical = np.exp(np.log(y[y > 0]).mean())
    sizes = [root * np.abs(np.diff((y / typical) ** (1 / root))).mean() for root in _ROOTS]
    return _ROOTS[int(np.argmin(sizes))] if min(sizes) < _WORTHWHILE * sizes[0] else 1


def _bands(reading: Reading, level: float, limits: tuple[float, float], root: int) -> Floats:
    """The fit and the slope of y itself, each with its lower and upper bound."""
    reach = np.outer([0, -1, 1], reading.quantile(level))
    free = reading.eta + reach * reading.stderr
    values = free.clip(*limits)
    # A curve is level where it lies along a limit, and certainly so if its whole band does.
    gains = root * values ** (root - 1) * (free == values)
    slope, widest = gains[0] * reading.slope, np.where(gains[0], gains[0], gains.max(axis=0))
    doubt = np.abs(gains[2] - gains[1]) * reading.slope / 2
    margin = np.hypot(widest * reach[2] * reading.slope_stderr, doubt)
    return np.array([values**root, [slope, slope - margin, slope + margin]])


def _untie(y: Floats) -> _Untied:
    """Spread tied values over their steps (Machado and Santos Silva 2005), for rows in x's order.

    Rows that pile up at an end of y's range, as zeros do, are spread beyond that end instead. A
    curve that is cut off there then lies exactly on the pile, wherever the pile holds its quantile.
    """
    order, ordered = sort_with_order(y)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) == len(y):
        return _Untied(y, -np.inf, np.inf, 0.0)
    if len(starts) == 1:
        return _Untied(y, y[0], y[0], 0.0)
    values, counts = ordered[starts], np.diff(starts, append=len(y))
    gaps = np.diff(values)
    steps = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])) * (counts > 1)
    lows, tops = values - steps / 2, values + steps / 2
    is_piled = (counts > _PILED * len(y)) & (counts > 2)
    if len(values) > 2:
        if is_piled[0]:
            lows[0], tops[0] = 2 * values[0] - np.median(ordered[counts[0] :]), values[0]
            lows[1] = values[0] if counts[1] > 1 else lows[1]
        if is_piled[-1]:
            lows[-1], tops[-1] = values[-1], 2 * values[-1] - np.median(ordered[: starts[-1]])
            tops[-2] = values[-1] if counts[-2] > 1 else tops[-2]
    untied = np.empty(len(y))
    untied[order] = lows.repeat(counts) + (tops - lows).repeat(counts) * (order * GOLDEN % 1)
    lowest, highest = values[0] if is_piled[0] else -np.inf, values[-1] if is_piled[-1] else np.inf
    inner = counts[1:-1] if len(values) > 2 else counts
    return _Untied(untied, lowest, highest, float(inner.max() / len(y)) * bool(inner.max() > 2))
