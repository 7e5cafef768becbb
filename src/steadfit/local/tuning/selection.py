"""Chooses the span, the bandwidth or the ridge by leave-one-out error.

Taking a row out of its own query's sums is the same as correcting its residual by its leverage, so
a candidate costs one fit. Large data is scored on a fixed sample of its rows. Where the noise is
serially correlated, a row's neighbours give it away, and Mallows' criterion takes over.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.outliers import robust_deviation
from steadfit._base.selection import Selection
from steadfit.local.ordered.gross import local_deviation
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.stacks.arrays import dot
from steadfit.local.tuning.robustness import (
    has_gaussian_bandwidth,
    iterate,
    pilot_of,
    resistant_start,
    robustify,
)
from steadfit.local.tuning.scoring import Link
from steadfit.local.tuning.serial import Serial, find_serial

_SMALL_SAMPLE, _LARGE_SAMPLE = 2000, 40_000
_QUICK = 5.0  # The large sample is taken where it costs under so many times the small one.
_CANDIDATES = 12  # On a geometric grid, before the best one's neighbourhood is refined.
_PILOT_ITERATIONS, _PILOT_ROUNDS = 3, 6  # Of robustness, and of local scoring.
_CAP = 3.0  # In a robust score, no error counts for more than this many deviations.
_MALLOWS = 2.5  # On the trace. 2 is unbiased, and too narrow a span costs more than too wide a one.
_STEPS = 1.1  # A span so narrow that ties make steps of the curve must win by this factor.


class HeldOut:
    """The rows on which candidates are scored, and how.

    With a `link`, the smoothers are those of its working response, and the score is the deviance.
    """

    def __init__(self, smoother: Smoother, *, pool_copies: bool = True) -> None:
        rows, engine = len(smoother.y), smoother.engine
        is_quick = smoother.is_linear or (
            has_gaussian_bandwidth(smoother)
            and smoother.seconds(_LARGE_SAMPLE) < _QUICK * smoother.seconds(_SMALL_SAMPLE)
        )
        size = min(rows, _LARGE_SAMPLE if is_quick else _SMALL_SAMPLE)
        self.index = (2 * np.arange(size) + 1) * rows // (2 * size)
        self.points = engine.points.take(self.index, axis=1)
        self.serial: Serial | None = None
        self.link: Link | None = None
        columns = engine.points if smoother.design is None else [*engine.points, *smoother.design]
        self._groups = _copies(np.asarray(columns), smoother.y) if pool_copies else None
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

    def trials(self, smoothers: Sequence[Smoother]) -> list["_Trial"]:
        """What the candidates are scored by."""
        if self.serial is None:
            return [_Trial(errors, 0.0) for errors in self.errors(smoothers)]
        trials = []
        for each in smoothers:
            fits = each.fit(each.sites_at(self.index), "leverage")
            leverage = fits.leverage * each.full_weights[self.index]
            penalty = _MALLOWS * float(np.mean(leverage * self.serial.effective(leverage)))
            trials.append(_Trial(each.y[self.index] - fits.fit, penalty))
        return trials

    def scores(self, smoother: Smoother, trials: Sequence["_Trial"], robust: bool) -> Floats:
        """Mean squared errors. If `robust`, each is capped by the best fit's noise around it."""
        smoother.require_squares()
        weights, errors = smoother.weights[self.index], np.array([trial.errors for trial in trials])
        penalties = np.array([trial.penalty for trial in trials])
        if self.link is not None:
            family, y = self.link.family, self.link.y[self.index]
            weights, eta = (
                self.link.weights[self.index],
                smoother.y[self.index] + smoother.level - errors,
            )
            if smoother.robustness is not None:
                weights = weights * smoother.robustness[self.index]
            least = family.deviance(y, family.link(y))
            return np.asarray(
                dot(family.deviance(y, eta) - least, weights) / weights.sum() + penalties
            )
        if robust:
            roots = np.sqrt(weights)
            overall = np.array([robust_deviation(roots * line) for line in errors])
            best = np.argmin(np.minimum(overall, 1e150) ** 2 + penalties)
            kept = smoother.robustness
            gross = None if kept is None else kept[self.index] == 0
            noise = local_deviation(roots * errors[best], gross) if smoother.is_linear else 0.0
            cap = _CAP * np.maximum(noise, overall[best]) / roots
            if overall[best] > 1e-9 * smoother.typical:
                errors = np.minimum(np.abs(errors), cap)
            elif smoother.robustness is not None:
                errors = errors * (smoother.robustness[self.index] > 0)
        return np.asarray(
            dot(np.minimum(np.abs(errors), 1e150) ** 2, weights) / weights.sum() + penalties
        )


