"""Rows in Dask partitions, which give the solver the same sums as rows in memory.

A pass is one task per partition and a tree of additions. What returns to the client is the size of
a Gram matrix, apart from one sample of the rows and the residuals nearest to each quantile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import dask
import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, as_matrix, as_vector, as_weights
from steadfit._base.outliers import NORMAL_MEDIAN, SLACK
from steadfit._base.partitions import aligned, alone, fold, join, opaque
from steadfit.linear.data.frame import Frame, choose_frame
from steadfit.linear.data.rows import MAX_TERMS, DenseRows, Rows, add, weight_factor

_Sum = TypeVar("_Sum")
_SAMPLE_VALUES = 1 << 20
_EDGES = 4096
_MOST_RESIDUALS = 200_000  # What the client takes to finish the quantiles.


class _Survey(NamedTuple):
    """What the first pass learns of some partitions."""

    counts: list[int]
    weight: float
    present: int  #: The rows of positive weight.
    sample: Floats  #: Lines of [random key, weight, y, x], for the smallest keys.


@dataclass
class PartitionedRows:
    """`Data` whose pieces are read afresh, wherever Dask puts them, on each pass."""

    parts: list[tuple[Any, Any, Any]]  #: Each partition's delayed X, y and weights.
    known: _Survey
    frame: Frame
    count: int
    weight: float
    is_sparse = is_wide = False
    is_remote = True

    @classmethod
    def survey(cls, X: Any, y: Any, weights: Any, intercept: bool) -> Self:
        """Check and count the rows and draw a sample of them, in one pass."""
        if X.shape[1] >= MAX_TERMS:
            raise InputError(
                f"On Dask, X must have under {MAX_TERMS:,} columns, not {X.shape[1]:,}."
            )
        parts = aligned(X, y=y, sample_weight=weights)
        size = max(_SAMPLE_VALUES // (X.shape[1] + 3), 25 * X.shape[1])
        tasks = [dask.delayed(alone)(_survey, i, size, *part) for i, part in enumerate(parts)]
        known: _Survey = fold(tasks, partial(_merge, size=size))
        if not sum(known.counts):
            raise InputError("X has no rows.")
        as_weights(known.weight, "sample_weight", 1)
        frame = choose_frame(known.sample[:, 3:], known.sample[:, 2], None, intercept)
        parts = [part for part, count in zip(parts, known.counts, strict=True) if count]
        return cls(parts, known, frame, sum(known.counts), max(known.weight, known.present))

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        result: _Sum = fold(self._tasks(function, args), combine)
        return result

    def map_flags(self, function: Callable[..., Booleans], *args: Any) -> Any:
        """`function(rows, *args)` for each partition, as one lazy Dask array."""
        counts = [count for count in self.known.counts if count]
        return join(self._tasks(function, args), counts, np.bool_)

    def _tasks(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        factor = weight_factor(self.known.weight, self.known.present)
        job = opaque((function, args, self.frame, factor))
        return [dask.delayed(alone)(_apply, job, *part) for part in self.parts]

    def reframe(self, frame: Frame) -> Self:
        return replace(self, frame=frame)

    def sample(self) -> Rows:
        lines = self.known.sample
        weights = lines[:, 1] * (self.weight / lines[:, 1].sum())
        return DenseRows(lines[:, 3:], lines[:, 2], weights, self.frame)

    def deviation(self, theta: Floats) -> float:
        return float(self.sizes(theta, np.array([self.weight / 2]))[0]) / NORMAL_MEDIAN

    def sizes(self, theta: Floats, positions: Floats) -> Floats:
        """Exact quantiles: narrow a range (low, high] round each, then fetch what lies in them."""
        goals = np.outer([1 - SLACK, 1 + SLACK], positions).ravel()
        seen = np.sort(np.abs(self.sample().residuals(theta)))
        edges = np.unique(np.concatenate([[-1.0, 0.0, np.inf], seen[:: len(seen) // _EDGES + 1]]))
        while True:
            weights, counts = self.reduce(_up_to, theta, edges)
            goals = np.clip(goals, 1e-300, weights[-1])
            top = weights.searchsorted(goals)
            low, high = np.maximum(edges[top - 1], 0.0), edges[top]
            is_open = high > np.nextafter(low, np.inf)  # Otherwise it holds only ties.
            ranges = np.unique(top[is_open])
            if (counts[ranges] - counts[ranges - 1]).sum() <= _MOST_RESIDUALS:
                break
            # Floats are in the order of their bits, so these steps end after six passes at most.
            bits = zip(low.view(np.int64).tolist(), high.view(np.int64).tolist(), strict=True)
            steps = [a + (b - a) * k // 2048 for a, b in set(bits) for k in range(2049)]
            edges = np.unique(np.append(np.array(steps).view(np.float64), [-1.0, np.inf]))
        if ranges.size:
            found: Any = self.reduce(_within, theta, edges, ranges, combine=np.hstack)
            sizes, masses = found[:, found[0].argsort()]
            for k in is_open.nonzero()[0]:
                inside = (sizes > low[k]) & (sizes <= high[k])
                place = (weights[top[k] - 1] + masses[inside].cumsum()).searchsorted(goals[k])
                high[k] = sizes[inside].take(place, mode="clip")
        return np.asarray((high.reshape(2, -1) / 2).sum(axis=0))


def _arrays(X: Any, y: Any, weights: Any, check: bool) -> tuple[Floats, Floats, Floats | None]:
    X = as_matrix(X, "X", check_finite=check)
    if weights is not None:
        weights = as_vector(weights, "sample_weight", len(X), check_finite=check)
    return X, as_vector(y, "y", len(X), check_finite=check), weights


def _survey(index: int, size: int, X: Any, y: Any, weights: Any) -> _Survey:
    if not (X.shape[0] or len(y)):
        return _Survey([0], 0.0, 0, np.empty((0, X.shape[1] + 3)))
    try:
        X, y, weights = _arrays(X, y, weights, check=True)
        weights = np.ones(len(y)) if weights is None else weights
        if weights.any():
            as_weights(weights, "sample_weight", len(y))
    except ValueError as error:
        raise InputError(f"In partition {index}, {error}") from None
    present, random = weights.nonzero()[0], np.random.default_rng(index)
    keys = random.random(len(present))
    chosen = keys.argsort()[: min(size, max(len(present) // 10, 8))]
    rows = present[chosen]
    sample = np.column_stack([keys[chosen], weights[rows], y[rows], X[rows]])
    return _Survey([len(y)], float(weights.sum()), len(present), sample)


def _merge(surveys: Sequence[_Survey], size: int) -> _Survey:
    counts, weights, present, samples = zip(*surveys, strict=True)
    sample = np.vstack(samples)
    lengths = [count for some in counts for count in some]
    return _Survey(lengths, sum(weights), sum(present), sample[sample[:, 0].argsort()[:size]])


def _apply(
    job: tuple[Callable[..., _Sum], Any, Frame, float], X: Any, y: Any, weights: Any
) -> _Sum:
    function, args, frame, factor = job
    X, y, weights = _arrays(X, y, weights, check=False)
    with np.errstate(all="ignore"):
        return function(
            DenseRows(X, y, None if weights is None else weights * factor, frame), *args
        )


def _up_to(rows: Rows, theta: Floats, edges: Floats) -> tuple[Floats, Any]:
    """The weight and the number of the absolute residuals that are at most each of `edges`."""
    sizes = np.abs(rows.residuals(theta))
    if rows.weights is None:
        counts = np.sort(sizes).searchsorted(edges, "right")
        return counts.astype(np.float64), counts
    order = sizes.argsort()
    counts = sizes[order].searchsorted(edges, "right")
    return np.append(0.0, rows.weights[order].cumsum())[counts], counts


def _within(rows: Rows, theta: Floats, edges: Floats, ranges: Any) -> Floats:
    """The absolute residuals that lie just below `edges[ranges]`, above their weights."""
    sizes, weights = np.abs(rows.residuals(theta)), rows.weigh(np.ones(rows.count))
    bounds = np.column_stack([edges[ranges - 1], edges[ranges]]).ravel()
    inside = (bounds.searchsorted(sizes) % 2 == 1) & (weights > 0)
    return np.array([sizes[inside], weights[inside]])
