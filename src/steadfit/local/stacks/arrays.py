"""NumPy's operations along one series, for a stack too. The series run along the first axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.order import gather, sort_with_order
from steadfit.local.stacks.branches import PerSeries

# A stack is turned a few series at a time, so that what is read across stays in cache.
_CACHED_CELLS, _FEWEST_TURNED = 2500, 16
# BLAS's threads would then spin for a tenth of a second, and take a core from the engines.
_WAKES_BLAS = 8192


def common(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`values` that are the same for every series of x, shaped to broadcast."""
    return values if x.ndim == 1 else values[..., None]


def places(x: np.ndarray) -> Floats:
    """0, 1, 2 and so on along x."""
    return common(np.arange(len(x), dtype=np.float64), x)


def dot(lines: np.ndarray, values: np.ndarray) -> PerSeries:
    """`lines @ values`, for one line or more."""
    if values.ndim > 1:
        return np.einsum("...ij,ij->...j", lines, values)
    return lines @ values if lines.size < _WAKES_BLAS else np.einsum("...i,i", lines, values)


def mix(shares: Floats, lines: Floats) -> Floats:
    """The sum of the lines, each times its share or its line of shares."""
    if shares.ndim == 1:
        return shares @ lines
    return np.einsum("k...,k...->...", shares, lines)  # type: ignore[no-any-return]


def pick(values: np.ndarray, index: PerSeries) -> Any:
    """`values[index]`, where each series has its own index."""
    if values.ndim == 1:
        return values[index]
    return values.take(index * values.shape[1] + np.arange(values.shape[1]))


def select(values: np.ndarray, flags: Booleans) -> np.ndarray:
    """`values[flags]`, where as many are flagged in every series."""
    return unflattened(values.T[flags.T], values)


def unflattened(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """From the series of x laid end to end."""
    return values if x.ndim == 1 else values.reshape(x.shape[1], -1).T.copy()


def run_sums(values: np.ndarray, starts: Integers) -> Floats:
    """The sum of each run of values, from one of the `starts` to the next."""
    if len(starts) == len(values):
        return values.astype(np.float64, copy=False)
    flat = (starts + len(values) * np.arange(starts[0].size)).T.ravel()
    return unflattened(np.add.reduceat(values.T.ravel(), flat, dtype=np.float64), values)


def flagged(flags: Booleans) -> Integers:
    """The places that are flagged in any series."""
    return np.flatnonzero(flags if flags.ndim == 1 else flags.any(axis=1))


def sort(x: Floats) -> tuple[Integers, Floats]:
    """The order that sorts x, and x sorted."""
    if x.ndim == 1:
        return sort_with_order(x)
    return (order := x.argsort(axis=0)), pick(x, order)


def arranged(values: Floats, order: Integers) -> Floats:
    """`pick`, for an order of all the values."""
    return gather(values, order) if values.ndim == 1 else pick(values, order)


def median(values: Floats, flags: Booleans | None = None) -> PerSeries:
    """Of all the values, or of those that are flagged. It is infinite if none is."""
    if flags is None:
        ordered = np.sort(values, axis=0)
        return ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2
    ordered, count = np.sort(np.where(flags, values, np.inf), axis=0), flags.sum(axis=0)
    return pick(ordered, (count - 1) // 2) / 2 + pick(ordered, count // 2) / 2


def by_series(loop: Callable[..., Floats], x: Floats, *arrays: Floats) -> Floats:
    """Call a compiled loop, whose arrays and result have a first axis for the series of x."""
    if x.ndim == 1:
        return loop(*[np.ascontiguousarray(array)[None] for array in arrays])[0]  # type: ignore[no-any-return]
    count, result = x.shape[1], None
    turned = [np.broadcast_to(a, (*a.shape[:-1], count)).reshape(-1, count).T for a in arrays]
    size = max(_CACHED_CELLS // len(x), _FEWEST_TURNED)
    for start in range(0, count, size):
        some = [t[start : start + size].copy() for t in turned]
        part = loop(*[t.reshape(-1, *a.shape[:-1]) for t, a in zip(some, arrays, strict=True)])
        result = np.empty((*part.shape[1:], count)) if result is None else result
        result.reshape(-1, count)[:, start : start + size] = part.reshape(len(part), -1).T
    return np.asarray(result)


def rank(x: Floats, at: Floats) -> Integers:
    """How many of sorted x lie below each of `at`."""
    if x.ndim == 1:
        return x.searchsorted(at)
    ranks = np.empty(at.shape, np.int64)
    _rank(x.copy(), np.nextafter(at, -np.inf, order="C"), ranks)
    return ranks


def interp(at: Floats, x: Floats, y: Floats) -> Floats:
    """`np.interp`. Any of the three may be `common`."""
    if y.ndim == 1:
        return np.asarray(np.interp(at, x, y))
    values = np.empty((len(at), max(at.shape[1], x.shape[1], y.shape[1])))
    _interp(at.copy(), x.copy(), y.copy(), values)
    return values


@compiled
def _rank(x: Floats, at: Floats, ranks: Integers) -> None:
    for series in range(at.shape[1]):
        below = 0
        for i in range(len(at)):
            below = _seek(x, series, at[i, series], below)
            ranks[i, series] = below


@compiled
def _interp(at: Floats, x: Floats, y: Floats, values: Floats) -> None:
    for series in range(values.shape[1]):
        a, b, c = series % at.shape[1], series % x.shape[1], series % y.shape[1]
        passed = 0
        for i in range(len(at)):
            passed = _seek(x, b, at[i, a], passed)
            j = max(passed - 1, 0)
            values[i, series] = y[j, c]
            if 0 < passed < len(x):
                slope = (y[passed, c] - y[j, c]) / (x[passed, b] - x[j, b])
                values[i, series] += slope * (at[i, a] - x[j, b])


@inner
def _seek(x: Floats, series: int, value: float, count: int) -> int:
    """How many of a series' x are at most `value`, counting on from an earlier answer."""
    while count > 0 and x[count - 1, series] > value:
        count -= 1
    while count < len(x) and x[count, series] <= value:
        count += 1
    return count
