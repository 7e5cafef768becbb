"""LOWESS: local regression on one feature, as a function."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.dates import as_axes
from steadfit._base.errors import InputError
from steadfit._base.inputs import (
    Floats,
    Integers,
    as_floats,
    as_weights,
    frozen,
    one_of,
    positive,
    require_aligned,
    whole,
)
from steadfit._base.order import restore
from steadfit._base.threads import map_chunks
from steadfit.local.engines.normal_equations import Layout, layout_for
from steadfit.local.engines.polynomial import Polynomial, polynomial
from steadfit.local.engines.problem import NO_VALUES
from steadfit.local.smoothing.gaps import bridges
from steadfit.local.smoothing.groups import group_numbers, sort_within_groups
from steadfit.local.smoothing.metric import power_of_two
from steadfit.local.smoothing.robustness_rule import usual_iterations
from steadfit.local.smoothing.short_series import LONGEST, USUAL, smooth_short_series
from steadfit.local.smoothing.smoother import new_smoother
from steadfit.local.stacks.arrays import sort
from steadfit.local.tuning.robustness import robustify
from steadfit.local.tuning.selection import tune

_CHUNK_ROWS = 10_000  # The rows in a thread's share of many series.
_FEW_SERIES = 7  # They do not repay compiling the driver for another degree.
_TIES_REPAY, _TIE_SAMPLE = 400, 50
_NO_WEIGHTS, _NO_PLACES = frozen(NO_VALUES), np.empty((1, 0))


class _Settings(NamedTuple):
    span: float | None
    degree: int
    iterations: int


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    *,
    by: ArrayLike | None = None,
    span: float | Literal["auto"] = 2 / 3,
    degree: int = 1,
    robust_iterations: int | None = None,
    weights: ArrayLike | None = None,
    at: ArrayLike | None = None,
) -> Floats:
    """Smooth y against x, exactly, in time linear in the rows after sorting.

    Rows with a missing x or y are left out of the fit, and a missing x gets NaN. Each of several
    series or groups is fitted on its own, and one that has no complete row gets NaN.

    Parameters
    ----------
    x : array of shape (n,)
        Numbers, dates, times or durations, in any order.
    y : array of shape (n,) or (n, series)
    by : array of shape (n,), optional
        Each row's group. A row whose group is missing gets NaN.
    span : float or "auto"
        The share of the rows in each neighbourhood. "auto" chooses it from the data.
    degree : {0, 1, 2}
    robust_iterations : int, optional
        How many times to refit with less weight on outliers. The default is 3, but 0 for a y that
        has two values or mostly one, where all the others would count as outliers.
    weights : array of shape (n,), optional
        The rows' precisions. A row of weight zero is absent.
    at : array of shape (m,), optional
        Where to read the curve, in x's terms. The default is x.

    Returns
    -------
    array shaped like y, in the order of x
        With `at`, its first axis is `at`'s. With `by` as well, a second axis has the groups, in
        the sorted order of their labels.
    """
    fixed_span = None if isinstance(span, str) and span == "auto" else positive(span, "span")
    one_of(degree, "degree", (0, 1, 2))
    passes = USUAL if robust_iterations is None else whole(robust_iterations, "robust_iterations")
    settings = _Settings(fixed_span, int(degree), passes)
    if not (type(x) is type(y) is np.ndarray and by is None):
        require_aligned(x=x, y=y, by=by, weights=weights)
    x, queries = as_axes(x, at)
    y = _as_series(y, len(x))
    precisions = None if weights is None else as_weights(weights, "weights", len(x))
    if queries is not None:
        _refuse_infinity(queries, "at")

    if by is None and y.ndim == 1 and (fixed_span is None or _is_long(x)):
        return _smooth_one(x, y, precisions, queries, settings, alone=True)
    groups = None if by is None else group_numbers(by, "by", len(x))
    return _smooth_many(x, y, groups, precisions, queries, settings)


def _smooth_one(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    queries: Floats | None,
    settings: _Settings,
    *,
    alone: bool,
) -> Floats:
    """One series, as `Local.fit` would do it. Unless it is `alone`, it may be empty."""
    complete = np.isfinite(x) & np.isfinite(y)
    if weights is not None:
        complete &= weights > 0
    if np.count_nonzero(complete) < len(x):
        _refuse_infinity(x, "x")
        _refuse_infinity(y, "y")
        queries = x if queries is None else queries
        if not complete.any():
            if alone:
                raise InputError("No row has both an x and a y, and a positive weight.")
            return np.full(len(queries), np.nan)
        x, y, weights = x[complete], y[complete], None if weights is None else weights[complete]

    span, degree, iterations = settings
    iterations = usual_iterations(y) if iterations == USUAL else iterations
    factor = power_of_two(x)
    points = (x if factor == 1 else x * factor)[:, None]
    smoother = new_smoother(points, y, weights, "tricube", degree, span=span)
    if span is None:
        smoother, iterations = tune(smoother, iterations), 0
    if queries is None:
        sites = smoother.sites()
        fits = robustify(smoother, iterations, sites).fit(sites).fit
        fits += smoother.level
        return restore(smoother.engine.order, fits)

    curve, known = np.full(len(queries), np.nan), ~np.isnan(queries)
    if known.any():
        smoother, points = robustify(smoother, iterations), queries[known, None] * factor
        fits = smoother.exact(points).fit
        if span is None:
            inside, values, _ = bridges(smoother, points, lambda edges: smoother.exact(edges).fit)
            fits[inside] = values
        curve[known] = fits + smoother.level
    return curve


def lowess_of_stack(
    x: Floats, y: Floats, weights: Floats | None, at: Floats, span: float, degree: int, passes: int
) -> Floats:
    """For one series, or a stack in which each has its own `at`. All is finite, and x is sorted."""
    if x.ndim == 1:
        return lowess(
            x, y, span=span, degree=degree, robust_iterations=passes, weights=weights, at=at
        )
    places, at = sort(at)
    rows = np.arange(x.size).reshape(x.shape).T.ravel(), np.arange(0, x.size + 1, len(x))
    weights = None if weights is None else weights.ravel()
    settings = _Settings(span, degree, passes)
    out, curves = np.empty(at.shape), np.empty(at.shape)
    _fill(x.ravel(), y.reshape(-1, 1), weights, *rows, at.T.copy(), settings, out, alone=False)
    np.put_along_axis(curves, places, out, axis=0)
    return curves


def _smooth_many(
    x: Floats,
    y: Floats,
    groups: Integers | None,
    weights: Floats | None,
    queries: Floats | None,
    settings: _Settings,
) -> Floats:
    order, bounds = sort_within_groups(x, groups)
    table, alone = y if y.ndim == 2 else y[:, None], groups is None and y.ndim == 1
    if queries is None:
        out = np.empty(table.shape)
        if bounds[0]:
            out[order[: bounds[0]]] = np.nan
        _fill(x, table, weights, order, bounds, _NO_PLACES, settings, out, alone=alone)
        return out if y.ndim == 2 else out[:, 0]
    places = queries.argsort()[: np.count_nonzero(queries == queries)]
    count = (len(bounds) - 1) * table.shape[1]
    out = np.empty((len(places), count))
    _fill(x, table, weights, order, bounds, queries[places][None], settings, out, alone=alone)
    curves = np.full((len(queries), count), np.nan)
    curves[places] = out
    return curves.reshape(len(queries), *[len(bounds) - 1][: groups is not None], *y.shape[1:])


def _fill(
    x: Floats,
    table: Floats,
    weights: Floats | None,
    order: Integers,
    bounds: Integers,
    at: Floats,
    settings: _Settings,
    out: Floats,
    *,
    alone: bool,
) -> None:
    """Short series go through the compiled driver, and whatever it leaves goes one by one."""
    columns, span, table = table.shape[1], settings.span, frozen(table)
    count, places = (len(bounds) - 1) * columns, at.shape[1]
    inputs = frozen(x), order, bounds, table, _NO_WEIGHTS if weights is None else frozen(weights)

    def smooth_chunk(start: int, stop: int) -> None:
        undone = np.arange(start, stop)
        if span is not None and (settings.degree == 1 or count > _FEW_SERIES):
            how = span, settings.iterations, *_tables(settings.degree)
            undone = undone[: smooth_short_series(*inputs, at, *how, start, stop, out, undone)]
        for number in undone.tolist():
            group, column = divmod(number, columns)
            rows = order[bounds[group] : bounds[group + 1]]
            series = table[rows, column]
            if np.isinf(series).any() or np.isinf(x[rows]).any():  # Name the caller's row.
                _refuse_infinity(x, "x")
                _refuse_infinity(table[:, column], "y")
            fits = _smooth_one(
                x[rows],
                series,
                None if weights is None else weights[rows],
                at[group % len(at)] if places else None,
                settings,
                alone=alone,
            )
            out[(slice(None), number) if places else (rows, column)] = fits

    if out.size and count:
        work = len(x) * columns + places * count
        map_chunks(smooth_chunk, count, max(count * _CHUNK_ROWS // work, 1))


def _is_long(x: Floats) -> bool:
    """Whether one series repays a smoother, which has threads, and pools ties."""
    if not _TIES_REPAY < len(x) <= LONGEST:
        return len(x) > LONGEST
    sample = x[:: len(x) // _TIE_SAMPLE].tolist()
    return len(set(sample)) < len(sample)


@cache
def _tables(degree: int) -> tuple[Polynomial | None, Layout]:
    terms = polynomial(1, degree)
    return None if degree == 1 else terms, layout_for(terms, 1, 1)


def _as_series(y: Any, rows: int) -> Floats:
    series = as_floats(y, "y")
    if series.ndim not in (1, 2):
        raise InputError(f"y must have shape (rows,) or (rows, series), not {series.shape}.")
    if len(series) != rows:
        turned = " Each series is a column: pass y.T." if series.shape[1:] == (rows,) else ""
        raise InputError(f"y has {len(series)} values for {rows} rows.{turned}")
    if rows == 0:
        raise InputError("x has no rows.")
    return series


def _refuse_infinity(values: Floats, name: str) -> None:
    infinite = np.flatnonzero(np.abs(values) == math.inf)
    if len(infinite):
        raise InputError(f"{name} contains infinity in row {infinite[0]}.")
