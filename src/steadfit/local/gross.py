"""Gross outliers along one feature: isolated rows that the noise around them cannot explain.

Setting a row aside must not bias the mean. Where the noise is symmetric, its far tails can go at
no cost. Where it is skewed, they are part of the mean, and only rows that a wide gap parts from
the tail are set aside. Rows that depart together are a feature of the curve, and stay.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steadfit._base.inputs import Booleans, Floats, Integers

_WINDOW = 9  # Rows in a running median, which so ignores four outliers together.
_MOST_WINDOWS = 2000
_UPPER_QUARTILE = 1.1503  # Of the size of a standard normal variable,
_QUARTILE_VARIANCE = 0.835  # and n × the variance of its logarithm in a sample of n.
_FAR = 4.5  # Deviations, beyond which a row of symmetric noise is set aside.
_RUN, _SHOULDER = 5, 2.0  # So many rows in a row, this far to one side, are a feature,
_ABOVE_RUN = 6.0  # but not one that is this many times as far as the middle of them.
_SKEWED = 3.0  # Standard errors of the skewness of the other rows.
_GAP = 7.0  # The mean spacings of the tail that make a gap. Chance gives one in e⁷.
_MOST = 0.2  # The largest share of the rows that can be outliers.


def running_median(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A resistant curve at sorted x, and how far an outlier nearby could have moved it."""
    stride = max(len(x) // _MOST_WINDOWS, 1)
    size = min(max(_WINDOW, stride | 1), (len(x) - 1) // 2 | 1)
    size = min(size, 8 * _WINDOW + 1)
    medians = np.sort(sliding_window_view(y, size)[::stride], axis=1)[:, size // 2]
    centres = x[size // 2 :: stride][: len(medians)]
    # The ends carry on along the line through the nearest medians.
    reach, ends = min(size // 2, len(medians) - 1), []
    for end, near, far in ((x[0], 0, reach), (x[-1], -1, -1 - reach)):
        run = centres[far] - centres[near]
        lever = min((centres[near] - end) / run, 3.0) if run else 0.0
        ends.append(medians[near] - lever * (medians[far] - medians[near]))
    centres, medians = np.r_[x[0], centres, x[-1]], np.r_[ends[0], medians, ends[1]]
    steps = np.abs(np.diff(medians)) / stride
    slack = np.maximum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
    return np.interp(x, centres, medians), np.interp(x, centres, slack)


def local_deviation(residuals: Floats) -> Floats:
    """The noise's deviation around each row, from upper quartiles of the residuals' sizes."""
    count = len(residuals)
    size = min(count, max(20, min(round(0.8 * math.sqrt(count)), 200)))
    starts = np.linspace(0, count - size, min(2 * count // size, 400)).astype(np.int64)
    blocks = np.sort(np.abs(sliding_window_view(residuals, size)[starts]), axis=1)
    quartiles = blocks[:, (3 * size - 1) // 4] / _UPPER_QUARTILE
    if not quartiles.all():  # Where most rows are equal, the others are the noise.
        others = np.abs(residuals[residuals != 0])
        quartiles[quartiles == 0] = np.median(others) if len(others) else 1.0
    # Blocks differ by chance too, so they are smoothed and drawn towards their middle.
    logs = np.log(quartiles)
    padded = np.r_[logs[0], logs[0], logs, logs[-1], logs[-1]]
    smooth, chance = (
        np.convolve(padded, np.array([1, 2, 2, 2, 1]) / 8, "valid"),
        _QUARTILE_VARIANCE / size,
    )
    middle = np.median(logs)
    kept = max(1 - 0.7 * chance / max(np.mean((smooth - middle) ** 2), 1e-300), 0.0)
    logs = np.maximum(middle + kept * (smooth - middle), logs - 2 * math.sqrt(chance))
    return np.interp(np.arange(count, dtype=np.float64), starts + (size - 1) / 2, np.exp(logs))


def far_rows(scores: Floats, y: Floats, cutoff: float) -> Integers:
    """The rows whose standardised residuals pass the cutoff, and are no part of a feature."""
    rows = np.flatnonzero(np.abs(scores) > cutoff)
    if not len(rows):
        return rows
    sides = (scores > _SHOULDER).view(np.int8) - (scores < -_SHOULDER).view(np.int8)
    edges = np.r_[0, np.flatnonzero(sides[1:] != sides[:-1]) + 1, len(scores)]
    runs = edges.searchsorted(rows, "right") - 1
    is_feature = np.zeros(len(scores), bool)
    for run in np.unique(runs[np.diff(edges)[runs] >= _RUN]):
        part = slice(edges[run], edges[run + 1])
        is_feature[part] = _is_feature(np.abs(scores[part]), y[part])
    return rows[~is_feature[rows]]


def _is_feature(heights: Floats, y: Floats) -> Booleans:
    """Which rows of a run belong to it. One value far off and repeated is a code, not a peak."""
    padded = np.r_[heights[1], heights, heights[-2]]
    is_held = heights <= _ABOVE_RUN * np.maximum(
        np.median(heights), np.minimum(padded[2:], padded[:-2])
    )
    top = y == y[heights.argmax()]
    is_code = top.sum() > 1 and heights.max() > 100 and len(y) < 3 * _WINDOW
    return np.asarray(is_held & ~(top & is_code))


def gross_rows(scores: Floats, y: Floats, may_be_skewed: bool) -> Integers:
    """The rows to set aside, from residuals in units of the local deviation."""
    count = len(scores)
    cutoff = max(_FAR * (1 + 8 / count + (16 / count) ** 2), math.sqrt(2 * math.log(100 * count)))
    rows = far_rows(scores, y, cutoff)
    if not len(rows):
        return rows
    bulk = scores[:: 1 + count // 50_000]
    bulk = bulk[np.abs(bulk) <= cutoff]
    bulk = bulk - bulk.mean()
    squares = bulk * bulk
    skewness = (squares @ bulk) / len(bulk) / max(squares.mean(), 1e-100) ** 1.5
    significance = skewness / math.sqrt(8 / len(bulk))
    is_long = {1: may_be_skewed or significance > _SKEWED, -1: significance < -_SKEWED}
    found = []
    for side in (1, -1):
        far = rows[side * scores[rows] > 0]
        found.append(_past_gap(side * scores, far, cutoff) if is_long[side] and len(far) else far)
    rows = np.sort(np.concatenate(found))
    return rows if len(rows) <= _MOST * count else rows[:0]


def _past_gap(scores: Floats, far: Integers, cutoff: float) -> Integers:
    """The far rows above the lowest gap in the upper tail.

    In a Pareto tail, k × the log-ratio of the k-th largest value to the next is exponential, with
    the same mean for every k. Lighter tails only make the top spacings smaller.
    """
    far = far[np.argsort(-scores[far])]
    near = scores[(scores > 1) & (scores <= cutoff)]
    tail = np.log(np.r_[scores[far], -np.sort(-near)[:50], 1.0])
    drops, last = -np.diff(tail), 0
    for k in np.flatnonzero(drops[: len(far)] > math.log(1.5)):
        below = tail[k + 1 : k + 42]
        index = (np.sum(below - below[-1]) + 3 * 0.4) / (len(below) + 2)  # Hill's, steadied.
        if drops[k] * min(k + 1, 4) > _GAP * index or drops[k] > math.log(30):
            last = k + 1
    return far[:last]
