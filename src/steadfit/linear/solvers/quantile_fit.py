"""Exact regression quantiles: the minimum of Σ wᵢ·rᵢ·(q − [rᵢ < 0]).

A few thousand rows go straight to the simplex method. For more, Newton steps first bring the fit
near. The far rows' sides of the fit are then taken as known, the near rows go to the simplex
method, and one pass checks the sides (Portnoy and Koenker 1997). Any row that has crossed joins
the near ones, until none has. The Newton steps decide only how long that takes.

Of several quantiles, each starts from its neighbour.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers, frozen
from steadfit._base.threads import map_chunks
from steadfit.linear.data.rank import condition, is_well_conditioned
from steadfit.linear.data.rows import Index, Rows
from steadfit.linear.solvers.objective import solve_definite
from steadfit.linear.solvers.pivots import ROUNDING, dither, weighted_select
from steadfit.linear.solvers.simplex import DITHER, Simplex, is_off

_Result = TypeVar("_Result")

#: Where the minimum is not unique, a quantile lower by this share picks the lowest fit.
_TIE_BREAK = 1e-10
_FEW_ROWS, _FEW_PER_TERM = 6000, 100  # Up to here the simplex method is quickest by itself.
_SAMPLED_PER_TERM = 60
_NEAR_PER_TERM = 20  # The fewest near rows.
_NEAR_PER_CROSSING = 8  # Near rows for each row that is expected to change sides.
_NEWTON_STEPS = 12
_STALLED = 4  # After a step, the rows left to cross are seldom this many times those that did.
#: In spreads of y. A longer step chases one huge y in a rare level, and would drag the other
#: coefficients so far that they lose their digits. The simplex method goes there by one edge.
_LONGEST_STEP = 1e6
_POOLED = 0.1  # The share of the Hessian that ignores x, and so covers levels with no near row.
_BOX = 100.0  # How far the near rows may move a coefficient, in the noise's units, at first.
#: Where many rows lie on the fit, the cost has sharp ridges that would halt the Newton steps. They
#: are blunted by a dither of this share of the noise, which the simplex method then takes off.
_COARSE_DITHER = 0.04
_TIED = 0.05  # The share of a sample, at one y or on its fit, that counts as many.
_DUST = 1e-15  # In spreads of y.
_GATHERED = 8  # A pass costs as much as gathering one row in this many.


class Problem(NamedTuple):
    """What all the quantiles of one fit share."""

    rows: Rows
    gram: Floats  #: Σw·zzᵀ.
    inverse: Floats  #: Of `gram`.
    total: Floats  #: Σw·z.
    weights: Floats


class Vertex(NamedTuple):
    """One quantile's fit."""

    problem: Problem  #: Its rows are this thread's own, and hold the residuals.
    quantile: float
    theta: Floats
    steps: int  #: Of the simplex method.
    converged: bool


def pose(rows: Rows) -> Problem:
    """The problem, in coordinates that have no collinear columns."""
    weights = np.broadcast_to(1.0, rows.count) if rows.weights is None else rows.weights
    factors = np.array([weights, weights])
    (gram,), (total,) = rows.moments(factors, 1)
    if not (np.isfinite(gram).all() and is_well_conditioned(gram)):
        rows = condition(rows)[0]
        (gram,), (total,) = rows.moments(factors, 1)
    gram = np.ascontiguousarray(gram)
    return Problem(rows, gram, solve_definite(gram, np.eye(len(gram))), total, weights)


