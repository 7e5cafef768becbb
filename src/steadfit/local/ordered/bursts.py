"""Outliers that lie side by side, told from a narrow peak by their shape.

A peak rises through its shoulders. A burst leaves the curve at one row and rejoins it at another,
and no bell that passes through its rows also passes through those beside it.
"""

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit.local.ordered.gross import local_deviation
from steadfit.local.stacks.arrays import flagged
from steadfit.local.stacks.branches import each, when

_SHORTEST, _LONGEST = 3, 12  # Fewer rows are isolated, and more are a plateau of the curve.
_MOST = 0.08  # The share of the rows in bursts, beyond which they are a pattern.
_FLANK = 4  # The rows on each side that give the curve's level.
_APART = 4.0  # The deviations by which every row of a burst is off the curve.
_LEVEL = 3.0  # The deviations within which a row is on the curve,
_FOOT = 0.3  # or the share of the height of the burst's row beside it.
_CLIFF = 0.1  # The least height of the first and the last row, as a share of the middle height.
#: Three rows fit almost any bell, so their shoulders must speak for it, by this much deviance. Each
#: further row that is in its place is worth some.
_EVIDENCE, _PER_ROW = 1.0, 3.0
#: The share of its squared heights by which a peak of 3, 4, 5 or more rows may miss a bell. Among
#: more, an arch misses by 2% and a flat top by 10%.
_MISSHAPEN = (0.0, 0.005, 0.008, 0.045)
_SEVERAL = 3
_MOST_LEADING, _APART_LEADING = 0.06, 8.0  # `_MOST` and `_APART`, at an end of the table.
_FEW_ROWS = 2500  # Among fewer, a burst can fill the stretch on which the noise was measured,
_INFLATED = 3.0  # and so multiply it by as much as this.


def find_bursts(x: Floats, y: Floats, deviation: Floats) -> Booleans:
    """The rows of all bursts, for sorted x and the noise's deviation at each row."""
    count, none = len(y), np.zeros(y.shape, np.bool_)
    if count * _MOST < _SHORTEST:
        return none
    steps = np.abs(y[1:] - y[:-1])
    if count < _FEW_ROWS:  # A burst makes only two large steps.
        factors = local_deviation(steps / np.hypot(deviation[1:], deviation[:-1]))
        deviation = deviation * np.concatenate([factors[:1], factors]).clip(1 / _INFLATED, 1)
    is_jump = steps > _APART * deviation[1:]
    # A burst lies between two jumps, or between one and an end.
    rows, ends = flagged(is_jump), np.arange(_SHORTEST - 1, int(_MOST_LEADING * count))[:_LONGEST]
    may_hold = is_jump[ends].any(axis=0) | is_jump[-1 - ends].any(axis=0)
    lengths = np.arange(_SHORTEST, min(_LONGEST, int(_MOST * count)) + 1)[:, None]
    may_hold |= (is_jump[rows] & is_jump.take(rows + lengths, axis=0, mode="clip")).any(axis=(0, 1))
    return when(may_hold, none, each, _between_jumps, x, y, deviation, is_jump)


def _between_jumps(x: Floats, y: Floats, deviation: Floats, is_jump: Booleans) -> Booleans:
    count = len(y)
    starts = np.flatnonzero(is_jump) + 1
    starts = starts[(starts > 1) & (starts + _SHORTEST < count)]  # One row is no flank.
    for ahead, behind in ((1, 1), (2, 1), (1, 2)):  # Most jumps belong to one row.
        rise = y[starts + ahead] - y.take(starts - behind, mode="clip")
        starts = starts[np.abs(rise) > _LEVEL * deviation[starts]]
    runs: list[tuple[float, slice]] = []
    for length in range(_SHORTEST, min(_LONGEST, int(_MOST * count)) + 1):
        starts = starts[starts + length + 1 < count]
        if not len(starts):
            break
        if not len(firsts := starts[is_jump[starts + length - 1]]):
            continue
        around = (firsts[:, None] + np.arange(-_FLANK, length + _FLANK)).clip(0, count - 1)
        with np.errstate(over="ignore"):
            heights = _above_flanks(x[around], y[around]) / deviation[firsts, None]
        for run in _with_cliffs(np.abs(heights)):
            misfit = _misfit(x[around[run]], heights[run].clip(-1e100, 1e100))
            runs.append((misfit, slice(firsts[run], firsts[run] + length)))
    # Among several plain bursts, a run that is only roughly a bell is one more.
    limit = 0.0 if sum(misfit > 1 for misfit, _ in runs) >= _SEVERAL else 1.0
    found = np.zeros(count, bool)
    for misfit, stretch in runs:
        found[stretch] |= misfit > limit
    for way in (1, -1):
        if is_jump[::way][_SHORTEST - 1 : _LONGEST].any():
            found[::way][: _leading(way * x[::way], y[::way], deviation[::way])] = True
    return found & (np.count_nonzero(found) <= _MOST * count)


