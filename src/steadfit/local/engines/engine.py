"""The interface of an engine: the training rows, arranged for one way of summing over them.

An engine orders rows and queries, measures neighbourhoods and gathers each query's weighted sums.
It knows nothing of spans, robustness or intervals, and every engine gives the same results.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from steadfit._base.inputs import Floats, Integers
from steadfit._base.products import scratch
from steadfit.local.engines.direct import fit_direct
from steadfit.local.engines.normal_equations import BATCH, Layout, solve_normal_equations
from steadfit.local.engines.problem import (
    NO_VALUES,
    Problem,
    Queries,
    Results,
    Training,
    new_results,
)
from steadfit.local.engines.tree import leaf_boxes

_CACHED_FLOATS = 1 << 16  # The sums that wait to be solved stay in the second-level cache.

#: Fills the sums, and the squares if the rows have them, for the queries `start:stop`.
Gather = Callable[[int, int, Floats, Floats], None]


class Workload(NamedTuple):
    """What an engine is asked to price."""

    rows: int
    queries: int
    dimensions: int  # the columns that measure distance
    kernel: int
    sums: int  # per query
    reach: float = 1.0  # the share of the rows that have weight at a query
    one_radius: bool = False  # whether the queries may share a bandwidth
    own_design: bool = False  # whether the design is other than the points with an intercept
    spherical: bool = False


class Sites(NamedTuple):
    """Queries with their neighbourhoods, ready for any number of fits."""

    queries: Queries
    plan: Any = None  # What the engine has worked out about them.
    rows: Integers | slice | None = None  # Which training rows they are, if they are some.


class Engine(ABC):
    """`order` lists the caller's rows in the engine's order, and `points` holds them so.

    `distinct` holds the points that the engine sums over, and `back` each row's place among them.
    `spherical` points are unit vectors, and their distance is the angle between them.
    """

    order: Integers
    points: Floats
    distinct: Floats
    back: Integers | None = None
    spherical = False
    #: Whether a query's time is the same for any neighbourhood. Such an engine's rows are sorted.
    is_linear = False
    #: Whether rows and queries stay in the order given, so that no value need be moved.
    keeps_order = False
    #: So few queries may come in any order.
    unordered_queries = 1
    _boxes: Floats | None = None

    @abstractmethod
    def __init__(self, points: Floats, workload: Workload) -> None:
        """Arrange points of shape (rows, dimensions)."""

    @staticmethod
    @abstractmethod
    def seconds(workload: Workload) -> float:
        """Roughly how long the work takes on one core, or infinity if the engine cannot do it."""

    @abstractmethod
    def arrange(self, points: Floats) -> tuple[Integers, Floats]:
        """The engine's order for points (m, dimensions), and the points so, as (dimensions, m)."""

    @abstractmethod
    def distance(self, points: Floats, k: int) -> Floats:
        """From arranged points to their k-th nearest row."""

    @abstractmethod
    def sites(self, queries: Queries, kernel: int) -> Sites:
        """Whatever the engine can work out about the queries before it sees y or the weights."""

    @abstractmethod
    def fit_from_sums(
        self, training: Training, sites: Sites, problem: Problem, results: Results
    ) -> int:
        """Fill in the results. Returns how many queries' sums lost too many digits."""

    @property
    def boxes(self) -> Floats:
        """The bounding boxes of the distinct points' leaves."""
        if self._boxes is None:
            self._boxes = leaf_boxes(self.distinct)
        return self._boxes

    def training(
        self, y: Floats, weights: Floats, squares: Floats = NO_VALUES, design: Floats | None = None
    ) -> Training:
        """The rows to sum over, from values in the engine's order. y is (targets, rows)."""
        return Training(self.points, self.points if design is None else design, y, weights, squares)

    def fit(
        self,
        training: Training,
        sites: Sites,
        problem: Problem,
        outputs: tuple[str, ...] = (),
        *,
        fallback: bool = True,
    ) -> Results:
        """The named outputs at the sites. Without the `fallback` on QR, some may be UNSOLVED."""
        results = new_results(problem, len(sites.queries.radius), outputs)
        self.fill(training, sites, problem, results, fallback)
        return results

    def fill(
        self, training: Training, sites: Sites, problem: Problem, results: Results, fallback: bool
    ) -> None:
        """`fit`, into results that have their room."""
        if self.fit_from_sums(training, sites, problem, results) and fallback:
            unsolved = results.unsolved()
            queries, again = sites.queries.take(unsolved), results.like(len(unsolved))
            fit_direct(training, self.boxes, queries, problem, self.spherical, again)
            results.put(unsolved, again)


def gather_and_solve(
    gather: Gather,
    problem: Problem,
    queries: Queries,
    layout: Layout,
    results: Results,
    start: int,
    stop: int,
) -> int:
    """Fit the queries `start:stop`, some batches at a time. Returns how many are unsolved."""
    batches = max(min(-((start - stop) // BATCH), _CACHED_FLOATS // layout.size), 1)
    sums = scratch(batches * layout.size // BATCH, BATCH)
    squares = scratch(len(sums), BATCH) if len(results.variances) else sums
    unsolved = 0
    for at in range(start, stop, batches * BATCH):
        end = min(at + batches * BATCH, stop)
        gather(at, end, sums, squares)
        unsolved += solve_normal_equations(
            problem, queries, layout, at, end, sums, squares, results
        )
    return unsolved
