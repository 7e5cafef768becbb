"""The candidate fits: a ladder of radii, from a few cells to all of them, and their average.

Each candidate's risk at a cell is its deviance there plus Mallows' penalty on its leverage. The
candidates are averaged with exponential weights, by their risk overall and their risk nearby, so
the curve can be smooth in one place and detailed in another.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.averaged.passes import fading_sums, fit_radii, radii_holding
from steadfit.local.ordered.series import Cells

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
    period: float | None

    def fit(self, y: Floats, weights: Floats, variances: Floats) -> Floats:
        """The table of `fit_radii`, for cells whose y have these weights and variances."""
        cells = np.array([self.x, y, weights, weights**2 * variances])
        if self.period is None:
            return fit_radii(cells, 0, self.radii)
        cells = np.tile(cells, 3)
        cells[0] = unrolled(self.x, self.period)
        return fit_radii(cells, len(self.x), self.radii)

    def shares(self, risks: Floats, radii: Floats, features: Integers | None = None) -> Floats:
        """Each candidate's weight at each cell, from its risk and its radius there.

        `features` are cells at which the risks alone made too smooth a curve.
        """
        risks = risks - risks.min(axis=0)
        # A feature that a candidate misses counts against it far away too, but only so much.
        parts = np.add.reduceat(risks, np.arange(0, len(self.x), -(-len(self.x) // _PARTS)), axis=1)
        parts = np.sort(parts - parts.min(axis=0), axis=1)
        ordinary = parts[:, [3 * parts.shape[1] // 4 - 1]]
        general = np.minimum(parts, _MOST_IN_PART + 2 * ordinary).sum(axis=1)
        far = (
            _MOST_OVERALL * np.log1p(_OVERALL * (general - general.min()) / _MOST_OVERALL)[:, None]
        )
        logs = np.log(radii)
        reach, usual = _softmin(risks.sum(axis=1)) @ logs, _softmin(general) @ logs
        if features is not None:
            # The reach is short at a feature, and grows with the distance from it.
            places = np.r_[-np.inf, self.x[features], np.inf]
            after = places.searchsorted(self.x)
            distance = np.minimum(places[after] - self.x, self.x - places[after - 1])
            short = radii.min(axis=0) + distance / 2
            reach = np.minimum(np.exp(usual), short)
            return _softmin(far * (reach / np.exp(usual)) ** 0.25 + self.nearby(risks, reach))
        for _ in range(1 + _REGROWTHS * int(np.mean(usual - reach) > np.log(_RATIO))):
            shares = _softmin(far + self.nearby(risks, _NEARBY * np.exp(reach)))
            reach = (shares * logs).sum(axis=0)
        return shares

    def nearby(self, values: Floats, reach: Floats) -> Floats:
        """Sums of the values around each cell, by a weight that is 1 there and fades smoothly."""
        x, count, values = self.x, len(self.x), np.ascontiguousarray(values.T)
        if self.period is not None:
            x, reach, values = unrolled(x, self.period), np.tile(reach, 3), np.tile(values, (3, 1))
        decay = np.exp(-4 * (x[1:] - x[:-1]) / (reach[1:] + reach[:-1]))
        sums = fading_sums(fading_sums(values, decay), decay)
        sums *= 2 / fading_sums(np.ones((len(x), 1)), decay)
        return (sums if self.period is None else sums[count:-count]).T


def build_ladder(cells: Cells, period: float | None, *, to_points: bool = False) -> Ladder:
    """For two cells or more. Its lowest rung holds a few cells, or `to_points` a few points."""
    x, count = cells.x, cells.points.sum() if to_points else len(cells.x)
    line, points = x, cells.points
    if period is not None:
        line, points = unrolled(x, period), np.tile(points, 3)
    ranks = points.cumsum() - points / 2
    fewest = min(_FEWEST_CELLS / count, 0.5)
    steps = round(-math.log(fewest) / math.log(_RATIO))
    spans = fewest ** (np.arange(steps, -1, -1) / steps)
    radii = radii_holding(line, ranks, spans * cells.points.sum(), x)
    typical = np.exp(np.log(radii) @ cells.points / cells.points.sum())[:, None]
    radii = typical * (radii / typical) ** _SPACING
    if period is None:
        radii = np.vstack([radii, np.outer(_BEYOND, radii[-1])])
        radii[-1] = np.maximum(radii[-1], _BEYOND[-1] * (x[-1] - x[0]))
    third = radii_holding(line, np.arange(len(line), dtype=np.float64), np.array([2.0]), x)[0]
    least = _PAST_THIRD * np.maximum(third, _third_nearest(line, x))
    return Ladder(x, np.maximum(radii, least), period)


def span_ladder(cells: Cells, span: float, period: float | None) -> Ladder:
    """The one rung whose windows each hold this share of the rows."""
    x, rows = cells.x, cells.rows
    line, rows = (x, rows) if period is None else (unrolled(x, period), np.tile(rows, 3))
    size = np.array([min(span, 1) * cells.rows.sum()])
    radius = radii_holding(line, rows.cumsum() - rows / 2, size, x)[0]
    ladder = Ladder(x, np.maximum(radius, _PAST_THIRD * _third_nearest(line, x))[None], period)
    # A span's radius has a kink at every row, which would show in the band.
    sums = ladder.nearby(
        np.vstack([np.log(ladder.radii), np.ones(len(x))]), _KINKS * ladder.radii[0]
    )
    return ladder._replace(radii=np.exp(sums[:1] / sums[1]) * np.sqrt(max(span, 1)))


def unrolled(x: Floats, period: float) -> Floats:
    """Periodic x with a turn before it and a turn after."""
    return np.concatenate([x - period, x, x + period])


def _third_nearest(x: Floats, at: Floats) -> Floats:
    padded, place = np.concatenate([[-np.inf] * 2, x, [np.inf] * 2]), x.searchsorted(at)
    distances = np.sort(np.abs(padded[place + np.arange(5)[:, None]] - at), axis=0)
    return np.asarray(distances[min(2, len(x) - 1)])


def _softmin(risks: Floats) -> Floats:
    weights = np.exp(np.maximum((risks.min(axis=0) - risks) / _TEMPERATURE, -60))
    return np.asarray(weights / weights.sum(axis=0))
