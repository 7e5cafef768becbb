"""The engine for one feature and a compact kernel: rows sorted, and sums that slide along them."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import sort_with_order
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks, thread_count
from steadfit.local.engines import running_sums
from steadfit.local.engines.clusters import fit_clusters
from steadfit.local.engines.engine import Engine, Sites, Workload, gather_and_solve
from steadfit.local.engines.kernels import POWERS
from steadfit.local.engines.normal_equations import BATCH, layout_for
from steadfit.local.engines.problem import NO_VALUES, Problem, Queries, Results, Training
from steadfit.local.engines.windows import cut_windows, kth_distance, new_cuts

_CHUNK = BATCH * 1024
_SMALL = 6000  # Queries that are not worth a second thread.
_SHARE = 150_000  # Queries that repay another round of chunks, which evens out the threads.
_LONGEST = 1 << 21  # The most queries in a chunk, so that Ctrl-C is seen.
_FEW_PAIRS = 500_000  # Of queries and rows: QR is then as quick as a second try.
_CLUSTER_CHUNKS = 32
_SECONDS_PER_QUERY = 5e-8


class _Windows(NamedTuple):
    origins: Floats  # the row nearest each query
    cuts: Integers  # the rows in each window


class SlidingEngine(Engine):
    """Its time is linear. Tied rows are pooled into one, so ties cost less rather than more."""

    is_linear = True
    _midpoints: Floats | None = None

    def __init__(self, points: Floats, workload: Workload) -> None:
        self.order, self.points = self.arrange(points)
        self.distinct, x = self.points, self.points[0]
        is_new = x[1:] != x[:-1]
        if np.count_nonzero(is_new) < len(is_new):
            self.back = np.concatenate([[0], np.cumsum(is_new)])
            self._starts = np.concatenate([[0], np.flatnonzero(is_new) + 1])
            self.distinct = x[self._starts][None]

    @staticmethod
    def seconds(workload: Workload) -> float:
        if workload.dimensions > 1 or POWERS[workload.kernel] < 0 or workload.own_design:
            return math.inf
        return (workload.rows + workload.queries) * _SECONDS_PER_QUERY

    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        order, x = sort_with_order(points[:, 0])
        return order, x[None]

    def distance(self, points: Floats, k: int) -> Floats:
        x, queries, result = self.points[0], points[0], np.empty(points.shape[1])
        map_chunks(lambda i, j: kth_distance(x, queries, k, i, j, result), len(result), _CHUNK)
        return result

    def sites(self, queries: Queries, kernel: int) -> Sites:
        x, origins = self.distinct[0], queries.points[0]
        if queries.points is not self.distinct and not len(queries.own_weight):
            if self._midpoints is None:
                self._midpoints = x[:-1] / 2 + x[1:] / 2
            origins = x[self._midpoints.searchsorted(origins)]
        return Sites(queries, _Windows(origins, self._cut(queries, halve=False)))

    def training(
        self, y: Floats, weights: Floats, squares: Floats = NO_VALUES, design: Floats | None = None
    ) -> Training:
        assert design is None
        if self.back is not None:
            mass = np.add.reduceat(weights, self._starts)
            y = np.add.reduceat(weights * y, self._starts, axis=1) / np.where(mass > 0, mass, 1.0)
            weights = mass
            squares = np.add.reduceat(squares, self._starts) if len(squares) else squares
        return Training(self.distinct, self.distinct, y, weights, squares)

    def fit_from_sums(
        self, training: Training, sites: Sites, problem: Problem, results: Results
    ) -> int:
        failures = _slide_targets(training, sites.queries, sites.plan, problem, results)
        if failures and len(results.rank) * len(training.weights) > _FEW_PAIRS:
            # Rows massed at a window's edge drown those near the query. Summed apart, they do not.
            unsolved = results.unsolved()
            queries, again = sites.queries.take(unsolved), results.like(len(unsolved))
            halved = _Windows(sites.plan.origins[unsolved], self._cut(queries, halve=True))
            failures = _slide_targets(training, queries, halved, problem, again)
            results.put(unsolved, again)
            if failures and not len(queries.flat_below):
                failures = _fit_clusters(training, sites, problem, results)
        return failures

    def _cut(self, queries: Queries, halve: bool) -> Integers:
        x, at, radius = self.distinct[0], queries.points[0], queries.radius
        cuts = new_cuts(len(at))
        map_chunks(lambda i, j: cut_windows(x, at, radius, halve, i, j, cuts), len(at), _CHUNK)
        return cuts


def _fit_clusters(training: Training, sites: Sites, problem: Problem, results: Results) -> int:
    unsolved = results.unsolved()

    def fit_chunk(start: int, stop: int) -> None:
        index = unsolved[start:stop]
        queries, origins = sites.queries.take(index), sites.plan.origins[index]
        if found := fit_clusters(training, queries, origins, problem, results):
            results.put(index, found)

    # Each chunk sums whole windows, so their number must not grow with the rows.
    map_chunks(fit_chunk, len(unsolved), max(_SMALL, len(training.weights) // _CLUSTER_CHUNKS))
    return len(results.unsolved())


def _slide_targets(
    training: Training, queries: Queries, windows: _Windows, problem: Problem, results: Results
) -> int:
    """Running sums hold one target, so each has a pass of its own."""
    if len(training.y) == 1:
        return _slide(training, queries, windows, problem, results)
    rank = np.full(len(results.rank), np.inf)
    for target in range(len(training.y)):
        one = slice(target, target + 1)
        _slide(
            training._replace(y=training.y[one]),
            queries._replace(own_y=queries.own_y[one]),
            windows,
            problem._replace(typical=problem.typical[one]),
            results._replace(values=results.values[one]),
        )
        np.minimum(rank, results.rank, out=rank)
    results.rank[:] = rank
    return len(results.unsolved())


def _slide(
    training: Training, queries: Queries, windows: _Windows, problem: Problem, results: Results
) -> int:
    x, y, layout = training.points[0], training.y[0], layout_for(problem.polynomial, 1, 1)
    where = queries.points[0], queries.radius, *windows, problem.kernel

    def fit_chunk(start: int, stop: int) -> int:
        state = scratch(*running_sums.STATE_SHAPE)
        square_state = scratch(*running_sums.STATE_SHAPE) if len(training.squares) else state

        def gather(i: int, j: int, sums: Floats, squares: Floats) -> None:
            running_sums.gather(x, y, training.weights, *where, 1, layout, state, i, j, sums)
            if squares is not sums:
                weights = training.squares
                running_sums.gather(x, y, weights, *where, 2, layout, square_state, i, j, squares)

        return gather_and_solve(gather, problem, queries, layout, results, start, stop)

    # Each chunk starts by summing a whole window, so there are as few as keep the threads busy.
    count = len(results.rank)
    work = count + len(x) // 4
    if work <= _SMALL:
        return fit_chunk(0, count)
    threads = thread_count()
    chunks = threads * (1 + max(min(count // _SHARE, 3), work // (threads * _LONGEST)))
    return sum(map_chunks(fit_chunk, count, BATCH * max(-(-count // (BATCH * chunks)), 1)))
