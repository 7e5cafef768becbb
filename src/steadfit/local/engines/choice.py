"""The training rows, arranged for whichever engine suits them, behind one interface.

An engine orders rows and queries, measures neighbourhoods and gathers weighted sums. It knows
nothing of spans, robustness or intervals.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import sort_with_order
from steadfit._base.threads import map_chunks, thread_count
from steadfit.local.engines.direct import fit_direct
from steadfit.local.engines.kernels import GAUSSIAN
from steadfit.local.engines.neighbours import kth_squared_distance
from steadfit.local.engines.problem import ABSENT, Model, Queries, Rows, unsolved_in
from steadfit.local.engines.sliding import fit_sliding
from steadfit.local.engines.solve import BATCH
from steadfit.local.engines.tiled import fit_tiled
from steadfit.local.engines.tree import arrange, leaf_boxes
from steadfit.local.engines.windows import cut_windows, kth_distance, new_cuts

_CHUNK = BATCH * 1024
_SMALL = 6000  # Queries that are not worth a second thread.
_SHARE = 150_000  # Queries that repay another round of chunks, which evens out the threads.
_LONGEST = 1 << 21  # The most queries in a chunk, so that Ctrl-C is seen.


class Sites(NamedTuple):
    """Queries with their neighbourhoods, ready for any number of fits."""

    queries: Queries
    origins: Floats = ABSENT  # The sliding engine's: the row nearest each query,
    cuts: Integers | None = None  # and the rows in each window.


class Engine(ABC):
    """`order` lists the caller's rows in the engine's order, and `points` holds them so.

    `distinct` holds the points that the engine sums over, and `back` each row's place among them.
    """

    order: Integers
    points: Floats
    distinct: Floats
    back: Integers | None = None

    @cached_property
    def boxes(self) -> Floats:
        return leaf_boxes(self.distinct)

    @abstractmethod
    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        """The engine's order for points of shape (m, features), and the (features, m) points."""

    @abstractmethod
    def distance(self, points: Floats, k: int) -> Floats:
        """From arranged points to their k-th nearest row."""

    @abstractmethod
    def sites(self, queries: Queries, kernel: int) -> Sites:
        """Whatever the engine can work out about the queries before it sees y or the weights."""

    @abstractmethod
    def _fit_from_sums(self, rows: Rows, sites: Sites, model: Model, table: Floats) -> Integers:
        """Fill the table. Returns the queries whose sums lost too many digits."""

    def rows(self, y: Floats, weights: Floats, squares: Floats = ABSENT) -> Rows:
        """The rows to sum over, from values in the engine's order."""
        return Rows(self.points, y, weights, squares)

    def fit(
        self, rows: Rows, sites: Sites, model: Model, height: int, insist: bool = True
    ) -> Floats:
        """The result table, with `height` rows. It may hold UNSOLVED unless we `insist`."""
        table = np.zeros((height, len(sites.queries.radius)))
        unsolved = self._fit_from_sums(rows, sites, model, table)
        if len(unsolved) and insist:
            again = np.zeros((height, len(unsolved)))
            fit_direct(rows, self.boxes, sites.queries.take(unsolved), model, again)
            table[:, unsolved] = again
        return table


def engine_for(points: Floats, kernel: int) -> Engine:
    """The quickest engine for points of shape (rows, features). Every engine gives the same fit."""
    slides = points.shape[1] == 1 and kernel != GAUSSIAN
    return SlidingEngine(points) if slides else TiledEngine(points)


class TiledEngine(Engine):
    """Any number of features, in tree order."""

    def __init__(self, points: Floats, *, in_order: bool = True) -> None:
        """Rows that serve only a few queries do not repay being put `in_order`."""
        self.order, self.points = (
            arrange(points) if in_order else (np.arange(len(points)), points.T.copy())
        )
        self.distinct = self.points

    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        return arrange(points)

    def distance(self, points: Floats, k: int) -> Floats:
        return np.sqrt(kth_squared_distance(self.points, self.boxes, points, k))

    def sites(self, queries: Queries, kernel: int) -> Sites:
        at_rows = queries.points is self.points or len(queries.own_weight)
        if kernel != GAUSSIAN or at_rows:
            return Sites(queries)
        nearest = kth_squared_distance(self.points, self.boxes, queries.points, 1)
        return Sites(queries._replace(nearest=nearest))

    def _fit_from_sums(self, rows: Rows, sites: Sites, model: Model, table: Floats) -> Integers:
        fit_tiled(rows, self.boxes, sites.queries, model, table)
        return unsolved_in(table)


class SlidingEngine(Engine):
    """One feature, sorted. Tied rows are pooled into one, so ties cost less rather than more."""

    def __init__(self, points: Floats) -> None:
        self.order, self.points = self.arrange(points)
        self.distinct, x = self.points, self.points[0]
        is_new = x[1:] != x[:-1]
        if np.count_nonzero(is_new) < len(is_new):
            self.back = np.concatenate([[0], np.cumsum(is_new)])
            self._starts = np.concatenate([[0], np.flatnonzero(is_new) + 1])
            self.distinct = x[self._starts][None]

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
            origins = x[self._midpoints.searchsorted(origins)]
        return Sites(queries, origins, self._cut(queries, halve=False))

    @cached_property
    def _midpoints(self) -> Floats:
        return np.asarray(self.distinct[0, :-1] / 2 + self.distinct[0, 1:] / 2)

    def _cut(self, queries: Queries, halve: bool) -> Integers:
        x, at, radius = self.distinct[0], queries.points[0], queries.radius
        cuts = new_cuts(len(at))
        map_chunks(lambda i, j: cut_windows(x, at, radius, halve, i, j, cuts), len(at), _CHUNK)
        return cuts

    def rows(self, y: Floats, weights: Floats, squares: Floats = ABSENT) -> Rows:
        if self.back is None:
            return Rows(self.points, y, weights, squares)
        mass = np.add.reduceat(weights, self._starts)
        mean = np.add.reduceat(weights * y, self._starts) / np.where(mass > 0, mass, 1.0)
        pooled = np.add.reduceat(squares, self._starts) if len(squares) else squares
        return Rows(self.distinct, mean, mass, pooled)

    def _fit_from_sums(self, rows: Rows, sites: Sites, model: Model, table: Floats) -> Integers:
        self._slide(rows, sites, model, table)
        unsolved = unsolved_in(table)
        if len(unsolved) and table.shape[1] * len(rows.y) > _SMALL**2 // 64:
            # Rows massed at a window's edge drown those near the query. Summed apart, they do not.
            queries, again = sites.queries.take(unsolved), np.zeros((len(table), len(unsolved)))
            halved = Sites(queries, sites.origins[unsolved], self._cut(queries, halve=True))
            self._slide(rows, halved, model, again)
            table[:, unsolved] = again
            return unsolved[unsolved_in(again)]
        return unsolved

    def _slide(self, rows: Rows, sites: Sites, model: Model, table: Floats) -> None:
        queries, origins, cuts = sites
        assert cuts is not None
        count = table.shape[1]
        # Each chunk starts by summing a whole window, so there are as few as keep the threads busy.
        work = count + len(rows.y) // 4
        if work <= _SMALL:
            return fit_sliding(rows, queries, origins, cuts, model, 0, count, table)
        threads = thread_count()
        chunks = threads * (1 + max(min(count // _SHARE, 3), work // (threads * _LONGEST)))
        map_chunks(
            lambda i, j: fit_sliding(rows, queries, origins, cuts, model, i, j, table),
            count,
            BATCH * -(-count // (BATCH * chunks)),
        )
