"""The candidate fits: a ladder of radii, from a few cells to all of them, and their average.

Each candidate's risk at a cell is its deviance there plus Mallows' penalty on its leverage. The
candidates are averaged with exponential weights, by their risk overall and their risk nearby, so
the curve can be smooth in one place and detailed in another.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit.local.averaged.passes import fading_sums, fit_radii, radii_holding
from steadfit.local.ordered.series import Cells
from steadfit.local.stacks.arrays import by_series, common, dot, mix, pick, rank
from steadfit.local.stacks.branches import PerSeries, when

_RATIO = 1.4  # Between one rung's radius and the next.
_FEWEST_CELLS = 4
_BEYOND = (1.35, 1.9, 4.0)  # The top rungs, as multiples of the radius that holds every cell.
#: How far a radius follows the spacing of the points: 0 is a fixed bandwidth, and 1 is a span.
_SPACING = 0.4
_PAST_THIRD = 1.3  # A window reaches this far past the third nearest cell, which fixes a parabola.
_KINKS = 0.15  # The share of a radius over which it is smoothed.
_TEMPERATURE = 4.0  # The risk that divides a candidate's weight by e.
_NEARBY = 1.5  # The distance over which risks fade by e, in typical radii.
_OVERALL = 0.2  # The share that the risk far away still counts for,
_MOST_OVERALL = 5.0  # though never for more than about this much.
_PARTS, _MOST_IN_PART = 8, 20.0  # Nor does a part of the series count for much more than others.
_REGROWTHS = 3  # Rounds in which the reach follows the radius, where one feature made it short.


class Ladder(NamedTuple):
    """`radii` has a line for each rung and a column for each cell."""

    x: Floats
    radii: Floats
    period: PerSeries | None

    def fit(self, y: Floats, weights: Floats, variances: Floats, degrees: slice) -> Floats:
        """The table of `fit_radii`, for cells whose y have these weights and variances."""

        def table(cells: Floats, radii: Floats) -> Floats:
            out = np.empty((len(cells), 4, degrees.stop - degrees.start, *radii.shape[1:]))
            fit_radii(cells, radii, degrees.start, out)
            return out

        cells = unrolled(self.period, self.x, y, weights, weights**2 * variances)
        return by_series(table, self.x, np.array(cells), self.radii)

    def shares(self, risks: Floats, radii: Floats, features: Booleans | None = None) -> Floats:
        """Each candidate's weight at each cell, from its risk and its radius there.

        `features` are cells at which the risks alone made too smooth a curve.
        """
        x, risks = self.x, risks - risks.min(axis=0)
        # A feature that a candidate misses counts against it far away too, but only so much.
        parts = np.add.reduceat(risks, np.arange(0, len(x), -(-len(x) // _PARTS)), axis=1)
        overall = parts.sum(axis=1)
        parts -= parts.min(axis=0)
        ordinary = np.sort(parts, axis=1)[:, [3 * parts.shape[1] // 4 - 1]]
        general = np.minimum(parts, _MOST_IN_PART + 2 * ordinary).sum(axis=1)
        excess = _OVERALL * (general - general.min(axis=0))
        far, logs = _MOST_OVERALL * np.log1p(excess / _MOST_OVERALL)[:, None], np.log(radii)
        reach, usual = mix(_softmin(overall), logs), mix(_softmin(general), logs)
        if features is not None:
            # The reach is short at a feature, and grows with the distance from it.
            before = np.maximum.accumulate(np.where(features, x, -np.inf))
            after = np.minimum.accumulate(np.where(features, x, np.inf)[::-1])[::-1]
            short = radii.min(axis=0) + np.minimum(after - x, x - before) / 2
            reach = np.minimum(np.exp(usual), short)
            return _softmin(far * (reach / np.exp(usual)) ** 0.25 + self.nearby(risks, reach))
        shares = self._within(risks, far, reach)
        is_short = (usual - reach).sum(axis=0) > len(x) * math.log(_RATIO)
        return when(is_short, shares, Ladder._regrown, self, shares, risks, far, logs)

    def _within(self, risks: Floats, far: Floats, log_radius: Floats) -> Floats:
        return _softmin(far + self.nearby(risks, _NEARBY * np.exp(log_radius)))

    def _regrown(self, shares: Floats, risks: Floats, far: Floats, logs: Floats) -> Floats:
        for _ in range(_REGROWTHS):
            shares = self._within(risks, far, mix(shares, logs))
        return shares

    def nearby(self, values: Floats, reach: Floats) -> Floats:
        """Sums of the values around each cell, by a weight that is 1 there and fades smoothly."""
        x, reach, values = unrolled(self.period, self.x, reach, values.swapaxes(0, 1))
        decay = np.exp(-4 * (x[1:] - x[:-1]) / (reach[1:] + reach[:-1]))
        sums = by_series(_faded, x, values, decay)
        return (sums if self.period is None else sums[len(self.x) : -len(self.x)]).swapaxes(0, 1)


def _faded(values: Floats, decay: Floats) -> Floats:
    sums = fading_sums(fading_sums(values, decay), decay)
    sums *= 2 / fading_sums(np.ones((*values.shape[:2], 1)), decay)
    return sums


def build_ladder(cells: Cells, period: PerSeries | None, *, to_points: bool = False) -> Ladder:
    """For two cells or more. Its lowest rung holds a few cells, or `to_points` a few points."""
    x, count = cells.x, cells.points.sum(axis=0)
    fewest = min(_FEWEST_CELLS / (count if to_points else len(x)), 0.5)
    steps = round(-math.log(fewest) / math.log(_RATIO))
    spans = common(fewest ** (np.arange(steps, -1, -1) / steps), x)
    radii = _holding(x, period, cells.points, spans * count)
    typical = np.exp(dot(logs := np.log(radii), cells.points) / count)[:, None]
    radii = typical ** (1 - _SPACING) * np.exp(_SPACING * logs)
    if period is None:
        radii = np.concatenate([radii, np.multiply.outer(_BEYOND, radii[-1])])
        radii[-1] = np.maximum(radii[-1], _BEYOND[-1] * (x[-1] - x[0]))
    third = _holding(x, period, np.ones(x.shape), common(np.array([2.0]), x))[0]
    least = _PAST_THIRD * np.maximum(third, _third_nearest(x, period))
    return Ladder(x, np.maximum(radii, least), period)


def span_ladder(cells: Cells, span: float, period: PerSeries | None) -> Ladder:
    """The one rung whose windows each hold this share of the rows."""
    x = cells.x
    radii = _holding(x, period, cells.rows, min(span, 1) * cells.rows.sum(axis=0, keepdims=True))
    ladder = Ladder(x, np.maximum(radii, _PAST_THIRD * _third_nearest(x, period)), period)
    # A span's radius has a kink at every row, which would show in the band.
    radius = ladder.radii[0]
    sums = ladder.nearby(np.array([np.log(radius), np.ones(x.shape)]), _KINKS * radius)
    return ladder._replace(radii=np.exp(sums[:1] / sums[1]) * np.sqrt(max(span, 1)))


def unrolled(period: PerSeries | None, x: Floats, *values: Floats) -> list[Floats]:
    """x and values along it. If x is periodic, they get a turn before and a turn after."""
    if period is None:
        return [x, *values]
    return [np.concatenate([x - period, x, x + period]), *(np.concatenate([v] * 3) for v in values)]


def rows_within(cells: Cells, radii: Floats, period: PerSeries | None) -> PerSeries:
    """Summed over the rows, how many lie within their cell's radius, for each line of radii."""
    x, (line, counts) = cells.x, unrolled(period, cells.x, cells.rows)
    below = np.concatenate([0 * counts[:1], counts.cumsum(axis=0)])
    ends = np.array([x + radii, x - radii])
    last, first = pick(below, rank(line, ends.reshape(-1, *x.shape[1:]))).reshape(ends.shape)
    return dot(last - first, cells.rows)


def _holding(x: Floats, period: PerSeries | None, counts: Floats, sizes: Floats) -> Floats:
    """For each size, the radii about x that hold so much of the counts."""
    line, counts = unrolled(period, x, counts)
    return by_series(radii_holding, x, line, counts.cumsum(axis=0) - counts / 2, sizes, x)


def _third_nearest(x: Floats, period: PerSeries | None) -> Floats:
    (line,), beyond = unrolled(period, x), np.full((2, *x.shape[1:]), np.inf)
    first = (len(line) - len(x)) // 2
    padded = np.concatenate([-beyond, line, beyond])[first : first + len(x) + 4]
    if len(line) == 2:
        return np.asarray(np.abs(x - x[::-1]))
    both = np.maximum(x - padded[1:-3], padded[3:-1] - x)
    return np.asarray(np.minimum(both, np.minimum(x - padded[:-4], padded[4:] - x)))


def _softmin(risks: Floats) -> Floats:
    weights: Floats = risks.min(axis=0) - risks
    weights *= 1 / _TEMPERATURE
    np.exp(np.maximum(weights, -60, out=weights), out=weights)
    weights /= weights.sum(axis=0)
    return weights