def _leading(x: Floats, y: Floats, deviation: Floats) -> int:
    """The length of a burst at the start, or zero. It has one edge only, so more is asked."""
    for length in range(_SHORTEST, min(_LONGEST, int(_MOST_LEADING * len(y))) + 1):
        flank = slice(length, length + 2 * _FLANK)
        level = np.sort(y[flank])
        sizes = np.abs(y[:length] - level[_FLANK])
        noise, reach = deviation[flank].max(), np.ptp(x[flank]) or np.inf
        # Neither the noise nor the flank's slope and bend, carried to these rows, explains them.
        carried = np.maximum(2 * (x[length] - x[:length]) / reach, 1) ** 2
        is_off = sizes > np.maximum(
            _APART_LEADING * noise, _APART * (level[-2] - level[1]) * carried
        )
        foot = max(_LEVEL * noise, _FOOT * sizes[1:].min())
        is_sheer = abs(y[length] - level[_FLANK]) < foot and sizes[-1] > _FOOT * np.median(sizes)
        if is_off[1:].all() and is_sheer:  # The first row may have escaped.
            return length
    return 0


def _above_flanks(x: Floats, y: Floats) -> Floats:
    """In each line, the heights above the chord between the medians of the two flanks."""
    (start, left), (end, right) = (
        np.sort([x[:, flank], y[:, flank]], axis=2)[:, :, 1:3].mean(axis=2, keepdims=True)
        for flank in (slice(_FLANK), slice(-_FLANK, None))
    )
    along = np.divide(x - start, end - start, out=np.full(x.shape, 0.5), where=end > start)
    return np.asarray(y - left - along * (right - left))


def _with_cliffs(sizes: Floats) -> Integers:
    """The lines whose middle rows are all off the curve, while their flanks are on it."""
    inside = sizes[:, _FLANK:-_FLANK]
    edges, lowest = inside[:, [0, -1]], inside.min(axis=1)
    feet = sizes[:, [_FLANK - 1, -_FLANK]]
    are_sheer = (feet < np.maximum(_LEVEL, _FOOT * edges)).all(axis=1)
    flanks = np.sort(np.hstack([sizes[:, :_FLANK], sizes[:, -_FLANK:]]), axis=1)
    are_level = flanks[:, -3] < np.maximum(_LEVEL, _FOOT * lowest)  # Two may be outliers too.
    are_tall = edges.min(axis=1) > _CLIFF * np.sort(inside, axis=1)[:, inside.shape[1] // 2]
    is_short = inside.shape[1] <= _SHORTEST + 1
    return np.flatnonzero((lowest > _APART) & are_sheer & are_level & (are_tall | is_short))


def _misfit(x: Floats, heights: Floats) -> float:
    """How far the best Gaussian is from the middle rows and the two on each side of them.

    It is under 0 if noise explains the distance, and under 1 if a peak of another shape does.
    """
    x, heights = x[_FLANK - 2 : 2 - _FLANK], heights[_FLANK - 2 : 2 - _FLANK]
    heights = heights * np.sign(heights[2])
    inside, feet = heights[2:-2], heights[[0, 1, -2, -1]]
    if inside.min() <= 0 or x[0] == x[-1]:
        return np.inf
    powers, weights = np.vander((x - x[len(x) // 2]) / (x[-1] - x[0]), 3), inside / inside.max()
    terms = np.linalg.lstsq(powers[2:-2] * weights[:, None], np.log(weights) * weights)[0]
    terms[-1] += np.log(inside.max())
    bell = np.exp(np.minimum(powers @ terms, np.log(3 * inside.max())))
    for _ in range(2):  # Gauss-Newton steps let the shoulders have their say.
        step = np.linalg.lstsq(powers * bell[:, None], heights - bell)[0]
        bell *= np.exp((powers @ step).clip(-3, 3))
    spare = len(inside) - _SHORTEST
    excess = (heights - bell) @ (heights - bell) - feet @ feet + _EVIDENCE - _PER_ROW * spare
    return float(excess / max(_MISSHAPEN[min(spare, 3)] * (inside @ inside), 1e-9))