class _Trial(NamedTuple):
    errors: Floats
    penalty: float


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
    smoother: Smoother,
    parameter: str,
    *,
    robust: bool,
    held_out: HeldOut | None = None,
    scale: str = "local",
    correlation: str | None = None,
) -> tuple[Smoother, Selection]:
    """The smoother with its best "span" or "bandwidth", and with any pilot robustness weights."""
    pilot = pilot_of(smoother, parameter)
    held_out = held_out or HeldOut(pilot)
    needs_pilot = robust and smoother.robustness is None
    if needs_pilot:
        smoother = smoother.but(robustness=resistant_start(pilot))
    held_out.serial = find_serial(smoother, correlation)
    grid, snap = (_spans if parameter == "span" else _bandwidths)(smoother, held_out)
    chosen, selection = search(smoother, held_out, parameter, grid, robust, snap)
    if needs_pilot:  # The candidates are scored again, with the weights that this fit ends with.
        sites = None if chosen.interpolates else chosen.sites()
        weighted = smoother.but(
            robustness=iterate(chosen, _PILOT_ITERATIONS, sites, scale).robustness
        )
        chosen, selection = search(weighted, held_out, parameter, grid, robust, snap)
    return chosen, selection


def choose_with_link(
    smoother: Smoother, parameter: str, link: Link, correlation: str | None
) -> tuple[Smoother, Selection]:
    """`choose`, by the deviance of fits to the working response about the last choice's curve."""
    chosen, eta = pilot_of(smoother, parameter), None
    held_out = HeldOut(chosen)
    held_out.link = link
    for _ in range(2):
        eta = link.score(chosen.but(robustness=smoother.robustness), eta, _PILOT_ROUNDS)
        working = link.working(smoother, eta)
        chosen, selection = choose(
            working, parameter, robust=False, held_out=held_out, correlation=correlation
        )
    return smoother.but(neighbourhood=chosen.neighbourhood), selection


def tune(smoother: Smoother, iterations: int) -> Smoother:
    """The smoother with its best span, and with its final robustness weights."""
    chosen = choose(smoother, "span", robust=iterations > 0, correlation="auto")[0]
    return robustify(chosen.but(robustness=None), iterations, scale="local")


def search(
    smoother: Smoother,
    held_out: HeldOut,
    parameter: str,
    grid: Floats,
    robust: bool,
    snap: Callable[[Floats], Floats] | None = None,
) -> tuple[Smoother, Selection]:
    """Score the grid. With `snap`, which rounds candidates, go on to halve the gaps by the best."""
    errors: dict[float, _Trial] = {}
    stepless = _stepless_span(smoother) if parameter == "span" else 0.0
    grid = np.append(grid, stepless) if grid.min() < stepless else grid
    for _ in range(3 if snap else 1):
        fresh = [value for value in np.unique(grid).tolist() if value not in errors]
        if fresh:
            tried = held_out.trials([smoother.but(**{parameter: value}) for value in fresh])
            errors.update(zip(fresh, tried, strict=True))
        candidates = np.array(sorted(errors))
        scores = held_out.scores(smoother, [errors[value] for value in candidates], robust)
        # Among scores that differ only by rounding, the smoothest fit wins.
        ranked = scores * np.where(candidates < stepless, _STEPS, 1.0)
        tied = ranked <= ranked.min() * (1 + 1e-9) + (1e-9 * smoother.typical) ** 2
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
        rows = 2 if smoother.design is None else max(2, terms // 2)
    rows = min(round(rows * held_out.copies), len(smoother.y))
    if smoother.robustness is None or not smoother.is_linear:
        return rows
    # Wherever rejected rows lie thickest, a window must hold that many of the others.
    kept = np.r_[-1, np.flatnonzero(smoother.robustness), len(smoother.y)]
    return int((kept[rows:] - kept[:-rows]).max()) if rows < len(kept) else len(smoother.y)


def _stepless_span(smoother: Smoother) -> float:
    """The least span whose windows all hold enough distinct x to determine the polynomial."""
    back, needed = smoother.engine.back, smoother.basis.degree + 1
    if back is None or not smoother.is_linear or back[-1] < needed:
        return 0.0
    below = np.r_[0, np.bincount(back).cumsum()]
    return min(float((below[needed:] - below[:-needed]).max() + 1) / len(back), 1.0)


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
