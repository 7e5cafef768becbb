"""Chooses the span, the bandwidth or the ridge by leave-one-out error.

Taking a row out of its own query's sums is the same as correcting its residual by its leverage, so
a candidate costs one fit. Large data is scored on a fixed sample of its rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import median_abs
from steadfit.local.robustness import robustify
from steadfit.local.smoother import Smoother

_TILED_SAMPLE, _SLIDING_SAMPLE = 2000, 40_000
_CANDIDATES = 12  # On a geometric grid, before the best one's neighbourhood is refined.
_PILOT_ITERATIONS = 3


class Selection(NamedTuple):
    """The candidates that were tried, in ascending order, and their scores. Lower is better."""

    parameter: str
    candidates: Floats
    scores: Floats


class HeldOut:
    """The rows on which candidates are scored."""

    def __init__(self, smoother: Smoother, *, pool_copies: bool = True) -> None:
        rows, engine = len(smoother.y), smoother.engine
        size = min(rows, _SLIDING_SAMPLE if smoother.is_linear else _TILED_SAMPLE)
        self.index = (2 * np.arange(size) + 1) * rows // (2 * size)
        self.points = engine.points.take(self.index, axis=1)
        self._groups = _copies(engine.points, smoother.y) if pool_copies else None
        #: How many times the average row appears.
        self.copies = (
            1.0 if self._groups is None else rows / np.count_nonzero(np.bincount(self._groups))
        )

    def errors(self, smoothers: Sequence[Smoother]) -> list[Floats]:
        """Leave-one-out residuals, for smoothers that share their y and weights."""
        weights, y = smoothers[0].full_weights, smoothers[0].y[self.index]
        if self._groups is None:
            own = weights[self.index]
        else:
            own = np.bincount(self._groups, weights)[self._groups[self.index]].astype(np.float64)
        return [y - each.fit(each.sites_at(self.index, own)).fit for each in smoothers]

    def scores(self, smoother: Smoother, errors: Sequence[Floats], robust: bool) -> Floats:
        """Mean squared errors. If `robust`, none counts for more than 3 of the best fit's σ."""
        smoother.require_squares()
        weights = smoother.weights[self.index]
        cap = 3 * 1.4826 * min(map(median_abs, errors)) if robust else 0.0
        cap = cap if cap > 1e-9 * smoother.typical else math.inf
        return np.array([np.minimum(abs(e), cap) ** 2 @ weights / weights.sum() for e in errors])


def _copies(points: Floats, y: Floats) -> Integers | None:
    """Group the rows that are copies of each other, since a copy would predict its twin.

    Rows that agree by chance, because both x and y take few values, are not grouped.
    """
    key = points[0].copy()
    for feature, column in enumerate(points[1:], 2):
        key += column * math.sqrt(feature + math.pi)
    if np.diff(np.sort(key)).all():
        return None

    def groups(values: np.ndarray) -> tuple[Integers, Integers]:
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        return group, sizes[group]

    (x_group, same_x), (y_group, same_y) = groups(key), groups(y)
    group, same = groups(x_group * len(y) + y_group)
    by_chance = (same < same_x) & (same_x * (same_y - same) > len(y) / 2)
    return np.where(by_chance, len(y) + np.arange(len(y)), group)


def choose(
    smoother: Smoother, parameter: str, *, robust: bool, held_out: HeldOut | None = None
) -> tuple[Smoother, Selection]:
    """The smoother with its best "span" or "bandwidth", and with any pilot robustness weights."""
    held_out = held_out or HeldOut(smoother)
    grid, snap = (_spans if parameter == "span" else _bandwidths)(smoother, held_out)
    if not robust or smoother.robustness is not None:
        return search(smoother, held_out, parameter, grid, robust, snap)

    # Outliers must be kept out of the fits as well as the score. A fairly local pilot finds them,
    # and the fit that it leads to finds them better.
    pilot = max(len(smoother.y) ** 0.6, 12 * smoother.terms)
    current = smoother.but(span=min(1.0, pilot / len(smoother.y)), bandwidth=None)
    for _ in range(2):
        weights = robustify(current.but(robustness=None), _PILOT_ITERATIONS).robustness
        weighted = smoother.but(robustness=weights)
        current, selection = search(weighted, held_out, parameter, grid, robust, snap)
    return current, selection


def tune(smoother: Smoother, iterations: int) -> Smoother:
    """The smoother with its best span, and with its final robustness weights."""
    chosen = choose(smoother, "span", robust=iterations > 0)[0]
    return robustify(chosen.but(robustness=None), iterations)


def search(
    smoother: Smoother,
    held_out: HeldOut,
    parameter: str,
    grid: Floats,
    robust: bool,
    snap: Callable[[Floats], Floats] | None = None,
) -> tuple[Smoother, Selection]:
    """Score the grid. With `snap`, which rounds candidates, go on to halve the gaps by the best."""
    errors: dict[float, Floats] = {}
    for _ in range(3 if snap else 1):
        fresh = [value for value in np.unique(grid).tolist() if value not in errors]
        if fresh:
            tried = held_out.errors([smoother.but(**{parameter: value}) for value in fresh])
            errors.update(zip(fresh, tried, strict=True))
        candidates = np.array(sorted(errors))
        scores = held_out.scores(smoother, [errors[value] for value in candidates], robust)
        # Among scores that differ only by rounding, the smoothest fit wins.
        tied = scores <= scores.min() * (1 + 1e-9) + (1e-9 * smoother.typical) ** 2
        best = int(np.flatnonzero(tied)[-1])
        if snap:
            beside = candidates[max(best - 1, 0) : best + 2]
            grid = snap(np.sqrt(beside[:-1] * beside[1:]))
    chosen = smoother.but(**{parameter: float(candidates[best])})
    return chosen, Selection(parameter, candidates, scores)


def _fewest_neighbours(smoother: Smoother, held_out: HeldOut) -> int:
    """A neighbourhood that still overdetermines the polynomial without its own row."""
    terms = smoother.terms
    rows = terms + 5 if smoother.basis.alpha else 2 * terms + 3
    if smoother.neighbourhood.kernel == "gaussian":
        rows = 2
    return min(round(rows * held_out.copies), len(smoother.y))


def _spans(smoother: Smoother, held_out: HeldOut) -> tuple[Floats, Callable[[Floats], Floats]]:
    rows, fewest = len(smoother.y), _fewest_neighbours(smoother, held_out)

    def snap(spans: Floats) -> Floats:
        distinct = np.round(spans * rows / held_out.copies)
        return np.asarray(np.round(distinct * held_out.copies) / rows)

    return snap(np.geomspace(fewest / rows, 1, _CANDIDATES)), snap


def _bandwidths(smoother: Smoother, held_out: HeldOut) -> tuple[Floats, Callable[[Floats], Floats]]:
    points = smoother.engine.points
    diameter = float(np.linalg.norm(np.ptp(points, axis=1))) or 1.0
    near = smoother.engine.distance(held_out.points, _fewest_neighbours(smoother, held_out))
    if (near > 0).any():
        least = float(np.median(near[near > 0])) / 2
    else:  # Every row is tied with others.
        gaps = np.diff(np.sort(points, axis=1), axis=1)
        least = float(np.median(gaps[gaps > 0])) / 4 if gaps.any() else diameter
    return np.geomspace(least, 4 * diameter, _CANDIDATES + 4), np.asarray
