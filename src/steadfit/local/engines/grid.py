"""The engine for a Gaussian kernel of one bandwidth in up to three dimensions, in linear time.

A grid covers the queries, or they are split until one can. Queries in thin or distant places, and
work that a grid would not repay, go to another engine, on the rows that they can reach.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import restore
from steadfit.local.engines.direct import fit_direct
from steadfit.local.engines.engine import Engine, Sites, Workload
from steadfit.local.engines.grid_fit import REACH, fit_on_grids, grid_seconds, rows_near
from steadfit.local.engines.gridding import AXES
from steadfit.local.engines.kernels import GAUSSIAN, TRICUBE, VANISHES
from steadfit.local.engines.normal_equations import BATCH
from steadfit.local.engines.problem import (
    UNSOLVED,
    Problem,
    Queries,
    Results,
    Training,
    as_compiled,
)
from steadfit.local.engines.sliding import SlidingEngine
from steadfit.local.engines.tiled import TiledEngine
from steadfit.local.engines.tree import leaf_boxes

_SETUP_SECONDS = 1e-3
_FEW_PAIRS = 1_000_000  # Of queries and rows: tiles have done before a grid is set up.
# The queries that a grid leaves are usually a few in the tails. QR on the rows near them is then
# quicker than putting all the rows in order for another engine.
_FEW_LEFT, _QR_PAIRS_PER_ROW = 200, 8
_USUAL_NODES = 36


class GridEngine(Engine):
    """Its rows stay in the caller's order, since the boxes change with the bandwidth."""

    keeps_order = True

    def __init__(self, points: Floats, workload: Workload) -> None:
        self.distinct = self.points = as_compiled(points.T)
        self._workload = workload
        self._by_need: dict[tuple[int, bool], Engine] = {}
        self._last: tuple[Training, Engine, Training] | None = None

    @property
    def order(self) -> Integers:  # type: ignore[override]
        return np.arange(self.points.shape[1])

    @staticmethod
    def seconds(workload: Workload) -> float:
        rows, queries, dimensions, kernel, sums, _, one_radius, own_design, spherical = workload
        if kernel != GAUSSIAN or not one_radius or dimensions > AXES or spherical:
            return math.inf
        fields, stages = (sums, sums) if own_design else (2, min(sums, 5))
        window = _USUAL_NODES**dimensions
        return (
            _SETUP_SECONDS
            + grid_seconds(rows, fields, window)
            + grid_seconds(queries, stages, window)
        )

    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        return np.arange(len(points)), as_compiled(points.T)

    def distance(self, points: Floats, k: int) -> Floats:
        other = self._other(TRICUBE, own_design=False)
        order, arranged = self._arrange_for(other, points)
        return restore(order, other.distance(arranged, k))

    def sites(self, queries: Queries, kernel: int) -> Sites:
        return Sites(queries)

    def fit_from_sums(
        self, training: Training, sites: Sites, problem: Problem, results: Results
    ) -> int:
        results.rank.fill(UNSOLVED)
        return len(results.rank) - fit_on_grids(training, sites.queries, problem, results)

    def fill(
        self, training: Training, sites: Sites, problem: Problem, results: Results, fallback: bool
    ) -> None:
        queries, radius = sites.queries, sites.queries.radius
        is_large = len(radius) * len(training.weights) > _FEW_PAIRS
        failures = len(radius)
        if is_large and problem.kernel == GAUSSIAN and radius.min() == radius.max():
            failures = self.fit_from_sums(training, sites, problem, results)
        if failures == len(radius):
            return self._pass_on(training, queries, problem, results, fallback)
        if 0 < failures <= _FEW_LEFT and fallback and not len(queries.own_weight):
            failures = self._fit_nearby(training, queries, problem, results)
        if failures:
            unsolved = results.unsolved()
            again = results.like(len(unsolved))
            self._pass_on(training, queries.take(unsolved), problem, again, fallback)
            results.put(unsolved, again)

    def _fit_nearby(
        self, training: Training, queries: Queries, problem: Problem, results: Results
    ) -> int:
        """Fit unsolved queries by QR, if few rows are in their reach. Returns how many are left."""
        unsolved, bandwidth = results.unsolved(), queries.radius[0]
        queries = queries.take(unsolved)
        near = rows_near(self.points, queries.points, bandwidth)
        if not 0 < len(near) * len(unsolved) < _QR_PAIRS_PER_ROW * len(training.weights):
            return len(unsolved)
        some, again = training.take(near), results.like(len(unsolved))
        fit_direct(some, leaf_boxes(some.points), queries, problem, False, again)
        # Weights are relative to the nearest row's, so a query far from it reaches further.
        nearest = [np.square(some.points.T - query).sum(axis=1).min() for query in queries.points.T]
        again.rank[np.array(nearest) > (REACH**2 - 2 * VANISHES) * bandwidth**2] = UNSOLVED
        results.put(unsolved, again)
        return len(again.unsolved())

    def _pass_on(
        self,
        training: Training,
        queries: Queries,
        problem: Problem,
        results: Results,
        fallback: bool,
    ) -> None:
        """Let the best of the other engines fit the queries, on all the rows."""
        own_design = bool(queries.design.size)
        other, last = self._other(problem.kernel, own_design), self._last
        if last is None or last[0] is not training or last[1] is not other:
            _, design, y, weights, squares = training.take(other.order)
            rows = other.training(y, weights, squares, design if own_design else None)
            last = self._last = training, other, rows
        if len(queries.radius) <= BATCH and not other.is_linear:  # One batch needs no order.
            return other.fill(
                last[2], other.sites(queries, problem.kernel), problem, results, fallback
            )
        order, points = self._arrange_for(other, queries.points)
        arranged, copies = queries.take(order)._replace(points=points), None
        if not own_design and not len(queries.own_weight):  # Tied queries now lie side by side.
            is_new = np.r_[True, (points[:, 1:] != points[:, :-1]).any(axis=0)]
            if np.count_nonzero(is_new) < len(is_new) // 2:
                arranged, copies = arranged.take(np.flatnonzero(is_new)), is_new.cumsum() - 1
        found = results.like(len(arranged.radius))
        other.fill(last[2], other.sites(arranged, problem.kernel), problem, found, fallback)
        results.put(order, found if copies is None else found.take(copies))

    def _other(self, kernel: int, own_design: bool) -> Engine:
        if (other := self._by_need.get((kernel, own_design))) is None:
            workload = self._workload._replace(kernel=kernel, own_design=own_design)
            kind = min((SlidingEngine, TiledEngine), key=lambda engine: engine.seconds(workload))
            built = [other for other in self._by_need.values() if type(other) is kind]
            other = built[0] if built else kind(self.points.T, workload)
            self._by_need[kernel, own_design] = other
        return other

    def _arrange_for(self, other: Engine, points: Floats) -> tuple[Integers, Floats]:
        return (other.order, other.points) if points is self.points else other.arrange(points.T)
