"""Rows in Dask partitions, which give the solver the same sums as rows in memory.

A pass is one task per partition and a tree of additions. What returns to the client is the size of
a Gram matrix, apart from one sample of the rows and the residuals nearest to the median.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import dask
import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_matrix, as_vector, as_weights, require_aligned
from steadfit._base.outliers import NORMAL_MEDIAN, SLACK
from steadfit._base.partitions import aligned, alone, fold, join, opaque
from steadfit.linear.data.coordinates import Coordinates, choose_coordinates
from steadfit.linear.data.dense_rows import DenseRows
from steadfit.linear.data.rows import MAX_TERMS, Rows, add
from steadfit.linear.data.weights import Weighting, WeightTotals, choose_weighting, total_weights

_Sum = TypeVar("_Sum")
_SAMPLE_VALUES = 1 << 20
_EDGES = 4096
_MOST_RESIDUALS = 200_000  # What the client takes to finish the median.


class _Survey(NamedTuple):
    """What the first pass learns of some partitions."""

    counts: list[int]
    weights: WeightTotals
    sample: Floats  #: Lines of [random key, weight, y, x], for the smallest keys.
    extremes: Floats  #: Two such lines, of each column's least and greatest. Or none.


@dataclass
class PartitionedRows:
    """`Data` whose pieces are read afresh, wherever Dask puts them, on each pass."""

    parts: list[tuple[Any, ...]]  #: Each partition's delayed X, y, weights and groups.
    known: _Survey
    coordinates: Coordinates
    weighting: Weighting
    count: int
    present: int
    weight: float
    is_sparse = is_wide = False
    is_remote = True

    @classmethod
    def survey(
        cls,
        X: Any,
        y: Any,
        weights: Any,
        intercept: bool,
        weight_type: str = "counts",
        groups: Sequence[Any] = (),
    ) -> Self:
        """Check and count the rows and draw a sample of them, in one pass."""
        if X.shape[1] >= MAX_TERMS:
            raise InputError(
                f"On Dask, X must have under {MAX_TERMS:,} columns, not {X.shape[1]:,}."
            )
        parts = aligned(X, [("y", y), ("sample_weight", weights)], groups)
        size = max(_SAMPLE_VALUES // (X.shape[1] + 3), 25 * X.shape[1])
        tasks = [dask.delayed(alone)(_survey, i, size, *part[:3]) for i, part in enumerate(parts)]
        known: _Survey = fold(tasks, partial(_merge, size=size))
        count, (total, present, _) = sum(known.counts), known.weights
        if not count:
            raise InputError("X has no rows.")
        as_weights(total, "sample_weight", 1)
        weighting = choose_weighting(weight_type, None if weights is None else known.weights)
        # The extremes give a size to the columns that are constant in the sample.
        lines, is_precision = np.vstack([known.sample, known.extremes]), weighting.is_precision
        precisions = lines[:, 1] if is_precision else None
        coordinates = choose_coordinates(lines[:, 3:], lines[:, 2], None, intercept, precisions)
        parts = [part for part, rows in zip(parts, known.counts, strict=True) if rows]
        weight = float(present) if is_precision or weighting.factor != 1 else total
        return cls(parts, known, coordinates, weighting, count, present, weight)

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        result: _Sum = fold(self._tasks(function, args), combine)
        return result

    def map_rows(self, function: Callable[..., Any], *args: Any, dtype: type = np.bool_) -> Any:
        counts = [count for count in self.known.counts if count]
        return join(self._tasks(function, args), counts, dtype)

    def _tasks(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        job = opaque((function, args, self.coordinates, self.weighting))
        return [dask.delayed(alone)(_apply, job, *part) for part in self.parts]

    def with_coordinates(self, coordinates: Coordinates) -> Self:
        return replace(self, coordinates=coordinates)

    def sample(self) -> Rows:
        lines = self.known.sample
        rows = DenseRows.of(
            lines[:, 3:], lines[:, 2], lines[:, 1], self.coordinates, self.weighting
        )
        weights = rows.weigh(np.full(rows.count, self.weight / rows.weight))
        return rows.subset(slice(None), weights)

    def deviation(self, theta: Floats) -> float:
        return float(self._sizes(theta, np.array([self.weight / 2]))[0]) / NORMAL_MEDIAN

    def _sizes(self, theta: Floats, positions: Floats) -> Floats:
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
        no_lines = np.empty((0, X.shape[1] + 3))
        return _Survey([0], WeightTotals(0.0, 0, True), no_lines, no_lines)
    try:
        require_aligned(X=X, y=y, sample_weight=weights)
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
    extremes = sample[:1].repeat(2, axis=0)
    if len(present):
        used = X if len(present) == len(X) else X[present]
        extremes[:, 3:] = used.min(axis=0), used.max(axis=0)
    return _Survey([len(y)], total_weights(weights), sample, extremes)


def _merge(surveys: Sequence[_Survey], size: int) -> _Survey:
    counts, tallies, samples, ends = zip(*surveys, strict=True)
    totals, present, are_whole = zip(*tallies, strict=True)
    sample, extremes = np.vstack(samples), np.vstack(ends)
    return _Survey(
        [count for some in counts for count in some],
        WeightTotals(sum(totals), sum(present), all(are_whole)),
        sample[sample[:, 0].argsort()[:size]],
        np.array([extremes.min(axis=0), extremes.max(axis=0)]) if len(extremes) else extremes,
    )


def _apply(
    job: tuple[Callable[..., _Sum], Any, Coordinates, Weighting],
    X: Any,
    y: Any,
    weights: Any,
    *groups: Any,
) -> _Sum:
    function, args, coordinates, weighting = job
    X, y, weights = _arrays(X, y, weights, check=False)
    with np.errstate(all="ignore"):
        return function(DenseRows.of(X, y, weights, coordinates, weighting, groups), *args)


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
