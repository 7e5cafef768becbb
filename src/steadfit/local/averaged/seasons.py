"""A regular cycle in an evenly spaced series: finding it, and averaging it away."""

from typing import NamedTuple

import numpy as np

from steadfit.local.ordered.series import Series

_FEWEST_CYCLES, _SHORTEST_CYCLE = 4, 3.0
_SHARE = 0.25  # Of the variance at such frequencies, that the cycle must hold.
_MOST_STEPS = 1 << 16  # Of the series, in which a cycle is looked for.
_MOST_OVERTONES = 12
_UNEVEN = 0.12  # The share by which steps may differ, as months do.


class Season(NamedTuple):
    """The length of a cycle, in steps of the series and in x."""

    steps: float
    period: float


def find_season(series: Series, fewest_cycles: float = _FEWEST_CYCLES) -> Season | None:
    """The cycle that stands out in the periodogram, among those that repeat so many times."""
    x, y = series.x[:_MOST_STEPS], series.y[:_MOST_STEPS]
    cycles = max(fewest_cycles * len(x) / len(series.x), _FEWEST_CYCLES)
    if len(x) < 1.5 * cycles * _SHORTEST_CYCLE:
        return None
    gaps = np.diff(x[:512])
    is_usual = np.abs(gaps / np.median(gaps) - 1) < _UNEVEN
    if is_usual.mean() < 0.6 or x[-1] - x[0] > 2 * len(x) * gaps[is_usual].mean():
        return None
    size = max(round((x[-1] - x[0]) / gaps[is_usual].mean()) + 1, len(x))
    even = np.interp(np.linspace(x[0], x[-1], size), x, y)
    even -= np.linspace(even[0], even[-1], size)
    length = 1 << (2 * size - 1).bit_length()
    power = np.abs(np.fft.rfft((even - even.mean()) * np.hanning(size), length)) ** 2

    # The window spreads a cycle over this many frequencies on each side.
    width, lowest = round(1.5 * length / size), round(cycles * length / size)
    peak = lowest + int(power[lowest : int(length / _SHORTEST_CYCLE) + 2].argmax())
    around = power[max(peak - 6 * width, lowest // 2) : peak + 6 * width]
    is_summit = power[peak] >= power[peak - width : peak].max()
    is_sharp = power[peak] > (12 + 2 * np.log(size)) * np.median(around)
    is_large = power[peak - width : peak + width + 1].sum() > _SHARE * power[lowest:].sum()
    if not (is_summit and is_sharp and is_large):
        return None
    before, top, after = np.log(power[peak - 1 : peak + 2])
    steps = length / (peak + (before - after) / (2 * (before - 2 * top + after)))
    return Season(float(steps), float(steps * (x[-1] - x[0]) / (size - 1)))


def too_fast(series: Series, most_cycles: float) -> Season | None:
    """A cycle that repeats more often than this, unless it is an overtone of a slower one."""
    fast = find_season(series, most_cycles)
    if fast and (main := find_season(series)):
        ratio = main.steps / fast.steps
        if 2 <= round(ratio) <= _MOST_OVERTONES and abs(ratio - round(ratio)) < 0.05:
            return None
    return fast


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
