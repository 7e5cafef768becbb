"""LOWESS on short series in one compiled loop, where Python would take longer than the fits.

It does for each series what a smoother and `robustify` do, from the same compiled parts, as long as
nothing awkward turns up. A series that needs more than that is left for them.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH
from steadfit._base.order import median_of
from steadfit._base.products import scratch
from steadfit.local.engines.normal_equations import BATCH, Layout
from steadfit.local.engines.polynomial import Polynomial
from steadfit.local.engines.running_sums import STATE_SHAPE
from steadfit.local.engines.series import AT, BATCHES, ORIGIN, RADIUS, Workspace, fit_segment
from steadfit.local.engines.windows import CUTS, cut_windows, kth_distance
from steadfit.local.smoothing.robustness_rule import (
    GROSS,
    HUGE,
    USUAL_ITERATIONS,
    is_lumpy,
    reweigh,
)
from steadfit.local.smoothing.settings import neighbours_in

#: Longer series repay a smoother, which shares each one among the threads.
LONGEST = 6000
#: As a number of iterations, it stands for `usual_iterations`.
USUAL = -1

_MOST_TIES = 100  # A smoother pools tied rows, which then repays it too.
_LONGEST_RETRY = 256  # Rows in a window that is summed again one by one.
_SAFE_RANGE = 2.0**32  # High powers of x's differences neither overflow nor vanish within it.
_SAMPLE = 31  # Rows enough to tell where y lies.
# The lines of a series' table.
_Y, _WEIGHT, _FULL_WEIGHT, _SIZES, _SPARE = range(5)

_neighbours_in = inner(neighbours_in)


@compiled
def smooth_short_series(
    x: Floats,
    order: Integers,
    bounds: Integers,
    y: Floats,
    weights: Floats,
    at: Floats,
    span: float,
    iterations: int,
    terms: Polynomial | None,
    layout: Layout,
    start: int,
    stop: int,
    out: Floats,
    undone: Integers,
) -> int:
    """Smooth the series `start:stop`, counted through the groups and within them y's columns.

    Group g is the rows `order[bounds[g] : bounds[g + 1]]`, sorted by x with NaN last. `weights` may
    be empty. `out` is like y, or has a column per series if `at` has sorted points: a line for each
    group, or one for all. Without `terms` the fit is a line. Lists the series that are left
    `undone`, and returns their number.
    """
    columns, places, left = y.shape[1], at.shape[1], 0
    room = places
    for group in range(start // columns, (stop - 1) // columns + 1):
        room = max(room, min(bounds[group + 1] - bounds[group], LONGEST))
    own, others = scratch(ORIGIN + 1, room), scratch(ORIGIN + 1, room)
    series, sums = scratch(_SPARE + 1, room + WIDTH), scratch(BATCHES * layout.size // BATCH, BATCH)
    space = Workspace(scratch(1, room), scratch(1, room), scratch(*STATE_SHAPE), sums)
    cuts, fits = np.empty((room // WIDTH + 1, CUTS), np.int64), space.fits[0]
    for number in range(start, stop):
        group, column = number // columns, number % columns
        rows = order[bounds[group] : bounds[group + 1]]
        count, known = _collect(x, y, column, weights, rows, own[AT], others[AT], series)
        for i in range(places):
            others[AT, i] = at[group % at.shape[0], i]
        wanted = places or (known if known > count else 0)
        level = _smooth(
            own, series, count, others, wanted, span, iterations, cuts, terms, layout, space
        )
        if math.isnan(level):
            undone[left], left = number, left + 1
            continue
        for i in range(places):
            out[i, number] = fits[i] + level
        for i in range(0 if places else len(rows)):
            out[rows[i], column] = fits[i] + level if i < known else math.nan
    return left


@inner
def _collect(
    x: Floats,
    y: Floats,
    column: int,
    weights: Floats,
    rows: Integers,
    complete_x: Floats,
    known_x: Floats,
    series: Floats,
) -> tuple[int, int]:
    """Copy a series' complete rows, and every x that is known. Returns the two counts.

    The first is 0 for a series that a smoother should have.
    """
    count = known = ties = 0
    for i in range(len(rows) if len(rows) <= LONGEST else 0):
        row = rows[i]
        weight = weights[row] if len(weights) else 1.0
        if abs(x[row]) == math.inf or abs(y[row, column]) == math.inf:
            return 0, 0
        known_x[i], complete_x[count] = x[row], x[row]
        series[_Y, count], series[_WEIGHT, count] = y[row, column], weight
        known, ties = known + (x[row] == x[row]), ties + (known_x[max(i - 1, 0)] == x[row])
        count += (x[row] == x[row]) & (y[row, column] == y[row, column]) & (weight > 0)
    width = complete_x[count - 1] - complete_x[0]
    return count if 1 / _SAFE_RANGE < width < _SAFE_RANGE and ties <= _MOST_TIES else 0, known


@inner
def _smooth(
    own: Floats,
    series: Floats,
    count: int,
    others: Floats,
    wanted: int,
    span: float,
    iterations: int,
    cuts: Integers,
    terms: Polynomial | None,
    layout: Layout,
    space: Workspace,
) -> float:
    """Fit at the rows, or at `wanted` others. Returns the level to add, or NaN to give up."""
    if not count:
        return math.nan
    x, y, weights = own[AT, :count], series[_Y, :count], series[_FULL_WEIGHT, :count]
    fits, ranks = space.fits[0, :count], space.ranks[0]
    if iterations == USUAL:
        iterations = 0 if is_lumpy(y) else USUAL_ITERATIONS
    level, typical = _centre(series, count)
    table, queries, step, least_rank = own, count, 0, 0.0
    while True:
        is_last = step >= iterations
        if is_last and wanted:
            table, queries = others, wanted
            least_rank = (layout.noise - layout.targets) // BATCH * wanted * (step > 0)
        if (is_last and wanted) or not step:
            _place_windows(x, table, queries, span, cuts)
        if not fit_segment(
            x, y, weights, typical, table, 0, queries, cuts, terms, layout, _LONGEST_RETRY, space
        ):
            return math.nan
        rank = 0.0
        for i in range(queries):
            rank += ranks[i]
        if rank < least_rank:  # The robustness weights have emptied a window.
            return math.nan
        if is_last:
            return level
        sizes, largest = series[_SIZES, :count], 0.0
        for i in range(count):
            fits[i] = y[i] - fits[i]
            sizes[i], largest = abs(fits[i]), max(largest, abs(fits[i]))
        median = median_of(sizes, series[_SPARE])
        if reweigh(fits, median, typical, level):
            if largest > (GROSS if wanted else HUGE) * median:  # It may have spoilt the start.
                return math.nan
            for i in range(count):
                weights[i] = series[_WEIGHT, i] * fits[i]
        else:
            iterations = 0
        step, least_rank = step + 1, rank


@inner
def _centre(series: Floats, count: int) -> tuple[float, float]:
    """Take a level from y, and scale the weights. Returns the level, and y's ordinary size."""
    y, sample, heaviest = series[_Y], series[_SIZES, : min(count, _SAMPLE)], 0.0
    for i in range(len(sample)):
        sample[i] = y[i * (count // len(sample))]
    level, mean_size = median_of(sample, series[_SPARE]), 0.0
    for i in range(len(sample)):
        sample[i] = abs(sample[i] - level)
    for i in range(count):
        y[i] -= level
        heaviest, mean_size = max(heaviest, series[_WEIGHT, i]), mean_size + abs(y[i])
    for i in range(count):
        series[_FULL_WEIGHT, i] = series[_WEIGHT, i] = series[_WEIGHT, i] / heaviest
    return level, median_of(sample, series[_SPARE]) or mean_size / count


@inner
def _place_windows(x: Floats, table: Floats, count: int, span: float, cuts: Integers) -> None:
    at, radius = table[AT], table[RADIUS]
    kth_distance(x, at, _neighbours_in(span, len(x)), 0, count, radius)
    for i in range(count):
        radius[i], table[ORIGIN, i] = radius[i] * math.sqrt(max(span, 1.0)), at[i]
    cut_windows(x, at, radius, False, 0, count, cuts)
