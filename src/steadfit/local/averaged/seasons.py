"""A regular cycle in an evenly spaced series: finding it, and averaging it away."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.ordered.series import Series
from steadfit.local.stacks.arrays import common, interp, median, pick
from steadfit.local.stacks.branches import PerSeries, branch, shared, when

_FEWEST_CYCLES, _SHORTEST_CYCLE = 4, 3.0
_SHARE = 0.25  # Of the variance at such frequencies, that the cycle must hold.
_MOST_STEPS = 1 << 16  # Of the series, in which a cycle is looked for.
_MOST_OVERTONES = 12
_UNEVEN = 0.12  # The share by which steps may differ, as months do.


class Season(NamedTuple):
    """The length of a cycle, in steps of the series and in x. Without one, both are 0."""

    steps: PerSeries
    period: PerSeries


_NO_SEASON = Season(0.0, 0.0)


def find_season(series: Series, fewest_cycles: float = _FEWEST_CYCLES) -> Season:
    """The cycle that stands out in the periodogram, among those that repeat so many times."""
    x, y = series.x[:_MOST_STEPS], series.y[:_MOST_STEPS]
    cycles = max(fewest_cycles * len(x) / len(series.x), _FEWEST_CYCLES)
    if len(x) < 1.5 * cycles * _SHORTEST_CYCLE:
        return _NO_SEASON
    gaps = np.diff(x[:512], axis=0)
    is_usual = np.abs(gaps / median(gaps) - 1) < _UNEVEN
    usual = is_usual.sum(axis=0)
    steps = (x[-1] - x[0]) * usual / np.maximum((gaps * is_usual).sum(axis=0), 1e-300)
    is_even = (usual / len(gaps) >= 0.6) & (steps <= 2 * len(x))
    size = np.where(is_even, np.maximum(np.rint(steps) + 1, len(x)), 0).astype(np.int64)
    return branch(size, _peak, x, y, size, cycles)


def _peak(x: Floats, y: Floats, sizes: PerSeries, cycles: float) -> Season:
    """Of y, read at so many even steps."""
    if not (size := int(shared(sizes))):
        return _NO_SEASON
    even = interp(np.linspace(x[0], x[-1], size), x, y)
    even -= np.linspace(even[0], even[-1], size)
    length = 1 << (2 * size - 1).bit_length()
    windowed = (even - even.mean(axis=0)) * common(np.hanning(size), x)
    power = np.abs(np.fft.rfft(windowed, length, axis=0)) ** 2

    # The window spreads a cycle over this many frequencies on each side.
    width, lowest = round(1.5 * length / size), round(cycles * length / size)
    peak = lowest + power[lowest : int(length / _SHORTEST_CYCLE) + 2].argmax(axis=0)
    near, middle = peak + common(np.arange(-6 * width, 6 * width), x), 6 * width
    around = pick(power, near.clip(0, len(power) - 1)) * (near < len(power))
    background = median(around, (near >= lowest // 2) & (near < len(power)))
    is_summit = around[middle] >= around[middle - width : middle].max(axis=0)
    is_sharp = around[middle] > (12 + 2 * np.log(size)) * background
    held = around[middle - width : middle + width + 1].sum(axis=0)
    is_large = held > _SHARE * power[lowest:].sum(axis=0)

    def refined(peak: PerSeries, heights: Floats, step: PerSeries) -> Season:
        before, top, after = np.log(heights)
        steps = length / (peak + (before - after) / (2 * (before - 2 * top + after)))
        return Season(steps, steps * step)

    summit = peak, around[middle - 1 : middle + 2], (x[-1] - x[0]) / (size - 1)
    return when(is_summit & is_sharp & is_large, _NO_SEASON, refined, *summit)


def too_fast(series: Series, most_cycles: float) -> Season:
    """A cycle that repeats more often than this, unless it is an overtone of a slower one."""

    def unless_overtone(series: Series, fast: Season) -> Season:
        ratio = find_season(series).steps / fast.steps
        whole = np.rint(ratio)
        is_own = (whole < 2) | (whole > _MOST_OVERTONES) | (abs(ratio - whole) >= 0.05)
        return when(is_own, _NO_SEASON, Season, *fast)

    fast = find_season(series, most_cycles)
    return when(fast.steps > 0, _NO_SEASON, unless_overtone, series, fast)


def cycle_means(series: Series, season: Season) -> Series:
    """One point for each whole cycle. A row that straddles two is shared between them."""
    x, step = series.x, season.period / season.steps
    edges = np.arange(x[0] - step / 2, x[-1] + step, season.period)
    borders = np.column_stack([x - step / 2, x + step / 2]).ravel()
    borders = np.maximum.accumulate(borders)

    def totals(values: np.ndarray) -> np.ndarray:
        so_far = np.concatenate([[0], values.cumsum()]).repeat(2)[1:-1]
        return np.asarray(np.diff(np.interp(edges, borders, so_far)))

    weights, steps = totals(series.weights), totals(np.ones(len(x)))
    is_whole = steps >= 0.8 * np.median(steps[steps > 0])
    means = totals(series.weights * series.y)[is_whole] / weights[is_whole]
    centres, count = (edges[:-1] + season.period / 2)[is_whole], len(means)
    means = means.clip(series.y.min(), series.y.max())
    return Series(centres, means, weights[is_whole], np.ones(count), np.zeros(count))
