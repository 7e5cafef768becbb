"""The engine for any number of columns and any kernel: rows in the order of a k-d tree."""

from functools import partial

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.threads import map_chunks
from steadfit.local.engines import tiles
from steadfit.local.engines.engine import Engine, Sites, Workload, gather_and_solve
from steadfit.local.engines.kernels import GAUSSIAN
from steadfit.local.engines.neighbours import kth_squared_distance
from steadfit.local.engines.normal_equations import BATCH, layout_for
from steadfit.local.engines.problem import Problem, Queries, Results, Training
from steadfit.local.engines.tree import LEAF, arrange

_CHUNK_WORK = 1 << 24  # Multiply-adds in a thread's share, were no leaf skipped.
_KERNEL_WORK = 16  # A distance and its weight cost as much as so many sums.
_SECONDS_PER_SUM = 4e-11  # For one query and one row in its reach.
_FEW_ROWS = 2 * LEAF  # Every query reaches so few leaves, whatever their order.
_SEARCHED_FROM = 200_000  # Rows, among which even one query finds the nearest sooner by a search.
_FEW_QUERIES = 96  # They do not repay putting the rows in order.


class TiledEngine(Engine):
    """Its time is the number of queries times the rows in their reach."""

    unordered_queries = BATCH

    def __init__(self, points: Floats, workload: Workload) -> None:
        self.keeps_order = len(points) <= _FEW_ROWS
        if self.keeps_order or workload.queries <= _FEW_QUERIES:
            self.order, self.points = np.arange(len(points)), points.T.copy()
        else:
            self.order, self.points = arrange(points)
        self.distinct, self.spherical = self.points, workload.spherical

    @staticmethod
    def seconds(workload: Workload) -> float:
        pairs = workload.queries * workload.rows * workload.reach
        return pairs * (workload.sums + _KERNEL_WORK) * _SECONDS_PER_SUM

    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        return (np.arange(len(points)), points.T.copy()) if self.keeps_order else arrange(points)

    def distance(self, points: Floats, k: int) -> Floats:
        chord = np.sqrt(kth_squared_distance(self.points, self.boxes, points, k))
        return 2 * np.arcsin(np.minimum(chord / 2, 1.0)) if self.spherical else chord

    def sites(self, queries: Queries, kernel: int) -> Sites:
        at_rows = queries.points is self.points or len(queries.own_weight)
        is_small = len(queries.radius) <= tiles.FEW and len(self.order) < _SEARCHED_FROM
        if kernel != GAUSSIAN or at_rows or is_small:
            return Sites(queries)
        return Sites(queries._replace(nearest=self.distance(queries.points, 1) ** 2))

    def fit_from_sums(
        self, training: Training, sites: Sites, problem: Problem, results: Results
    ) -> int:
        return fit_tiled(training, self.boxes, sites.queries, problem, self.spherical, results)


def fit_tiled(
    training: Training,
    boxes: Floats,
    queries: Queries,
    problem: Problem,
    spherical: bool,
    results: Results,
) -> int:
    """Fill in the results, from rows whose leaves have these boxes. Returns how many failed."""
    layout = layout_for(problem.polynomial, len(training.y), len(training.design))
    gather = partial(
        tiles.gather,
        training,
        boxes,
        queries.points,
        queries.design if queries.design.size else queries.points,
        queries.radius,
        queries.nearest,
        problem.polynomial.products,
        problem.kernel,
        spherical,
        problem.intercept,
        layout,
    )
    work = len(training.weights) * (layout.noise + 2 * _KERNEL_WORK * BATCH)
    fit_chunk = partial(gather_and_solve, gather, problem, queries, layout, results)
    return sum(map_chunks(fit_chunk, len(queries.radius), BATCH * (_CHUNK_WORK // work or 1)))