def fit_quantiles(
    problem: Problem, quantiles: Sequence[float], max_steps: int, keep: Callable[[Vertex], _Result]
) -> list[_Result]:
    """`keep(vertex)` for each of `quantiles`, which must not hold on to the residuals."""
    rows, terms, order = problem.rows, len(problem.gram), sorted(set(quantiles))
    if not terms or rows.present <= max(_FEW_ROWS, _FEW_PER_TERM * terms):
        solve = _FewRows(problem, max_steps).solve
        kept = {quantile: keep(solve(quantile)) for quantile in order}
        return [kept[quantile] for quantile in quantiles]

    # Two runs go outwards from the middle, side by side.
    middle = len(order) // 2
    runs = order[middle:], order[:middle][::-1]
    start, kept = _ManyRows(problem, order[middle], max_steps), {}

    def follow(run: int, _: int) -> None:
        with np.errstate(all="ignore"):
            for quantile in runs[run]:
                kept[quantile] = keep(solvers[run].solve(quantile))

    solvers = [start]
    if middle:
        start.approach(order[middle])
        solvers.append(start.branch())
    map_chunks(follow, len(solvers), 1)
    return [kept[quantile] for quantile in quantiles]


def _lowered(quantile: float) -> float:
    return quantile - _TIE_BREAK * min(quantile, 1 - quantile)


def _without_dust(problem: Problem, theta: Floats) -> Floats:
    """Zero for a coefficient that moves the fit only by rounding, as on tied rows many do."""
    return theta * (theta**2 * problem.gram.diagonal() > _DUST**2 * problem.rows.weight)


def _new_simplex(problem: Problem, theta: Floats, max_steps: int) -> Simplex:
    return Simplex(theta, problem.gram * (problem.rows.weight / problem.rows.present), max_steps)


class _FewRows:
    """Solves for all the rows at once, or for those in `sample`."""

    def __init__(self, problem: Problem, max_steps: int, sample: Integers | None = None) -> None:
        rows, self.problem = problem.rows, problem
        used: Index | None = sample
        if used is None:
            used = slice(None) if rows.present == rows.count else problem.weights.nonzero()[0]
        self.design, self.y, self.weights = rows.design(used), rows.y[used], problem.weights[used]
        self.total = problem.total if sample is None else self.weights @ self.design
        self.dither = DITHER * dither(frozen(self.y))
        self.simplex = _new_simplex(problem, np.zeros(len(self.total)), max_steps)

    def minimise(self, quantile: float) -> bool:
        pull, self.simplex.steps = (_lowered(quantile) - 0.5) * self.total, 0
        return self.simplex.minimise(self.design, self.y, self.weights, pull, self.dither)

    def solve(self, quantile: float) -> Vertex:
        converged, simplex = self.minimise(quantile), self.simplex
        theta = _without_dust(self.problem, simplex.theta)
        return Vertex(self.problem, quantile, theta, simplex.steps, converged)


