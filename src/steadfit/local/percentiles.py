"""Percentile curves of y along x, with their bands and slopes. `averaged.quantiles` fits each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.order import GOLDEN, sort_with_order
from steadfit._base.quantiles import as_quantiles
from steadfit.local.averaged.cleaning import Rows, follow_bulk, with_series
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.fitting import CELLS, Settings, with_fit
from steadfit.local.averaged.guides import CHOSEN, find_guides
from steadfit.local.averaged.preparing import Prepared, kinds_of, prepare
from steadfit.local.averaged.quantiles import read_quantile
from steadfit.local.averaged.reading import Reading
from steadfit.local.curve import Drawn, Estimate, unstacked
from steadfit.local.families import GAUSSIAN, POISSON
from steadfit.local.ordered.series import Series
from steadfit.local.stacks.branches import PerSeries, branch, each, shared, when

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
    lowest: PerSeries = -np.inf
    highest: PerSeries = np.inf
    tied: PerSeries = 0.0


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
) -> list[list[Estimate]]:
    """The curves of `steadfit.smooth`, which documents the settings, in the order of `quantiles`.

    There is a list for each series of a stack. The curves are fitted one by one, and then sorted at
    each place so that they cannot cross. That never takes them further from the truth
    (Chernozhukov, Fernández-Val and Galichon 2010).
    """
    quantiles = as_quantiles(quantiles)
    distinct = sorted(set(quantiles))
    beyond = {quantile: len(x) * min(quantile, 1 - quantile) for quantile in distinct}

    def of_one_kind(x: Floats, y: Floats, at: Floats, weights: Floats | None) -> tuple[Drawn, ...]:
        given = prepare(x, y, at, weights, span, degree, family, correlation, period, level)
        root = _root(given.rows.y) if span is None and given.bounds == POISSON else 1
        return branch(root, of_one_root, given, root)

    def of_one_root(given: Prepared, root: PerSeries) -> tuple[Drawn, ...]:
        y = given.rows.y ** (1 / (root := int(shared(root))))
        has_ties = y.ndim == 1 or (np.diff(np.sort(y, axis=0), axis=0) == 0).any(axis=0)
        untied = when(has_ties, _Untied(y), each, _untie, y)
        settings = given.settings._replace(family=GAUSSIAN, degrees=CHOSEN)
        bulk = follow_bulk(given.rows._replace(y=untied.y), settings)
        none = np.zeros(y.shape, np.bool_)
        return with_series(bulk, none, CELLS, fit_middle, settings, given, untied, root)

    def fit_middle(_: Rows, series: Series, settings: Settings, *others: Any) -> tuple[Drawn, ...]:
        return with_fit(series, settings, draw, *others)

    def draw(middle: Fitted, given: Prepared, untied: _Untied, root: int) -> tuple[Drawn, ...]:
        guides = find_guides(given.rows._replace(y=untied.y), middle)
        spans = {q: span and max(span, min(_IN_A_WINDOW / beyond[q], 1.0)) for q in distinct}
        degrees = given.settings.degrees
        readings = [read_quantile(guides, q, degrees, spans[q], given.at) for q in distinct]
        lines = _in_units(readings, level, given, untied, root)
        notes = _say(untied.tied > _DISCRETE, _SPREAD)
        notes = notes + _say(middle.correlation.is_found, _CORRELATED)
        drawn = []
        for q, values, reading in zip(distinct, lines, readings, strict=True):
            said = notes + _say(spans[q] != span, _WIDENED.format(q, spans[q] or 0))
            said = said + _say(beyond[q] < _FEWEST_BEYOND, _THIN.format(beyond[q], q))
            drawn.append(Drawn(values, spans[q] or reading.setting[0], reading.setting[1], said))
        return tuple(drawn)

    drawn = branch(kinds_of(y), of_one_kind, x, y, at, weights)
    curves = [unstacked(drawn[distinct.index(quantile)], y[0].size) for quantile in quantiles]
    return list(map(list, zip(*curves, strict=True)))


def _say(flags: PerSeries, note: str) -> PerSeries:
    return np.array(["", f"{note}\n"], object)[np.asarray(flags, np.int64)]


def _root(y: Floats) -> PerSeries:
    """The root of a y that is never negative whose noise is most even, by Box and Cox's measure.

    A quantile of the root is the root of the quantile, so this changes only what counts as smooth.
    """
    y = y[: len(y) // 2 * 2].reshape(-1, 2, *y.shape[1:])[:: 1 + len(y) // _PAIRS]
    logs, positives = np.log(np.where(y > 0, y, 1.0)), np.count_nonzero(y, axis=(0, 1))
    y = y / np.exp(logs.sum(axis=(0, 1)) / np.maximum(positives, 1))
    steps = (root * np.abs(np.diff(y ** (1 / root), axis=1)) for root in _ROOTS)
    sizes = np.array([step.mean(axis=(0, 1)) for step in steps])
    return np.take(_ROOTS, sizes.argmin(axis=0) * (sizes.min(axis=0) < _WORTHWHILE * sizes[0]))


def _in_units(
    readings: list[Reading], level: float, given: Prepared, untied: _Untied, root: int
) -> Floats:
    """For each quantile, the fit and the slope in y's terms, each with its bounds."""
    floor = (given.bounds.lowest - given.origin) / given.unit
    limits = np.maximum(untied.lowest, floor), untied.highest
    values, slopes = np.swapaxes([_bands(each, level, limits, root) for each in readings], 0, 1)
    slopes = np.take_along_axis(slopes, values[:, :1].argsort(axis=0, kind="stable"), axis=0)
    values = given.origin + given.unit * np.sort(values, axis=0)
    values = values.clip(given.bounds.lowest, given.bounds.highest)
    return np.concatenate([values, slopes * (given.unit / given.length)], axis=1)


def _bands(
    reading: Reading, level: float, limits: tuple[PerSeries, PerSeries], root: int
) -> Floats:
    """The fit and the slope of y itself, each with its lower and upper bound."""
    reach = np.multiply.outer([0, -1, 1], reading.quantile(level))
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
        return _Untied(y)
    if len(starts) == 1:
        return _Untied(y, y[0], y[0])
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