class _ManyRows:
    """A fit to the dithered y: its residuals, the rows above it, and their Σw·z."""

    def __init__(self, problem: Problem, quantile: float, max_steps: int) -> None:
        rows, terms = problem.rows, len(problem.gram)
        self.problem, self.max_steps = problem, max_steps
        self.absent = (
            np.empty(0, np.int64) if rows.weights is None else (rows.weights == 0).nonzero()[0]
        )
        #: The simplex method takes about as long for this many rows as a Newton step does for all.
        self.affordable = max(int(3 * math.sqrt(rows.present * terms)), 2 * _NEAR_PER_TERM * terms)

        size = terms * max(_SAMPLED_PER_TERM, 3 / min(quantile, 1 - quantile))
        pilot = _FewRows(problem, max_steps, self._sample(int(min(size, rows.present / 4))))
        pilot.minimise(quantile)
        self.theta, misses = pilot.simplex.theta, pilot.simplex.residuals
        misses = np.abs(misses[is_off(pilot.design, misses, self.theta)])
        self.scale = float(np.median(misses)) if len(misses) else 1.0
        self.dither = dither(rows.y)
        ties = max(
            len(pilot.y) - len(misses) - terms, np.unique(pilot.y, return_counts=True)[1].max()
        )
        is_tied = ties > _TIED * len(pilot.y)
        share = _COARSE_DITHER if is_tied else DITHER
        self.dither *= max(share * min(self.scale, 1.0), 16 * ROUNDING)
        self.fewest = self.affordable if is_tied else _NEAR_PER_TERM * terms
        self.residuals = rows.residuals(self.theta) + self.dither
        self.above = self.residuals > 0
        self.sum_above = self._sum(self.above)
        self.before: tuple[Floats, Floats] | None = None

    def branch(self) -> "_ManyRows":
        """A copy for another thread. Only the rows' own residuals are changed in place."""
        other, rows = copy.copy(self), self.problem.rows
        other.problem = self.problem._replace(rows=rows.with_coordinates(rows.coordinates))
        return other

    def approach(self, quantile: float) -> float:
        """Take Newton steps while they pay. Returns about how many rows have yet to cross."""
        problem = self.problem
        secants: list[tuple[Floats, Floats]] = []
        changed = math.inf
        while True:
            descent = self._descent(quantile)
            decrement = abs(descent @ problem.inverse @ descent) / problem.rows.weight
            crossings = math.sqrt(decrement) * problem.rows.present
            # A rare level's few rows keep the decrement up, but then the steps change few sides.
            if min(crossings, _STALLED * changed) * _NEAR_PER_CROSSING <= self.affordable:
                return crossings
            if len(secants) == _NEWTON_STEPS:
                return crossings
            theta, sum_above = self.theta, self.sum_above
            step = solve_definite(self._hessian(secants), descent)
            changed = self._search(quantile, step, problem.rows.fitted(step))
            moved, change = self.theta - theta, sum_above - self.sum_above
            if not moved @ change > 0:
                return crossings
            secants.append((moved, change))

    def _descent(self, quantile: float) -> Floats:
        """Σw·ψ·z, which is minus the gradient."""
        return self.sum_above - (1 - quantile) * self.problem.total

    def _hessian(self, secants: list[tuple[Floats, Floats]]) -> Floats:
        """From the density of the near rows, corrected by BFGS for what the steps have shown."""
        problem, (near, width) = self.problem, self._nearest(self.affordable)
        design, weights = problem.rows.design(near), problem.weights[near]
        pooled = _POOLED * weights.sum() / problem.rows.weight * problem.gram
        hessian = ((1 - _POOLED) * (design.T * weights) @ design + pooled) / (2 * width)
        for moved, change in secants:
            expected = hessian @ moved
            hessian -= np.outer(expected, expected / (moved @ expected))
            hessian += np.outer(change, change / (moved @ change))
        return np.asarray(hessian)

    def solve(self, quantile: float) -> Vertex:
        problem, rows, terms = self.problem, self.problem.rows, len(self.theta)
        before, self.before = self.before, (self.theta, self.residuals)
        if before is not None:  # The way from the last quantile but one leads on, at no pass.
            self._search(quantile, self.theta - before[0], before[1] - self.residuals)
        size = min(self.approach(quantile) * _NEAR_PER_CROSSING, 4 * self.affordable)
        near = self._nearest(int(size) + self.fewest)[0]
        simplex = _new_simplex(problem, self.theta, self.max_steps)
        # Two heavy rows for each coefficient box it in. Their pulls cancel inside the box.
        walls, signs = np.tile(np.eye(terms), (2, 1)), np.repeat([1.0, -1.0], terms)
        reach = np.full(2 * terms, _BOX * self.scale)
        heavy = np.tile(2 * np.sqrt(rows.weight * problem.gram.diagonal()), 2)
        while True:
            design, weights = rows.design(near), problem.weights[near]
            pull = self._descent(_lowered(quantile))
            pull -= (weights * (self.above[near] - 0.5)) @ design
            converged = simplex.minimise(
                np.concatenate([walls, design]),
                np.concatenate([walls @ self.theta + reach * signs, rows.y[near]]),
                np.concatenate([heavy, weights]),
                pull,
                np.concatenate([0 * signs, self.dither[near]]),
            )
            theta = _without_dust(problem, simplex.theta)
            residuals = rows.residuals(theta)
            crossed = self._crossed(theta, residuals, near)
            is_boxed = simplex.sides[: 2 * terms] != signs
            if not (converged and (len(crossed) or is_boxed.any())):
                break
            if not len(crossed):
                reach[is_boxed] *= np.maximum(reach[is_boxed] / self.scale, _BOX)
            near = np.concatenate([near, crossed])
        self.theta, self.residuals = theta, residuals + self.dither
        self._update_sides()
        return Vertex(problem, quantile, theta, simplex.steps, converged)

    def _sample(self, size: int) -> Integers:
        """One row from each run of rows, at a place that no period in the data follows."""
        rows = self.problem.rows
        runs = np.arange(size) + dither(frozen(np.zeros(size))) + 0.5
        places = (runs * (rows.present / size)).astype(np.int64).clip(max=rows.present - 1)
        return self.problem.weights.nonzero()[0][places] if len(self.absent) else places

    def _sum(self, factors: Booleans) -> Floats:
        """Σw·v·z."""
        rows = self.problem.rows
        return rows.products(rows.weigh(factors.astype(np.float64)))

    def _update_sides(self) -> None:
        rows, above = self.problem.rows, self.residuals > 0
        changed = (above != self.above).nonzero()[0]
        if len(changed) * _GATHERED > rows.count:
            self.sum_above = self._sum(above)
        else:
            factors = self.problem.weights[changed] * (2.0 * above[changed] - 1)
            self.sum_above = self.sum_above + factors @ rows.design(changed)
        self.above = above

    def _nearest(self, count: int) -> tuple[Integers, float]:
        """About `count` rows nearest to the fit, and the distance within which they lie."""
        sizes = np.abs(self.residuals)
        sizes[self.absent] = np.inf
        count = min(count, self.problem.rows.present // 2)
        stride = (count // 128) | 1  # Some 128 sampled rows set the distance to within a tenth.
        width = np.partition(sizes[::stride], count // stride)[count // stride]
        near = (sizes <= width).nonzero()[0]
        if not count / 2 < len(near) < count * 2:  # The data have the stride's period, or ties.
            near = np.sort(np.argpartition(sizes, count)[:count])
            width = sizes[near].max()
        return near, float(width)

    def _search(self, quantile: float, step: Floats, moves: Floats) -> int:
        """Go to the least cost along `step`, whose Zθ is `moves`. Returns the rows crossed."""
        fall, reach, growth = float(step @ self._descent(quantile)), 1.25, 2.0
        if not fall > 0:
            return 0
        while True:
            met = ((self.residuals > reach * moves) != self.above).nonzero()[0]
            gains = self.problem.weights[met] * np.abs(moves[met])
            if gains.sum() >= fall or reach > 1 / ROUNDING:
                break
            reach, growth = reach * growth, growth * growth
        if not len(met):
            return 0
        times = self.residuals[met] / moves[met]
        place = weighted_select(times, gains, np.empty(len(met)), len(met), fall)
        if times[place] * np.abs(step).max() > _LONGEST_STEP:
            return 0
        moves *= -times[place]
        moves += self.residuals
        self.theta, self.residuals = self.theta + times[place] * step, moves
        self._update_sides()
        return place

    def _crossed(self, theta: Floats, residuals: Floats, near: Integers) -> Integers:
        """The far rows that have changed sides: no more than the near ones, the earliest first."""
        changed = (residuals > 0) != self.above
        changed[near] = changed[self.absent] = False
        crossed: Integers = changed.nonzero()[0]
        crossed = crossed[np.abs(residuals[crossed]) > 16 * ROUNDING]
        lateness = np.abs(self.residuals[crossed] / residuals[crossed])
        crossed = crossed[lateness.argsort()]
        for start in range(0, len(crossed), len(near)):
            some = crossed[start : start + len(near)]
            some = some[is_off(self.problem.rows.design(some), residuals[some], theta)]
            if len(some):
                return some
        return crossed[:0]
